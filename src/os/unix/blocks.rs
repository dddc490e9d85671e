//! Which parts of a file have room on the disk.

use std::fs::File;
use std::io;
use std::ops::Range;

use rustix::fs::{SeekFrom, fstatvfs};
use rustix::io::Errno;

/// The stretches of a file that start before `end`, read as zeros and may have no blocks, ascending. A filesystem may report none.
pub fn holes(file: &File, end: u64) -> io::Result<Vec<Range<u64>>> {
    let len = file.metadata()?.len();
    // The descriptor's position is put back, since a `Disk` that simulates failures keeps its state there.
    let position = rustix::fs::tell(file)?;
    let seek = |to| match rustix::fs::seek(file, to) {
        // The first means that no more follow. The others come from filesystems of macOS that know of no holes.
        Err(Errno::NXIO | Errno::NOTTY | Errno::NOTSUP) => Ok(len),
        result => result,
    };
    let (mut holes, mut from) = (Vec::new(), 0);
    while let start = seek(SeekFrom::Hole(from))?
        && start < len.min(end)
    {
        from = seek(SeekFrom::Data(start))?.max(start + 1);
        holes.push(start..from);
    }
    seek(SeekFrom::Start(position))?;
    Ok(holes)
}

/// What a file's filesystem has left, if it tells. One that has no fixed size reports no blocks.
pub fn free_bytes(file: &File) -> Option<u64> {
    let state = fstatvfs(file).ok().filter(|state| state.f_blocks > 0)?;
    (u128::from(state.f_bavail) * u128::from(state.f_frsize)).try_into().ok()
}

/// Gives blocks to a range of a file, even beyond its end, if its filesystem is nearly full. It fails only for want of room.
#[cfg(target_os = "linux")]
pub fn reserve_if_scarce(file: &File, range: Range<u64>) -> io::Result<()> {
    /// With more bytes than this to spare, the filesystem is left to place blocks as they are written.
    const PLENTY: u64 = 1 << 30;
    let len = range.end - range.start;
    if free_bytes(file).is_some_and(|free| free < PLENTY + len)
        && let Err(error) =
            rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, range.start, len)
    {
        // The blocks that it did get would stay, and pass for a user's reservation.
        let _ = file.metadata().and_then(|metadata| file.set_len(metadata.len()));
        if super::is_out_of_room(error.raw_os_error()) {
            return Err(error.into());
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn reserve_if_scarce(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

/// Gives blocks to a range within a file. Returns `false` if the filesystem cannot, and fails only for want of room.
#[cfg(target_os = "linux")]
pub fn allocate(file: &File, range: Range<u64>) -> io::Result<bool> {
    match rustix::fs::fallocate(
        file,
        rustix::fs::FallocateFlags::KEEP_SIZE,
        range.start,
        range.end - range.start,
    ) {
        Err(error) if super::is_out_of_room(error.raw_os_error()) => Err(error.into()),
        result => Ok(result.is_ok()),
    }
}

/// Gives the blocks of a range back to the filesystem, if it can take them. The range then reads as zeros.
#[cfg(target_os = "linux")]
pub fn deallocate(file: &File, range: Range<u64>) {
    use rustix::fs::FallocateFlags;
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    let _ = rustix::fs::fallocate(file, flags, range.start, range.end - range.start);
}
