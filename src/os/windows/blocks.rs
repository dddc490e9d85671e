//! Room on the disk. A file that is not marked as sparse gets it when its length is set.

use std::fs::File;
use std::io;
use std::ops::Range;

pub fn holes(_: &File, _end: u64) -> io::Result<Vec<Range<u64>>> {
    Ok(Vec::new())
}

pub fn reserve_if_scarce(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

/// Growing the file fails at once if there is no room, so nobody needs to know beforehand.
pub fn free_bytes(_: &File) -> Option<u64> {
    None
}

pub fn rewrite_in_place(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

/// A file that is mapped here could not be cut again.
pub fn grow_for_map(_: &File, _len: u64) -> bool {
    false
}
