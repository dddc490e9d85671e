//! LMDB's lock file, which is looked at and never changed.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::lock_layout::{LockLayout, SLOT, Slot};
use crate::error::{Error, Result};
use crate::os::{self, RangeLocks};

const DEFAULT_SLOTS: u64 = 126;

/// The place where an LMDB environment keeps its reader table.
#[derive(Debug, Default)]
pub(crate) struct LockFile(PathBuf);

impl LockFile {
    pub(super) fn beside(data: &Path) -> LockFile {
        let mut suffixed = data.as_os_str().to_owned();
        suffixed.push("-lock");
        let in_directory = data.ends_with("data.mdb") && !Path::new(&suffixed).exists();
        LockFile(if in_directory { data.with_file_name("lock.mdb") } else { suffixed.into() })
    }

    /// The size that the tools of LMDB 0.9 would find the reader table to have. It does not open the file.
    pub fn capacity(&self) -> u64 {
        let len = self.0.metadata().map_or(0, |metadata| metadata.len());
        (len.saturating_sub(LockLayout::NATIVE.first_slot as u64) / SLOT as u64).max(DEFAULT_SLOTS)
    }

    /// The slots up to the high-water mark. Opens and closes the file, which releases any POSIX locks that this process holds on it.
    pub fn readers(&self) -> Result<Vec<Option<Slot>>> {
        self.read().map_err(|error| Error::from(error).at(&self.0))
    }

    fn read(&self) -> io::Result<Vec<Option<Slot>>> {
        if !self.0.is_file() {
            return Ok(Vec::new());
        }
        // Every connection locks byte 0. Without one the content is stale, and LMDB would reset it.
        if !RangeLocks::open(|| os::open_to_read(&self.0))?.is_held_elsewhere(0)? {
            return Ok(Vec::new());
        }
        let mut bytes = Vec::new();
        os::open_to_read(&self.0)?.take(64 << 20).read_to_end(&mut bytes)?;
        let unknown =
            || io::Error::new(io::ErrorKind::InvalidData, "this kind of LMDB lock file is not known");
        Ok(LockLayout::of(&bytes).ok_or_else(unknown)?.slots(&bytes))
    }
}
