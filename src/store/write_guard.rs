//! The writer lock, and all that may be done only under it.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::meta_pages::{self, MetaPages, UNSYNCED};
use super::syncer::Syncer;
use super::{Connection, Durability, Route, waiting};
use crate::error::{ErrorKind, Result};
use crate::lock::Wait;
use crate::os::{self, Mapping};
use crate::page::{CommitId, Meta, PageNo, Wal};
use crate::space::{Extent, Host};
use crate::tree::Pages;

/// Dead readers are looked for at most once in this many write transactions, since that takes system calls.
const SAMPLE_EVERY: usize = 16;

/// Holds the writer lock, from the beginning of a write transaction to its end.
pub struct WriteGuard {
    connection: Arc<Connection>,
}

impl WriteGuard {
    /// Takes the writer lock, and finishes what its last holder left. Returns `None` if the wait ran out. The database must
    /// have been [repaired](Connection::is_repaired).
    pub fn take(connection: &Arc<Connection>, wait: Wait) -> Result<Option<WriteGuard>> {
        connection.check_writable()?;
        debug_assert!(connection.is_repaired());
        if !connection.activity().lock_writer(wait)? {
            return Ok(None);
        }
        let guard = WriteGuard { connection: connection.clone() };
        connection.check_writable()?;
        match guard.catch_up(wait) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy(_)) && wait.left().is_zero() => Ok(None),
            result => result.map(|()| Some(guard)),
        }
    }

    /// Does what earlier transactions have left to this one. `wait` is for the sync lock.
    #[inline]
    fn catch_up(&self, wait: Wait) -> Result<()> {
        finish_abandoned_commit(self, wait)?;
        if self.writing.lacks_room.load(Relaxed) {
            self.make_room_within(wait)?;
        }
        match self.writing.until_sample.load(Relaxed).checked_sub(1) {
            Some(left) => self.writing.until_sample.store(left, Relaxed),
            None => {
                // Reading the slots takes time for each, so the more there are, the longer until the next look.
                self.writing
                    .until_sample
                    .store((SAMPLE_EVERY - 1).max(self.table().readers().scan_limit() / 4), Relaxed);
                self.locks.sample_dead_readers(self.writing.samples.fetch_add(1, Relaxed))?;
            }
        }
        Ok(())
    }

    /// Makes a checkpoint, which frees the pages that only the synced meta pages pin. On a full disk nothing else might, so
    /// every later commit would fail for want of them. The WAL goes with the next commit.
    #[cold]
    fn make_room_within(&self, wait: Wait) -> Result<()> {
        // The head that a replay starts from must keep its WAL.
        if self.is_repaired() {
            let syncer = Syncer::lock_for_writer(self, wait)?;
            self.writing.holes.note_refusal();
            syncer.checkpoint_if(|head| {
                if head.wal.is_some() {
                    self.wal.give_up();
                }
                true
            })?;
        }
        self.writing.lacks_room.store(false, Relaxed);
        Ok(())
    }

    /// For a replay, beside which nobody can be writing.
    pub(super) fn for_replay(connection: &Arc<Connection>) -> WriteGuard {
        WriteGuard { connection: connection.clone() }
    }

    #[inline]
    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    /// The stored pages below `end`, for a write transaction to read.
    pub fn writer_pages(&self, end: PageNo) -> Result<Pages> {
        self.map.pages(end).map(Pages::for_writer)
    }

    /// Counts bytes of pages that were written, for the next sync.
    #[inline]
    pub fn note_written(&self, bytes: u64) {
        self.table().sync_state().note_written(bytes);
        self.table().statistics().count_page_bytes(bytes);
    }

    /// Notes that pages could not be written. If the disk is full, the next transaction begins by making room.
    #[cold]
    pub fn note_failure(&self, error: &io::Error) {
        if error.raw_os_error().is_some_and(os::is_out_of_room) {
            self.writing.holes.note_refusal();
            self.writing.lacks_room.store(true, Relaxed);
        }
    }

    /// Makes a WAL of pages that the commit has allocated.
    pub fn make_wal(&self, pages: Extent) -> Result<Wal> {
        let (wal, prepared) = self.wal.create(self.file(), pages.start, pages.len)?;
        self.note_written(prepared);
        if prepared < self.page_size().span(pages.len) {
            let _syncer = Syncer::lock_for_writer(self, Wait::Forever)?;
            self.table().wal_preparation().begin(wal.salt, prepared);
        }
        Ok(wal)
    }

    /// Has this connection make some more commits before it tries for a WAL again.
    pub fn put_off_wal(&self) {
        self.wal.put_off();
    }

    /// The birth to retire a WAL's pages with. A replay from either synced meta page may need them, but no older reader does.
    pub fn wal_birth(&self) -> CommitId {
        CommitId(self.table().sync_state().fallback().max(1))
    }

    /// Makes `meta`, whose pages have all been written, the head. `record` is the body of its WAL record after room for the
    /// header, and `map` is that of the transaction's pages.
    pub fn commit(&self, meta: &mut Meta, route: Route, record: &mut Vec<u8>, map: &Mapping) -> Result<()> {
        let table = self.table();
        debug_assert_eq!(meta.id, self.head_id().next());
        debug_assert!(self.page_size().offset(meta.end) <= table.file_length().at_least());
        self.writing.has_committed.store(true, Relaxed);
        table.writer_lock().begin_commit((route == Route::Logged).then_some(meta.id.0));
        match route {
            Route::Direct => {
                Syncer::lock_for_writer(self, Wait::Forever)?.sync_commit(meta)?;
                meta.encode(record);
            }
            Route::Logged => {
                self.write_record(meta, record)?;
                self.write_unsynced_meta(meta, record, None)?;
                table.sync_state().note_logged(meta.id.0);
            }
            Route::Deferred => self.write_unsynced_meta(meta, record, Some(map))?,
        }
        waiting::publish(table, meta.id, record);
        table.writer_lock().end_commit();
        self.activity().count_commit(meta.id);
        if route != Route::Deferred {
            self.background.sync_receipt_soon(&self.connection);
        }
        // The commit stands whether or not the file can be shortened.
        let _ = self.resizer().cut_after_commit(meta);
        Ok(())
    }

    /// Puts the commit's record on disk, and moves the commit's WAL position past it.
    fn write_record(&self, meta: &mut Meta, record: &mut Vec<u8>) -> Result<()> {
        let wal = meta.wal.as_mut().expect("a logged commit has a WAL");
        let position = wal.position;
        wal.append(meta.id, record);
        debug_assert!(
            self.table().sync_state().wal_in_use(wal.position) <= self.page_size().span(wal.pages),
            "invariant 19"
        );
        self.table().statistics().count_record_bytes(record.len() as u64);
        self.or_poison(self.activity().timing_sync(|| self.wal.write_record(wal, position, record)))
    }

    /// Leaves the meta page's bytes in `bytes`.
    fn write_unsynced_meta(&self, meta: &mut Meta, bytes: &mut Vec<u8>, map: Option<&Mapping>) -> Result<()> {
        meta.synced_through = self.checkpoint_id();
        meta.encode(bytes);
        let page = UNSYNCED[(meta.id.0 & 1) as usize];
        if map.is_some_and(|map| meta_pages::overwrite(map, page, bytes)) {
            return Ok(());
        }
        self.or_poison(self.file().write(meta_pages::offset(page), bytes))
    }

    /// Commits a transaction that changed nothing. It uses no id, but what it read becomes as durable as a change would have.
    pub fn commit_nothing(self, durability: Durability) -> Result<()> {
        if durability == Durability::Deferred || self.durable_id() >= self.head_id() {
            return Ok(());
        }
        let connection = self.connection.clone();
        drop(self);
        connection.sync()
    }
}

impl Host for WriteGuard {
    #[inline]
    fn grow(&self, end: PageNo) -> Result<()> {
        if self.resizer().grow(end)?
            && self.wal.is_logging()
            && !self.has_room_to_log(self.resources().quota.used_pages())
        {
            self.wal.ask_to_drop();
        }
        Ok(())
    }

    fn reserve(&self, pages: Extent) -> Result<()> {
        self.resizer().reserve(pages)
    }

    fn make_room(&self) -> Result<()> {
        self.make_room_within(Wait::Forever)
    }

    fn read_pins(&self, pins: &mut Vec<u64>) {
        self.reader_table().pins(pins);
    }

    fn packs_low(&self) -> bool {
        self.resizer().packs_low()
    }

    fn holes_to_avoid(&self, end: PageNo) -> Option<Vec<Extent>> {
        let holes = || self.writing.holes.to_avoid(self.file(), self.page_size(), end);
        // A replay into memory writes nothing to the file.
        if self.mode.is_read_only() { None } else { holes() }
    }
}

impl Deref for WriteGuard {
    type Target = Connection;

    #[inline]
    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.resources().trim();
            self.locks.unlock_writer();
        }
    }
}

/// Finishes the commit of a writer that died in the middle of it (invariant 6). The caller holds the writer lock, and
/// `wait` is for the sync lock.
///
/// If the commit's meta page is there, its pages and its WAL record were written before, and it is published. Otherwise
/// its id will be used again, and so its record must not stay.
#[inline]
pub(super) fn finish_abandoned_commit(connection: &Connection, wait: Wait) -> Result<()> {
    let (table, lock) = (connection.table(), connection.table().writer_lock());
    if !lock.is_committing() {
        return Ok(());
    }
    std::hint::cold_path();
    let syncer = Syncer::lock_for_writer(connection, wait)?;
    let (metas, head) = (MetaPages::read(connection.file())?, connection.head()?);
    let is_logged = lock.is_logging(head.id.next().0);
    match (metas.all().find(|meta| meta.id == head.id.next()), head.wal) {
        (Some(meta), _) => {
            if is_logged {
                table.sync_state().note_logged(meta.id.0);
            }
            connection.publish(meta);
        }
        (None, Some(wal)) if is_logged => {
            connection.or_poison(connection.wal.erase_next_record(connection.file(), &wal))?;
            syncer.sync_pages()?;
        }
        // It may have died between publishing and waking the waiters.
        (None, _) => waiting::notify(table),
    }
    lock.end_commit();
    Ok(())
}
