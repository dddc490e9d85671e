//! The seam between the engine and the disk.

use std::fmt::Debug;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Every call that changes what a data file holds after a power loss.
///
/// The provided methods make the real calls. A test overrides them to record or fail a call, and passes
/// it on to [`SystemDisk`], so that the real file plays the part of the page cache.
pub trait Disk: Debug + Send + Sync {
    /// Writes at `offset`, perhaps only a leading part, and gives the number of bytes written.
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if let [part] = parts {
            return file.write_at(part, offset);
        }
        // SAFETY: `IoSlice` has the layout of `iovec`, and the slices outlive the call.
        let written = unsafe {
            libc::pwritev(
                file.as_raw_fd(),
                parts.as_ptr().cast(),
                parts.len() as libc::c_int,
                offset as libc::off_t,
            )
        };
        usize::try_from(written).map_err(|_| io::Error::last_os_error())
    }

    /// Whether [`write_synced`](Self::write_synced) leaves the rest of the file alone. If not, no log is made.
    fn syncs_ranges(&self) -> bool {
        false
    }

    /// Like [`write`](Self::write), to a file that was opened with `O_DSYNC`. It makes what it wrote durable, and
    /// perhaps nothing else.
    fn write_synced(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        file.write_at(bytes, offset)
    }

    /// Sets the file's length.
    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        super::system::check_file_size(len)?;
        file.set_len(len)
    }

    /// May set room aside for a range that the file is about to grow by, and fail if there is none.
    fn reserve(&self, _file: &File, _range: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    /// Makes the file's content and length durable: `fdatasync` on Linux, `F_FULLFSYNC` on macOS.
    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        File::open(dir)?.sync_all()
    }

    /// A number that changes whenever the page cache may have been lost, or 0 if there is no way to tell.
    fn boot_id(&self) -> u64 {
        super::system::boot_id()
    }
}

/// The real disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemDisk;

impl Disk for SystemDisk {
    /// On macOS, `O_DSYNC` does not empty the drive's cache.
    fn syncs_ranges(&self) -> bool {
        cfg!(target_os = "linux")
    }

    fn reserve(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        super::blocks::reserve_if_scarce(file, range)
    }
}
