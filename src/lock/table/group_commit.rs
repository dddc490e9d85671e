//! Synced commits that have left the writer lock and wait for the WAL to be synced.
//!
//! Such a commit is *pending*: the next writer builds on it, and readers do not see it yet. Whoever waits for one and finds
//! no sync under way becomes the *leader*. It seals the WAL, syncs it, and publishes the newest commit that the seal covers.
//!
//! Sealing makes the next record start a new block, since a power loss may tear a block that is being rewritten (invariant 21).
//! It is one exchange on the word by which writers announce each record. So it fails if a record was begun meanwhile, and
//! otherwise the leader has pinned the newest commit before any writer could reuse its pages.

use super::atomic::Ordering::{Release, SeqCst};
use super::{Head, Word};

/// A writer is between the beginning of a record and the publication of its commit.
const APPENDING: u64 = 1;
const SEALED: u64 = 2;
const ID_SHIFT: u32 = 2;

/// A record that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Append {
    pub id: u64,
    /// The WAL has been sealed since the last record, so this one starts a new block.
    pub is_sealed: bool,
}

pub struct GroupCommit<'t> {
    pending: Head<'t>,
    /// The id of the last record that was begun, above the two flags.
    append: Word<'t>,
    /// The number of the connection that is syncing the WAL, or 0.
    leader: Word<'t>,
    /// The commit that the leader will publish, if any.
    pin: Word<'t>,
}

impl<'t> GroupCommit<'t> {
    #[inline]
    pub(super) fn new(pending: Head<'t>, [append, leader, pin]: [Word<'t>; 3]) -> Self {
        GroupCommit { pending, append, leader, pin }
    }

    /// The newest commit that had to wait for a sync. It has been published if it is not past the head.
    #[inline]
    pub fn pending(&self) -> &Head<'t> {
        &self.pending
    }

    /// Comes before a record is written. The caller holds the writer lock.
    #[inline]
    pub fn begin_append(&self, id: u64) -> Append {
        let begin = |word| Some(id << ID_SHIFT | word & SEALED | APPENDING);
        let (Ok(before) | Err(before)) = self.append.0.fetch_update(SeqCst, SeqCst, begin);
        Append { id, is_sealed: before & SEALED != 0 }
    }

    /// Comes once the record's commit is pending or published.
    #[inline]
    pub fn finish_append(&self, append: Append) {
        self.append.0.store(append.id << ID_SHIFT, Release);
    }

    /// Comes instead once it is certain that no replay will find the record.
    pub fn cancel_append(&self, append: Append) {
        self.append.set((append.id - 1) << ID_SHIFT | if append.is_sealed { SEALED } else { 0 });
    }

    /// The record that is being written. For whoever has just taken the writer lock, its writer has died.
    #[inline]
    pub fn unfinished_append(&self) -> Option<Append> {
        let word = self.append.get();
        (word & APPENDING != 0).then_some(Append { id: word >> ID_SHIFT, is_sealed: word & SEALED != 0 })
    }

    /// Returns whether nobody was syncing the WAL, and this connection is now the leader.
    #[inline]
    pub fn try_lead(&self, owner: u16) -> bool {
        self.leader.get() == 0 && self.leader.0.compare_exchange(0, owner.into(), SeqCst, SeqCst).is_ok()
    }

    pub fn leader(&self) -> Option<u16> {
        Some(self.leader.get() as u16).filter(|&owner| owner != 0)
    }

    /// Lets another lead, if this connection does. For a dead leader, the next one drops the pin.
    pub fn stop_leading(&self, owner: u16) {
        let _ = self.leader.0.compare_exchange(owner.into(), 0, SeqCst, SeqCst);
    }

    /// Seals the WAL, and copies the record of the newest commit. If that is pending, it is pinned until [`unpin`](Self::unpin).
    /// Returns `false` if a record was being written, and the leader must try again.
    pub fn try_seal(&self, head: &Head<'_>, record: &mut Vec<u8>) -> bool {
        let before = self.append.get();
        if before & APPENDING != 0 {
            return false;
        }
        let pending = self.pending.version();
        if pending.id() > head.version().id() {
            self.pin.set_optional(Some(pending.id()));
            self.pending.copy_record(pending, record);
        } else {
            head.copy(None, record);
        }
        self.append.0.compare_exchange(before, before | SEALED, SeqCst, SeqCst).is_ok()
    }

    /// Comes after the leader has published.
    pub fn unpin(&self) {
        self.pin.set_optional(None);
    }

    /// The pending commit that the running sync will publish.
    #[inline]
    pub fn pinned(&self) -> Option<u64> {
        self.pin.get_optional()
    }

    /// Starts afresh, for a first connection.
    pub fn reset(&self) {
        self.pending.clear();
        [self.append, self.leader, self.pin].into_iter().for_each(|word| word.set(0));
    }
}
