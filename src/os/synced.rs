//! A second descriptor of the data file, opened with `O_DSYNC`.
//!
//! A write through it is durable when it returns, and does not wait for the rest of the file to be synced.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::data_file::retry;
use super::{DataFile, Disk, FileId};

/// It is an open file description of its own. Linux reports a failed write-back once to each, so a write here cannot
/// swallow the error that a sync elsewhere needs to see. For the same reason, it serves one writer at a time.
pub struct SyncedFile {
    file: File,
    disk: Arc<dyn Disk>,
}

impl SyncedFile {
    /// Opens one on first use and keeps it in `place`, since closing any descriptor drops the process's POSIX locks on the file.
    pub fn open_once<'p>(
        place: &'p OnceLock<SyncedFile>,
        path: &Path,
        data: &DataFile,
    ) -> Option<&'p SyncedFile> {
        place.get().or_else(|| SyncedFile::open(path, data).map(|opened| place.get_or_init(|| opened)))
    }

    /// Returns `None` if the system has no such writes, or this process may no longer open `data`, which was at `path`, to write.
    fn open(path: &Path, data: &DataFile) -> Option<SyncedFile> {
        let disk = Some(data.shared_disk()).filter(|disk| disk.syncs_ranges())?;
        let mut options = OpenOptions::new();
        super::platform::write_through(options.write(true));
        let file = FileId::of_open(data.as_file()).and_then(|id| id.reopen(data.as_file(), path, &options));
        Some(SyncedFile { file: file.ok()?, disk: disk.clone() })
    }

    pub fn write(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match retry(|| self.disk.write_synced(&self.file, offset, bytes))? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => (offset, bytes) = (offset + written as u64, &bytes[written..]),
            }
        }
        Ok(())
    }
}
