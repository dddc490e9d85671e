//! The copy-on-write B+tree: lookups and cursors over a [`Tree`], changes through a [`TreeMut`].
//!
//! A stored page is never changed. A change copies the pages on its [`Path`] into *dirty pages*, which are heap buffers
//! without a page number, and *retires* the originals. A *flush* gives the dirty pages their numbers and checksums.
//! Each link counts the entries below it, so an entry can also be found by its *rank*, the number of entries before it.
//!
//! Stored pages come in through [`Pages`], and new ones leave through a [`Sink`]. `space` decides which pages are free,
//! and `store` when a commit is durable.

mod buffer_pool;
mod builder;
mod cursor;
mod cut;
mod diff;
mod dirty_pages;
mod duplicates;
mod edit;
mod flush;
mod insert;
#[cfg(feature = "unstable")]
mod lent_buffers;
mod many;
mod obsolete_separators;
mod pages;
mod path;
mod position;
mod quota;
mod range;
mod ranked;
mod remove;
mod reshape;
mod resources;
mod rewrite;
mod rollback;
mod trust;
mod view;
mod walk;
mod write_budget;

pub use buffer_pool::BufferPool;
pub use builder::Builder;
pub use cursor::{Cursor, Pair};
pub use diff::{Diff, Difference};
pub use edit::{Retired, TreeMut};
pub use flush::{ExtentSink, Sink};
pub use insert::Value;
#[cfg(feature = "unstable")]
pub use lent_buffers::LentBuffers;
pub use many::BATCH;
pub use obsolete_separators::ObsoleteSeparators;
pub use pages::Pages;
pub use path::{Hit, Path, Point, Within};
pub use position::Position;
pub use quota::Quota;
pub use range::Range;
pub use resources::WriteResources;
pub use rewrite::{Bookmark, Finding, PageRewrite, SweepPosition, SweepTarget, Work};
pub use rollback::Unchanged;
pub use trust::{Trust, Verify};
pub use view::{Orders, Tree};
pub use walk::Node;
pub use write_budget::{SortShare, WriteBudget};
