//! Which parts of a file have room on the disk.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::large;

/// The stretches of a file that start before `end`, read as zeros and may have no blocks, ascending. A filesystem may report none.
pub fn holes(file: &File, end: u64) -> io::Result<Vec<Range<u64>>> {
    let len = file.metadata()?.len();
    let seek = |from: u64, whence| {
        // SAFETY: the call takes no pointers. Nothing else uses the descriptor's position.
        let found = unsafe { large::lseek(file.as_raw_fd(), from as i64, whence) };
        u64::try_from(found).or_else(|_| match io::Error::last_os_error() {
            // The first means that no more follow. The others come from filesystems of macOS that know of no holes.
            error if matches!(error.raw_os_error(), Some(libc::ENXIO | libc::ENOTTY | libc::ENOTSUP)) => {
                Ok(len)
            }
            error => Err(error),
        })
    };
    let (mut holes, mut from) = (Vec::new(), 0);
    while let start = seek(from, libc::SEEK_HOLE)?
        && start < len.min(end)
    {
        from = seek(start, libc::SEEK_DATA)?.max(start + 1);
        holes.push(start..from);
    }
    Ok(holes)
}

pub(super) fn filesystem(file: &File) -> Option<large::statvfs> {
    // SAFETY: `statvfs` is plain integers, and the call only fills it.
    unsafe {
        let mut state: large::statvfs = std::mem::zeroed();
        (large::fstatvfs(file.as_raw_fd(), &mut state) == 0).then_some(state)
    }
}

/// What a file's filesystem has left, if it tells. One that has no fixed size reports no blocks.
pub fn free_bytes(file: &File) -> Option<u64> {
    let state = filesystem(file).filter(|state| state.f_blocks > 0)?;
    (u128::from(state.f_bavail) * u128::from(state.f_frsize)).try_into().ok()
}

/// Gives blocks to a range of a file, even beyond its end, if its filesystem is nearly full. It fails only for want of room.
#[cfg(target_os = "linux")]
pub fn reserve_if_scarce(file: &File, range: Range<u64>) -> io::Result<()> {
    /// With more bytes than this to spare, the filesystem is left to place blocks as they are written.
    const PLENTY: u64 = 1 << 30;
    let len = range.end - range.start;
    let has_failed = free_bytes(file).is_some_and(|free| free < PLENTY + len)
        // SAFETY: the call takes no pointers.
        && unsafe { large::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, range.start as i64, len as i64) } != 0;
    let error = has_failed.then(io::Error::last_os_error);
    if error.is_some() {
        // The blocks that it did get would stay, and pass for a user's reservation.
        let _ = file.metadata().and_then(|metadata| file.set_len(metadata.len()));
    }
    error.filter(|error| error.raw_os_error().is_some_and(super::is_out_of_room)).map_or(Ok(()), Err)
}

#[cfg(not(target_os = "linux"))]
pub fn reserve_if_scarce(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}
