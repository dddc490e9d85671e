//! Making a file safe to store into through a map.
//!
//! Where a changed block is written to a new place, such a store needs room on the disk. It cannot return an error, so on
//! a full disk the kernel sends `SIGBUS`.

use std::fs::File;
use std::io;

/// Makes sure, as far as the filesystem allows, that the file's blocks are its own and are rewritten where they are.
/// Fails if there is no room for that. Nobody else may have the file open.
#[cfg(target_os = "linux")]
pub fn rewrite_in_place(file: &File, len: u64) -> io::Result<()> {
    const BTRFS: u32 = 0x9123_683e;
    const XFS: u32 = 0x5846_5342;
    match linux::filesystem_type(file) {
        Some(BTRFS) => linux::stop_copying_on_write(file, len),
        Some(XFS) if len > 0 => linux::unshare_blocks(file, len),
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn rewrite_in_place(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;

    use super::super::{free_bytes, is_out_of_room, large};
    use crate::os::file::read_up_to;
    use crate::os::{saturate, write_all_at};

    const FS_COMPR_FL: libc::c_int = 0x4;
    const FS_NOCOW_FL: libc::c_int = 0x80_0000;
    /// Btrfs reports its free space only roughly.
    const MARGIN: u64 = 1 << 20;

    pub fn filesystem_type(file: &File) -> Option<u32> {
        // SAFETY: `statfs` is plain integers, and the call only fills it.
        unsafe {
            let mut state: large::statfs = std::mem::zeroed();
            (large::fstatfs(file.as_raw_fd(), &mut state) == 0).then_some(state.f_type as u32)
        }
    }

    /// Btrfs takes the attribute only on an empty file. A file that has it still shares its blocks with copies and
    /// snapshots, until they are written once. So the content is written again in either case.
    pub fn stop_copying_on_write(file: &File, len: u64) -> io::Result<()> {
        let (mut content, mut flags) = (vec![0; saturate(len)], 0 as libc::c_int);
        read_up_to(file, 0, &mut content)?;
        // SAFETY: the request fills one `int`.
        unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETFLAGS, &raw mut flags) };
        if flags & FS_NOCOW_FL == 0 {
            if len > 0 && free_bytes(file).is_some_and(|free| free < len + MARGIN) {
                return Err(io::Error::from_raw_os_error(libc::ENOSPC));
            }
            file.set_len(0)?;
            flags = flags & !FS_COMPR_FL | FS_NOCOW_FL;
            // SAFETY: the request reads one `int`. It is refused to all but the owner, who sets it at their next opening.
            unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_SETFLAGS, &raw const flags) };
        }
        write_all_at(file, 0, &content)
    }

    /// XFS copies on write only the blocks that `cp` has shared with another file.
    pub fn unshare_blocks(file: &File, len: u64) -> io::Result<()> {
        // SAFETY: the call takes no pointers.
        let status =
            unsafe { large::fallocate(file.as_raw_fd(), libc::FALLOC_FL_UNSHARE_RANGE, 0, len as i64) };
        let error = (status != 0).then(io::Error::last_os_error);
        error.filter(|error| error.raw_os_error().is_some_and(is_out_of_room)).map_or(Ok(()), Err)
    }
}
