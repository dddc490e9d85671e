//! A [`Disk`] for a file that nobody could find after a power loss.

use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::Disk;

/// Passes on the calls that change a file, and drops those that would only hurry its content to the disk.
#[derive(Debug)]
pub struct Unsynced(pub Arc<dyn Disk>);

impl Disk for Unsynced {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write(file, offset, parts)
    }

    fn write_record(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_record(file, offset, bytes)
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        self.0.set_len(file, len)
    }

    fn reserve(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        self.0.reserve(file, range)
    }

    fn allocate(&self, file: &File, range: Range<u64>) -> io::Result<bool> {
        self.0.allocate(file, range)
    }

    fn deallocate(&self, file: &File, range: Range<u64>) {
        self.0.deallocate(file, range);
    }

    fn boot_id(&self) -> u64 {
        self.0.boot_id()
    }

    fn start_writeback(&self, _: &File, _: Range<u64>) {}

    fn write_back(&self, _: &File, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self, _: &File) -> io::Result<()> {
        Ok(())
    }

    fn evict(&self, _: &File) {}

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}
