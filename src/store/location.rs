//! Where a database's two files are, and the data file once it is open.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::error::{Error, Result};
use crate::lock::{Locks, Site};
use crate::os::{self, DataFile, Disk, FileAccess, FileId, PendingFile};

const DATA: &str = "data.mdb";
const LOCK: &str = "lock.mdb";

/// The path of a data file, as the caller spelled it.
#[derive(Clone, Debug)]
pub struct Location {
    pub data: PathBuf,
    /// The directory, unless the database is a single file.
    dir: Option<PathBuf>,
}

impl Location {
    /// A path that names an existing file is a single-file database, asked for or not.
    pub fn new(path: &Path, single_file: bool) -> Result<Location> {
        if path.as_os_str().is_empty() {
            // It would otherwise mean the current directory, and is far more likely an unset variable.
            return Err(Error::invalid("the database's path is empty"));
        }
        Ok(if single_file || path.is_file() {
            Location { data: path.to_owned(), dir: None }
        } else {
            Location { data: path.join(DATA), dir: Some(path.to_owned()) }
        })
    }

    /// Starts the data file. Gives the directory too, if it had to be made.
    pub fn start(
        &self,
        access: FileAccess,
        disk: std::sync::Arc<dyn Disk>,
    ) -> Result<(PendingFile, Option<&Path>)> {
        if self.data.symlink_metadata().is_ok() {
            return Err(os::already_exists().into());
        }
        let missing = self.dir.as_deref().filter(|dir| !dir.exists());
        missing.map(std::fs::create_dir_all).transpose()?;
        Ok((PendingFile::create(&self.data, access, disk)?, missing))
    }
}

/// A data file that is open, and how it was reached.
pub struct DatabaseFile {
    pub data: DataFile,
    pub id: FileId,
    pub location: Location,
    /// Its last part is no symbolic link.
    pub real_path: PathBuf,
    /// The lock file that belongs to `real_path`.
    pub lock_path: PathBuf,
    /// The lock file that a temporary database was made with. Windows deletes it when this handle is closed.
    pub new_lock_file: Option<File>,
    for_wal: OnceLock<Option<DataFile>>,
}

impl DatabaseFile {
    pub fn new(data: DataFile, id: FileId, location: Location, real_path: PathBuf) -> DatabaseFile {
        DatabaseFile {
            data,
            id,
            location,
            lock_path: lock_path(&real_path),
            real_path,
            new_lock_file: None,
            for_wal: OnceLock::new(),
        }
    }

    pub fn site<'s>(&'s self, lock_path: Option<&'s Path>, parent: Option<&'s Locks>) -> Site<'s> {
        Site {
            data: self.data.as_file(),
            data_id: self.id,
            data_path: &self.real_path,
            lock_path,
            new_lock_file: self.new_lock_file.as_ref(),
            parent,
            long_wait: None,
        }
    }

    /// A path that leads to the file now, if any does.
    pub fn find_name(&self) -> Option<PathBuf> {
        self.id.find(self.data.as_file(), &self.real_path)
    }

    /// A description for syncing the WAL, unless this process may no longer open one. It stays open, since closing any descriptor
    /// drops the process's POSIX locks on the file.
    pub fn for_wal(&self) -> Option<&DataFile> {
        self.for_wal.get_or_init(|| self.data.reopen(&self.real_path).ok()).as_ref()
    }
}

/// The lock file of a data file, whose path does not end in a symbolic link. Every such path leads to the same one.
pub fn lock_path(data: &Path) -> PathBuf {
    if data.ends_with(DATA) {
        return data.with_file_name(LOCK);
    }
    let mut name = data.as_os_str().to_owned();
    name.push("-lock");
    name.into()
}
