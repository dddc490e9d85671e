//! Which commits are on disk, which of them are pinned for recovery's sake, and whether a sync has failed.
//!
//! The synced meta page that holds the checkpoint is on disk and is never written. The other one is written and synced,
//! and only then becomes the checkpoint, all under the sync lock (invariant 5).

use super::{Head, Word};

/// The newest commit that is on disk in a synced meta page, and which of the two holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub id: u64,
    pub page: usize,
}

impl Checkpoint {
    /// The synced meta page that may be written.
    pub fn other_page(self) -> usize {
        1 - self.page
    }
}

/// A position in the WAL that has this salt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WalPlace {
    pub salt: u64,
    pub position: u64,
}

#[derive(Clone, Copy)]
pub struct SyncState<'t> {
    checkpoint: Word<'t>,
    fallback: Word<'t>,
    /// The commit that the holder of the sync lock has pinned, if any.
    pin: Word<'t>,
    is_syncing: Word<'t>,
    marked_clean: Word<'t>,
    checkpoint_pages: Word<'t>,
    unsynced_bytes: Word<'t>,
    /// The bytes that were written since the checkpoint, and have been synced.
    synced_bytes: Word<'t>,
    /// The WAL's position as of the checkpoint. A replay would start there.
    wal_tail: Word<'t>,
    /// The salt of the WAL that `wal_tail` is a position in.
    wal_salt: Word<'t>,
    logged: Word<'t>,
    is_poisoned: Word<'t>,
}

impl<'t> SyncState<'t> {
    #[inline]
    pub(super) fn new(words: [Word<'t>; 11], [is_poisoned]: [Word<'t>; 1]) -> Self {
        SyncState {
            checkpoint: words[0],
            fallback: words[1],
            pin: words[2],
            is_syncing: words[3],
            marked_clean: words[4],
            checkpoint_pages: words[5],
            unsynced_bytes: words[6],
            synced_bytes: words[7],
            wal_tail: words[8],
            wal_salt: words[9],
            logged: words[10],
            is_poisoned,
        }
    }

    /// Starts afresh from what recovery chose. The checkpoint's commit uses this many `pages`.
    pub fn reset(self, checkpoint: Checkpoint, fallback: u64, logged: u64, pages: u64) {
        self.set_checkpoint(checkpoint);
        self.fallback.set(fallback);
        self.logged.set(logged);
        self.checkpoint_pages.set(pages);
        let others = [
            self.pin,
            self.is_syncing,
            self.marked_clean,
            self.unsynced_bytes,
            self.synced_bytes,
            self.wal_tail,
        ];
        others.into_iter().for_each(|word| word.set(0));
    }

    #[inline]
    pub fn checkpoint(self) -> Checkpoint {
        let word = self.checkpoint.get();
        Checkpoint { id: word >> 1, page: (word & 1) as usize }
    }

    /// Sets the checkpoint outside a sync. Only recovery and its repair do that.
    pub fn set_checkpoint(self, checkpoint: Checkpoint) {
        self.checkpoint.set(checkpoint.id << 1 | checkpoint.page as u64);
    }

    /// The commit that the other synced meta page may hold on the disk. Recovery may fall back to it, so it is pinned.
    #[inline]
    pub fn fallback(self) -> u64 {
        self.fallback.get()
    }

    /// The pages that the checkpoint's commit uses.
    pub fn checkpoint_pages(self) -> u64 {
        self.checkpoint_pages.get()
    }

    /// Comes before the other synced meta page is written. If the caller dies from here on, the sync lock's next holder
    /// finishes the sync, since that page may reach the disk by itself.
    pub fn begin_sync(self) {
        self.is_syncing.set_flag(true);
        self.marked_clean.set_optional(None);
    }

    pub fn is_syncing(self) -> bool {
        self.is_syncing.is_set()
    }

    /// Makes the other synced meta page the checkpoint, now that it is on disk with commit `id`. The last checkpoint stays
    /// pinned as the fallback. Only then may the WAL be reused up to `wal`.
    pub fn finish_sync(self, id: u64, wal: WalPlace, pages: u64) {
        let last = self.checkpoint();
        self.fallback.set(last.id);
        self.set_checkpoint(Checkpoint { id, page: last.other_page() });
        self.free_wal_up_to(wal);
        self.checkpoint_pages.set(pages);
        self.synced_bytes.set(0);
        self.is_syncing.set_flag(false);
    }

    /// The place must be that of the checkpoint's commit (invariant 19).
    pub fn free_wal_up_to(self, place: WalPlace) {
        self.wal_tail.set(place.position);
        self.wal_salt.set(place.salt);
    }

    /// The position in the newest WAL from which a replay would need its records. All are needed if it was made after the checkpoint.
    #[inline]
    pub fn wal_tail(self, salt: u64) -> u64 {
        if self.wal_salt.get() == salt { self.wal_tail.get() } else { 0 }
    }

    /// The newest commit whose WAL record is on disk.
    #[inline]
    pub fn logged(self) -> u64 {
        self.logged.get()
    }

    /// The caller is the leader of a group commit.
    pub fn note_logged(self, id: u64) {
        self.logged.set(id);
    }

    /// The commit that both synced meta pages hold as synced through itself, if they are known to.
    pub fn marked_clean(self) -> Option<u64> {
        self.marked_clean.get_optional()
    }

    pub fn mark_clean(self, id: Option<u64>) {
        self.marked_clean.set_optional(id);
    }

    /// Counts bytes of pages that were written to the file.
    #[inline]
    pub fn note_written(self, bytes: u64) {
        self.unsynced_bytes.add(bytes);
    }

    /// Comes just before the whole file is synced.
    pub fn note_file_sync(self) {
        self.synced_bytes.add(self.unsynced_bytes.take());
    }

    pub fn unsynced_bytes(self) -> u64 {
        self.unsynced_bytes.get()
    }

    pub fn bytes_since_checkpoint(self) -> u64 {
        self.synced_bytes.get() + self.unsynced_bytes()
    }

    /// Pins the head for the holder of the sync lock, and copies its record. Returns its id. If the holder makes it the
    /// checkpoint, it does so before it unpins.
    pub fn pin(self, head: &Head<'_>, record: &mut Vec<u8>) -> u64 {
        let (version, pin) = (head.version(), |id| self.pin.set_optional(Some(id)));
        pin(version.id());
        head.confirm_pin(version, None, record, pin).id()
    }

    pub fn unpin(self) {
        self.pin.set_optional(None);
    }

    #[inline]
    pub(super) fn add_pins(self, out: &mut Vec<u64>, written_back: impl FnOnce() -> u64) {
        out.extend(self.pin.get_optional());
        let (written_back, checkpoint) = (written_back(), self.checkpoint().id);
        out.extend([self.fallback(), checkpoint, written_back]);
    }

    /// Whether a sync, or the write of a meta page or a WAL record, has failed. Nobody may write then (invariant 8).
    #[inline]
    pub fn is_poisoned(self) -> bool {
        self.is_poisoned.is_set()
    }

    /// Only a first connection clears the flag, once the recovery state remembers the failure.
    pub fn set_poisoned(self, is_poisoned: bool) {
        self.is_poisoned.set_flag(is_poisoned);
    }
}
