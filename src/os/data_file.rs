//! A data file: positioned reads, and writes that go through the [`Disk`] seam and never end short.

use std::fs::File;
use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

use super::{Disk, FileId, HUGE_PAGE, platform};

/// An open data file.
#[derive(Clone)]
pub struct DataFile {
    file: Arc<File>,
    disk: Arc<dyn Disk>,
    /// The process's limit when the file was opened. Only a write past it needs to ask again.
    size_limit: u64,
}

impl DataFile {
    /// The most bytes to pass in one write, unless it is to make a [huge page](super::huge). Linux sizes its cache units by
    /// the write that creates them, and a larger unit is slower to rewrite in part.
    pub const MAX_WRITE: usize = 64 * 1024;

    pub fn new(file: File, disk: Arc<dyn Disk>) -> DataFile {
        DataFile { file: Arc::new(file), disk, size_limit: platform::file_size_limit() }
    }

    /// The same file behind a disk that writes nothing to it, and so is under no limit of size.
    pub fn behind(&self, disk: Arc<dyn Disk>) -> DataFile {
        DataFile { file: self.file.clone(), disk, size_limit: u64::MAX }
    }

    pub fn shared_disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Opens another description of the file, which was at `path`, to write. Linux reports a failed write-back once to each
    /// description, so a sync through one cannot swallow the error that a sync through the other needs to see.
    pub fn reopen(&self, path: &Path) -> io::Result<DataFile> {
        let file =
            FileId::of_open(&self.file)?.reopen(&self.file, path, File::options().read(true).write(true))?;
        Ok(DataFile { file: Arc::new(file), ..self.clone() })
    }

    /// Whether the process may write this far into a file.
    #[inline]
    pub fn check_reach(&self, end: u64) -> io::Result<()> {
        if end > self.size_limit { platform::check_file_size(end) } else { Ok(()) }
    }

    /// Whether a file of `len` bytes could take `more`, as far as the system tells. It does not tell of a user's quota.
    pub fn can_grow(&self, len: u64, more: u64) -> bool {
        self.check_reach(len + more).is_ok() && self.free_bytes().is_none_or(|free| free >= more)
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
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_up_to(&self.file, offset, buffer).map(drop)
    }

    #[inline]
    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        match bytes.len() {
            1..=Self::MAX_WRITE => self.write_parts(offset, &mut [IoSlice::new(bytes)]),
            _ => self.write_in_chunks(offset, bytes),
        }
    }

    fn write_in_chunks(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        (offset..)
            .step_by(Self::MAX_WRITE)
            .zip(bytes.chunks(Self::MAX_WRITE))
            .try_for_each(|(offset, chunk)| self.write_parts(offset, &mut [IoSlice::new(chunk)]))
    }

    /// Writes the next bytes of a file that is made from front to back and will be synced. If they are exactly a huge page,
    /// they are cached as one.
    pub fn append(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        if offset.is_multiple_of(HUGE_PAGE) && end == offset + HUGE_PAGE {
            self.write_parts(offset, &mut [IoSlice::new(bytes)])?;
        } else {
            self.write(offset, bytes)?;
        }
        let [from, to] = [offset, end].map(|at| at - at % HUGE_PAGE);
        self.start_writeback(from, to - from);
        Ok(())
    }

    /// Has the huge pages that start in a range cached as such, before they are first written. The file must have them whole.
    pub fn prepare_huge_pages(&self, range: std::ops::Range<u64>) {
        let [start, end] = [range.start.max(1), range.end].map(|at| at.next_multiple_of(HUGE_PAGE));
        if start < end {
            platform::cache_in_huge_pages(&self.file, start..end);
        }
    }

    /// Lets the disk work on a range meanwhile, so that the coming sync has less to wait for. It promises nothing.
    pub fn start_writeback(&self, offset: u64, len: u64) {
        if len > 0 {
            self.disk.start_writeback(&self.file, offset..offset + len);
        }
    }

    /// Writes `parts` one after another, in one call where the system allows.
    #[cfg_attr(not(debug_assertions), inline(always))]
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

    /// See [`Disk::write_record`].
    #[inline]
    pub fn write_record(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.check_reach(offset + bytes.len() as u64)?;
        write_fully(offset, bytes, |offset, bytes| self.disk.write_record(&self.file, offset, bytes))
    }

    pub fn set_len(&self, len: u64) -> io::Result<()> {
        retry(|| self.disk.set_len(&self.file, len))
    }

    /// Lengthens the file by a range. On a disk that is nearly full it is this that fails, and not a later write.
    pub fn grow(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        self.check_reach(range.end)?;
        self.disk.reserve(&self.file, range.clone()).and_then(|()| self.set_len(range.end))
    }

    /// See [`Disk::allocate`].
    pub fn allocate(&self, range: std::ops::Range<u64>) -> io::Result<bool> {
        self.check_reach(range.end).and_then(|()| self.disk.allocate(&self.file, range))
    }

    /// See [`Disk::write_back`].
    pub fn write_back(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        retry(|| self.disk.write_back(&self.file, range.clone()))
    }

    pub fn sync(&self) -> io::Result<()> {
        retry(|| self.disk.sync(&self.file))
    }

    /// See [`Disk::sync_range`].
    pub fn sync_range(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        retry(|| self.disk.sync_range(&self.file, range.clone()))
    }

    /// The bytes that the filesystem has left, if it tells.
    pub fn free_bytes(&self) -> Option<u64> {
        platform::free_bytes(&self.file)
    }
}

pub fn open_to_read(path: &Path) -> io::Result<File> {
    platform::open(path, File::options().read(true))
}

/// Opens a file that exists, to read and write.
pub fn open_to_update(path: &Path) -> io::Result<File> {
    platform::open(path, File::options().read(true).write(true))
}

/// Fills `buffer`, or as much of it as lies before the end of the file, and returns the count.
pub(super) fn read_up_to(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match retry(|| platform::read_at(file, offset + done as u64, &mut buffer[done..]))? {
            0 => break,
            read => done += read,
        }
    }
    Ok(done)
}

/// Writes to a file that no [`Disk`] stands behind.
pub fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    write_fully(offset, bytes, |offset, bytes| platform::write_at(file, offset, bytes))
}

#[inline]
fn write_fully(
    mut offset: u64,
    mut bytes: &[u8],
    write: impl Fn(u64, &[u8]) -> io::Result<usize>,
) -> io::Result<()> {
    while !bytes.is_empty() {
        match retry(|| write(offset, bytes))? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => (offset, bytes) = (offset + written as u64, &bytes[written..]),
        }
    }
    Ok(())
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
