//! A data file: positioned reads, and writes that go through the [`Disk`] seam and never end short.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::{Disk, FileId};

/// An open data file.
#[derive(Clone)]
pub struct DataFile {
    file: Arc<File>,
    disk: Arc<dyn Disk>,
    /// The process's limit when the file was opened. Only a write past it needs to ask again.
    size_limit: u64,
}

impl DataFile {
    /// The most bytes to pass in one write. Linux sizes its cache units by the write that creates them,
    /// and rewriting one page of a huge unit is several times slower.
    pub const MAX_WRITE: usize = 64 * 1024;

    pub fn new(file: File, disk: Arc<dyn Disk>) -> DataFile {
        DataFile { file: Arc::new(file), disk, size_limit: super::system::file_size_limit() }
    }

    /// The same file behind a disk that writes nothing to it, and so is under no limit of size.
    pub fn behind(&self, disk: Arc<dyn Disk>) -> DataFile {
        DataFile { file: self.file.clone(), disk, size_limit: u64::MAX }
    }

    pub(super) fn shared_disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Whether the process may write this far into a file.
    #[inline]
    pub fn check_reach(&self, end: u64) -> io::Result<()> {
        if end > self.size_limit { super::system::check_file_size(end) } else { Ok(()) }
    }

    /// Whether a file of `len` bytes could take `more`, as far as the system tells. It does not tell of a user's quota.
    pub fn can_grow(&self, len: u64, more: u64) -> bool {
        // SAFETY: `statvfs` is plain integers, and the call only fills it.
        let facts = unsafe {
            let mut facts: libc::statvfs = std::mem::zeroed();
            (libc::fstatvfs(self.file.as_raw_fd(), &mut facts) == 0).then_some(facts)
        };
        // A filesystem that has no fixed size reports no blocks.
        let facts = facts.filter(|facts| facts.f_blocks > 0);
        self.check_reach(len + more).is_ok()
            && facts
                .is_none_or(|facts| u128::from(facts.f_bavail) * u128::from(facts.f_frsize) >= more.into())
    }

    pub fn as_file(&self) -> &File {
        &self.file
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub fn is_same_as(&self, other: &DataFile) -> io::Result<bool> {
        Ok(FileId::of_open(&self.file)? == FileId::of_open(&other.file)?)
    }

    /// Fills `buffer` from `offset`. What lies past the end of the file is left as it was.
    pub fn read(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            match retry(|| self.file.read_at(buffer, offset))? {
                0 => break,
                read => (offset, buffer) = (offset + read as u64, &mut buffer[read..]),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        match bytes.len() {
            1..=Self::MAX_WRITE => self.write_parts(offset, &mut [IoSlice::new(bytes)]),
            _ => self.write_in_pieces(offset, bytes),
        }
    }

    fn write_in_pieces(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        (offset..)
            .step_by(Self::MAX_WRITE)
            .zip(bytes.chunks(Self::MAX_WRITE))
            .try_for_each(|(offset, chunk)| self.write_parts(offset, &mut [IoSlice::new(chunk)]))
    }

    /// Writes the next bytes of a file that is made from front to back and will be synced.
    pub fn append(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        const STRETCH: u64 = 4 << 20;
        let end = offset + bytes.len() as u64;
        if offset / STRETCH != end / STRETCH {
            self.start_writeback(offset.saturating_sub(STRETCH), STRETCH.min(offset));
        }
        self.write(offset, bytes)
    }

    /// Lets the disk work on a range meanwhile, so that the coming sync has less to wait for. It promises nothing.
    pub fn start_writeback(&self, offset: u64, len: u64) {
        #[cfg(target_os = "linux")]
        if len > 0 {
            // SAFETY: the call takes no pointers. It does not wait, and so leaves any error for the sync to report.
            unsafe {
                libc::sync_file_range(
                    self.file.as_raw_fd(),
                    offset as i64,
                    len as i64,
                    libc::SYNC_FILE_RANGE_WRITE,
                )
            };
        }
        #[cfg(not(target_os = "linux"))]
        let _ = (offset, len);
    }

    /// Writes `parts` one after another, in one call where the system allows.
    #[inline(always)]
    pub fn write_parts(&self, offset: u64, parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        let len = parts.iter().map(|part| part.len()).sum::<usize>();
        self.check_reach(offset + len as u64)?;
        match retry(|| self.disk.write(&self.file, offset, parts))? {
            written if written == len => Ok(()),
            written => self.write_rest(offset, parts, written),
        }
    }

    #[cold]
    fn write_rest(
        &self,
        mut offset: u64,
        mut parts: &mut [IoSlice<'_>],
        mut written: usize,
    ) -> io::Result<()> {
        loop {
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut parts, written);
            if parts.is_empty() {
                return Ok(());
            }
            written = retry(|| self.disk.write(&self.file, offset, parts))?;
        }
    }

    pub fn set_len(&self, len: u64) -> io::Result<()> {
        retry(|| self.disk.set_len(&self.file, len))
    }

    /// Lengthens the file by a range. On a disk that is nearly full it is this that fails, and not a later write.
    pub fn grow(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        self.check_reach(range.end)?;
        self.disk.reserve(&self.file, range.clone()).and_then(|()| self.set_len(range.end))
    }

    pub fn sync(&self) -> io::Result<()> {
        retry(|| self.disk.sync(&self.file))
    }
}

/// Reads at `offset`, perhaps only a leading part, and gives the number of bytes read.
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// Writes to a file that no [`Disk`] stands behind.
pub fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Repeats a call that a signal interrupted.
#[inline]
pub(super) fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
