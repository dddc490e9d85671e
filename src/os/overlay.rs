//! A private, writable image of a file, whose changes nobody else sees.

use std::fmt;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::region::{Backing, GRAIN, Region};
use super::{Disk, Mapping};

/// A disk that writes to the image. Only the pages that are written take memory.
pub struct Overlay(Arc<Mapping>);

impl Overlay {
    /// An image of the first `len` bytes of a file, and as much of `room` after them as the system grants. The file
    /// must stay that long, and keep those of its bytes that are read through the image.
    pub fn new(file: &File, len: usize, mut room: usize, page_size: usize) -> io::Result<Overlay> {
        let bytes = loop {
            match Region::new(Backing::Zeros, len + room, false) {
                Err(_) if room > 0 => room /= 8,
                result => break result?,
            }
        };
        // The rest is copied, so that the room is all in memory of its own.
        let mapped = len - len % GRAIN;
        // SAFETY: the range is inside the region, which nothing else knows of yet.
        let rest =
            unsafe { std::slice::from_raw_parts_mut(bytes.start().add(mapped).as_ptr(), len - mapped) };
        file.read_exact_at(rest, mapped as u64)?;
        if mapped > 0 {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
            // SAFETY: this replaces the start of a map that nothing has borrowed yet, and is unmapped with it.
            let start = unsafe {
                libc::mmap(bytes.start().as_ptr().cast(), mapped, access, flags, file.as_raw_fd(), 0)
            };
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Overlay(Arc::new(Mapping::over(bytes, page_size, false)?)))
    }

    pub fn mapping(&self) -> &Arc<Mapping> {
        &self.0
    }
}

impl Disk for Overlay {
    fn write(&self, _: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let bytes = parts.first().map_or(&[][..], |part| part);
        if offset + bytes.len() as u64 > self.0.len() as u64 {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        // SAFETY: the range is inside the map, which is writable, and nothing borrows a page that is being written
        // (invariant 1).
        unsafe { self.0.start().add(offset as usize).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(bytes.len())
    }

    fn set_len(&self, _: &File, _: u64) -> io::Result<()> {
        Err(io::Error::from_raw_os_error(libc::ENOMEM))
    }

    fn sync(&self, _: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl fmt::Debug for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Overlay").finish_non_exhaustive()
    }
}
