//! The lock table: the words of the lock file, divided into parts that each have the few verbs of one protocol.
//!
//! No word is read or set outside its part, except that searches read [`POISONED`] directly.
//! This folder needs nothing but atomics, so that a schedule checker can
//! compile it on its own.
//!
//! | Part | Holds | Changed under |
//! |---|---|---|
//! | [`Identity`] | which data file and which boot the table is of | the opening lock |
//! | [`Head`] | the newest published commit | the writer lock |
//! | [`CommitSignal`] | the word on which connections wait for a commit | no lock |
//! | [`WriterLock`] | the writer lock, its wait queue, and the commit that is under way | no lock |
//! | [`SyncState`] | which commits are on disk, and whether a sync has failed | the sync lock, as a rule |
//! | [`WalPreparation`] | how far a new WAL has been filled with zeros | the sync lock |
//! | [`RecoveryState`] | what the first connection found, and whether that has been repaired | the opening lock |
//! | [`Readers`] | the reader slots | no lock |
//! | [`FileLength`] | what is known of the data file's length | the writer lock |
//! | [`Statistics`] | counts and names for operators | no lock |

mod commit_signal;
mod file_length;
mod head;
mod identity;
mod readers;
mod recovery_state;
mod statistics;
mod sync_state;
mod wal_preparation;
mod word;
mod writer_lock;

use std::ops::Deref;

pub use commit_signal::CommitSignal;
pub use file_length::FileLength;
pub use head::{Head, HeadVersion};
pub use identity::{FileMarks, Identity};
pub use readers::{Reader, Readers};
pub use recovery_state::{Outcome, RecoveryState};
pub use statistics::{ConnectionEntry, Counts, Statistics};
pub use sync_state::{Checkpoint, SyncState};
pub use wal_preparation::WalPreparation;
use word::Word;
pub use writer_lock::{Waiter, WriterLock};

use super::LEAST_SCAN;
use super::atomic::{self, AtomicU64};

// Where each part starts, in words. Eight make a cache line, and words that change at different times lie on different lines.
const IDENTITY: usize = 0;
const HEAD: usize = 8;
const COMMIT_SIGNAL: usize = 9;
/// The readers' scan limit, which readers look at together with the head.
const SCAN_LIMIT: usize = 12;
const WRITER_LOCK: usize = 16;
const SYNC_STATE: usize = 24;
const WAL_PREPARATION: usize = 34;
/// The poison flag belongs to the sync state. Every search reads it, so it lies among words that seldom change.
pub const POISONED: usize = 40;
const RECOVERY_STATE: usize = 41;
const READERS: usize = 56;
const FILE_LENGTH: usize = 58;
const STATISTICS: usize = 64;
const HEAD_RECORDS: usize = 80;
const WAIT_QUEUE: usize = HEAD_RECORDS + 2 * head::RECORD_WORDS;
const ROSTER: usize = WAIT_QUEUE + 256;
const READER_SLOTS: usize = ROSTER + super::ROSTER_WORDS;

/// The length of a lock table with this many reader slots, in words.
pub const fn words_for(reader_slots: usize) -> usize {
    READER_SLOTS + reader_slots * readers::SLOT_WORDS
}

/// `W` owns the words, of which there are at least [`words_for(1)`](words_for).
pub struct LockTable<W>(pub W);

impl<W: Deref<Target = [AtomicU64]>> LockTable<W> {
    #[inline]
    fn words<const N: usize>(&self, start: usize) -> [Word<'_>; N] {
        let words: &[AtomicU64; N] = self.0[start..].first_chunk().expect("the table has its header");
        words.each_ref().map(Word)
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity::new(self.words(IDENTITY))
    }

    #[inline]
    pub fn head(&self) -> Head<'_> {
        Head::new(self.words(HEAD), &self.0[HEAD_RECORDS..WAIT_QUEUE])
    }

    #[inline]
    pub fn commit_signal(&self) -> CommitSignal<'_> {
        CommitSignal::new(self.words(COMMIT_SIGNAL))
    }

    #[inline]
    pub fn writer_lock(&self) -> WriterLock<'_> {
        WriterLock::new(self.words(WRITER_LOCK), &self.0[WAIT_QUEUE..ROSTER])
    }

    #[inline]
    pub fn sync_state(&self) -> SyncState<'_> {
        SyncState::new(self.words(SYNC_STATE), self.words(POISONED))
    }

    #[inline]
    pub fn wal_preparation(&self) -> WalPreparation<'_> {
        WalPreparation::new(self.words(WAL_PREPARATION))
    }

    #[inline]
    pub fn recovery(&self) -> RecoveryState<'_> {
        RecoveryState::new(self.words(RECOVERY_STATE))
    }

    #[inline]
    pub fn readers(&self) -> Readers<'_> {
        Readers::new(self.words(READERS), self.words(SCAN_LIMIT), &self.0[READER_SLOTS..])
    }

    #[inline]
    pub fn file_length(&self) -> FileLength<'_> {
        FileLength::new(self.words(FILE_LENGTH))
    }

    #[inline]
    pub fn statistics(&self) -> Statistics<'_> {
        Statistics::new(self.words(STATISTICS), &self.0[ROSTER..READER_SLOTS])
    }

    /// Lists every commit that anyone may still read, ascending. Only the holder of the writer lock calls this.
    ///
    /// A pin moves from a reader or a sync to the checkpoint, and from there to the fallback. The parts are read in that
    /// order, so a pin that is on its way is seen in one of them (invariant 3).
    pub fn pins(&self, out: &mut Vec<u64>) {
        out.clear();
        self.readers().add_pins(out);
        self.sync_state().add_pins(out);
        out.push(self.head().version().id());
        // Readers that come and go in turn leave long ascending stretches, which a stable sort merges.
        if !out.is_sorted() {
            out.sort();
        }
        out.dedup();
    }
}
