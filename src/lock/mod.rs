//! What the connections to one database agree on through its lock file: the head, the pins, and who may write or sync.
//!
//! The file is used in two ways. Its content is the [`LockTable`], which every connection maps. Its bytes also carry the
//! kernel's locks, which the kernel releases when their holder dies. [`Locks`] holds both for one connection, and its
//! [`Mode`] decides which locks it takes.
//!
//! To add a way of opening, add a `Mode`, check its three predicates in `mode.rs`, and say in `joining.rs` which locks it
//! takes. `store/config.rs` chooses the mode, and `store/rejoining.rs` says what it does when its lock file is stale.

mod byte_locks;
mod fair_mutex;
mod joining;
mod lock_file;
mod locks;
mod mode;
mod observers;
mod table;
mod wait;
mod writer_wait;

use std::sync::atomic;

pub use joining::Site;
pub use lock_file::MOST_READER_SLOTS;
pub use locks::{LockTable, Locks, SyncLock};
pub use mode::Mode;
pub use observers::{Doing, Observer};
pub use table::{
    Append, Checkpoint, ConnectionEntry, Counts, FileMarks, Gate, HeadVersion, Outcome, Reader, Since,
    TipVersion, WalPlace, WrittenBack,
};
pub use wait::Wait;

/// The words of one place for a meta record: its length, and then its bytes.
const RECORD_WORDS: usize = 520;
/// The most connections that the statistics list.
const ROSTER_WORDS: usize = 512;
/// The readers' scan limit is not lowered below this, so that the threads of a busy program keep their slots.
const LEAST_SCAN: usize = 128;
