//! The Raft log, in a database of its own.
//!
//! 1. Every change is made to the tail in memory, and then queued for the one writer.
//! 2. The writer commits all that is queued in one synced transaction. So the disk holds a prefix of the
//!    changes, and a change is reported done only when it and all before it are durable.
//! 3. An entry leaves memory only once it is on disk. The tail says which entries exist, and the disk is asked
//!    only for those that have left.
//! 4. After a failed write, every call fails.

mod entry;
mod reader;
mod store;
pub(crate) mod tables;
mod tail;
mod writer;

pub(crate) use entry::StoredEntry;
pub use reader::LogReader;
pub use store::LogStore;
