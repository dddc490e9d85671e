//! Finding the lock file, and taking a stand among those who have it open.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::opener::{OPENING, PRESENT, RESIDENT, UNUSED, busy};
use super::{Board, Flag, Locks, Wait, Word, board};
use crate::error::{Error, Result};
use crate::os::{self, Facts, FileId, LastingLock, LockMode, RangeLocks, SharedWords};

/// The last byte is the version of the lock file's layout.
const MAGIC: u64 = u64::from_le_bytes(*b"MDBXLCK4");

pub const MOST_SEATS: usize = 1 << 20;
/// Nobody sees the pins of a loose reader, and its further transactions do without.
const LOOSE_SEATS: usize = 16;
/// How long a guest waits for another connection, who may be stopped.
const GUESTS_PATIENCE: Duration = Duration::from_secs(1);

/// Bytes of the data file, all locked shared.
const HAS_LOCK_FILE: u64 = 0;
const MAY_WRITE: u64 = 1;
const FROZEN: u64 = 2;

/// What a connection asks for.
#[derive(Clone, Copy)]
pub struct Access {
    pub read_only: bool,
    /// The first connection enlarges the table to this.
    pub seats: usize,
    /// The data file is the caller's to lock.
    pub caller_locks: bool,
    /// A reader that makes no lock file. If it joins none, it keeps writers out.
    pub unlocked: bool,
}

impl Access {
    /// A guest joins a lock file where it can, and needs none.
    fn is_guest(self) -> bool {
        self.read_only && self.caller_locks
    }

    /// Whether the connection joins only a lock file that exists already.
    fn makes_no_lock_file(self) -> bool {
        self.is_guest() || self.unlocked
    }
}

/// The database to join.
#[derive(Clone, Copy)]
pub struct Site<'s> {
    pub data: &'s File,
    pub data_id: FileId,
    pub data_path: &'s Path,
    /// `None` if the data file has no name any more.
    pub lock_path: Option<&'s Path>,
    /// The locks of the process that this one was forked from, whose files it goes on with.
    pub parent: Option<&'s Locks>,
}

struct Entered {
    file: RangeLocks,
    board: Board,
    is_first: bool,
}

impl Locks {
    /// Joins the other connections, and keeps new ones waiting until [`finish_opening`](Self::finish_opening).
    ///
    /// A first connection finds the lock table as the last ones left it, and must [`reset`](Self::reset) it.
    pub fn open(site: Site<'_>, access: Access) -> Result<Locks> {
        if access.is_guest() {
            return match enter(site, access) {
                Ok(Some(Entered { file, board, is_first })) => {
                    Ok(Locks::new(board, None, Some(file), is_first))
                }
                Ok(None) | Err(_) => Locks::loose(),
            };
        }
        let at_lock_file = |error: Error| error.at(site.lock_path.unwrap_or(site.data_path));
        let open_data = || (!access.caller_locks).then(|| data_locks(site)).transpose();
        let (data, Entered { file, board, is_first }) = match enter(site, access) {
            Ok(Some(entered)) => (open_data()?, entered),
            Ok(None) | Err(_) if access.unlocked => return Locks::frozen_with_file(site.data),
            Ok(None) => unreachable!("only an opener that makes no lock file stays out"),
            Err(error) if access.read_only && (is_write_refused(&error) || site.lock_path.is_none()) => {
                return Locks::frozen(open_data()?.expect("it is no guest"), access, &error)
                    .map_err(at_lock_file);
            }
            Err(error) => return Err(at_lock_file(error)),
        };
        // From here on, a failure releases the data file first.
        let locks = Locks::new(board, data, Some(file), is_first);
        let Some(data) = &locks.data else { return Ok(locks) };
        locks.file()?.lock(RESIDENT, LockMode::Shared)?;
        if !is_first && locks.has_residents()? {
            data.lock(HAS_LOCK_FILE, LockMode::Shared)?;
        } else if !hold_unless(data, HAS_LOCK_FILE, HAS_LOCK_FILE)? {
            return Err(busy(
                "the database is open through another lock file, or one that was deleted".into(),
            ));
        }
        if !access.read_only && !hold_unless(data, MAY_WRITE, FROZEN)? {
            return Err(busy("a reader that uses no lock file has the database open".into()));
        }
        Ok(locks)
    }

    /// For a reader that cannot write the lock file, and keeps writers out instead.
    fn frozen(data: RangeLocks, access: Access, cause: &Error) -> Result<Locks> {
        if !hold_unless(&data, FROZEN, MAY_WRITE)? {
            let cause = cause.kind();
            return Err(busy(format!(
                "a writer has the database open, and the lock file cannot be written ({cause})"
            )));
        }
        Ok(Locks::new(private_board(access.seats)?, Some(data), None, true))
    }

    /// The same for an unlocked reader, which takes no further descriptor. Its forked children keep writers out too.
    fn frozen_with_file(data: &File) -> Result<Locks> {
        let freeze = LastingLock::take(data, FROZEN)?;
        let freeze = freeze.ok_or_else(|| busy("another program has locked the data file".into()))?;
        if !comes_free(|| freeze.is_held_elsewhere(data, MAY_WRITE))? {
            return Err(busy("a writer has the database open, and its lock file cannot be joined".into()));
        }
        let mut locks = Locks::new(private_board(LOOSE_SEATS)?, None, None, true);
        locks.freeze = Some(freeze);
        Ok(locks)
    }

    /// Leaves a lock file that is another data file's. The connection must be a reader, and no guest.
    pub fn into_frozen(mut self, access: Access, cause: &Error) -> Result<Locks> {
        let data = self.data.take().expect("it is no guest");
        data.unlock(HAS_LOCK_FILE);
        Locks::frozen(data, access, cause)
    }

    /// A lock table that nobody else sees, and no locks.
    pub fn loose() -> Result<Locks> {
        Ok(Locks::new(private_board(LOOSE_SEATS)?, None, None, true))
    }

    pub fn is_loose(&self) -> bool {
        self.file.is_none() && self.data.is_none() && self.freeze.is_none()
    }

    /// Whether the lock table is a lock file's.
    pub fn is_shared(&self) -> bool {
        self.file.is_some()
    }

    /// Whether the lock table was filled in by a connection of this layout.
    pub fn is_initialised(&self) -> bool {
        self.board().get(Word::Magic) == MAGIC
    }

    /// Frees every reader slot and place of earlier connections. If the lock table `is_whole`, as it is within one boot, it tells how far
    /// to look.
    pub fn reset(&self, is_whole: bool) {
        let board = self.board();
        let used = |word| if is_whole || !self.is_shared() { board.get(word) as usize } else { MOST_SEATS };
        let seats = Board::words_for(0)..Board::words_for(used(Word::SeatsUsed).min(board.seats()));
        let words = board.places().iter().take(used(Word::PlacesUsed)).chain(&board.0[seats]);
        words.filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
        board.set(Word::Seats, board.seats() as u64);
        [Word::SeatsUsed, Word::SyncPin, Word::Writer, Word::Contended, Word::PlacesUsed, Word::NextTicket]
            .into_iter()
            .for_each(|word| board.set(word, 0));
        board.mark(Flag::Abandoned, false);
        board.set(Word::Magic, MAGIC);
    }

    /// A resident locks the data file, and so keeps other residents from using it through another lock file.
    pub fn is_resident(&self) -> bool {
        self.data.is_some()
    }

    /// Whether another connection of this lock file is one.
    pub fn has_residents(&self) -> Result<bool> {
        Ok(self.file()?.is_held_elsewhere(RESIDENT)?)
    }

    /// For a connection who finds the lock file in use, and of no use for this data file. Unless it has residents, those who
    /// have it keep it, and it loses its name. Tells whether the name is then free of it.
    pub fn take_name(&self, lock_path: &Path, data: FileId) -> Result<bool> {
        // Nobody else removes it meanwhile, since this connection keeps them waiting.
        let is_free = !self.has_residents()?
            && (!FileId::of_open(self.file()?.file())?.is_at(lock_path)
                || fs::remove_file(lock_path).is_ok());
        if is_free && self.board().get(Word::Inode) == data.inode {
            self.board().mark(Flag::Abandoned, true);
        }
        Ok(is_free)
    }

    pub fn is_deleted(&self) -> Result<bool> {
        Ok(Facts::of(self.file()?.file())?.is_deleted())
    }

    /// Puts the lock table on disk, so that no older state of it comes back after a power loss.
    pub fn sync_board(&self) -> Result<()> {
        Ok(os::sync_mapped(self.file()?.file(), &self.board().0)?)
    }
}

fn data_locks(site: Site<'_>) -> io::Result<RangeLocks> {
    let mut options = File::options();
    options.read(true);
    match site.parent.map(|parent| parent.data.as_ref().and_then(RangeLocks::inherit)) {
        Some(Some(inherited)) => Ok(inherited),
        Some(None) => RangeLocks::open(|| site.data_id.reopen(site.data, site.data_path, &options)),
        None => RangeLocks::open(|| os::open(site.data_path, &options)),
    }
}

/// Gives `None` if a connection that makes no lock file does better without.
fn enter(site: Site<'_>, access: Access) -> Result<Option<Entered>> {
    let parent = site.parent.filter(|parent| !parent.board().is(Flag::Abandoned));
    if let Some((file, parent)) = parent.and_then(|parent| Some((parent.file.as_ref()?.inherit()?, parent))) {
        let is_first = announce(&file, access)?;
        let facts = Facts::of(file.file())?;
        // Later connections would not find one that is deleted.
        if !(is_first && facts.is_deleted() && site.lock_path.is_some()) {
            let words = match os::saturate(facts.len) / 8 {
                words if words == parent.board().0.len() => parent.board().0.clone(),
                words => map(&file, facts.id, site.lock_path.unwrap_or(site.data_path), words)?,
            };
            return checked(file, words, is_first).map(Some);
        }
    }
    let path = site.lock_path.ok_or_else(os::not_found)?;
    let mut tries_left = 3;
    loop {
        let file = RangeLocks::open(|| match access.makes_no_lock_file() {
            true => os::open_to_update(path),
            false => os::open_or_create_like(path, site.data, access.read_only),
        })?;
        // Thousands of shards may be read at once, each with a lock file that nobody uses.
        if access.makes_no_lock_file()
            && os::are_descriptors_scarce(file.file())
            && !file.is_held_elsewhere(PRESENT)?
        {
            return Ok(None);
        }
        let is_first = announce(&file, access)?;
        let facts = Facts::of(file.file())?;
        if facts.is_deleted() && tries_left > 0 {
            tries_left -= 1;
            continue;
        }
        let len = if is_first { prepare(file.file(), facts, access.seats)? } else { os::saturate(facts.len) };
        file.ward_off_lmdb()?;
        let words = map(&file, facts.id, path, len / 8)?;
        return checked(file, words, is_first).map(Some);
    }
}

/// Makes the lock file ready for a first connection to map, and returns its length. Every block is written out beforehand,
/// because a store into a map that needs room on a full disk raises a signal.
fn prepare(file: &File, facts: Facts, seats: usize) -> Result<usize> {
    let (len, wanted) = (os::saturate(facts.len), Board::words_for(seats) * 8);
    if len <= Board::words_for(MOST_SEATS) * 8 {
        os::rewrite_in_place(file, facts.len)?;
        if facts.allocated < facts.len {
            for hole in os::holes(file)? {
                os::write_all_at(file, hole.start, &vec![0; os::saturate(hole.end - hole.start)])?;
            }
        }
    }
    if wanted <= len {
        return Ok(len);
    }
    let grown = os::check_file_size(wanted as u64)
        .and_then(|()| os::write_all_at(file, len as u64, &vec![0; wanted - len]))
        .map_err(Error::from);
    match grown {
        Ok(()) => Ok(wanted),
        // Fewer reader slots are better than a database that cannot be opened to make room.
        Err(error) if error.is_out_of_room() => {
            let len = os::saturate(Facts::of(file)?.len);
            if len >= Board::words_for(1) * 8 { Ok(len) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}

/// Waits for those who are opening, and tells whether nobody else has the file open.
fn announce(file: &RangeLocks, access: Access) -> Result<bool> {
    // Both come before the file is touched. A connection that dies half way loses both at once, so the next starts afresh.
    if access.makes_no_lock_file() {
        let wait = Wait::Until(Instant::now() + GUESTS_PATIENCE);
        if file.is_held_elsewhere(UNUSED)?
            || !wait.lock(file, OPENING)?
            || !file.try_lock(PRESENT, LockMode::Shared)?
        {
            return Err(busy("the lock file is locked".into()));
        }
    } else {
        file.lock(OPENING, LockMode::Exclusive)?;
        file.lock(PRESENT, LockMode::Shared)?;
    }
    Ok(!file.is_held_elsewhere(PRESENT)?)
}

/// Maps the lock file through a description that has no locks (invariant 9).
fn map(file: &RangeLocks, id: FileId, path: &Path, words: usize) -> Result<SharedWords> {
    if words < Board::words_for(1) {
        return Err(foreign());
    }
    let mut options = File::options();
    options.read(true).write(true);
    let by_name =
        os::open(path, &options).ok().filter(|file| FileId::of_open(file).is_ok_and(|found| found == id));
    let file = by_name.map_or_else(|| id.reopen(file.file(), path, &options), Ok)?;
    // Every connection writes to the header, the roster and a reader slot.
    Ok(SharedWords::of_file(&file, words.min(Board::words_for(MOST_SEATS)), Board::words_for(1))?)
}

fn checked(file: RangeLocks, words: SharedWords, is_first: bool) -> Result<Entered> {
    let board = board::Board(words);
    if !is_first && (board.get(Word::Magic) != MAGIC || board.get(Word::Seats) != board.seats() as u64) {
        return Err(foreign());
    }
    Ok(Entered { file, board, is_first })
}

fn private_board(seats: usize) -> io::Result<Board> {
    SharedWords::private(Board::words_for(seats)).map(board::Board)
}

/// Locks `own`, and tells whether `rival` is free.
fn hold_unless(data: &RangeLocks, own: u64, rival: u64) -> io::Result<bool> {
    data.lock(own, LockMode::Shared)?;
    comes_free(|| data.is_held_elsewhere(rival))
}

/// Whether a lock is free, or soon is. A process that has just been killed gets time to let go.
fn comes_free(is_held: impl Fn() -> io::Result<bool>) -> io::Result<bool> {
    for pause in [1, 4, 15, 60, 240] {
        if !is_held()? {
            return Ok(true);
        }
        std::thread::sleep(Duration::from_millis(pause));
    }
    Ok(!is_held()?)
}

/// Whether the lock file cannot be written, for want of the right or of room.
fn is_write_refused(error: &Error) -> bool {
    let kind = error.os_code().map(|code| io::Error::from_raw_os_error(code).kind());
    error.is_out_of_room()
        || matches!(kind, Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
}

fn foreign() -> Error {
    busy("the lock file is in use by another library or release".into())
}
