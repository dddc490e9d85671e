//! The bytes of a data file, and a read-ahead window over them.

use std::fs::File;
use std::io;

use crate::os;

const MAX_WINDOW: usize = 256 << 10;

/// Where the bytes come from.
#[derive(Debug)]
pub(super) enum Storage {
    File(File),
    #[cfg(feature = "unstable")]
    Memory(Vec<u8>),
}

impl Storage {
    pub fn len(&self) -> io::Result<u64> {
        match self {
            Storage::File(file) => Ok(file.metadata()?.len()),
            #[cfg(feature = "unstable")]
            Storage::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Fills `buffer`, or as much of it as lies before the end of the file, and returns the count.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.read_some(&mut buffer[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Storage::File(file) => os::read_at(file, offset, buffer),
            #[cfg(feature = "unstable")]
            Storage::Memory(bytes) => {
                io::Read::read(&mut bytes.get(os::saturate(offset)..).unwrap_or_default(), buffer)
            }
        }
    }
}

/// Reads ahead while requests move forward through the file, and not at all while they jump about.
pub(super) struct Window<'a> {
    storage: &'a Storage,
    buffer: Vec<u8>,
    start: u64,
    len: usize,
}

impl<'a> Window<'a> {
    pub fn new(storage: &'a Storage) -> Window<'a> {
        Window { storage, buffer: Vec::new(), start: 0, len: 0 }
    }

    /// The `len` bytes at `offset`. The caller has checked both against the length of the file.
    pub fn read(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        let end = self.start + self.len as u64;
        if offset < self.start || offset + len as u64 > end {
            let sequential = (self.start..=end + self.len as u64).contains(&offset);
            let ahead = if sequential { (2 * self.len).min(MAX_WINDOW) } else { 0 };
            // A bad sector further on must not fail this read.
            if ahead <= len || self.fill(offset, ahead).is_err() {
                self.fill(offset, len)?;
            }
        }
        let from = (offset - self.start) as usize;
        self.buffer[..self.len].get(from..from + len).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    fn fill(&mut self, offset: u64, len: usize) -> io::Result<()> {
        (self.start, self.len) = (offset, 0);
        if self.buffer.len() < len {
            self.buffer.try_reserve_exact(len - self.buffer.len())?;
            self.buffer.resize(len, 0);
        }
        self.len = self.storage.read_at(&mut self.buffer[..len], offset)?;
        Ok(())
    }
}
