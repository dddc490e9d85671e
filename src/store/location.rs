//! Where a database's two files are.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::os::{self, Disk, FileAccess, PendingFile};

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

/// The lock file of a data file, whose path does not end in a symbolic link. Every such path leads to the same one.
pub fn lock_path(data: &Path) -> PathBuf {
    if data.ends_with(DATA) {
        return data.with_file_name(LOCK);
    }
    let mut name = data.as_os_str().to_owned();
    name.push("-lock");
    name.into()
}
