//! A map of the lock file that reaches past the lock table. The write cache lies there.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use super::SharedWords;
use super::mapping::Backing;
use super::platform::Region;

/// It may be longer than its file. Callers touch only what the file has, and the file is cut only while no snapshot is open.
pub struct SharedMemory {
    /// Values are borrowed from this map, so that a store through one ends the program and damages nothing.
    readable: Region,
    /// The same bytes at another address, for a connection that writes.
    writable: Option<Region>,
}

impl SharedMemory {
    /// Maps the first `len` bytes of the file that `start` is the start of.
    ///
    /// That needs no descriptor, so it works in a process that may no longer open the file. Emulators lack the call, and
    /// there the file is opened by `reopen`.
    pub fn beyond(
        start: &SharedWords,
        len: usize,
        is_writable: bool,
        reopen: impl Fn() -> io::Result<File>,
    ) -> io::Result<SharedMemory> {
        let map = |is_writable| {
            Region::duplicate(start, len, is_writable).or_else(|_| {
                let file = &reopen()?;
                Region::new(
                    if is_writable { Backing::Writable(file) } else { Backing::Readable(file) },
                    len,
                    false,
                )
            })
        };
        Ok(SharedMemory { readable: map(false)?, writable: is_writable.then(|| map(true)).transpose()? })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.readable.len()
    }

    /// These bytes as words, which every process uses only through atomics.
    #[inline]
    pub fn words(&self, bytes: Range<usize>) -> &[AtomicU64] {
        assert!(bytes.start.is_multiple_of(8) && bytes.start <= bytes.end && bytes.end <= self.len());
        let map = self.writable.as_ref().unwrap_or(&self.readable);
        // SAFETY: the range is aligned and inside the map.
        unsafe { std::slice::from_raw_parts(map.start().add(bytes.start).cast().as_ptr(), bytes.len() / 8) }
    }

    /// Bytes that the caller has pinned, or `None` if the map lacks them.
    #[inline]
    pub fn bytes(&self, offset: usize, len: usize) -> Option<&[u8]> {
        // SAFETY: the range is inside the map, and nobody writes what a pin can see (invariant 1).
        self.covers(offset, len)
            .then(|| unsafe { std::slice::from_raw_parts(self.readable.start().add(offset).as_ptr(), len) })
    }

    /// Lets `fill` write bytes that no pin can see. The caller holds the writer lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn overwrite<T>(&self, offset: usize, len: usize, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        let map = self
            .writable
            .as_ref()
            .filter(|_| self.covers(offset, len))
            .expect("a writer has mapped its frames");
        // SAFETY: the range is inside the map, and nothing borrows what no pin can see (invariant 1).
        fill(unsafe { std::slice::from_raw_parts_mut(map.start().add(offset).as_ptr(), len) })
    }

    #[inline]
    fn covers(&self, offset: usize, len: usize) -> bool {
        offset.checked_add(len).is_some_and(|end| end <= self.len())
    }
}
