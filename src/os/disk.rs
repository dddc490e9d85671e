//! The [`Disk`] trait, through which the engine writes and syncs, so that tests can inject faults and power losses.

use std::fmt::Debug;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::Path;

use super::platform;

/// Every call that changes what a data file holds after a power loss.
///
/// The provided methods make the real calls. A test overrides them to record or fail a call, and passes
/// it on to [`SystemDisk`], so that the real file plays the part of the page cache.
pub trait Disk: Debug + Send + Sync {
    /// Writes at `offset`, perhaps only a leading part, and returns the number of bytes written.
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match parts {
            [part] => platform::write_at(file, offset, part),
            _ => platform::write_gathered(file, offset, parts),
        }
    }

    /// Like [`write`](Self::write), for a record of the WAL.
    fn write_record(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        self.write(file, offset, &[IoSlice::new(bytes)])
    }

    /// Sets the file's length.
    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        platform::check_file_size(len)?;
        file.set_len(len)
    }

    /// May set room aside for a range that is about to be written, and fail if there is none.
    fn reserve(&self, _file: &File, _range: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    /// Gives blocks to a range of the file without writing it, so that later writes need no room. Returns `false` if the
    /// system cannot do that.
    fn allocate(&self, _file: &File, _range: Range<u64>) -> io::Result<bool> {
        Ok(false)
    }

    /// May take the blocks from a range whose content nobody needs.
    fn deallocate(&self, _file: &File, _range: Range<u64>) {}

    /// May begin to send a range's cached writes to the disk.
    fn start_writeback(&self, file: &File, range: Range<u64>) {
        platform::start_writeback(file, range.start, range.end - range.start);
    }

    /// May send a range's cached writes to the disk, and wait for them. That makes nothing durable, but it can report a
    /// failure that [`sync`](Self::sync) would then no longer report.
    fn write_back(&self, _file: &File, _range: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    /// Makes the file's content and length durable: `fdatasync` on Linux, `F_FULLFSYNC` on macOS,
    /// `FlushFileBuffers` on Windows.
    fn sync(&self, file: &File) -> io::Result<()> {
        platform::sync_data(file)
    }

    /// Makes a range of the file durable, and perhaps nothing else.
    fn sync_range(&self, file: &File, _range: Range<u64>) -> io::Result<()> {
        self.sync(file)
    }

    /// Whether each rewrite of the file is known to go to new blocks.
    fn copies_on_write(&self, _file: &File) -> bool {
        false
    }

    /// Drops the file's clean pages from the cache, so that reads show what the disk has.
    fn evict(&self, file: &File) {
        platform::evict(file);
    }

    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        platform::sync_dir(dir)
    }

    /// A number that changes whenever the page cache may have been lost, or 0 if there is no way to tell.
    fn boot_id(&self) -> u64 {
        platform::boot_id()
    }
}

/// The real disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemDisk;

impl Disk for SystemDisk {
    /// Linux syncs a map by range, whoever wrote its pages and however.
    #[cfg(target_os = "linux")]
    fn sync_range(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        let (mut options, len) = (memmap2::MmapOptions::new(), super::saturate(range.end - range.start));
        // A process that is short of address space has not failed to sync.
        options.offset(range.start).len(len).map_raw(file).map_or_else(|_| self.sync(file), |map| map.flush())
    }

    #[cfg(target_os = "linux")]
    fn deallocate(&self, file: &File, range: Range<u64>) {
        platform::deallocate(file, range);
    }

    #[cfg(target_os = "linux")]
    fn copies_on_write(&self, file: &File) -> bool {
        platform::copies_on_write(file)
    }

    fn reserve(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        platform::reserve_if_scarce(file, range)
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, file: &File, range: Range<u64>) -> io::Result<bool> {
        platform::allocate(file, range)
    }

    #[cfg(target_os = "linux")]
    fn write_back(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        platform::write_back(file, range)
    }
}
