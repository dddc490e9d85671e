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

/// Only the WAL asks, which is not made here.
pub fn free_bytes(_: &File) -> Option<u64> {
    None
}

pub fn rewrite_in_place(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}
