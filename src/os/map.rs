//! Memory maps: the data file, and words that processes share.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, compiler_fence};

use memmap2::{Advice, MmapOptions, MmapRaw};

/// Address space to reserve at least, so that most files are mapped only once.
const MIN_RESERVE: usize = 16 << 30;

/// A read-only map of a data file and of the address space after it, with a private tag for each page.
pub struct Mapping {
    bytes: MmapRaw,
    tags: MmapRaw,
    /// The same bytes at another address, which no borrowed slice leads to.
    writable: Option<MmapRaw>,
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
        Mapping::over(MmapOptions::new().len(len).map_raw_read_only(file)?, page_size)
    }

    pub(super) fn over(bytes: MmapRaw, page_size: usize) -> io::Result<Mapping> {
        let len = bytes.len();
        let tags =
            MmapOptions::new().len(len / page_size * size_of::<AtomicU32>()).no_reserve_swap().map_anon()?;
        Ok(Mapping { bytes, tags: tags.into(), writable: None })
    }

    /// Adds a writable map, if the system grants one and is known to sync it together with the file.
    pub fn add_writable(&mut self, file: &File) {
        if cfg!(target_os = "linux") {
            self.writable = MmapOptions::new().len(self.len()).map_raw(file).ok();
            self.writable.as_ref().map(|map| map.advise(Advice::Random));
        }
    }

    /// Writes bytes that the file has and no pin can see. Gives `false` if there is no writable map.
    #[inline]
    pub fn overwrite(&self, offset: usize, bytes: &[u8]) -> bool {
        let Some(map) = self.writable.as_ref().filter(|map| offset + bytes.len() <= map.len()) else {
            return false;
        };
        // SAFETY: the range is inside the map, and nothing borrows a page that no pin can see (invariant 1).
        unsafe { map.as_mut_ptr().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        // A process that is killed must have made its writes in order.
        compiler_fence(Ordering::SeqCst);
        true
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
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

    /// Takes the page faults of a range now, all in one call.
    pub fn populate(&self, offset: usize, len: usize) {
        #[cfg(target_os = "linux")]
        let _ = self.bytes.advise_range(Advice::PopulateRead, offset, len);
        #[cfg(not(target_os = "linux"))]
        let _ = (offset, len);
    }

    /// Starts reading a range from disk without waiting for it.
    pub fn read_ahead(&self, offset: usize, len: usize) {
        if offset.saturating_add(len) <= self.bytes.len() {
            let _ = self.bytes.advise_range(Advice::WillNeed, offset, len);
        }
    }
}

/// The pages of a [`Mapping`] that one snapshot may read, laid out so that finding one takes a single check.
#[derive(Clone)]
pub struct Window {
    map: Arc<Mapping>,
    /// These point into `map`.
    bytes: NonNull<u8>,
    tags: NonNull<AtomicU32>,
    first: usize,
    count: usize,
    page_size: usize,
}

// SAFETY: the pointers lead into the mapping, which the window keeps alive, to bytes that are only read and to atomics.
unsafe impl Send for Window {}
// SAFETY: as for `Send`.
unsafe impl Sync for Window {}

impl Window {
    /// The caller holds a pin on these pages, and the file has them. Those that the map lacks are left out.
    pub fn new(map: Arc<Mapping>, pages: Range<usize>, page_size: usize) -> Window {
        assert!((4096..=65536).contains(&page_size));
        let count = pages.end.min(map.len() / page_size).min(map.tags().len()).saturating_sub(pages.start);
        let bytes = NonNull::new(map.bytes.as_mut_ptr()).unwrap_or(NonNull::dangling());
        Window { bytes, tags: NonNull::from(map.tags()).cast(), first: pages.start, count, page_size, map }
    }

    pub fn mapping(&self) -> &Mapping {
        &self.map
    }

    pub fn end(&self) -> usize {
        self.first + self.count
    }

    /// The bytes of one or more adjacent pages, and the tag of the first.
    #[inline(always)]
    pub fn get(&self, page: usize, pages: usize) -> Option<(&[u8], &AtomicU32)> {
        let index = page.wrapping_sub(self.first);
        if index >= self.count || pages > self.count - index {
            return None;
        }
        // SAFETY: `new` asserts it. It spares each reader of a page several checks.
        unsafe { std::hint::assert_unchecked(self.page_size >= 4096 && self.page_size <= 65536) };
        // SAFETY: `new` made sure that both maps reach these pages. Pinned pages are neither rewritten
        // (invariant 1) nor cut off (invariant 2), given that only this library changes the file.
        Some(unsafe {
            (
                std::slice::from_raw_parts(
                    self.bytes.add(page * self.page_size).as_ptr(),
                    pages * self.page_size,
                ),
                self.tags.add(page).as_ref(),
            )
        })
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
