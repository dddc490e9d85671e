//! Making commits durable. Nothing else writes a synced meta page of an open database, or syncs its whole data file.
//! The WAL is synced in `group_sync`.
//!
//! The synced meta page that holds the checkpoint is on disk and is never written. The other one is written and synced,
//! and only then becomes the checkpoint (invariant 5).

use std::ops::Range;

use super::meta_pages::{self, MetaPages};
use super::write_back::WriteBack;
use super::{Connection, pressure, waiting};
use crate::error::Result;
use crate::lock::{SyncLock, Wait, WalPlace};
use crate::page::{CommitId, META_PAGE_SIZE, META_PAGES_LEN, Meta};

/// More unsynced bytes than this are synced before their meta page is written, which bounds what recovery reads.
const MAX_UNSYNCED: u64 = 32 << 20;
/// The bytes that the fallback alone may pin, or a sixteenth of those in use if that is more.
const FALLBACK_ALLOWANCE: u64 = 1 << 20;

/// How a synced meta page reaches the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyncKind {
    /// One sync of the file covers the commit's pages and the meta page. Recovery must then verify those pages.
    WithPages,
    /// The commit's pages are on disk already, and the meta page says so. The whole file is synced.
    AfterPages,
    /// The same, but only the meta page is synced, where the system can do that. Later commits' pages are not waited for.
    Alone,
}

/// Holds the sync lock, or is part of a repair, beside which nobody can be writing.
pub struct Syncer<'c> {
    connection: &'c Connection,
    lock: Option<SyncLock<'c>>,
}

impl Drop for Syncer<'_> {
    fn drop(&mut self) {
        if self.lock.is_some() {
            self.connection.table().statistics().note_syncer(None);
        }
    }
}

impl<'c> Syncer<'c> {
    /// Takes the sync lock, and finishes the sync of a holder that died. The error is `Busy` if the wait runs out.
    pub fn lock(connection: &'c Connection, wait: Wait) -> Result<Syncer<'c>> {
        Syncer::new(connection, hurrying(connection, || connection.activity().lock_sync(wait))?)
    }

    /// Like [`lock`](Self::lock), for work in the background, which asks no write-back to hurry.
    pub fn lock_unhurried(connection: &'c Connection, wait: Wait) -> Result<Syncer<'c>> {
        Syncer::new(connection, connection.activity().lock_sync(wait)?)
    }

    /// Like [`lock`](Self::lock), for the holder of the writer lock. While it waits, operators are shown whom it waits for.
    pub fn lock_for_writer(connection: &'c Connection, wait: Wait) -> Result<Syncer<'c>> {
        Syncer::new(connection, hurrying(connection, || connection.activity().lock_sync_for_writer(wait))?)
    }

    fn new(connection: &'c Connection, lock: SyncLock<'c>) -> Result<Syncer<'c>> {
        let syncer = Syncer { connection, lock: Some(lock) };
        connection.check_writable().and_then(|()| connection.refuse_stale())?;
        let state = connection.table().sync_state();
        if state.is_syncing() && connection.is_repaired() {
            syncer.finish_interrupted_sync()?;
        }
        state.unpin();
        Ok(syncer)
    }

    pub fn for_repair(connection: &'c Connection) -> Syncer<'c> {
        Syncer { connection, lock: None }
    }

    /// The dead holder's meta page may reach the disk at any time, so its commit must become the checkpoint and stay pinned.
    fn finish_interrupted_sync(&self) -> Result<()> {
        let state = self.connection.table().sync_state();
        let (checkpoint, records) = (state.checkpoint(), MetaPages::read(self.connection.file())?.records);
        match (&records[checkpoint.page], &records[checkpoint.other_page()]) {
            (_, Some(other)) if other.id.0 > checkpoint.id => {
                self.sync_pages()?;
                self.finish_sync(other);
                self.write_receipt(other)?;
            }
            // It may have died between setting the checkpoint and freeing the WAL.
            (Some(current), _) => state.free_wal_up_to(wal_place(current)),
            _ => {}
        }
        Ok(())
    }

    /// Runs `work` on the head, which stays pinned meanwhile. So a writer of deferred commits need not wait.
    pub fn with_pinned_head(self, work: impl FnOnce(&Syncer<'c>, &mut Meta) -> Result<()>) -> Result<()> {
        let (table, mut record) = (self.connection.table(), Vec::new());
        table.sync_state().pin(&table.head(), &mut record);
        let result = self.connection.decode_published(&record).and_then(|mut head| work(&self, &mut head));
        table.sync_state().unpin();
        result
    }

    /// Syncs the whole file.
    pub fn sync_pages(&self) -> Result<()> {
        let connection = self.connection;
        connection.table().sync_state().note_file_sync();
        connection.or_poison(connection.activity().timing_sync(|| connection.file().sync()))
    }

    /// Syncs a range of the file, and perhaps nothing else.
    pub fn sync_range(&self, range: Range<u64>) -> Result<()> {
        self.connection
            .or_poison(self.connection.activity().timing_sync(|| self.connection.file().sync_range(range)))
    }

    /// Puts the pages that the pinned head has in the write cache in the file. It comes before any sync of that commit.
    pub fn write_back(&self, head: &Meta) -> Result<()> {
        WriteBack::begin(self.connection, head)?.map_or(Ok(()), WriteBack::finish)
    }

    /// Writes `meta` to the other synced meta page, syncs it, and makes it the checkpoint. The caller keeps it pinned.
    pub fn write_synced_meta(&self, meta: &mut Meta, kind: SyncKind) -> Result<()> {
        let (connection, state) = (self.connection, self.connection.table().sync_state());
        connection.check_writable()?;
        meta.synced_through = if kind == SyncKind::WithPages { connection.checkpoint_id() } else { meta.id };
        let (offset, record) = (meta_pages::offset(state.checkpoint().other_page()), meta.to_bytes());
        state.begin_sync();
        connection.or_poison_unless_full(connection.file().write(offset, &record))?;
        match kind {
            SyncKind::Alone => self.sync_range(offset..offset + META_PAGE_SIZE as u64)?,
            SyncKind::WithPages | SyncKind::AfterPages => self.sync_pages()?,
        }
        self.finish_sync(meta);
        Ok(())
    }

    fn finish_sync(&self, meta: &Meta) {
        self.connection.table().sync_state().finish_sync(meta.id.0, wal_place(meta), meta.used_pages());
    }

    /// Makes a commit durable with as few syncs as possible, as a paged commit and `Env::sync` do.
    pub fn sync_commit(&self, meta: &mut Meta) -> Result<()> {
        let (state, size) = (self.connection.table().sync_state(), self.connection.page_size());
        let used = size.span(meta.used_pages());
        let retired = (size.span(state.checkpoint_pages()) + state.unsynced_bytes()).saturating_sub(used);
        if state.unsynced_bytes() > MAX_UNSYNCED {
            self.sync_pages()?;
            self.write_synced_meta(meta, SyncKind::AfterPages)?;
        } else {
            self.write_synced_meta(meta, SyncKind::WithPages)?;
        }
        if retired > FALLBACK_ALLOWANCE.max(used / 16) {
            // With this commit in both synced meta pages, the one before needs no pin. The commit is on disk, so it must not
            // fail as if it were not.
            let repeated = self.write_synced_meta(meta, SyncKind::AfterPages);
            return repeated.inspect_err(|_| waiting::poison(self.connection.table()));
        }
        self.write_receipt(meta)
    }

    /// Copies a commit that has just been synced into the other synced meta page, as synced through itself. Recovery can
    /// then tell damage to the commit from a sync that a crash cut short, and does not go back behind it.
    ///
    /// The receipt is not synced here. The next synced commit that is paged overwrites it, and otherwise a background thread syncs it.
    fn write_receipt(&self, meta: &Meta) -> Result<()> {
        let (connection, receipt) = (self.connection, Meta { synced_through: meta.id, ..meta.clone() });
        let offset = meta_pages::offset(connection.table().sync_state().checkpoint().other_page());
        connection.or_poison(connection.file().write(offset, &receipt.to_bytes()))
    }

    /// Syncs the four meta pages, and so the last commit's receipt.
    pub fn sync_receipt(&self) -> Result<()> {
        self.connection.or_poison(self.connection.file().sync_range(0..META_PAGES_LEN as u64))
    }

    /// Sends the dirty pages in a range of the file to the disk, so that a later sync has less to wait for.
    pub fn send_to_disk(&self, range: Range<u64>) -> Result<()> {
        self.connection.or_poison(self.connection.file().write_back(range))
    }

    /// Leaves the head in both synced meta pages if `is_due` says so. That frees the WAL, and the pages that older commits
    /// alone pinned.
    pub fn checkpoint_if(self, is_due: impl FnOnce(&Meta) -> bool) -> Result<()> {
        self.with_pinned_head(|syncer, head| {
            if !(syncer.connection.is_repaired() && is_due(head)) {
                return Ok(());
            }
            pressure::note_upkeep(syncer.connection);
            syncer.checkpoint(head)
        })
    }

    /// Leaves the pinned head in both synced meta pages.
    pub fn checkpoint(&self, head: &mut Meta) -> Result<()> {
        if self.connection.checkpoint_id() < head.id {
            self.write_back(head)?;
            // The pages go first, so that recovery never has a reason to pass this meta page over.
            self.sync_pages()?;
            self.write_synced_meta(head, SyncKind::Alone)?;
        }
        // The records that follow then survive the loss of either meta page, and the last checkpoint loses its pin.
        let fallback = CommitId(self.connection.table().sync_state().fallback());
        if self.connection.checkpoint_id() == head.id && fallback < head.id {
            self.write_synced_meta(head, SyncKind::Alone)?;
        }
        Ok(())
    }

    /// Writes the head, whose pages are on disk, to both synced meta pages. That is how a cleanly closed file looks.
    /// `between` runs once the first is on disk.
    pub fn mark_clean(&self, head: &mut Meta, between: impl FnOnce() -> Result<()>) -> Result<()> {
        self.write_synced_meta(head, SyncKind::AfterPages)?;
        between()?;
        self.write_synced_meta(head, SyncKind::AfterPages)?;
        self.connection.table().sync_state().mark_clean(Some(head.id.0));
        Ok(())
    }
}

/// Asks a write-back that holds the sync lock to hurry, for as long as `lock` takes.
fn hurrying<T>(connection: &Connection, lock: impl FnOnce() -> T) -> T {
    connection.table().write_back().set_wanted(true);
    let result = lock();
    connection.table().write_back().set_wanted(false);
    result
}

fn wal_place(meta: &Meta) -> WalPlace {
    meta.wal.map_or(WalPlace::default(), |wal| WalPlace { salt: wal.salt, position: wal.position })
}
