//! Making commits durable.
//!
//! The durable slot that the board names is on disk and is never written. The other one is written, synced
//! and only then named, all under the sync lock (invariant 5).

use std::io;
use std::time::Instant;

use super::Store;
use super::slots::{self, DURABLE, Slots};
use crate::error::{ErrorKind, Result};
use crate::lock::{Flag, Wait, Word};
use crate::page::{CommitId, Meta};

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
        Ok(result.inspect_err(|_| self.board().mark(Flag::Poisoned, true))?)
    }

    pub(super) fn sync_pages(&self) -> Result<()> {
        self.board().set(Word::Unsynced, 0);
        self.or_poison(self.file.sync())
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
            self.write_durable(meta, true)?;
        }
        Ok(())
    }

    /// Writes `meta` to the other durable slot and syncs. The caller holds the sync lock or is alone, and
    /// keeps the commit pinned.
    pub(super) fn write_durable(&self, meta: &mut Meta, mut pages_are_synced: bool) -> Result<()> {
        self.check_writable()?;
        let (board, last) = (self.board(), self.board().durable());
        if !pages_are_synced && board.get(Word::Unsynced) > MAX_UNSYNCED {
            self.sync_pages()?;
            pages_are_synced = true;
        }
        meta.synced_through = if pages_are_synced { meta.id } else { CommitId(last.id) };
        let mut record = Vec::new();
        meta.encode(&mut record);
        board.mark(Flag::Syncing, true);
        board.set(Word::Sealed, 0);
        self.or_poison(slots::write(&self.file, 1 - last.slot, &record))?;
        self.confirm_durable(meta)
    }

    fn confirm_durable(&self, meta: &Meta) -> Result<()> {
        self.sync_pages()?;
        self.board().advance_durable(meta.id.0);
        self.board().set(Word::DurablePages, meta.used_pages());
        self.board().mark(Flag::Syncing, false);
        Ok(())
    }

    /// Runs `work` under the sync lock, after finishing the sync of a holder who died. That one's slot may be
    /// on disk, so its commit must stay pinned.
    pub(super) fn with_sync_lock(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.locks.with_sync_lock(|| {
            self.check_writable()?;
            let (board, last) = (self.board(), self.board().durable());
            if board.is(Flag::Syncing)
                && let Some(meta) = &Slots::read(&self.file)?.records[1 - last.slot]
                && meta.id.0 > last.id
            {
                self.confirm_durable(meta)?;
            }
            board.unpin_for_sync();
            work()
        })
    }

    /// Runs `work` on the pinned head, under the sync lock. A deferred writer goes on meanwhile.
    fn with_pinned_head(&self, work: impl FnOnce(&mut Meta) -> Result<()>) -> Result<()> {
        self.with_sync_lock(|| {
            let mut record = Vec::new();
            self.board().pin_for_sync(&mut record);
            let result = self.decode_published(&record).and_then(|mut head| work(&mut head));
            self.board().unpin_for_sync();
            result
        })
    }

    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        self.check_writable()?;
        let is_behind = |id: u64| self.board().durable().id < id;
        if !is_behind(self.board().get(Word::Head)) {
            return Ok(());
        }
        self.with_pinned_head(|head| if is_behind(head.id.0) { self.make_durable(head) } else { Ok(()) })
    }

    /// Leaves the head in both durable slots, as synced through itself, and the file no longer than its pages.
    pub fn close(&self) -> Result<()> {
        if self.config.read_only {
            return Ok(());
        }
        self.check_writable()?;
        let board = self.board();
        if board.get(Word::Sealed) == board.get(Word::Head) + 1 && !board.is(Flag::Committing) {
            return self.when_no_writer(|| self.trim_fully());
        }
        if board.is(Flag::Committing) {
            self.when_no_writer(|| self.finish_abandoned_commit())?;
        }
        self.with_pinned_head(|head| {
            match board.durable().id.cmp(&head.id.0) {
                std::cmp::Ordering::Less => self.sync_pages()?,
                std::cmp::Ordering::Equal => {}
                // Another opener is about to publish a newer commit, and will close after it.
                std::cmp::Ordering::Greater => return Ok(()),
            }
            DURABLE.iter().try_for_each(|_| self.write_durable(head, true))?;
            board.set(Word::Sealed, head.id.0 + 1);
            Ok(())
        })?;
        self.when_no_writer(|| self.trim_fully())
    }

    fn when_no_writer(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.locks.lock_writer(Wait::Until(Instant::now()))? {
            return Ok(());
        }
        let result = work();
        self.locks.unlock_writer();
        result
    }

    /// Completes the commit of a writer that died after writing its slot. Its pages were written before that.
    pub(super) fn finish_abandoned_commit(&self) -> Result<()> {
        let board = self.board();
        if !board.is(Flag::Committing) {
            return Ok(());
        }
        self.with_sync_lock(|| {
            let (slots, id) = (Slots::read(&self.file)?, self.head_id().next());
            slots.records.iter().flatten().find(|meta| meta.id == id).inspect(|meta| self.publish(meta));
            // It may have published the commit, and died before it woke anyone.
            self.wake_waiters();
            board.mark(Flag::Committing, false);
            Ok(())
        })
    }
}
