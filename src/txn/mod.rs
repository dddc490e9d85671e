//! Snapshots and write transactions, over one open [`Connection`](crate::store::Connection).

mod budget;
mod catalog;
mod chain;
mod claims;
mod closing;
mod commit;
mod compaction;
mod deadlock;
mod editor;
mod open_table;
mod opening;
mod output;
mod positioned;
mod ration;
mod replay;
mod rules;
mod shared;
mod snapshot;
mod state;
mod table;
mod tables;
mod writer;
mod writes;

pub use catalog::{MAX_NAME, Name, check_name};
pub use claims::Claims;
pub use compaction::{Mover, Sweep};
pub use deadlock::InClosure;
pub use editor::{Editor, Put};
pub use opening::{open, rejoin, repair_if_pending};
pub use ration::Ration;
pub use snapshot::Snapshot;
pub use state::WriterCache;
pub use table::{Found, Wanted};
pub use writer::{MAX_NESTING, Writer};
