//! Reading, writing and syncing.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use rustix::fs::{StatVfsMountFlags, fstatvfs};

/// Reads at `offset`, perhaps only a leading part, and returns the number of bytes read.
#[inline]
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

#[inline]
pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

#[inline]
pub fn write_gathered(file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    Ok(rustix::io::pwritev(file, parts, offset)?)
}

#[inline]
pub fn start_writeback(file: &File, offset: u64, len: u64) {
    // SAFETY: the call takes no pointers. It does not wait, and so leaves any error for the sync to report.
    #[cfg(target_os = "linux")]
    unsafe {
        use std::os::fd::AsRawFd;
        libc::sync_file_range(file.as_raw_fd(), offset as i64, len as i64, libc::SYNC_FILE_RANGE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, len);
}

/// Drops a file's clean pages from the cache, except those that someone has mapped. Apple's systems have no such call.
pub fn evict(file: &File) {
    #[cfg(not(target_vendor = "apple"))]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    #[cfg(target_vendor = "apple")]
    let _ = file;
}

/// Makes a file's content and length durable.
#[inline]
pub fn sync_data(file: &File) -> io::Result<()> {
    or_plain_sync(file, file.sync_data())
}

/// Makes a file's content, length, owner and permissions durable.
pub fn sync_all(file: &File) -> io::Result<()> {
    or_plain_sync(file, file.sync_all())
}

/// Syncs a file that was changed through `map`. Only Linux is known to look for such changes by itself.
pub fn sync_mapped(file: &File, map: &[AtomicU64]) -> io::Result<()> {
    if !cfg!(target_os = "linux")
        // SAFETY: the call changes no byte.
        && unsafe { libc::msync(map.as_ptr().cast_mut().cast(), size_of_val(map), libc::MS_SYNC) } != 0
    {
        return Err(io::Error::last_os_error());
    }
    sync_data(file)
}

/// On macOS a sync is `F_FULLFSYNC`. A filesystem that lacks it gives one of four codes, and has nothing better than
/// `fsync`. Any other failure stands, since a second sync could hide what the first lost.
#[inline]
fn or_plain_sync(file: &File, synced: io::Result<()>) -> io::Result<()> {
    const LACKING: [i32; 4] = [libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOTTY, libc::EINVAL];
    let is_lacking = |error: &io::Error| error.raw_os_error().is_some_and(|code| LACKING.contains(&code));
    if !cfg!(target_vendor = "apple") || !synced.as_ref().is_err_and(is_lacking) {
        return synced;
    }
    crate::os::data_file::retry(|| Ok(rustix::fs::fsync(file)?))
}

/// A directory that may not be read, or whose filesystem has no such call, is passed over. So is the sealed root of macOS,
/// which passes for the same device as the volume below it, and can have no new names.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    let is_sealed = |dir: &File| {
        cfg!(target_vendor = "apple")
            && fstatvfs(dir).is_ok_and(|state| state.f_flag.contains(StatVfsMountFlags::RDONLY))
    };
    match crate::os::open_to_read(dir).and_then(|dir| if is_sealed(&dir) { Ok(()) } else { sync_all(&dir) }) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::EINVAL)) => {
            Ok(())
        }
        result => result,
    }
}

/// Sends a range's dirty pages to the disk, and waits for them. Where a sandbox refuses the call, it does nothing.
#[cfg(target_os = "linux")]
pub fn write_back(file: &File, range: std::ops::Range<u64>) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    let (offset, len) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: the call takes no pointer.
    if unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), offset, len, flags) } == 0 {
        return Ok(());
    }
    match io::Error::last_os_error() {
        error if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM | libc::EINVAL)) => Ok(()),
        error => Err(error),
    }
}

/// Puts a range that reads as zeros into the cache, in huge pages. It writes nothing.
pub fn cache_in_huge_pages(file: &File, range: std::ops::Range<u64>) {
    #[cfg(target_os = "linux")]
    if super::in_place::has_huge_cache_units(file) {
        use memmap2::{Advice, MmapOptions};
        let len = crate::os::saturate(range.end - range.start);
        let _ = MmapOptions::new().offset(range.start).len(len).map_raw_read_only(file).and_then(|map| {
            // Without `Random`, each fault would read the next huge page too.
            [Advice::DontFork, Advice::HugePage, Advice::Random, Advice::PopulateRead]
                .into_iter()
                .try_for_each(|advice| map.advise(advice))
        });
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, range);
}
