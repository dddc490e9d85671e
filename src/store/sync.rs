//! Making commits durable.
//!
//! The synced meta page that the lock table names is on disk and is never written. The other one is written, synced
//! and only then named, all under the sync lock (invariant 5).

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::Store;
use super::slots::{self, Slots};
use crate::error::{ErrorKind, Result};
use crate::lock::{Flag, Wait, Word};
use crate::page::{CommitId, META_PAGES_LEN, Meta};

/// More unsynced bytes than this are synced before their slot is written, which bounds what recovery reads.
const MAX_UNSYNCED: u64 = 32 << 20;
/// The bytes that the fallback alone may hold, or a sixteenth of those in use if that is more.
const FALLBACK_ALLOWANCE: u64 = 1 << 20;

impl Store {
    pub fn check_writable(&self) -> Result<()> {
        match () {
            () if self.is_inherited() => Err(ErrorKind::Forked.into()),
            () if self.config.read_only => Err(ErrorKind::ReadOnly.into()),
            () if self.board().is(Flag::Poisoned) => Err(ErrorKind::EnvPoisoned.into()),
            () => Ok(()),
        }
    }

    /// After such a failure nobody knows what the disk holds, and trying again could only hide that.
    pub(super) fn or_poison(&self, result: io::Result<()>) -> Result<()> {
        Ok(result.inspect_err(|_| self.poison())?)
    }

    pub(super) fn sync_pages(&self) -> Result<()> {
        self.board().add(Word::Flushed, self.board().take(Word::Unsynced));
        self.or_poison(self.timing_sync(|| self.file.sync()))
    }

    /// The caller holds the sync lock, and keeps the commit pinned.
    pub(super) fn make_durable(&self, meta: &mut Meta) -> Result<()> {
        let (board, size) = (self.board(), self.page_size());
        let used = size.span(meta.used_pages());
        let retired =
            (size.span(board.get(Word::DurablePages)) + board.get(Word::Unsynced)).saturating_sub(used);
        self.write_durable(meta, false)?;
        if retired > FALLBACK_ALLOWANCE.max(used / 16) {
            // With the commit in both slots, the one before needs no pin.
            return self.write_durable(meta, true);
        }
        self.write_receipt(meta)
    }

    /// Copies a commit that has just been synced into the other synced meta page, as synced through itself. Recovery can then
    /// tell damage to the commit from a sync that a crash cut short, and does not go back behind it.
    ///
    /// The receipt is not synced here. The next direct commit overwrites it, and otherwise the timer syncs it.
    fn write_receipt(&self, meta: &Meta) -> Result<()> {
        let mut record = Vec::new();
        Meta { synced_through: meta.id, ..meta.clone() }.encode(&mut record);
        self.or_poison(slots::write(&self.file, 1 - self.board().durable().slot, &record))
    }

    /// Has the timer sync the slots, so that a commit is known to be acknowledged after a power loss too. A logged
    /// commit's unsynced meta page serves as its receipt.
    pub(super) fn sync_receipt_soon(self: &Arc<Store>) {
        if self.config.wal_policy.in_background {
            self.receipt_timer.ask(self);
        }
    }

    /// It is `Busy` if a sync is under way. It does not wait, since one thread does this for all databases.
    pub(super) fn try_to_sync_slots(&self) -> Result<()> {
        self.with_sync_lock(Wait::Until(Instant::now()), || {
            self.or_poison(self.file.sync_start(META_PAGES_LEN))
        })
    }

    /// Writes `meta` to the other synced meta page and syncs. The caller holds the sync lock or is alone, and
    /// keeps the commit pinned.
    pub(super) fn write_durable(&self, meta: &mut Meta, mut pages_are_synced: bool) -> Result<()> {
        self.check_writable()?;
        if !pages_are_synced && self.board().get(Word::Unsynced) > MAX_UNSYNCED {
            self.sync_pages()?;
            pages_are_synced = true;
        }
        meta.synced_through = if pages_are_synced { meta.id } else { CommitId(self.board().durable().id) };
        self.replace_other_slot(meta, |slot, record| {
            self.or_poison(slots::write(&self.file, slot, record)).and_then(|()| self.sync_pages())
        })
    }

    /// The same for a commit whose pages are synced. Where it can, it leaves those of later commits alone.
    pub(super) fn vouch(&self, meta: &mut Meta) -> Result<()> {
        let Some(file) = self.synced_file(&self.slot_file) else { return self.write_durable(meta, true) };
        self.check_writable()?;
        meta.synced_through = meta.id;
        self.replace_other_slot(meta, |slot, record| {
            self.or_poison(self.timing_sync(|| file.write(slots::offset(slot), record)))
        })
    }

    fn replace_other_slot(
        &self,
        meta: &Meta,
        put_on_disk: impl FnOnce(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (board, mut record) = (self.board(), Vec::new());
        meta.encode(&mut record);
        board.mark(Flag::Syncing, true);
        board.set(Word::Sealed, 0);
        put_on_disk(1 - board.durable().slot, &record)?;
        self.confirm_durable(meta);
        Ok(())
    }

    fn confirm_durable(&self, meta: &Meta) {
        let board = self.board();
        board.advance_durable(meta.id.0, log_position(meta));
        board.set(Word::DurablePages, meta.used_pages());
        board.set(Word::Flushed, 0);
        board.mark(Flag::Syncing, false);
    }

    /// Runs `work` under the sync lock, after finishing the sync of a holder who died. That one's slot may be
    /// on disk, so its commit must stay pinned.
    pub(super) fn with_sync_lock(&self, wait: Wait, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.locks.with_sync_lock(wait, || {
            self.check_writable().and_then(|()| self.refuse_if_left_behind())?;
            let (board, last) = (self.board(), self.board().durable());
            if board.is(Flag::Syncing) {
                let records = Slots::read(&self.file)?.records;
                match (&records[last.slot], &records[1 - last.slot]) {
                    (_, Some(other)) if other.id.0 > last.id => {
                        self.sync_pages()?;
                        self.confirm_durable(other);
                        self.write_receipt(other)?;
                    }
                    // It may have died between naming its slot and this.
                    (Some(named), _) => board.set(Word::LogTail, log_position(named)),
                    _ => {}
                }
            }
            board.unpin_for_sync();
            work()
        })
    }

    /// Runs `work` on the pinned head, under the sync lock. A deferred writer goes on meanwhile.
    pub(super) fn with_pinned_head(
        &self,
        wait: Wait,
        work: impl FnOnce(&mut Meta) -> Result<()>,
    ) -> Result<()> {
        self.with_sync_lock(wait, || {
            let mut record = Vec::new();
            self.board().pin_for_sync(&mut record);
            let result = self.decode_published(&record).and_then(|mut head| work(&mut head));
            self.board().unpin_for_sync();
            result
        })
    }

    /// Makes every commit so far durable.
    pub fn sync(self: &Arc<Store>) -> Result<()> {
        self.check_writable()?;
        let is_behind = |id: CommitId| self.durable_id() < id;
        if !is_behind(self.head_id()) {
            return Ok(());
        }
        if !self.is_repaired() {
            return self.repair_late();
        }
        self.with_pinned_head(Wait::Forever, |head| {
            if is_behind(head.id) { self.make_durable(head) } else { Ok(()) }
        })?;
        self.sync_receipt_soon();
        Ok(())
    }

    /// Finishes the commit of a writer that died after writing its slot. Its pages and its WAL record were written
    /// before that. If there is no slot, the id will be used again, and so a record must not stay.
    pub(super) fn finish_abandoned_commit(&self, wait: Wait) -> Result<()> {
        let board = self.board();
        if !board.is(Flag::Committing) {
            return Ok(());
        }
        self.with_sync_lock(wait, || {
            let (slots, head) = (Slots::read(&self.file)?, self.head()?);
            let is_logged = board.get(Word::Logging) == head.id.next().0;
            match slots.records.iter().flatten().find(|meta| meta.id == head.id.next()) {
                Some(meta) => {
                    if is_logged {
                        board.set(Word::Logged, meta.id.0);
                    }
                    self.publish(meta);
                }
                None if is_logged => self.erase_next_record(&head)?,
                // It may have died between publishing and waking.
                None => self.wake_waiters(),
            }
            board.mark(Flag::Committing, false);
            Ok(())
        })
    }
}

fn log_position(meta: &Meta) -> u64 {
    meta.wal.map_or(0, |wal| wal.position)
}
