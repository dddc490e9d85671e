//! A private, writable image of a file, whose changes nobody else sees.

use std::fmt;
use std::fs::File;
use std::io::{self, IoSlice};
use std::sync::Arc;

use super::data_file::read_up_to;
use super::mapping::GRAIN;
use super::platform::Region;
use super::{Disk, Mapping, out_of_memory};

/// A disk that writes to the image. Only the pages that are written take memory.
pub struct Overlay(Arc<Mapping>);

impl Overlay {
    /// An image of the first `len` bytes of a file, and as much of `room` after them as the system grants. The file
    /// must stay that long, and keep those of its bytes that are read through the image.
    pub fn new(file: &File, len: usize, mut room: usize, page_size: usize) -> io::Result<Overlay> {
        // The rest is copied, so that the room is all in memory of its own.
        let shown = len - len % GRAIN;
        let bytes = loop {
            match Region::private_copy(file, shown, len.saturating_add(room)) {
                Err(_) if room > 0 => room /= 8,
                result => break result?,
            }
        };
        bytes.make_writable(shown..len)?;
        // SAFETY: the range is inside the region, which nothing else knows of yet.
        let rest = unsafe { std::slice::from_raw_parts_mut(bytes.start().add(shown).as_ptr(), len - shown) };
        if read_up_to(file, shown as u64, rest)? < rest.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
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
            return Err(out_of_memory());
        }
        self.0.region().make_writable(offset as usize..offset as usize + bytes.len())?;
        // SAFETY: the range is inside the map and is writable, and nothing borrows a page that is being written
        // (invariant 1).
        unsafe {
            self.0
                .region()
                .start()
                .add(offset as usize)
                .as_ptr()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        Ok(bytes.len())
    }

    fn set_len(&self, _: &File, _: u64) -> io::Result<()> {
        Err(out_of_memory())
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
