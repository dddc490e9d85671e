//! Which parts of a file have room on the disk.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// The stretches of a file that read as zeros and may have no blocks, ascending. A filesystem may report none.
pub fn holes(file: &File) -> io::Result<Vec<Range<u64>>> {
    let len = file.metadata()?.len();
    let seek = |from: u64, whence| {
        // SAFETY: the call takes no pointers. Nothing else uses the descriptor's position.
        let found = unsafe { libc::lseek(file.as_raw_fd(), from as libc::off_t, whence) };
        u64::try_from(found).or_else(|_| match io::Error::last_os_error() {
            error if error.raw_os_error() == Some(libc::ENXIO) => Ok(len),
            error => Err(error),
        })
    };
    let (mut holes, mut from) = (Vec::new(), 0);
    while let start = seek(from, libc::SEEK_HOLE)?
        && start < len
    {
        from = seek(start, libc::SEEK_DATA)?.max(start + 1);
        holes.push(start..from);
    }
    Ok(holes)
}

/// Gives blocks to a range beyond a file's end, if its filesystem is nearly full. It fails only for want of room.
#[cfg(target_os = "linux")]
pub(super) fn reserve_if_scarce(file: &File, range: Range<u64>) -> io::Result<()> {
    /// With more bytes than this to spare, the filesystem is left to place blocks as they are written.
    const PLENTY: u64 = 1 << 30;
    let (descriptor, len) = (file.as_raw_fd(), range.end - range.start);
    // SAFETY: the first call fills one `statvfs`, for which zero is valid. The second takes no pointers.
    let has_failed = unsafe {
        let mut state: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(descriptor, &mut state) == 0
            && state.f_blocks > 0
            && state.f_bavail.saturating_mul(state.f_frsize) < PLENTY + len
            && libc::fallocate(descriptor, libc::FALLOC_FL_KEEP_SIZE, range.start as i64, len as i64) != 0
    };
    let error = has_failed.then(io::Error::last_os_error);
    if error.is_some() {
        // The blocks that it did get would stay, and pass for a user's reservation.
        let _ = file.metadata().and_then(|metadata| file.set_len(metadata.len()));
    }
    error.filter(|error| error.raw_os_error().is_some_and(super::is_out_of_room)).map_or(Ok(()), Err)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn reserve_if_scarce(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}
