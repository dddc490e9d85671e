//! One opener's standing among the others: joining, liveness, and the writer and sync locks.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::gate::Gate;
use super::{Wait, Word};
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, LockMode, Mutex, RangeLocks, SharedWords};

pub type Board = super::board::Board<SharedWords>;

/// The last byte is the version of the lock file's layout.
const MAGIC: u64 = u64::from_le_bytes(*b"MDBXLCK2");
/// Its words about syncs mean the same, so recovery may still learn from them.
const FIRST_MAGIC: u64 = u64::from_le_bytes(*b"MDBXLCK1");

/// Bytes of the lock file. LMDB uses byte 0 in the same way, so its tools see that the files are in use.
const PRESENT: u64 = 0;
const OPENING: u64 = 1;
const SYNC: u64 = 3;
/// Shared by the openers who are writing to the log.
const LOGGER: u64 = 4;
/// Plus an owner's number. Far past the process IDs at which LMDB locks.
const ALIVE: u64 = 1 << 32;

/// Bytes of the data file, all locked shared.
const HAS_LOCK_FILE: u64 = 0;
const MAY_WRITE: u64 = 1;
const FROZEN: u64 = 2;

/// What an opener asks for.
#[derive(Clone, Copy)]
pub struct Access {
    pub read_only: bool,
    /// For a lock file that must be created.
    pub mode: u32,
    /// Used by the first opener.
    pub seats: usize,
    /// Without this the data file is locked only if the lock file cannot be.
    pub lock_data_file: bool,
}

pub struct Locks {
    board: Board,
    /// Released before the lock file, so that a first opener never finds it still held.
    data: Option<RangeLocks>,
    /// `None` for a reader that cannot write the lock file, and keeps writers out instead.
    file: Option<RangeLocks>,
    is_first: bool,
    owner: u16,
    pub(super) writer: Gate,
    sync: Gate,
    reclaiming: Mutex<()>,
}

impl Locks {
    /// Joins the other openers, and keeps new ones waiting until [`finish_opening`](Self::finish_opening).
    ///
    /// A first opener finds the board as the last ones left it, and must [`reset`](Self::reset) it.
    pub fn open(data_path: &Path, lock_path: &Path, access: Access) -> Result<Locks> {
        let data = RangeLocks::open(data_path, OpenOptions::new().read(true))?;
        let options = os::open_or_create(access.mode);
        let (file, (board, is_first)) = match RangeLocks::open(lock_path, &options) {
            Ok(file) => {
                let joined = join(&file, &options.open(lock_path)?, access.seats)
                    .map_err(|error| error.at(lock_path))?;
                (Some(file), joined)
            }
            Err(error) if access.read_only && is_write_refused(&error) => {
                if !hold_unless(&data, FROZEN, MAY_WRITE)? {
                    let cause = format!(
                        "a writer has the database open, and the lock file cannot be written ({error})"
                    );
                    return Err(busy(cause).at(lock_path));
                }
                (None, (private_board(access.seats)?, true))
            }
            Err(error) => return Err(Error::from(error).at(lock_path)),
        };
        if file.is_some() && access.lock_data_file {
            data.lock(HAS_LOCK_FILE, LockMode::Shared)?;
            if is_first && !hold_unless(&data, HAS_LOCK_FILE, HAS_LOCK_FILE)? {
                return Err(busy(
                    "the database is open through another lock file, or one that was deleted".into(),
                ));
            }
        }
        if !access.read_only && access.lock_data_file && !hold_unless(&data, MAY_WRITE, FROZEN)? {
            return Err(busy("a reader that cannot write the lock file has the database open".into()));
        }
        Ok(Locks::new(board, Some(data), file, is_first))
    }

    /// A board that nobody else sees, and no locks.
    pub fn private() -> Result<Locks> {
        Ok(Locks::new(private_board(1)?, None, None, true))
    }

    fn new(board: Board, data: Option<RangeLocks>, file: Option<RangeLocks>, is_first: bool) -> Locks {
        let (writer, sync, reclaiming) = Default::default();
        Locks { board, data, file, is_first, owner: 1, writer, sync, reclaiming }
    }

    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Whether the board was filled in by an opener of this layout or the first.
    pub fn is_initialised(&self) -> bool {
        self.is_of_this_layout() || self.board.get(Word::Magic) == FIRST_MAGIC
    }

    pub fn is_of_this_layout(&self) -> bool {
        self.board.get(Word::Magic) == MAGIC
    }

    /// Frees every seat and place of earlier openers.
    pub fn reset(&self) {
        let words = self.board.places().iter().chain(&self.board.0[Board::words_for(0)..]);
        words.filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
        self.board.set(Word::Seats, self.board.seats() as u64);
        [Word::SeatsUsed, Word::SyncPin, Word::Writer, Word::Contended, Word::PlacesUsed, Word::NextTicket]
            .into_iter()
            .for_each(|word| self.board.set(word, 0));
        self.board.set(Word::Magic, MAGIC);
    }

    /// Takes a number under which to pin, and lets other openers in.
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

    /// Fails unless this is the only opener. Keeps new ones waiting for as long as it lives.
    pub fn exclude_others(&self) -> Result<()> {
        let file = self.file()?;
        file.lock(OPENING, LockMode::Exclusive)?;
        if file.is_held_elsewhere(PRESENT)? {
            return Err(busy("the database is open elsewhere".into()));
        }
        Ok(())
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

    /// Asks other openers to leave the log when they close.
    pub fn start_logging(&self) -> Result<()> {
        Ok(self.file()?.lock(LOGGER, LockMode::Shared)?)
    }

    /// Tells whether another opener is still logging.
    pub fn stop_logging(&self) -> Result<bool> {
        self.file()?.unlock(LOGGER);
        Ok(self.file()?.is_held_elsewhere(LOGGER)?)
    }

    pub fn is_alive(&self, owner: u16) -> Result<bool> {
        match &self.file {
            Some(file) if owner != self.owner => Ok(file.is_held_elsewhere(ALIVE + u64::from(owner))?),
            _ => Ok(true),
        }
    }

    /// Frees the seats of openers that have died, and gives their count.
    pub fn clear_dead_readers(&self) -> Result<usize> {
        let mut owners: Vec<_> =
            self.board.readers().map(|reader| reader.owner).filter(|&owner| owner != self.owner).collect();
        let Some(file) = self.file.as_ref().filter(|_| !owners.is_empty()) else { return Ok(0) };
        owners.sort_unstable();
        owners.dedup();
        let clear = |owner| Ok(self.if_dead(file, owner, || self.board.clear_owner(owner))?.unwrap_or(0));
        owners.into_iter().map(clear).sum()
    }

    /// Runs `clear` if another opener has died.
    pub(super) fn if_dead<T>(
        &self,
        file: &RangeLocks,
        owner: u16,
        clear: impl FnOnce() -> T,
    ) -> io::Result<Option<T>> {
        // Holding the owner's byte keeps a new opener from taking its number meanwhile. Shared, or another who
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

impl Drop for Locks {
    fn drop(&mut self) {
        self.data.iter().for_each(|data| data.unlock(HAS_LOCK_FILE));
    }
}

fn private_board(seats: usize) -> io::Result<Board> {
    SharedWords::private(Board::words_for(seats)).map(super::board::Board)
}

/// Maps the board, and tells whether nobody else has it open.
fn join(locks: &RangeLocks, file: &File, seats: usize) -> Result<(Board, bool)> {
    locks.lock(OPENING, LockMode::Exclusive)?;
    // Before the file is touched. An opener that dies half way loses both at once, so the next starts afresh.
    locks.lock(PRESENT, LockMode::Shared)?;
    let is_first = !locks.is_held_elsewhere(PRESENT)?;
    let mut len = file.metadata()?.len() as usize;
    if is_first {
        let wanted = Board::words_for(seats) * 8;
        if wanted > len {
            os::check_file_size(wanted as u64)?;
        }
        // Written out, because touching a hole in a map on a full disk raises a signal.
        os::write_all_at(file, len as u64, &vec![0; wanted.saturating_sub(len)])?;
        file.set_len(wanted as u64)?;
        len = wanted;
    }
    let foreign = || busy("the lock file is in use by another library or release".into());
    if len < Board::words_for(1) * 8 {
        return Err(foreign());
    }
    let board = super::board::Board(SharedWords::of_file(file, len / 8)?);
    if !is_first && (board.get(Word::Magic) != MAGIC || board.get(Word::Seats) != board.seats() as u64) {
        return Err(foreign());
    }
    Ok((board, is_first))
}

/// Locks `own`, and tells whether `rival` is free. A process that has just been killed gets time to let go.
fn hold_unless(data: &RangeLocks, own: u64, rival: u64) -> io::Result<bool> {
    data.lock(own, LockMode::Shared)?;
    for pause in [1, 4, 15, 60, 240] {
        if !data.is_held_elsewhere(rival)? {
            return Ok(true);
        }
        std::thread::sleep(Duration::from_millis(pause));
    }
    Ok(!data.is_held_elsewhere(rival)?)
}

fn is_write_refused(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}

fn busy(cause: String) -> Error {
    ErrorKind::Busy(cause).into()
}
