//! Memory maps: the data file to read, and words that processes share.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{Advice, MmapOptions, MmapRaw};

/// Address space to reserve at least, so that most files are mapped only once.
const MIN_RESERVE: usize = 16 << 30;

/// A read-only map of a data file and of the address space after it, with a private tag for each page.
pub struct Mapping {
    bytes: MmapRaw,
    tags: MmapRaw,
}

impl Mapping {
    /// Maps at least `len` bytes, and as much room for growth as the system grants.
    pub fn new(file: &File, len: usize, page_size: usize) -> io::Result<Mapping> {
        let mut room = len.max(MIN_RESERVE);
        loop {
            match Self::exactly(file, len.saturating_add(room), page_size) {
                Err(_) if room > 0 => room /= 8,
                result => return result,
            }
        }
    }

    fn exactly(file: &File, len: usize, page_size: usize) -> io::Result<Mapping> {
        let bytes = MmapOptions::new().len(len).map_raw_read_only(file)?;
        let tags =
            MmapOptions::new().len(len / page_size * size_of::<AtomicU32>()).no_reserve_swap().map_anon()?;
        Ok(Mapping { bytes, tags: tags.into() })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Borrows bytes of the file. The caller stays within pages that a pin holds (invariants 1 and 2).
    #[inline]
    pub fn get(&self, offset: usize, len: usize) -> Option<&[u8]> {
        if offset.checked_add(len)? > self.bytes.len() {
            return None;
        }
        // SAFETY: the range is inside the map. Pinned pages are neither rewritten (invariant 1) nor cut off
        // (invariant 2), given that only this library changes the file.
        Some(unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().add(offset), len) })
    }

    /// One word for each page of the map, zero at first.
    #[inline]
    pub fn tags(&self) -> &[AtomicU32] {
        // SAFETY: the map is private, page-aligned and zeroed, and is only ever used through these atomics.
        unsafe {
            std::slice::from_raw_parts(self.tags.as_ptr().cast(), self.tags.len() / size_of::<AtomicU32>())
        }
    }

    /// Turns off the readahead that a page fault causes. Like all advice, it may be ignored.
    pub fn expect_random_reads(&self) {
        let _ = self.bytes.advise(Advice::Random);
    }

    /// Starts reading a range from disk without waiting for it.
    pub fn read_ahead(&self, offset: usize, len: usize) {
        if offset.saturating_add(len) <= self.bytes.len() {
            let _ = self.bytes.advise_range(Advice::WillNeed, offset, len);
        }
    }
}

/// Atomic words in a writable map.
pub struct SharedWords(MmapRaw);

impl SharedWords {
    /// Maps the first `words` words of a file that is at least that long.
    pub fn of_file(file: &File, words: usize) -> io::Result<SharedWords> {
        Ok(SharedWords(MmapOptions::new().len(words * size_of::<AtomicU64>()).map_raw(file)?))
    }

    /// Zeroed words that no other process sees.
    pub fn private(words: usize) -> io::Result<SharedWords> {
        Ok(SharedWords(MmapOptions::new().len(words * size_of::<AtomicU64>()).map_anon()?.into()))
    }
}

impl Deref for SharedWords {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the map is page-aligned and writable, every process uses it through atomics alone, and
        // the file is resized only by an opener who is alone (invariant 9).
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<AtomicU64>()) }
    }
}
