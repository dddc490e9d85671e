//! A store's files, seen from outside the engine.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// Lock files are left out: closing a descriptor of one would release the engine's POSIX locks.
fn data_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            paths.extend(data_files(&path)?);
        } else if !["lock.mdb", "mdbx.lck", "LOCK", "WiredTiger.lock"].iter().any(|lock| path.ends_with(lock))
        {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// Berkeley DB, WiredTiger, fjall and canopydb keep log files of a fixed size, also when all that they hold is in the tables.
fn is_spent_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefixes = ["log.", "WAL-", "WiredTigerLog.", "WiredTigerPreplog.", "WiredTigerTmplog."];
    name.ends_with(".jnl") || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn live_files(dir: &Path) -> Result<impl Iterator<Item = PathBuf>> {
    Ok(data_files(dir)?.into_iter().filter(|path| !is_spent_log(path)))
}

/// Copies a closed store into the empty directory `to`.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            fs::create_dir(&target)?;
            copy(&source, &target)?;
        } else {
            fs::copy(source, target)?;
        }
    }
    Ok(())
}

/// Bytes on disk, after a flush. A hole, such as the tail of a WRITEMAP file, does not count.
pub fn size(dir: &Path) -> Result<u64> {
    // A compaction may remove a file at any moment.
    let files = live_files(dir)?.filter_map(|path| fs::metadata(path).ok());
    Ok(files.map(|file| file.len().min(file.blocks() * 512)).sum())
}

/// Writes a store's files to the disk, so that no later measurement pays for it.
pub fn sync(dir: &Path) -> Result<()> {
    data_files(dir)?.into_iter().try_for_each(|path| match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        file => Ok(file?.sync_all()?),
    })
}

/// Reads a store's files into the page cache, but for the logs that its engine will only write.
pub fn warm(dir: &Path) -> Result<()> {
    for mut file in live_files(dir)?.filter_map(|path| File::open(path).ok()) {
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
