//! The copy-on-write B+tree: lookups and cursors over a [`Tree`], changes through a [`TreeMut`].
//!
//! Stored pages come in through [`Pages`], and new ones leave through a [`Sink`]. Which pages are free, and
//! when a commit is durable, is decided elsewhere.

mod allowance;
mod builder;
mod compaction;
mod cursor;
mod cut;
mod diff;
mod dirty_pages;
mod duplicates;
mod edit;
mod flush;
mod insert;
mod ledger;
mod many;
mod pages;
mod path;
mod position;
mod range;
mod remove;
mod reshape;
#[cfg(feature = "unstable")]
mod spared;
mod stale;
mod trust;
mod view;
mod walk;

pub use builder::Builder;
pub use compaction::{Bookmark, Finding, Quarry, Spot, Work};
pub use cursor::{Cursor, Pair};
pub use diff::{Diff, Difference};
pub use edit::{Retired, TreeMut};
pub use flush::{ExtentSink, Sink};
pub use insert::Value;
pub use ledger::Ledger;
pub use many::BATCH;
pub use pages::Pages;
pub use path::{Hit, Path, Point, Within};
pub use position::Position;
pub use range::Range;
#[cfg(feature = "unstable")]
pub use spared::Spared;
pub use stale::StaleSeparators;
pub use trust::{Trust, Verify};
pub use view::{Orders, Tree};
pub use walk::Node;
