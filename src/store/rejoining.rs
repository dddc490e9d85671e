//! Opening the same file again: in a forked child, and for a connection whose lock table is [stale](super::staleness).
//!
//! Nobody publishes a head for a detached reader. So each of its connections stands for the one commit that recovery would
//! choose, and the next connection takes over its descriptor and its map.

use std::fs::OpenOptions;
use std::path::Path;

use super::location::{DatabaseFile, lock_path};
use super::meta_pages::MetaPages;
use super::opening::{replaced, serves};
use super::{Connection, Opening};
use crate::error::Result;
use crate::lock::{Locks, Mode};
use crate::os::{DataFile, Facts, FileId};

impl Opening {
    /// Like [`begin`](Self::begin), for the files of `old`, whatever has become of their names. Only one thread at a time
    /// may call this for a connection.
    pub fn rejoin(old: &Connection) -> Result<Option<Opening>> {
        let (data, name) = (reopen_data(old)?, old.file.find_name());
        let metas = MetaPages::read_beside_writer(&data)?;
        let lock_path = name.as_deref().map(lock_path);
        let real_path = name.unwrap_or_else(|| old.file.real_path.clone());
        let file = DatabaseFile::new(data, old.file.id, old.file.location.clone(), real_path);
        let parent = Some(&old.locks).filter(|_| old.is_inherited());
        let mut locks =
            Locks::join(file.site(lock_path.as_deref(), parent), old.mode, old.config.reader_slots)?;
        // A writer may have come and gone while an observer waited for the opening lock.
        let metas =
            if locks.observer().is_some() { MetaPages::read_beside_writer(&file.data)? } else { metas };
        // A lock file is for whatever has the data file's name now. A deleted data file must not make that one its own.
        let is_supplanted = locks.is_shared()
            && locks.is_first()
            && Facts::of(file.data.as_file())?.is_deleted()
            && !locks.is_lock_file_deleted()?;
        if is_supplanted || !serves(&locks, &file, metas.identity)? {
            let is_own = !is_supplanted && locks.is_of_inode(file.id);
            let unlink = |path: &Path| locks.unlink_stale(path, file.id);
            locks = match old.mode {
                Mode::UnprotectedReader => Locks::detached()?,
                _ if is_own && lock_path.as_deref().map_or(Ok(false), unlink)? => return Ok(None),
                Mode::Reader | Mode::UnlockedReader => locks.into_frozen(&replaced())?,
                Mode::Writer | Mode::CallerLockedWriter => return Err(replaced()),
            };
        }
        let mut connection = Connection::new(file, old.config.clone(), old.mode, metas.identity, locks);
        connection.map.expect_commit(old.map.expected_commit());
        if connection.identity != old.identity {
            return Opening::find_head(connection, &metas, None);
        }
        // In a forked child, a thread that the child lacks may hold the locks on the map and on the head.
        connection.map.take_over(&old.map, !old.is_inherited());
        Opening::find_head(
            connection,
            &metas,
            (!old.is_inherited()).then(|| old.head()).transpose()?.as_ref(),
        )
    }
}

/// A writer gets a description of its own if it may, since Linux reports a failed write-back once to each. A reader needs
/// none, and closing one would release its caller's locks.
fn reopen_data(old: &Connection) -> Result<DataFile> {
    let DatabaseFile { data, id, real_path, .. } = &old.file;
    let is_intact = FileId::of_open(data.as_file()).is_ok_and(|found| found == *id);
    if is_intact && old.mode.is_read_only() {
        return Ok(data.clone());
    }
    match id.reopen(data.as_file(), real_path, OpenOptions::new().read(true).write(!old.mode.is_read_only()))
    {
        Ok(file) => Ok(DataFile::new(file, data.shared_disk().clone())),
        Err(_) if is_intact => Ok(data.clone()),
        Err(error) => Err(error.into()),
    }
}
