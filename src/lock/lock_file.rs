//! Opening the lock file, making it ready, and mapping it.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::byte_locks::lock_file::{OPENING, PRESENT, UNUSED, WANTS_OPENING};
use super::locks::busy;
use super::table::{self, words_for};
use super::{Doing, LockTable, Mode, Since, Site, Wait, observers};
use crate::error::{Error, Result};
use crate::os::{self, Facts, FileId, LockMode, RangeLocks, SharedWords};

pub const MOST_READER_SLOTS: usize = 1 << 20;
/// How long a connection that needs no lock file waits for one that is opening, which may be stopped.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// How often to try again when the lock file is deleted while this connection waits for it.
const TRIES: usize = 3;

/// A lock file whose opening lock is held.
pub struct LockFile {
    pub locks: RangeLocks,
    pub table: LockTable,
    /// Nobody else has it open.
    pub is_first: bool,
}

impl LockFile {
    /// Returns `None` if the mode needs no lock file, and does better without this one. A first connection enlarges the
    /// table to this many reader slots.
    pub fn open(site: Site<'_>, mode: Mode, reader_slots: usize) -> Result<Option<LockFile>> {
        if let Some(inherited) = LockFile::inherit(site, mode)? {
            return Ok(Some(inherited));
        }
        let path = site.lock_path.ok_or_else(os::not_found)?;
        let mut tries_left = TRIES;
        loop {
            let locks = RangeLocks::open(|| match site.new_lock_file {
                Some(file) => {
                    FileId::of_open(file)?.reopen(file, path, File::options().read(true).write(true))
                }
                None if mode.needs_lock_file() => {
                    os::open_or_create_like(path, site.data, mode.is_read_only())
                }
                None => os::open_to_update(path),
            })?;
            // Thousands of shards may be read at once, each with a lock file that nobody uses.
            if !mode.needs_lock_file()
                && os::are_descriptors_scarce(locks.file())
                && !locks.is_held_elsewhere(PRESENT)?
            {
                return Ok(None);
            }
            let is_first = announce(&locks, mode, site)?;
            let facts = Facts::of(locks.file())?;
            if facts.is_deleted() && site.new_lock_file.is_none() && tries_left > 0 {
                tries_left -= 1;
                continue;
            }
            let len = table_len(locks.file(), facts)?;
            let len = if is_first {
                prepare(locks.file(), cut(locks.file(), facts, len)?, reader_slots)?
            } else {
                len
            };
            locks.ward_off_lmdb()?;
            let words = map(&locks, facts.id, path, len / 8)?;
            return LockFile::checked(locks, words, is_first).map(Some);
        }
    }

    /// Goes on with the lock file of the process that this one was forked from, if there is one that is still of use.
    fn inherit(site: Site<'_>, mode: Mode) -> Result<Option<LockFile>> {
        let Some(parent) = site
            .parent
            .filter(|parent| parent.observer().is_none() && !parent.table().identity().is_abandoned())
        else {
            return Ok(None);
        };
        let Some(locks) = parent.lock_file().and_then(RangeLocks::inherit) else { return Ok(None) };
        let is_first = announce(&locks, mode, site)?;
        let facts = Facts::of(locks.file())?;
        if is_first && facts.is_deleted() && site.lock_path.is_some() {
            // Later connections would not find it.
            return Ok(None);
        }
        let len = table_len(locks.file(), facts)?;
        if is_first {
            cut(locks.file(), facts, len)?;
        }
        let words = match len / 8 {
            words if words == parent.table().0.len() => parent.table().0.clone(),
            words => map(&locks, facts.id, site.lock_path.unwrap_or(site.data_path), words)?,
        };
        LockFile::checked(locks, words, is_first).map(Some)
    }

    fn checked(locks: RangeLocks, words: SharedWords, is_first: bool) -> Result<LockFile> {
        let table = table::LockTable(words);
        if !is_first && !table.identity().fits(table.readers().capacity()) {
            return Err(foreign());
        }
        Ok(LockFile { locks, table, is_first })
    }
}

/// Takes the opening lock, and returns whether nobody else has the file open.
///
/// Both locks come before the file is touched. A connection that dies half way loses both at once, so the next starts afresh.
fn announce(locks: &RangeLocks, mode: Mode, site: Site<'_>) -> Result<bool> {
    if mode.needs_lock_file() {
        wait_to_open(locks, LockMode::Exclusive, site)?;
        locks.lock(PRESENT, LockMode::Shared)?;
    } else if locks.is_held_elsewhere(UNUSED)?
        || !take_opening_lock(locks, Wait::Until(Instant::now() + PATIENCE))?
        || !locks.try_lock(PRESENT, LockMode::Shared)?
    {
        return Err(busy("the lock file is locked"));
    }
    Ok(!locks.is_held_elsewhere(PRESENT)?)
}

/// Takes the opening lock for this connection alone, and returns `false` if the wait ran out.
pub(super) fn take_opening_lock(locks: &RangeLocks, wait: Wait) -> io::Result<bool> {
    if locks.try_lock(OPENING, LockMode::Exclusive)? {
        return Ok(true);
    }
    locks.try_lock(WANTS_OPENING, LockMode::Shared)?;
    let result = wait.lock(locks, OPENING, LockMode::Exclusive);
    locks.unlock(WANTS_OPENING);
    result
}

/// Waits for the opening lock. A caller who asked for that is told who has kept it for long.
pub(super) fn wait_to_open(locks: &RangeLocks, mode: LockMode, site: Site<'_>) -> Result<()> {
    let lock = |wait: Wait| match mode {
        LockMode::Exclusive => take_opening_lock(locks, wait),
        LockMode::Shared => wait.lock(locks, OPENING, mode),
    };
    if let Some((after, tell)) = site.long_wait
        && !lock(Instant::now().checked_add(after).map_or(Wait::Forever, Wait::Until))?
    {
        let mut word = [0; 8];
        os::read_at(locks.file(), table::OPENER as u64 * 8, &mut word)?;
        let observer = observers::names(locks)?.into_iter().find(|&(_, doing)| doing == Doing::OPENING);
        let observer =
            observer.map(|(pid, _)| Since { pid, time: os::unix_seconds().saturating_sub(after.as_secs()) });
        observer.or(Since::decode(u64::from_ne_bytes(word))).into_iter().for_each(tell);
    }
    Ok(lock(Wait::Forever).map(drop)?)
}

/// The bytes of a lock file that are its table, and not a write cache. A file that does not say has no table.
pub(super) fn table_len(file: &File, facts: Facts) -> Result<usize> {
    let (len, mut start) = (os::saturate(facts.len), [0; 16]);
    os::read_at(file, 0, &mut start)?;
    let slots = table::stated_reader_slots([0, 1].map(|word| u64::from_ne_bytes(start.as_chunks().0[word])));
    Ok(slots
        .filter(|&slots| slots <= MOST_READER_SLOTS as u64)
        .map_or(0, |slots| words_for(slots as usize) * 8)
        .min(len))
}

/// Cuts off the write cache that earlier connections left.
fn cut(file: &File, facts: Facts, len: usize) -> Result<Facts> {
    if facts.len == len as u64 {
        return Ok(facts);
    }
    file.set_len(len as u64)?;
    Ok(Facts::of(file)?)
}

/// Makes the lock file ready for a first connection to map, and returns its length. Every block is written out beforehand,
/// because a store into a map that needs room on a full disk raises a signal.
fn prepare(file: &File, facts: Facts, reader_slots: usize) -> Result<usize> {
    let (len, wanted) = (os::saturate(facts.len), words_for(reader_slots) * 8);
    if len <= words_for(MOST_READER_SLOTS) * 8 {
        os::rewrite_in_place(file, facts.len)?;
        if facts.allocated < facts.len {
            for hole in os::holes(file, facts.len)? {
                os::write_all_at(file, hole.start, &vec![0; os::saturate(hole.end - hole.start)])?;
            }
        }
    }
    if wanted <= len {
        return Ok(len);
    }
    let grown = os::check_file_size(wanted as u64)
        .and_then(|()| os::write_all_at(file, len as u64, &vec![0; wanted - len]));
    match grown.map_err(Error::from) {
        Ok(()) => Ok(wanted),
        // Fewer reader slots are better than a database that cannot be opened to make room.
        Err(error) if error.is_out_of_room() => {
            let len = os::saturate(Facts::of(file)?.len);
            if len >= words_for(1) * 8 { Ok(len) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}

fn map(locks: &RangeLocks, id: FileId, path: &Path, words: usize) -> Result<SharedWords> {
    if words < words_for(1) {
        return Err(foreign());
    }
    let file = open_to_map(locks, id, path, File::options().read(true).write(true))?;
    // Every connection writes to the words up to the first reader slot.
    Ok(SharedWords::of_file(&file, words.min(words_for(MOST_READER_SLOTS)), words_for(1))?)
}

/// Opens a description of the lock file that carries no locks, or a forked child would inherit them with the map (invariant 9).
pub(super) fn open_to_map(
    locks: &RangeLocks,
    id: FileId,
    path: &Path,
    options: &OpenOptions,
) -> io::Result<File> {
    let by_name =
        os::open(path, options).ok().filter(|file| FileId::of_open(file).is_ok_and(|found| found == id));
    by_name.map_or_else(|| id.reopen(locks.file(), path, options), Ok)
}

pub(super) fn foreign() -> Error {
    busy("the lock file is in use by another library or release")
}
