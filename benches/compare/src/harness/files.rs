//! A store's files, seen from outside the engine.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// Lock files are left out: closing a descriptor of one would release the engine's POSIX locks.
fn data_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| !["lock.mdb", "mdbx.lck", "LOCK"].iter().any(|lock| path.ends_with(lock)));
    Ok(paths)
}

/// Bytes on disk. A hole, such as the tail of a WRITEMAP file, does not count.
pub fn size(dir: &Path) -> Result<u64> {
    // A compaction may remove a file at any moment.
    let files = data_files(dir)?.into_iter().filter_map(|path| fs::metadata(path).ok());
    Ok(files.map(|file| file.len().min(file.blocks() * 512)).sum())
}

/// Writes a closed store's files to the disk, so that no later measurement pays for it.
pub fn sync(dir: &Path) -> Result<()> {
    data_files(dir)?.into_iter().try_for_each(|path| Ok(File::open(path)?.sync_all()?))
}

/// Reads a store's files, in case the system dropped them from the page cache while other engines worked.
pub fn warm(dir: &Path) -> Result<()> {
    for mut file in data_files(dir)?.into_iter().filter_map(|path| File::open(path).ok()) {
        // The tail of a WRITEMAP file is a hole.
        let len = file.metadata()?.blocks() * 512;
        io::copy(&mut (&mut file).take(len), &mut io::sink())?;
    }
    Ok(())
}

/// Drops a closed and synced store's files from the page cache.
pub fn evict(dir: &Path) -> Result<()> {
    for path in data_files(dir)? {
        let file = File::open(path)?;
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        let code = unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
        if code != 0 {
            return Err(io::Error::from_raw_os_error(code).into());
        }
    }
    Ok(())
}
