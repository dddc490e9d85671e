//! Joining the other connections of a database: which locks each [`Mode`] takes, and what it settles for.
//! The table's entries are variants of `Standing`, which `locks.rs` describes.
//!
//! | Mode | With a lock file | If it may only read that | If it cannot have one |
//! |---|---|---|---|
//! | `Writer` | `Locking` | an error | an error |
//! | `CallerLockedWriter` | `Joined` | an error | an error |
//! | `Reader` | `Locking` | `Observing` | `Frozen` |
//! | `UnlockedReader` | `Locking` | `FrozenWithFile` | `FrozenWithFile` |
//! | `UnprotectedReader` | `Joined` | `Observing` while others have it open | `Detached` |

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::byte_locks::data_file::{self, FROZEN, HAS_LOCK_FILE, MAY_WRITE};
use super::byte_locks::lock_file::{CALLER_LOCKED_WRITER, LOCKING};
use super::lock_file::LockFile;
use super::locks::{Standing, busy};
use super::table::{self, words_for};
use super::{Locks, Mode, Observer, Since};
use crate::error::{Error, Result};
use crate::os::{self, FileId, LastingLock, LockMode, RangeLocks, SharedWords};

/// No writer sees the pins in a private lock table, so further transactions do without a slot.
const PRIVATE_READER_SLOTS: usize = 16;

/// The database to join.
#[derive(Clone, Copy)]
pub struct Site<'s> {
    pub data: &'s File,
    pub data_id: FileId,
    pub data_path: &'s Path,
    /// `None` if the data file has no name any more.
    pub lock_path: Option<&'s Path>,
    /// The lock file of a temporary database that is being made. Neither it nor the data file need have a name.
    pub new_lock_file: Option<&'s File>,
    /// The locks of the process that this one was forked from, whose files it goes on with.
    pub parent: Option<&'s Locks>,
    /// Whom to tell who holds the opening lock, after waiting so long for it.
    pub long_wait: Option<(Duration, &'s dyn Fn(Since))>,
}

impl Locks {
    /// Joins the other connections, and keeps new ones waiting until [`finish_opening`](Self::finish_opening).
    pub fn join(site: Site<'_>, mode: Mode, reader_slots: usize) -> Result<Locks> {
        let at_lock_file = |error: Error| error.at(site.lock_path.unwrap_or(site.data_path));
        let opened = LockFile::open(site, mode, reader_slots);
        let may_observe = |error: &Error| {
            is_write_refused(error) || site.parent.is_some_and(|parent| parent.observer().is_some())
        };
        if matches!(mode, Mode::Reader | Mode::UnprotectedReader)
            && opened.as_ref().is_err_and(may_observe)
            && let Some(observing) = Locks::observing(site, mode).map_err(at_lock_file)?
        {
            return Ok(observing);
        }
        match (opened, mode) {
            (Ok(Some(file)), Mode::CallerLockedWriter) => Locks::beside_callers_lock(site, file),
            (Ok(Some(LockFile { locks, table, is_first })), Mode::UnprotectedReader) => {
                Ok(Locks::new(table, Standing::Joined { lock_file: locks }, is_first))
            }
            (Ok(Some(file)), _) => Locks::locking(site, mode, file),
            (_, Mode::UnprotectedReader) => Locks::detached(),
            (_, Mode::UnlockedReader) => Locks::frozen_with_file(site),
            (Err(error), Mode::Reader) if is_write_refused(&error) || site.lock_path.is_none() => {
                let frozen = Locks::frozen(open_data(site)?, &error);
                frozen
                    .and_then(|locks| refuse_caller_locked_writer(site).map(|()| locks))
                    .map_err(at_lock_file)
            }
            (Err(error), _) => Err(at_lock_file(error)),
            (Ok(None), _) => unreachable!("a mode that needs a lock file passes over none"),
        }
    }

    fn locking(site: Site<'_>, mode: Mode, LockFile { locks, table, is_first }: LockFile) -> Result<Locks> {
        let data = lock_data(site, &locks)?;
        if !mode.is_read_only() {
            data.lock(MAY_WRITE, LockMode::Shared)?;
            refuse_frozen(|| data.is_held_elsewhere(FROZEN))?;
        }
        Ok(Locks::new(table, Standing::Locking { data, lock_file: locks }, is_first))
    }

    fn observing(site: Site<'_>, mode: Mode) -> Result<Option<Locks>> {
        let opened = Observer::open(site, mode);
        // A reader whose caller does the locking is never refused.
        let Some((observer, table)) = (if mode.caller_locks() { opened.unwrap_or(None) } else { opened? })
        else {
            return Ok(None);
        };
        let data = (!mode.caller_locks()).then(|| lock_data(site, &observer.locks)).transpose()?;
        let standing = Standing::Observing { data, observer, has_table: table.is_some() };
        match table {
            Some(table) => Ok(Some(Locks::new(table, standing, false))),
            None => Locks::private(standing).map(Some),
        }
    }

    /// A lock on the data file could clash with the caller's own, so this writer only looks for those of others.
    fn beside_callers_lock(site: Site<'_>, LockFile { locks, table, is_first }: LockFile) -> Result<Locks> {
        locks.lock(CALLER_LOCKED_WRITER, LockMode::Shared)?;
        let is_locked = |byte| os::is_locked_elsewhere(site.data, byte);
        refuse_frozen(|| Ok(is_locked(FROZEN)? && !is_locked(data_file::UNUSED)?))?;
        Ok(Locks::new(table, Standing::Joined { lock_file: locks }, is_first))
    }

    /// `cause` is why the lock file is of no use.
    fn frozen(data: RangeLocks, cause: &Error) -> Result<Locks> {
        data.lock(FROZEN, LockMode::Shared)?;
        if !comes_free(|| data.is_held_elsewhere(MAY_WRITE))? {
            let cause = cause.kind();
            return Err(busy(format!(
                "a writer has the database open, and the lock file cannot be written ({cause})"
            )));
        }
        Locks::private(Standing::Frozen { _data: data })
    }

    fn frozen_with_file(site: Site<'_>) -> Result<Locks> {
        let lock = LastingLock::take(site.data, FROZEN)?
            .ok_or_else(|| busy("another program has locked the data file"))?;
        if !comes_free(|| os::is_locked_elsewhere(site.data, MAY_WRITE))? {
            return Err(cannot_join_writer());
        }
        refuse_caller_locked_writer(site)?;
        Locks::private(Standing::FrozenWithFile { _data: lock })
    }

    /// Leaves a lock file that is another data file's, and keeps writers out instead. Only a reader that locks the data
    /// file may call this.
    pub fn into_frozen(mut self, cause: &Error) -> Result<Locks> {
        let (Standing::Locking { data, .. } | Standing::Observing { data: Some(data), .. }) =
            std::mem::replace(&mut self.standing, Standing::Detached)
        else {
            unreachable!("the reader locks the data file")
        };
        data.unlock(HAS_LOCK_FILE);
        Locks::frozen(data, cause)
    }

    /// A lock table that nobody else sees, and no locks.
    pub fn detached() -> Result<Locks> {
        Locks::private(Standing::Detached)
    }

    fn private(standing: Standing) -> Result<Locks> {
        Ok(Locks::new(
            table::LockTable(SharedWords::private(words_for(PRIVATE_READER_SLOTS))?),
            standing,
            true,
        ))
    }
}

/// Locks the data file for a connection of this lock file, so that nobody uses it through another.
fn lock_data(site: Site<'_>, lock_file: &RangeLocks) -> Result<RangeLocks> {
    let data = open_data(site)?;
    lock_file.lock(LOCKING, LockMode::Shared)?;
    data.lock(HAS_LOCK_FILE, LockMode::Shared)?;
    // Observers open at the same time, and each locks the lock file first.
    let is_foreign = || Ok(data.is_held_elsewhere(HAS_LOCK_FILE)? && !lock_file.is_held_elsewhere(LOCKING)?);
    if !lock_file.is_held_elsewhere(LOCKING)? && !comes_free(is_foreign)? {
        return Err(busy("the database is open through another lock file, or one that was deleted"));
    }
    Ok(data)
}

/// Opens a description of the data file that is only for locks.
fn open_data(site: Site<'_>) -> io::Result<RangeLocks> {
    let inherited = site.parent.and_then(|parent| match &parent.standing {
        Standing::Locking { data, .. }
        | Standing::Frozen { _data: data }
        | Standing::Observing { data: Some(data), .. } => data.inherit(),
        _ => None,
    });
    match (inherited, site.parent) {
        (Some(inherited), _) => Ok(inherited),
        (None, None) if site.new_lock_file.is_none() => RangeLocks::open(|| os::open_to_read(site.data_path)),
        (None, _) => {
            RangeLocks::open(|| site.data_id.reopen(site.data, site.data_path, File::options().read(true)))
        }
    }
}

fn refuse_frozen(is_frozen: impl Fn() -> io::Result<bool>) -> Result<()> {
    if comes_free(is_frozen)? {
        Ok(())
    } else {
        Err(busy("a reader that uses no lock file has the database open"))
    }
}

/// Fails if a `CallerLockedWriter` has the database open. Such a writer shows only in the lock file.
/// If a reader may not even read that, the writer's caller must keep it out.
fn refuse_caller_locked_writer(site: Site<'_>) -> Result<()> {
    let file = site.lock_path.and_then(|path| os::open_to_read(path).ok());
    let is_locked =
        |byte| file.as_ref().is_some_and(|file| os::is_locked_elsewhere(file, byte).unwrap_or(false));
    if is_locked(CALLER_LOCKED_WRITER) && !is_locked(super::byte_locks::lock_file::UNUSED) {
        return Err(cannot_join_writer());
    }
    Ok(())
}

fn cannot_join_writer() -> Error {
    busy("a writer has the database open, and its lock file cannot be joined")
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
