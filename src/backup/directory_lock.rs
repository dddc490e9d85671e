//! How those who change a backup directory take turns, and spare those who read it.
//!
//! A restore can take hours and a chain can have more files than a process may open. So a prune neither waits for readers
//! nor relies on their descriptors. It *sets a file aside* under a hidden name, where a reader still finds it, and the
//! first backup or prune that sees no reader deletes it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::piece_header::Header;
use crate::error::{Error, Result};
use crate::os::{self, LastingLock};

/// The name of the file that writers lock. It stays empty.
pub const LOCK: &str = ".lock";
const SET_ASIDE: &str = ".pruned-";
/// The byte of the directory itself that readers lock, which takes no right to write.
const READING: u64 = 0;

pub fn set_aside_path(path: &Path, header: &Header) -> PathBuf {
    path.with_file_name(format!("{SET_ASIDE}{:032x}-{:032x}", header.id, header.parent.unwrap_or(0)))
}

/// Whether [`set_aside_path`] makes such a name.
fn is_set_aside_name(name: &str) -> bool {
    let is_id = |id: &str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.strip_prefix(SET_ASIDE)
        .and_then(|ids| ids.split_once('-'))
        .is_some_and(|(id, parent)| is_id(id) && is_id(parent))
}

/// Keeps others from adding to a directory or pruning it.
pub struct WriteLock(File);

impl WriteLock {
    pub fn take(dir: &Path) -> Result<WriteLock> {
        let take = || {
            let file = open_lock_file(dir)?;
            loop {
                match file.lock() {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => return result.map(|()| WriteLock(file)),
                }
            }
        };
        take().map_err(|error| Error::from(error).at(dir))
    }

    /// Deletes the files that were set aside. Returns `false` if some must stay, because someone is reading the directory.
    pub fn sweep(&self, dir: &Path) -> Result<bool> {
        let sweep = || -> io::Result<bool> {
            for file in fs::read_dir(dir)? {
                let file = file?;
                if file.file_name().to_str().is_some_and(is_set_aside_name) && file.file_type()?.is_file() {
                    if ReadLock::take(dir).has_company() {
                        return Ok(false);
                    }
                    fs::remove_file(file.path())?;
                }
            }
            Ok(true)
        };
        sweep().map_err(|error| Error::from(error).at(dir))
    }
}

/// Whoever makes the file, root too, must not lock the directory's owner out.
fn open_lock_file(dir: &Path) -> io::Result<File> {
    let path = dir.join(LOCK);
    match os::open(&path, File::options().write(true).create_new(true)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            os::open_to_update(&path).or_else(|_| os::open_to_read(&path))
        }
        made => made.inspect(|file| os::share_with_directory(file, dir)),
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has the descriptor.
        let _ = self.0.unlock();
    }
}

/// Keeps the files that are set aside from being deleted. It is empty where a directory cannot be locked, as on Windows.
pub struct ReadLock(Option<(LastingLock, File)>);

impl ReadLock {
    /// Comes before the directory is listed.
    pub fn take(dir: &Path) -> ReadLock {
        let dir = os::open_to_read(dir).ok();
        ReadLock(dir.and_then(|dir| Some((LastingLock::take(&dir, READING).ok()??, dir))))
    }

    fn has_company(&self) -> bool {
        self.0.as_ref().is_some_and(|(_, dir)| os::is_locked_elsewhere(dir, READING).unwrap_or(false))
    }
}
