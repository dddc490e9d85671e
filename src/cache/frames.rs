//! The write cache's layout in the lock file, and one map of it.

use std::sync::Arc;

use super::index::{Frame, Index};
use crate::os::SharedMemory;
use crate::page::{CommitId, Link, PageNo, PageSize};

/// The index and the frames each start on a multiple of this, which is one of every page size.
const ALIGNMENT: usize = 64 << 10;

/// The lock file holds the lock table, the index, and then as many frames as it has grown to.
#[derive(Clone, Copy)]
pub struct CacheLayout {
    index_start: usize,
    index_end: usize,
    frames_start: usize,
    capacity: usize,
    page_size: usize,
}

impl CacheLayout {
    /// For a lock table of `table_len` bytes, and up to `capacity` frames.
    pub fn new(table_len: usize, capacity: usize, page_size: PageSize) -> CacheLayout {
        let index_start = table_len.next_multiple_of(ALIGNMENT);
        let index_end = index_start + Index::words_for(capacity) * 8;
        let frames_start = index_end.next_multiple_of(ALIGNMENT);
        CacheLayout { index_start, index_end, frames_start, capacity, page_size: page_size.bytes() }
    }

    /// The length of a lock file with this many frames, which is where the next one starts.
    #[inline]
    pub fn len_with(&self, frames: usize) -> usize {
        self.frames_start + frames * self.page_size
    }
}

/// A map of the cache. Once the cache outgrows it, a longer one is made, and snapshots keep the old one.
pub struct Frames {
    memory: SharedMemory,
    layout: CacheLayout,
}

impl Frames {
    pub fn new(memory: SharedMemory, layout: CacheLayout) -> Frames {
        Frames { memory, layout }
    }

    /// Whether the map has the first so many frames.
    #[inline]
    pub fn reaches(&self, frames: usize) -> bool {
        self.layout.len_with(frames) <= self.memory.len()
    }

    #[inline]
    pub fn index(&self) -> Index<'_> {
        Index::new(self.memory.words(self.layout.index_start..self.layout.index_end), self.layout.capacity)
    }

    #[inline]
    fn bytes(&self, frame: Frame) -> Option<&[u8]> {
        self.memory.bytes(self.layout.len_with(frame.0), self.layout.page_size)
    }

    /// Lets `fill` write a frame that no snapshot holds. The caller holds the writer lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fill<T>(&self, frame: Frame, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        self.memory.overwrite(self.layout.len_with(frame.0), self.layout.page_size, fill)
    }
}

/// The cache as one snapshot sees it: only pages that were born after a certain commit can be in it.
#[derive(Clone)]
pub struct CacheView {
    pub frames: Arc<Frames>,
    pub written_back: CommitId,
}

impl CacheView {
    /// The frame of the page that a link leads to, unless that page is in the file.
    #[inline(never)]
    pub fn find(&self, link: Link) -> Option<&[u8]> {
        let frame = (link.birth() > self.written_back).then(|| self.frames.index().find(link.page().0))??;
        self.frames.bytes(frame)
    }

    /// Like [`find`](Self::find), for a page whose link is not at hand.
    #[inline(never)]
    pub fn find_page(&self, page: PageNo) -> Option<&[u8]> {
        self.frames.bytes(self.frames.index().find_born_after(page.0, self.written_back.0)?)
    }
}

impl PartialEq for CacheView {
    #[inline]
    fn eq(&self, other: &CacheView) -> bool {
        self.written_back == other.written_back && Arc::ptr_eq(&self.frames, &other.frames)
    }
}
