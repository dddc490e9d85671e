//! The writer lock, and what a transaction may do only under it. `planning`, `write_cache` and `committing` add the steps of a commit.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::commit_record::Recorder;
use super::group_sync::Awaited;
use super::syncer::Syncer;
use super::{Connection, Durability, Publication, abandoned, pressure};
use crate::error::{ErrorKind, Result};
use crate::lock::Wait;
use crate::os;
use crate::page::{CommitId, PageNo, Wal};
use crate::space::{Extent, Host};

/// Dead readers are looked for at most once in this many write transactions, since that takes system calls.
const SAMPLE_EVERY: usize = 16;

/// Holds the writer lock, from the beginning of a write transaction to its end.
///
/// A transaction that has seen a pending commit ends only once that is published, even if it aborts. Otherwise its caller
/// could act on what a crash then takes back.
pub struct WriteGuard {
    connection: Arc<Connection>,
    /// The pending commit that the transaction has seen or made, or 0.
    pending: AtomicU64,
    is_released: AtomicBool,
    /// How long it took to get the writer lock, if that was held.
    lock_wait: Duration,
    pub recorder: Recorder,
}

impl WriteGuard {
    /// Takes the writer lock, and finishes what its last holder left. Returns `None` if the wait ran out. The database must
    /// have been [repaired](Connection::is_repaired).
    pub fn take(connection: &Arc<Connection>, wait: Wait) -> Result<Option<WriteGuard>> {
        connection.check_writable()?;
        debug_assert!(connection.is_repaired());
        let mut lock_wait = Duration::ZERO;
        if !connection.activity().lock_writer(wait, &mut lock_wait)? {
            return Ok(None);
        }
        let mut guard = WriteGuard::new(connection);
        guard.lock_wait = lock_wait;
        connection.check_writable()?;
        match guard.catch_up(wait) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy(_)) && wait.left().is_zero() => Ok(None),
            result => result.map(|()| Some(guard)),
        }
    }

    /// Does what earlier transactions have left to this one. `wait` is for the sync lock.
    #[inline]
    fn catch_up(&self, wait: Wait) -> Result<()> {
        abandoned::finish_commit(self, wait)?;
        let tip = CommitId(self.tip_version().id());
        if tip > self.head_id() {
            // The transaction's end would wait for the leader, and one of another connection may be stopped.
            if !matches!(wait, Wait::Forever)
                && self.table().group_commit().leader() != Some(self.locks.owner())
            {
                self.activity().held_up(|| self.await_publication(tip, wait))?;
            }
            self.note_pending(tip);
            self.note_writing_thread();
        }
        if self.writing.lacks_room.load(Relaxed) {
            // Where the filesystem copies on write, even a checkpoint needs room. The next transaction then tries again.
            self.make_room_within(wait)
                .or_else(|error| if error.is_out_of_room() { Ok(()) } else { Err(error) })?;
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
            self.publish_base(wait)?;
            self.recorder.checkpoint_wait(|| {
                let syncer = Syncer::lock_for_writer(self, wait)?;
                self.writing.holes.note_refusal();
                syncer.checkpoint_if(|head| {
                    if head.wal.is_some() {
                        self.wal.give_up();
                    }
                    true
                })
            })?;
        }
        self.writing.lacks_room.store(false, Relaxed);
        Ok(())
    }

    /// The caller holds the writer lock, or is making a replay, beside which nobody can be writing.
    #[inline]
    pub(super) fn new(connection: &Arc<Connection>) -> WriteGuard {
        WriteGuard {
            connection: connection.clone(),
            pending: AtomicU64::new(0),
            is_released: AtomicBool::new(false),
            lock_wait: Duration::ZERO,
            recorder: Recorder::default(),
        }
    }

    /// Has the coming commit record its work.
    pub fn start_recording(&mut self) -> Recorder {
        self.recorder = Recorder::new(self.lock_wait);
        self.recorder.clone()
    }

    #[inline]
    pub(super) fn note_pending(&self, id: CommitId) {
        self.pending.store(id.0, Relaxed);
    }

    /// Has the commit that the transaction began at published, if it is pending. The error is `Busy` if the wait runs out.
    #[inline]
    pub(super) fn publish_base(&self, wait: Wait) -> Result<()> {
        match CommitId(self.pending.load(Relaxed)) {
            CommitId(0) => Ok(()),
            id => self
                .activity()
                .held_up(|| self.recorder.sync_wait(|| self.await_publication(id, wait)))
                .map(|()| self.note_pending(CommitId(0))),
        }
    }

    #[inline]
    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    /// Notes that pages could not be written. If the disk is full, the next transaction begins by making room.
    #[cold]
    pub fn note_failure(&self, error: &io::Error) {
        if error.raw_os_error().is_some_and(os::is_out_of_room) {
            self.writing.holes.note_refusal();
            self.writing.lacks_room.store(true, Relaxed);
        }
    }

    /// Comes before pages are stored, by a commit or earlier.
    #[inline]
    pub fn set_committing(&self, is_committing: bool) {
        self.writing.is_committing.store(is_committing, Relaxed);
    }

    /// Makes a WAL of pages that the commit has allocated.
    pub fn make_wal(&self, pages: Extent) -> Result<Wal> {
        let (wal, prepared) = self.wal.create(self.file(), pages.start, pages.len)?;
        self.note_written(prepared);
        if prepared < self.page_size().span(pages.len) {
            self.table().wal_preparation().begin(wal.salt, prepared);
        }
        pressure::note_upkeep(self);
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

    /// Commits a transaction that changed nothing. It uses no id, but what it read becomes as durable as a change would have.
    pub fn commit_nothing(self, durability: Durability) -> Publication {
        let tip = CommitId(self.tip_version().id());
        if durability == Durability::Deferred || self.durable_id() >= tip {
            return self.release();
        }
        self.unlock();
        Publication(Some((self.connection.clone(), Awaited::Everything(tip))))
    }

    /// Lets the next writer in, and returns what is left to wait for.
    #[inline]
    pub fn release(self) -> Publication {
        self.leave()
    }

    #[inline]
    fn leave(&self) -> Publication {
        self.unlock();
        let pending = Some(CommitId(self.pending.load(Relaxed))).filter(|id| id.0 > 0);
        Publication(pending.map(|id| (self.connection.clone(), Awaited::Pending(id))))
    }

    #[inline]
    fn unlock(&self) {
        self.is_released.store(true, Relaxed);
        if !self.is_inherited() {
            self.forget_writing_thread();
            self.resources().trim();
            self.locks.unlock_writer();
        }
    }
}

impl Host for WriteGuard {
    #[inline]
    fn grow(&self, end: PageNo) -> Result<()> {
        if self.resizer().grow(end)? && self.wal.is_logging() && !self.has_room_to_log() {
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
    #[inline]
    fn drop(&mut self) {
        if !self.is_released.load(Relaxed) && !self.is_inherited() {
            // An abort reports nothing. A failed sync has poisoned the database, which the next write hears of.
            let _ = self.leave().wait();
        }
    }
}
