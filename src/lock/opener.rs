//! One connection's standing among the others: its liveness, and the sync lock.

use std::fs::File;
use std::io;
use std::path::Path;

use super::gate::Gate;
use super::{Wait, Word};
use crate::error::{Error, ErrorKind, Result};
use crate::os::{FileId, LastingLock, LockMode, Mutex, RangeLocks, SharedWords};

pub type Board = super::board::Board<SharedWords>;

/// Bytes of the lock file. LMDB uses byte 0 in the same way, so its tools see that the files are in use.
pub(super) const PRESENT: u64 = 0;
pub(super) const OPENING: u64 = 1;
/// No connection locks it, so whoever does has locked the whole file.
pub(super) const UNUSED: u64 = 6;
/// Shared by the connections who lock the data file.
pub(super) const RESIDENT: u64 = 5;
const SYNC: u64 = 3;
/// Shared by the connections who are writing to the WAL.
const LOGGER: u64 = 4;
/// Shared by the connections who are running a scrub.
const SCRUBBER: u64 = 7;
/// Plus an owner's number. Far past the process IDs at which LMDB locks.
const ALIVE: u64 = 1 << 32;

pub struct Locks {
    board: Board,
    /// Released before the lock file, so that a first connection never finds it still held.
    pub(super) data: Option<RangeLocks>,
    /// `None` for a reader whose lock table is its own.
    pub(super) file: Option<RangeLocks>,
    /// Keeps writers out, for an unlocked reader that has joined no lock file.
    pub(super) freeze: Option<LastingLock>,
    is_first: bool,
    owner: u16,
    pub(super) writer: Gate,
    sync: Gate,
    reclaiming: Mutex<()>,
    holding_off: Mutex<()>,
    /// How many scrubs of this connection share its lock on [`SCRUBBER`].
    scrubs: Mutex<usize>,
}

impl Locks {
    pub(super) fn new(
        board: Board,
        data: Option<RangeLocks>,
        file: Option<RangeLocks>,
        is_first: bool,
    ) -> Locks {
        let (writer, sync, reclaiming, holding_off, scrubs) = Default::default();
        Locks {
            board,
            data,
            file,
            freeze: None,
            is_first,
            owner: 1,
            writer,
            sync,
            reclaiming,
            holding_off,
            scrubs,
        }
    }

    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Takes a number under which to pin, and lets other connections in.
    pub fn finish_opening(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        for _ in 0..u16::MAX {
            let owner = (self.board.add(Word::NextOwner, 1) % u64::from(u16::MAX)) as u16 + 1;
            if file.try_lock(ALIVE + u64::from(owner), LockMode::Exclusive)? {
                self.board.clear_owner(owner);
                self.board.unlock_writer(owner);
                self.owner = owner;
                file.unlock(OPENING);
                return Ok(());
            }
        }
        Err(busy(format!("the database is open {} times", u16::MAX)))
    }

    /// Runs `work` while new connections wait, as they do while this one opens.
    pub fn holding_off_openers<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (_alone, file) = (self.holding_off.lock(), self.file()?);
        file.lock(OPENING, LockMode::Exclusive)?;
        let result = work();
        file.unlock(OPENING);
        result
    }

    /// Fails unless this is the only connection. Keeps new ones waiting for as long as the result lives.
    pub fn exclude_others(&self, lock_path: &Path) -> Result<RangeLocks> {
        let (file, mut options) = (self.file()?, File::options());
        options.read(true).write(true);
        let door =
            RangeLocks::open(|| FileId::of_open(file.file())?.reopen(file.file(), lock_path, &options))?;
        door.lock(OPENING, LockMode::Exclusive)?;
        if file.is_held_elsewhere(PRESENT)? {
            return Err(busy("the database is open elsewhere".into()));
        }
        Ok(door)
    }

    #[inline]
    pub fn board(&self) -> &Board {
        &self.board
    }

    #[inline]
    pub fn owner(&self) -> u16 {
        self.owner
    }

    #[inline]
    pub(super) fn file(&self) -> Result<&RangeLocks> {
        self.file.as_ref().ok_or_else(|| ErrorKind::ReadOnly.into())
    }

    /// Runs `work` under the sync lock. It is `Busy` if the wait runs out.
    pub fn with_sync_lock<T>(&self, wait: Wait, work: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Held<'l>(&'l Gate, &'l RangeLocks);
        impl Drop for Held<'_> {
            fn drop(&mut self) {
                self.1.unlock(SYNC);
                self.0.leave();
            }
        }
        let file = self.file()?;
        if !self.sync.enter(wait, || wait.lock(file, SYNC))? {
            return Err(busy("another opener is syncing".into()));
        }
        let _held = Held(&self.sync, file);
        work()
    }

    /// Asks other connections to leave the WAL when they close.
    pub fn start_logging(&self) -> Result<()> {
        Ok(self.file()?.lock(LOGGER, LockMode::Shared)?)
    }

    /// Tells whether another connection is still logging.
    pub fn stop_logging(&self) -> Result<bool> {
        self.file()?.unlock(LOGGER);
        Ok(self.file()?.is_held_elsewhere(LOGGER)?)
    }

    /// Tells every connection that a scrub is running, until [`end_scrub`](Self::end_scrub) or this process's death.
    pub fn begin_scrub(&self) -> Result<()> {
        let mut scrubs = self.scrubs.lock();
        if *scrubs == 0 {
            self.file()?.lock(SCRUBBER, LockMode::Shared)?;
        }
        *scrubs += 1;
        Ok(())
    }

    pub fn end_scrub(&self) {
        let mut scrubs = self.scrubs.lock();
        *scrubs -= 1;
        if let (0, Some(file)) = (*scrubs, &self.file) {
            file.unlock(SCRUBBER);
        }
    }

    /// Returns whether any connection is running a scrub.
    pub fn is_scrub_running(&self) -> Result<bool> {
        let Some(file) = &self.file else { return Ok(false) };
        Ok(*self.scrubs.lock() > 0 || file.is_held_elsewhere(SCRUBBER)?)
    }

    pub fn is_alive(&self, owner: u16) -> Result<bool> {
        match &self.file {
            Some(file) if owner != self.owner => Ok(file.is_held_elsewhere(ALIVE + u64::from(owner))?),
            _ => Ok(true),
        }
    }

    /// Frees the reader slots of connections that have died, and gives their count.
    pub fn clear_dead_readers(&self) -> Result<usize> {
        let mut owners: Vec<_> =
            self.board.readers().map(|reader| reader.owner).filter(|&owner| owner != self.owner).collect();
        let Some(file) = self.file.as_ref().filter(|_| !owners.is_empty()) else { return Ok(0) };
        owners.sort_unstable();
        owners.dedup();
        let clear = |owner| Ok(self.if_dead(file, owner, || self.board.clear_owner(owner))?.unwrap_or(0));
        owners.into_iter().map(clear).sum()
    }

    /// Runs `clear` if another connection has died.
    pub(super) fn if_dead<T>(
        &self,
        file: &RangeLocks,
        owner: u16,
        clear: impl FnOnce() -> T,
    ) -> io::Result<Option<T>> {
        // Holding the owner's byte keeps a new connection from taking its number meanwhile. Shared, or another who
        // is clearing would pass for the owner.
        let (_alone, byte) = (self.reclaiming.lock(), ALIVE + u64::from(owner));
        if owner == self.owner || !file.try_lock(byte, LockMode::Shared)? {
            return Ok(None);
        }
        let cleared = clear();
        file.unlock(byte);
        Ok(Some(cleared))
    }
}

pub(super) fn busy(cause: String) -> Error {
    ErrorKind::Busy(cause).into()
}
