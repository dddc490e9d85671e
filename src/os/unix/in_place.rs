//! Making a file safe to store into through a map.
//!
//! On a copy-on-write filesystem, such a store needs a new block on the disk. It cannot return an error, so on a full
//! disk the kernel sends `SIGBUS`.

use std::fs::File;
use std::io;

/// Makes sure, as far as the filesystem allows, that the file's blocks are its own and are rewritten where they are.
/// Fails if there is no room for that. Nobody else may have the file open.
#[cfg(target_os = "linux")]
pub fn rewrite_in_place(file: &File, len: u64) -> io::Result<()> {
    match linux::filesystem_type(file) {
        Some(linux::BTRFS) => linux::stop_copying_on_write(file, len),
        Some(linux::XFS) if len > 0 => linux::unshare_blocks(file, len),
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn rewrite_in_place(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

/// Lengthens a file to `len` bytes, into all of which a store through a map is then safe. Returns `false` if the filesystem
/// cannot promise that, or has no room.
#[cfg(target_os = "linux")]
pub fn grow_for_map(file: &File, len: u64) -> bool {
    use rustix::fs::{FallocateFlags, fallocate};
    let is_in_place = match linux::filesystem_type(file) {
        Some(linux::BTRFS) => linux::is_exempt_from_copying(file),
        kind => kind.is_some_and(|kind| linux::IN_PLACE.contains(&kind)),
    };
    // An overlay may lie on ZFS, where the call succeeds and sets no blocks aside.
    is_in_place
        && super::check_file_size(len).is_ok()
        && fallocate(file, FallocateFlags::empty(), 0, len).is_ok()
        && crate::os::Facts::of(file).is_ok_and(|facts| facts.allocated >= len)
}

/// APFS copies on write.
#[cfg(not(target_os = "linux"))]
pub fn grow_for_map(_: &File, _: u64) -> bool {
    false
}

/// Whether each rewrite of the file goes to new blocks, as on Btrfs and ZFS.
#[cfg(target_os = "linux")]
pub fn copies_on_write(file: &File) -> bool {
    match linux::filesystem_type(file) {
        Some(linux::BTRFS) => !linux::is_exempt_from_copying(file),
        kind => kind == Some(linux::ZFS),
    }
}

/// Whether the filesystem can cache a file in huge pages, given a recent kernel, and reads a hole at little cost.
#[cfg(target_os = "linux")]
pub(super) fn has_huge_cache_units(file: &File) -> bool {
    matches!(linux::filesystem_type(file), Some(linux::EXT4 | linux::XFS | linux::OVERLAY))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;

    use rustix::fs::{FallocateFlags, IFlags, fallocate, fstatfs, ioctl_getflags, ioctl_setflags};

    use super::super::{free_bytes, is_out_of_room};
    use crate::os::data_file::read_up_to;
    use crate::os::{saturate, write_all_at};

    pub const BTRFS: u32 = 0x9123_683e;
    pub const XFS: u32 = 0x5846_5342;
    pub const ZFS: u32 = 0x2fc1_2fc1;
    pub const EXT4: u32 = 0xef53;
    pub const OVERLAY: u32 = 0x794c_7630;
    const F2FS: u32 = 0xf2f5_2010;
    const TMPFS: u32 = 0x0102_1994;
    /// The types on which a block that was set aside stays so.
    pub const IN_PLACE: [u32; 5] = [XFS, EXT4, F2FS, TMPFS, OVERLAY];

    /// Btrfs reports its free space only roughly.
    const MARGIN: u64 = 1 << 20;

    pub fn filesystem_type(file: &File) -> Option<u32> {
        fstatfs(file).ok().map(|state| state.f_type as u32)
    }

    /// Whether a file on Btrfs has the attribute of `chattr +C`.
    pub fn is_exempt_from_copying(file: &File) -> bool {
        ioctl_getflags(file).is_ok_and(|flags| flags.contains(IFlags::NOCOW))
    }

    /// Btrfs takes the attribute only on an empty file. A file that has it still shares its blocks with copies and
    /// snapshots, until they are written once. So the content is written again in either case.
    pub fn stop_copying_on_write(file: &File, len: u64) -> io::Result<()> {
        let mut content = vec![0; saturate(len)];
        read_up_to(file, 0, &mut content)?;
        let flags = ioctl_getflags(file).unwrap_or(IFlags::empty());
        if !flags.contains(IFlags::NOCOW) {
            if len > 0 && free_bytes(file).is_some_and(|free| free < len + MARGIN) {
                return Err(io::Error::from_raw_os_error(libc::ENOSPC));
            }
            file.set_len(0)?;
            // This is refused to all but the file's owner, who sets the attribute at their next opening.
            let _ = ioctl_setflags(file, flags.difference(IFlags::COMPRESSED) | IFlags::NOCOW);
        }
        write_all_at(file, 0, &content)
    }

    /// XFS copies on write only the blocks that `cp` has shared with another file.
    pub fn unshare_blocks(file: &File, len: u64) -> io::Result<()> {
        match fallocate(file, FallocateFlags::UNSHARE_RANGE, 0, len) {
            Err(error) if is_out_of_room(error.raw_os_error()) => Err(error.into()),
            _ => Ok(()),
        }
    }
}
