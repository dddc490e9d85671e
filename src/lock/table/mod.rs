//! The lock table: the words of the lock file, divided into parts that each have the few verbs of one protocol.
//!
//! No word is read or set outside its part, except that [`POISONED`] and [`OPENER`] are read directly.
//! This folder needs nothing but atomics, so that a schedule checker can
//! compile it on its own.
//!
//! | Part | Holds | Changed under |
//! |---|---|---|
//! | [`Identity`] | which data file and which boot the table is of | the opening lock |
//! | [`Head`] | the newest published commit | the writer lock, or by the leader |
//! | [`GroupCommit`] | the commit that waits for a sync of the WAL, and the leader who makes that sync | the writer lock, or by the leader |
//! | [`SyncQueue`] | the words on which commits wait for that sync | no lock |
//! | [`CommitSignal`] | the word on which connections wait for a commit | no lock |
//! | [`WriterLock`] | the writer lock, its wait queue, and the commit that is under way | no lock |
//! | [`SyncState`] | which commits are on disk, and whether a sync has failed | the sync lock, as a rule |
//! | [`WriteBackState`] | the newest commit whose pages are all in the data file | the sync lock, or the writer lock |
//! | [`CacheSize`] | how many frames the write cache has | the writer lock |
//! | [`WalPreparation`] | how far a new WAL has been filled with zeros | a claim |
//! | [`RecoveryState`] | what the first connection found, and whether that has been repaired | the opening lock |
//! | [`Readers`] | the reader slots | no lock |
//! | [`FileLength`] | what is known of the data file's length | the writer lock |
//! | [`Statistics`] | counts and names for operators | no lock |

mod cache_size;
mod commit_signal;
mod file_length;
mod group_commit;
mod head;
mod identity;
mod readers;
mod recovery_state;
mod statistics;
mod sync_queue;
mod sync_state;
mod wal_preparation;
mod word;
mod write_back;
mod writer_lock;

use std::ops::Deref;

pub use cache_size::CacheSize;
pub use commit_signal::CommitSignal;
pub use file_length::FileLength;
pub use group_commit::{Append, GroupCommit};
pub use head::{Head, HeadVersion};
pub use identity::{FileMarks, Identity, stated_reader_slots};
pub use readers::{Reader, Readers};
pub use recovery_state::{Outcome, RecoveryState};
pub use statistics::{ConnectionEntry, Counts, Since, Statistics};
pub use sync_queue::{Gate, SyncQueue};
pub use sync_state::{Checkpoint, SyncState, WalPlace};
pub use wal_preparation::WalPreparation;
use word::Word;
pub use write_back::{WriteBackState, WrittenBack};
pub use writer_lock::{Waiter, WriterLock};

use super::atomic::{self, AtomicU64};
use super::{LEAST_SCAN, RECORD_WORDS};

// Where each part starts, in words. Eight make a cache line, and words that change at different times lie on different lines.
const IDENTITY: usize = 0;
const HEAD: usize = 8;
const COMMIT_SIGNAL: usize = 9;
/// The readers' scan limit, which readers look at together with the head.
const SCAN_LIMIT: usize = 12;
/// Readers look at these two with each new head.
const WRITTEN_BACK: usize = 14;
const CACHE_FRAMES: usize = 15;
const WRITER_LOCK: usize = 16;
const SYNC_STATE: usize = 24;
const WAL_PREPARATION: usize = 35;
/// The poison flag belongs to the sync state. Every search reads it, so it lies among words that seldom change.
pub const POISONED: usize = 40;
const RECOVERY_STATE: usize = 41;
const CACHE_CAPACITY: usize = 55;
const READERS: usize = 56;
const FILE_LENGTH: usize = 58;
const STATISTICS: usize = 64;
/// The word of the statistics that names the holder of the opening lock. Whoever waits for that lock has not mapped the table yet.
pub const OPENER: usize = STATISTICS + 14;
const PENDING: usize = 80;
const GROUP_COMMIT: usize = 81;
const WRITE_BACK: usize = 88;
const SYNC_QUEUE: usize = 96;
const HEAD_RECORDS: usize = 104;
const PENDING_RECORDS: usize = HEAD_RECORDS + 2 * RECORD_WORDS;
const WAIT_QUEUE: usize = PENDING_RECORDS + 2 * RECORD_WORDS;
const ROSTER: usize = WAIT_QUEUE + 256;
const READER_SLOTS: usize = ROSTER + super::ROSTER_WORDS;

/// The length of a lock table with this many reader slots, in words.
pub const fn words_for(reader_slots: usize) -> usize {
    READER_SLOTS + reader_slots * readers::SLOT_WORDS
}

/// Tells one state that writers start from apart from the next. Publishing a pending commit does not change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TipVersion {
    Pending(HeadVersion),
    Head(HeadVersion),
}

impl TipVersion {
    #[inline]
    pub fn id(self) -> u64 {
        let (TipVersion::Pending(version) | TipVersion::Head(version)) = self;
        version.id()
    }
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
        Head::new(self.words(HEAD), &self.0[HEAD_RECORDS..PENDING_RECORDS])
    }

    #[inline]
    pub fn group_commit(&self) -> GroupCommit<'_> {
        let pending = Head::new(self.words(PENDING), &self.0[PENDING_RECORDS..WAIT_QUEUE]);
        GroupCommit::new(pending, self.words(GROUP_COMMIT))
    }

    #[inline]
    pub fn sync_queue(&self) -> SyncQueue<'_> {
        SyncQueue::new(self.words(SYNC_QUEUE))
    }

    /// The *tip*: the newest commit, published or not. It stands still only for the holder of the writer lock.
    #[inline]
    pub fn tip(&self) -> TipVersion {
        let (pending, head) = (self.group_commit().pending().version(), self.head().version());
        if pending.id() >= head.id().max(1) { TipVersion::Pending(pending) } else { TipVersion::Head(head) }
    }

    /// Copies the tip's record. The caller holds the writer lock.
    pub fn copy_tip(&self, record: &mut Vec<u8>) {
        match self.tip() {
            TipVersion::Pending(version) => self.group_commit().pending().copy_record(version, record),
            TipVersion::Head(version) => self.head().copy_record(version, record),
        }
    }

    #[inline]
    pub fn write_back(&self) -> WriteBackState<'_> {
        WriteBackState::new(self.words(WRITTEN_BACK), self.words(WRITE_BACK))
    }

    #[inline]
    pub fn cache_size(&self) -> CacheSize<'_> {
        CacheSize::new(self.words(CACHE_FRAMES), self.words(CACHE_CAPACITY))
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

    /// Returns the commit after which a snapshot of this version must look for its pages in the write cache. It is `None` if
    /// a later commit has been written back since the pin was taken, and the reader must pin that one instead.
    #[inline]
    pub fn written_back_for(&self, pinned: HeadVersion) -> Option<u64> {
        let id = self.write_back().written_back().id;
        // A paged commit is written back just before it is published, and the one before it is written back too.
        (id <= pinned.id() || self.head().version() == pinned).then(|| id.min(pinned.id()))
    }

    /// Lists every commit that anyone may still read, ascending. Only the holder of the writer lock calls this. `others` adds the
    /// pins that are not in the table.
    ///
    /// A pin moves from the tip to the leader, to the head, to a reader or a sync, to the commit that is written back, to the
    /// checkpoint, and to the fallback. The parts are read in that order, so a pin on its way is seen in one of them (invariant 3).
    #[inline]
    pub fn pins(&self, out: &mut Vec<u64>, others: impl FnOnce(&mut Vec<u64>)) {
        self.gather_snapshot_pins(out, others);
        self.sync_state().add_pins(out, || self.write_back().written_back().id);
        tidy(out);
    }

    /// Like [`pins`](Self::pins), but only those of transactions, present or to come. Recovery needs no frames.
    pub fn snapshot_pins(&self, out: &mut Vec<u64>, others: impl FnOnce(&mut Vec<u64>)) {
        self.gather_snapshot_pins(out, others);
        tidy(out);
    }

    #[inline]
    fn gather_snapshot_pins(&self, out: &mut Vec<u64>, others: impl FnOnce(&mut Vec<u64>)) {
        let group = self.group_commit();
        let (pending, leader, head) =
            (group.pending().version().id(), group.pinned(), self.head().version().id());
        out.clear();
        self.readers().add_pins(out);
        others(out);
        out.push(head);
        out.extend(leader.filter(|&leader| leader > head));
        out.extend((pending > head).then_some(pending));
    }
}

#[inline]
fn tidy(pins: &mut Vec<u64>) {
    // Readers that come and go in turn leave long ascending stretches, which a stable sort merges.
    if !pins.is_sorted() {
        pins.sort();
    }
    pins.dedup();
}
