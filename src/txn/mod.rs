//! Transactions, over one open [`Connection`](crate::store::Connection).
//!
//! A [`Snapshot`] is a pinned commit, which read transactions share. A [`Writer`] is the write transaction: it holds the
//! writer lock, and keeps its changes in dirty pages until it commits or outgrows its *write budget*. A *split* lends several
//! of its tables at once, perhaps to different threads.
//!
//! Each file uses only those above it.
//!
//! | File | Job |
//! |---|---|
//! | `lookup`, `catalog` | finding a table by name, and checking it against what the caller expects |
//! | `snapshot` | the read side |
//! | `writes`, `output` | giving dirty pages their page numbers, and storing them in the file or the write cache |
//! | `shared` | what all tables of a writer share, and the rule that a failed change poisons it |
//! | `split_share`, `open_table`, `tally` | one table that a writer has open, and the count of its changes |
//! | `budget` | flushing early when the dirty pages outgrow the budget |
//! | `chain`, `tables` | all tables that a writer has open |
//! | `editor` | puts, removals and loads in one table |
//! | `state` | what a writer starts from, and what a commit leaves to the next one |
//! | `table_closing` | closing tables in the middle of a transaction |
//! | `writer` | [`Writer`], with its nested transactions |
//! | `claims` | splits |
//! | `naming`, `rollback` | creating and deleting named snapshots, and returning to one |
//! | `commit` | the steps of a commit |
//! | `stats` | what a writer has changed so far, and a commit that records its work |
//! | `redo` | applying WAL records, as one write transaction |
//! | `connect` | opening a connection, with the replay that recovery may ask for |
//! | `deadlock`, `begin` | taking the writer lock |
//! | `relocator` | a compaction's write transaction, which moves pages and changes no entry |

mod begin;
mod budget;
mod catalog;
mod chain;
mod claims;
mod commit;
mod connect;
mod deadlock;
mod editor;
mod lookup;
mod naming;
mod open_table;
mod output;
mod redo;
mod relocator;
mod rollback;
mod shared;
mod snapshot;
mod split_share;
mod state;
mod stats;
mod table_closing;
mod tables;
mod tally;
mod writer;
mod writes;

pub use catalog::{MAX_NAME, check_name};
pub use claims::Claims;
pub use connect::{open, open_temporary, rejoin, repair_if_pending};
pub use deadlock::InClosure;
pub use editor::{Editor, Put, Unsorted};
pub use lookup::{Found, Name, Wanted};
pub use relocator::{OpenTree, Relocator, TreeId};
pub use snapshot::Snapshot;
pub use state::WriterCache;
pub use stats::Changed;
pub use writer::{MAX_NESTING, Writer};
