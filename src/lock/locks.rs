//! The locks of one connection, and the lock table that it has mapped.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::byte_locks::lock_file::{self, LOCKING, LOGGING, OBSERVING, OPENING, PRESENT, SCRUBBING, SYNC};
use super::fair_mutex::FairMutex;
use super::lock_file::take_opening_lock;
use super::observers::{self, Doing, ObserverCheck};
use super::table::{self, FileMarks};
use super::writer_wait::{self, WriterWait};
use super::{Observer, Since, Wait};
use crate::collections::sort_by_number;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{
    self, Facts, FileId, LastingLock, LockMode, Mutex, RangeLocks, SharedFlag, SharedMemory, SharedWords,
};

/// How long a connection that is closing waits for the opening lock.
const CLOSERS_PATIENCE: Duration = Duration::from_millis(100);

pub type LockTable = table::LockTable<SharedWords>;

/// The locks that a connection has got. Its [`Mode`](super::Mode) and the files' permissions decide which.
pub(super) enum Standing {
    /// It shares a lock file, and locks the data file so that nobody uses that through another. The data file comes first,
    /// so that it is released first, and a first connection never finds it still held.
    Locking { data: RangeLocks, lock_file: RangeLocks },
    /// It shares a lock file, and leaves the data file to its caller.
    Joined { lock_file: RangeLocks },
    /// It may only read the lock file, and pins with locks on it. If nobody else had that open, it has a private lock table,
    /// and is [detached](Locks::is_detached). `data` is as for `Locking`, unless the caller locks.
    Observing { data: Option<RangeLocks>, observer: Observer, has_table: bool },
    /// It has a private lock table, and keeps writers out of the data file.
    Frozen { _data: RangeLocks },
    /// Like `Frozen`, with a lock that takes no descriptor and that forked children share.
    FrozenWithFile { _data: LastingLock },
    /// It has a private lock table and no lock, so no writer knows of it.
    Detached,
}

pub struct Locks {
    table: LockTable,
    pub(super) standing: Standing,
    is_first: bool,
    owner: u16,
    /// The connection's own threads queue on these before they compete with other connections.
    writer: FairMutex,
    sync: FairMutex,
    opening: Mutex<()>,
    reclaiming: Mutex<()>,
    /// How many of the connection's scrubs share its lock on [`SCRUBBING`].
    scrubs: Mutex<usize>,
    observers: ObserverCheck,
}

impl Locks {
    pub(super) fn new(table: LockTable, standing: Standing, is_first: bool) -> Locks {
        let (writer, sync, opening, reclaiming, scrubs, observers) = Default::default();
        // An observer gets no number, and no other connection has 0.
        let owner = u16::from(!matches!(standing, Standing::Observing { .. }));
        Locks { table, standing, is_first, owner, writer, sync, opening, reclaiming, scrubs, observers }
    }

    #[inline]
    pub fn table(&self) -> &LockTable {
        &self.table
    }

    /// The poison flag, for code that is to know nothing else of the table.
    pub fn poison_flag(&self) -> SharedFlag {
        SharedFlag::new(&self.table.0, table::POISONED)
    }

    /// The connection's number, under which it pins and locks.
    #[inline]
    pub fn owner(&self) -> u16 {
        self.owner
    }

    /// Whether nobody else had the lock table open. It then holds whatever the last connections left, and must be filled in.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Whether the lock table is a lock file's.
    pub fn is_shared(&self) -> bool {
        self.lock_file().is_some()
    }

    /// Whether the lock table is private although writers may come, so that any change to the data file outdates it.
    pub fn is_detached(&self) -> bool {
        matches!(self.standing, Standing::Detached | Standing::Observing { has_table: false, .. })
    }

    /// An observer must store nothing in a lock table that [is shared](Self::is_shared).
    #[inline]
    pub fn observer(&self) -> Option<&Observer> {
        if let Standing::Observing { observer, .. } = &self.standing { Some(observer) } else { None }
    }

    /// Adds the commits that other connections pin as observers, in no order.
    #[inline]
    pub fn add_observers_pins(&self, out: &mut Vec<u64>) -> io::Result<()> {
        self.lock_file().map_or(Ok(()), |locks| self.observers.add_pins(locks, out))
    }

    /// Lists the processes of the observers among the other connections, once for each thing that they are doing.
    pub fn observers(&self) -> Result<Vec<(u32, Doing)>> {
        Ok(self.lock_file().map_or(Ok(Vec::new()), observers::names)?)
    }

    /// The lock file, if the lock table is its.
    #[inline]
    pub(super) fn lock_file(&self) -> Option<&RangeLocks> {
        match &self.standing {
            Standing::Locking { lock_file, .. } | Standing::Joined { lock_file } => Some(lock_file),
            Standing::Observing { observer, has_table, .. } => has_table.then_some(&observer.locks),
            Standing::Frozen { .. } | Standing::FrozenWithFile { .. } | Standing::Detached => None,
        }
    }

    #[inline]
    fn require_lock_file(&self) -> Result<&RangeLocks> {
        self.lock_file().ok_or_else(|| ErrorKind::ReadOnly.into())
    }

    /// Frees all that earlier connections held, and makes the table this data file's. The first connection calls it once
    /// recovery has filled in the rest. A table that `is_intact`, as it is within one boot, tells how much it holds.
    pub fn claim_table(&self, file: FileMarks, device: u64, boot: u64, is_intact: bool) {
        let (readers, is_intact) = (self.table.readers(), is_intact || !self.is_shared());
        readers.reset(is_intact);
        self.table.writer_lock().reset(is_intact);
        self.table.group_commit().reset();
        self.table.cache_size().set(0, 0);
        self.table.wal_preparation().finish();
        self.table.identity().claim(file, device, boot, readers.capacity());
    }

    /// Shows operators that this connection holds the opening lock.
    pub fn note_opening(&self) {
        if self.observer().is_none() {
            self.table
                .statistics()
                .note_opener(Some(Since { pid: std::process::id(), time: os::unix_seconds() }));
        }
    }

    /// Returns who holds the opening lock, if another connection does and has said so.
    pub fn opener(&self) -> Result<Option<Since>> {
        let Some((file, opener)) = self.lock_file().zip(self.table.statistics().opener()) else {
            return Ok(None);
        };
        Ok(file.is_held_elsewhere(OPENING)?.then_some(opener))
    }

    /// Takes a number under which to pin, and releases the opening lock.
    pub fn finish_opening(&mut self) -> Result<()> {
        if let Some(observer) = self.observer() {
            observer.finish_opening(self.is_shared());
            return Ok(());
        }
        let Some(file) = self.lock_file() else { return Ok(()) };
        for _ in 0..u16::MAX {
            let owner = self.table.readers().suggest_owner();
            if file.try_lock(lock_file::alive(owner), LockMode::Exclusive)? {
                self.table.readers().clear_owner(owner);
                self.table.writer_lock().unlock(owner);
                self.table.group_commit().stop_leading(owner);
                self.table.statistics().note_opener(None);
                file.unlock(OPENING);
                self.owner = owner;
                return Ok(());
            }
        }
        Err(busy(format!("the database is open {} times", u16::MAX)))
    }

    /// Runs `work` under the opening lock, after this connection has finished opening.
    pub fn with_opening_lock<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (_alone, file) = (self.opening.lock(), self.require_lock_file()?);
        take_opening_lock(file, Wait::Forever)?;
        self.note_opening();
        let result = work();
        self.table.statistics().note_opener(None);
        file.unlock(OPENING);
        result
    }

    /// Fails unless this is the only connection. New ones wait for as long as the result lives, which may outlive `self`.
    pub fn exclude_others(&self, lock_path: &Path) -> Result<RangeLocks> {
        let (file, mut options) = (self.require_lock_file()?, File::options());
        options.read(true).write(true);
        let opening =
            RangeLocks::open(|| FileId::of_open(file.file())?.reopen(file.file(), lock_path, &options))?;
        take_opening_lock(&opening, Wait::Forever)?;
        if file.is_held_elsewhere(PRESENT)? || file.is_held_elsewhere(OBSERVING)? {
            return Err(busy("the database is open elsewhere"));
        }
        self.note_opening();
        Ok(opening)
    }

    /// Takes the writer lock, and returns `false` if the wait ran out. A connection that need not wait makes no system call.
    /// One that waits adds the time to `waited`.
    #[inline]
    pub fn lock_writer(&self, wait: Wait, waited: &mut Duration) -> Result<bool> {
        self.require_lock_file()?;
        if !self.writer.try_lock() && !self.timing_wait(waited, || self.writer.queue_up(wait)) {
            return Ok(false);
        }
        Ok(self.writer.keep_if(|| {
            let lock = self.table.writer_lock();
            if !lock.is_contended() && lock.try_lock(self.owner) {
                return Ok(true);
            }
            self.timing_wait(waited, || WriterWait::run(self, wait))
        })?)
    }

    #[cold]
    fn timing_wait<T>(&self, waited: &mut Duration, wait: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = wait();
        let took = start.elapsed();
        self.table.statistics().count_lock_wait(took);
        *waited += took;
        result
    }

    #[inline]
    pub fn unlock_writer(&self) {
        let lock = self.table.writer_lock();
        lock.unlock(self.owner);
        if lock.is_contended() {
            writer_wait::call_next(lock);
        }
        self.writer.unlock();
    }

    /// Whether a thread of any process waits for the writer lock.
    #[cfg(feature = "unstable")]
    pub fn is_writer_wanted(&self) -> bool {
        self.writer.is_wanted() || self.table.writer_lock().is_contended()
    }

    /// Takes the sync lock. The error is `Busy` if the wait runs out.
    pub fn lock_sync(&self, wait: Wait) -> Result<SyncLock<'_>> {
        let file = self.require_lock_file()?;
        match self.sync.lock(wait, || wait.lock(file, SYNC, LockMode::Exclusive))? {
            true => Ok(SyncLock(&self.sync, file)),
            false => Err(busy("another connection is syncing")),
        }
    }

    /// Asks other connections to leave the WAL in place when they close.
    pub fn start_logging(&self) -> Result<()> {
        Ok(self.require_lock_file()?.lock(LOGGING, LockMode::Shared)?)
    }

    /// Withdraws that request, and returns whether another connection is still logging.
    pub fn stop_logging(&self) -> Result<bool> {
        let file = self.require_lock_file()?;
        file.unlock(LOGGING);
        Ok(file.is_held_elsewhere(LOGGING)?)
    }

    /// Tells every connection that a scrub is running, until [`end_scrub`](Self::end_scrub) or this process's death.
    pub fn begin_scrub(&self) -> Result<()> {
        let mut scrubs = self.scrubs.lock();
        if *scrubs == 0 {
            self.require_lock_file()?.lock(SCRUBBING, LockMode::Shared)?;
        }
        *scrubs += 1;
        Ok(())
    }

    pub fn end_scrub(&self) {
        let mut scrubs = self.scrubs.lock();
        *scrubs -= 1;
        if let (0, Some(file)) = (*scrubs, self.lock_file()) {
            file.unlock(SCRUBBING);
        }
    }

    pub fn is_scrub_running(&self) -> Result<bool> {
        let Some(file) = self.lock_file() else { return Ok(false) };
        Ok(*self.scrubs.lock() > 0 || file.is_held_elsewhere(SCRUBBING)?)
    }

    pub fn is_alive(&self, owner: u16) -> Result<bool> {
        match self.lock_file() {
            Some(file) if owner != self.owner => Ok(file.is_held_elsewhere(lock_file::alive(owner))?),
            _ => Ok(true),
        }
    }

    /// Frees the reader slots of connections that have died, and returns their count.
    pub fn clear_dead_readers(&self) -> Result<usize> {
        let readers = self.table.readers();
        let mut owners =
            Vec::from_iter(readers.list().map(|reader| reader.owner).filter(|&owner| owner != self.owner));
        sort_by_number(&mut owners, |&owner| owner.into());
        owners.dedup();
        owners
            .into_iter()
            .map(|owner| Ok(self.if_dead(owner, || readers.clear_owner(owner))?.unwrap_or(0)))
            .sum()
    }

    /// Frees the reader slots of dead connections, at a cost that does not grow with the number of live ones. It asks about
    /// the oldest reader's connection and a few others, which change with `round`. The caller holds the writer lock.
    pub fn sample_dead_readers(&self, round: usize) -> Result<()> {
        const SAMPLE: usize = 3;
        let others = || self.table.readers().list_for_writer().filter(|reader| reader.owner != self.owner);
        let Some(oldest) = others().min_by_key(|reader| reader.id) else { return Ok(()) };
        let mut owners =
            Vec::from_iter(others().map(|reader| reader.owner).filter(|&owner| owner != oldest.owner));
        sort_by_number(&mut owners, |&owner| owner.into());
        owners.dedup();
        let sample = (0..SAMPLE.min(owners.len()))
            .map(|step| owners[round.wrapping_mul(SAMPLE).wrapping_add(step) % owners.len()]);
        for owner in sample.chain([oldest.owner]) {
            // Processes often die together, so one that has is a reason to ask about all.
            if !self.is_alive(owner)? {
                return self.clear_dead_readers().map(drop);
            }
        }
        Ok(())
    }

    /// Runs `clear` if the connection of this number has died.
    pub fn if_dead<T>(&self, owner: u16, clear: impl FnOnce() -> T) -> io::Result<Option<T>> {
        let Some(file) = self.lock_file().filter(|_| owner != self.owner && self.observer().is_none()) else {
            return Ok(None);
        };
        // Holding the dead connection's byte keeps a new one from taking its number meanwhile. The lock is shared, or
        // another connection that is clearing would pass for the owner.
        let (_alone, byte) = (self.reclaiming.lock(), lock_file::alive(owner));
        if !file.try_lock(byte, LockMode::Shared)? {
            return Ok(None);
        }
        let cleared = clear();
        file.unlock(byte);
        Ok(Some(cleared))
    }

    /// Whether this connection and another of its lock file both lock the data file. Nothing can then have changed that
    /// file behind the lock table.
    pub fn has_locking_company(&self) -> Result<bool> {
        Ok(matches!(self.standing, Standing::Locking { .. } | Standing::Observing { data: Some(_), .. })
            && self.has_other_locking_connection()?)
    }

    pub(super) fn has_other_locking_connection(&self) -> Result<bool> {
        Ok(self.require_lock_file()?.is_held_elsewhere(LOCKING)?)
    }

    /// Unlinks a stale lock file, so that the caller can create a new one. A lock file is stale if the data file was
    /// replaced, or was changed through another lock file.
    ///
    /// Connections that have it open keep their descriptor. Returns `false`, and does nothing, if one of them also locks
    /// the data file, or if this is an observer.
    pub fn unlink_stale(&self, lock_path: &Path, data: FileId) -> Result<bool> {
        // Nobody else removes it meanwhile, since this connection holds its opening lock.
        let is_unlinked = self.observer().is_none()
            && !self.has_other_locking_connection()?
            && (!FileId::of_open(self.require_lock_file()?.file())?.is_at(lock_path)
                || fs::remove_file(lock_path).is_ok());
        if is_unlinked && self.is_of_inode(data) {
            self.table.identity().abandon();
        }
        Ok(is_unlinked)
    }

    /// Whether the table is of a data file with this inode, whatever that file holds now.
    pub fn is_of_inode(&self, data: FileId) -> bool {
        self.table.identity().file().is_some_and(|file| file.inode == data.inode)
    }

    pub fn is_lock_file_deleted(&self) -> Result<bool> {
        Ok(Facts::of(self.require_lock_file()?.file())?.is_deleted())
    }

    /// The bytes of the lock table. The write cache follows it.
    pub fn table_len(&self) -> usize {
        table::words_for(self.table.readers().capacity()) * 8
    }

    /// Maps the first `len` bytes of the lock file, which was at `path`.
    pub fn map_lock_file(&self, path: &Path, len: usize, is_writable: bool) -> io::Result<SharedMemory> {
        SharedMemory::beyond(&self.table.0, len, is_writable, || {
            let file = self.lock_file().ok_or_else(os::not_found)?.file();
            FileId::of_open(file)?.reopen(file, path, File::options().read(true).write(is_writable))
        })
    }

    /// Lengthens the lock file for the write cache. Returns `false` if storing there through a map would not be safe.
    pub fn grow_lock_file(&self, len: u64) -> bool {
        // A new cache must start as zeros, and whoever gave up the last may have died before cutting it off.
        let is_new = self.table.cache_size().frames() == 0;
        let is_blank = |file: &File| !is_new || file.set_len(self.table_len() as u64).is_ok();
        self.lock_file().is_some_and(|locks| is_blank(locks.file()) && os::grow_for_map(locks.file(), len))
    }

    /// Whether nobody may read the lock file, which was at `path`, who may not read `data`.
    pub fn is_as_private(&self, path: &Path, data: &File) -> bool {
        self.lock_file().is_some_and(|locks| os::is_as_private(locks.file(), path, data).unwrap_or(false))
    }

    /// Cuts the write cache off the lock file, if nobody else has that open. It is the connection's last act.
    pub fn cut_cache_if_last(&self) {
        let Some(locks) = self.lock_file().filter(|_| self.table.cache_size().capacity() > 0) else { return };
        // Of two that close at once, the second must not find the first still there. Whoever is opening will close later.
        if take_opening_lock(locks, Wait::Until(Instant::now() + CLOSERS_PATIENCE)).unwrap_or(false) {
            locks.unlock(PRESENT);
            if locks.is_held_elsewhere(PRESENT).is_ok_and(|is_held| !is_held) {
                self.cut_cache();
            }
        }
    }

    /// Cuts the write cache off the lock file. Nobody may be using it.
    pub fn cut_cache(&self) {
        let (Some(locks), size) = (self.lock_file(), self.table.cache_size()) else { return };
        size.set(0, size.capacity());
        let _ = locks.file().set_len(self.table_len() as u64);
    }

    /// Puts the lock table on disk, so that no older state of it comes back after a power loss.
    pub fn sync_table(&self) -> Result<()> {
        Ok(os::sync_mapped(self.require_lock_file()?.file(), &self.table.0)?)
    }
}

/// Holds the sync lock.
pub struct SyncLock<'l>(&'l FairMutex, &'l RangeLocks);

impl Drop for SyncLock<'_> {
    fn drop(&mut self) {
        self.1.unlock(SYNC);
        self.0.unlock();
    }
}

pub(super) fn busy(cause: impl Into<String>) -> Error {
    ErrorKind::Busy(cause.into()).into()
}
