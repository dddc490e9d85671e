//! The memory map of a data file, with the tag for each page in which `tree` records that it was verified.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use super::huge::HugeAdvice;
use super::platform::Region;
use super::{Buffer, words};

/// A multiple of any system's page size.
pub(super) const GRAIN: usize = 64 << 10;

/// What a region shows.
#[derive(Clone, Copy)]
pub enum Backing<'f> {
    /// Private memory, zero at first.
    Zeros,
    Readable(&'f File),
    Writable(&'f File),
}

const TAG: usize = size_of::<AtomicU32>();

/// A read-only map of a data file and perhaps of some room after it, with a private tag for each page.
pub struct Mapping {
    bytes: Region,
    /// Points into `tag_memory`, which has at least `tag_count` of them.
    tags: NonNull<AtomicU32>,
    tag_count: AtomicUsize,
    tag_memory: TagMemory,
    huge: HugeAdvice,
    page_size: usize,
}

enum TagMemory {
    Heap(Buffer),
    Mapped(Region),
}

// SAFETY: the pointer leads to atomics that the mapping owns.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps `len` bytes wherever the system likes.
    pub fn new(file: &File, len: usize, page_size: usize) -> io::Result<Mapping> {
        Mapping::over(Region::new(Backing::Readable(file), len, false)?, page_size, false)
    }

    /// Maps them where they can be [extended](Self::extend).
    pub fn growing(file: &File, len: usize, page_size: usize) -> io::Result<Mapping> {
        Mapping::over(Region::new(Backing::Readable(file), len, true)?, page_size, true)
    }

    pub(super) fn over(bytes: Region, page_size: usize, may_grow: bool) -> io::Result<Mapping> {
        let count = bytes.len() / page_size;
        let tag_memory = match count * TAG {
            len if len <= words::SMALL && !may_grow => TagMemory::Heap(Buffer::zeroed(len)?),
            len => TagMemory::Mapped(Region::new(Backing::Zeros, len, may_grow)?),
        };
        let tags = match &tag_memory {
            TagMemory::Heap(buffer) => buffer.start().cast(),
            TagMemory::Mapped(region) => region.start().cast(),
        };
        Ok(Mapping {
            bytes,
            tags,
            tag_count: count.into(),
            tag_memory,
            huge: HugeAdvice::default(),
            page_size,
        })
    }

    /// Lengthens it without moving anything, and tells whether that was possible.
    pub fn extend(&self, file: &File, len: usize) -> bool {
        let (TagMemory::Mapped(tags), count) = (&self.tag_memory, len.div_ceil(self.page_size)) else {
            return false;
        };
        if !tags.extend(Backing::Zeros, count * TAG) || !self.bytes.extend(Backing::Readable(file), len) {
            return false;
        }
        self.tag_count.fetch_max(count, Ordering::Release);
        self.huge.forget_decision();
        true
    }

    /// Takes over what a shorter map of the same file knows of its pages.
    pub fn take_tags(&self, old: &Mapping) {
        let tags = old.tags().iter().map(|tag| tag.load(Ordering::Relaxed)).zip(self.tags());
        tags.filter(|&(old, _)| old != 0).for_each(|(old, new)| new.store(old, Ordering::Relaxed));
    }

    /// Eight bytes that the file has, and that another process may be writing.
    pub fn word(&self, offset: usize) -> [u8; 8] {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.bytes.len());
        // SAFETY: the word is aligned and inside the map, and is not borrowed.
        unsafe { self.bytes.start().add(offset).cast::<u64>().read_volatile() }.to_ne_bytes()
    }

    pub(super) fn region(&self) -> &Region {
        &self.bytes
    }

    /// The bytes that are mapped and have tags.
    #[inline]
    pub fn len(&self) -> usize {
        self.tags().len() * self.page_size
    }

    /// One word for each page of the map, zero at first.
    #[inline]
    pub fn tags(&self) -> &[AtomicU32] {
        // SAFETY: the memory is private, aligned and zeroed, and is only ever used through these atomics.
        unsafe { std::slice::from_raw_parts(self.tags.as_ptr(), self.tag_count.load(Ordering::Acquire)) }
    }

    /// Turns off the readahead that a page fault causes. Like all advice, it may be ignored.
    pub fn expect_random_reads(&self) {
        self.bytes.expect_random_reads();
    }

    /// Lets a file of `len` bytes be read in [huge pages](super::huge), once enough [reads](Self::count_read) have come.
    pub fn allow_huge_pages(&self, len: u64) {
        self.huge.set_len(Some(len));
    }

    pub fn forbid_huge_pages(&self) {
        self.huge.set_len(None);
        self.bytes.prefer_huge_pages(false);
    }

    /// Comes for each page that is read for the first time in a period of a few seconds.
    #[inline]
    pub fn count_read(&self, period: u32) {
        if let Some(is_preferred) = self.huge.count_read(period) {
            self.bytes.prefer_huge_pages(is_preferred);
        }
    }

    /// Takes the page faults of a range now, all in one call.
    pub fn populate(&self, offset: usize, len: usize) {
        self.bytes.populate(offset, len);
    }

    /// Starts reading a range from disk without waiting for it.
    pub fn read_ahead(&self, offset: usize, len: usize) {
        if offset.saturating_add(len) <= self.len() {
            self.bytes.read_ahead(offset, len);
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
        assert!((4096..=65536).contains(&page_size) && page_size == map.page_size);
        let count = pages.end.min(map.tags().len()).saturating_sub(pages.start);
        let bytes = map.bytes.start();
        Window { bytes, tags: map.tags, first: pages.start, count, page_size, map }
    }

    pub fn mapping(&self) -> &Mapping {
        &self.map
    }

    pub fn end(&self) -> usize {
        self.first + self.count
    }

    /// The bytes of one or more adjacent pages, and the tag of the first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self, page: usize, pages: usize) -> Option<(&[u8], &AtomicU32)> {
        let index = page.wrapping_sub(self.first);
        if index >= self.count || pages > self.count - index {
            return None;
        }
        // SAFETY: `new` asserts it. It spares each reader of a page several checks.
        unsafe { std::hint::assert_unchecked(self.page_size >= 4096 && self.page_size <= 65536) };
        // SAFETY: `new` made sure that the map and the tags reach these pages. Pinned pages are
        // neither rewritten (invariant 1) nor cut off (invariant 2), given that only this library changes the file.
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
