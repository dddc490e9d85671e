//! Putting bytes into pages that have been allocated: into frames of the write cache, or into the file, adjacent ones with one call.

use crate::cache::Frame;
use crate::error::Result;
use crate::os::{Buffer, Caching, DataFile};
use crate::page::{PageNo, copy_and_checksum};
use crate::space::Extent;
use crate::store::{CacheWriter, WriteGuard};

/// From this length on, it is cheaper to write a value with a call of its own than to copy it to the staging buffer.
const UNSTAGED: usize = DataFile::MAX_WRITE / 2;

/// A run of so many pages is taken to go on for long enough to be worth aligning.
const LEAST_TO_ALIGN: u64 = 4;

/// Collects adjacent pages in a staging buffer. Pages are sure to be stored only after [`finish`](Self::finish).
pub struct Writes<'w> {
    pub guard: &'w WriteGuard,
    /// `None` if there is no write cache.
    cache: Option<CacheWriter<'w>>,
    /// The staging buffer, which starts with the bytes for the pages of `staged`.
    stage: Buffer,
    staged: Extent,
    /// A copy has bypassed the processor's cache, and needs a fence before others may read it.
    is_unsettled: bool,
    written: u64,
    /// The pages that have been passed in, for the cache or the file.
    pub pages: u64,
}

impl<'w> Writes<'w> {
    #[inline]
    pub fn new(guard: &'w WriteGuard, wants_frames: bool) -> Result<Writes<'w>> {
        let (cache, stage, staged) = (guard.cache_writer(wants_frames)?, Buffer::EMPTY, Extent::default());
        Ok(Writes { guard, cache, stage, staged, is_unsettled: false, written: 0, pages: 0 })
    }

    /// Stores or stages a page, and returns its checksum.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page(&mut self, page: PageNo, bytes: &[u8], caching: Caching) -> Result<u32> {
        debug_assert_eq!(bytes.len(), self.guard.page_size().bytes());
        self.pages += 1;
        match self.frame_for(page, caching) {
            Some((cache, frame)) => Ok(cache.frames().fill(
                frame,
                #[cfg_attr(not(debug_assertions), inline(always))]
                |to| copy_and_checksum(bytes, to, caching),
            )),
            None => Ok(copy_and_checksum(bytes, self.stage(Extent { start: page, len: 1 })?, Caching::Keep)),
        }
    }

    /// Like [`page`](Self::page), for any length. It pads the bytes with zeros to whole pages.
    pub fn extent(&mut self, start: PageNo, bytes: &[u8], caching: Caching) -> Result<()> {
        let (size, pages) = (self.guard.page_size(), self.guard.page_size().pages_for(bytes.len() as u64));
        self.pages += pages;
        let fill = |bytes: &[u8], to: &mut [u8], caching: Caching| {
            let (front, padding) = to.split_at_mut(bytes.len());
            caching.copy(bytes, front);
            padding.fill(0);
        };
        if pages == 1
            && let Some((cache, frame)) = self.frame_for(start, caching)
        {
            cache.frames().fill(frame, |to| fill(bytes, to, caching));
            return Ok(());
        }
        let unstaged = if bytes.len() >= UNSTAGED { size.pages_in(bytes.len() as u64) } else { 0 };
        let (whole, rest) = bytes.split_at(size.span(unstaged) as usize);
        if unstaged > 0 {
            self.write(Extent { start, len: unstaged }, whole)?;
        }
        if unstaged < pages {
            fill(
                rest,
                self.stage(Extent { start: start.plus(unstaged), len: pages - unstaged })?,
                Caching::Keep,
            );
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn frame_for(&mut self, page: PageNo, caching: Caching) -> Option<(&CacheWriter<'w>, Frame)> {
        let cache = self.cache.as_mut()?;
        let frame = cache.assign(page)?;
        self.is_unsettled |= caching == Caching::Bypass;
        Some((cache, frame))
    }

    /// Returns the part of the staging buffer that the caller must fill for these pages. What is staged is written first, unless
    /// they can go with it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn stage(&mut self, place: Extent) -> Result<&mut [u8]> {
        let size = self.guard.page_size();
        // A write that starts on a boundary is cached in one unit, and any other in several.
        let is_at_boundary = size.offset(place.start).is_multiple_of(DataFile::MAX_WRITE as u64);
        if place.start != self.staged.end()
            || is_at_boundary && self.staged.len >= LEAST_TO_ALIGN
            || size.span(self.staged.len + place.len) > DataFile::MAX_WRITE as u64
        {
            self.write_staged()?;
            self.staged.start = place.start;
        }
        let room = size.span(self.staged.len) as usize..size.span(self.staged.len + place.len) as usize;
        if room.end > self.stage.len() {
            self.enlarge_stage(room.end)?;
        }
        self.staged.len += place.len;
        Ok(&mut self.stage[room])
    }

    fn enlarge_stage(&mut self, len: usize) -> Result<()> {
        if self.stage.is_empty() {
            self.stage = self.guard.resources().buffers.take_stage();
        }
        if len > self.stage.len() {
            let mut larger = Buffer::zeroed(len.next_power_of_two())?;
            larger[..self.stage.len()].copy_from_slice(&self.stage);
            self.stage = larger;
        }
        Ok(())
    }

    #[inline]
    pub fn write_staged(&mut self) -> Result<()> {
        if self.staged.len == 0 {
            return Ok(());
        }
        let (stage, place) = (std::mem::take(&mut self.stage), std::mem::take(&mut self.staged));
        let result = self.write(place, &stage[..self.guard.page_size().span(place.len) as usize]);
        self.stage = stage;
        result
    }

    /// Writes whole pages to the file. A frame that one of them had before must not be taken for it (invariant 24).
    fn write(&mut self, place: Extent, bytes: &[u8]) -> Result<()> {
        self.cache.iter().for_each(|cache| cache.forget(place));
        self.written += bytes.len() as u64;
        let written = self.guard.file().write(self.guard.page_size().offset(place.start), bytes);
        Ok(written.inspect_err(|error| self.guard.note_failure(error))?)
    }

    #[inline]
    fn settle(&mut self) {
        if std::mem::take(&mut self.is_unsettled) {
            Caching::settle();
        }
    }

    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        self.settle();
        self.write_staged()?;
        if self.written > 0 {
            self.guard.note_written(std::mem::take(&mut self.written));
        }
        Ok(())
    }
}

impl Drop for Writes<'_> {
    #[inline]
    fn drop(&mut self) {
        self.settle();
        if !self.stage.is_empty() {
            self.guard.resources().buffers.keep_stage(std::mem::take(&mut self.stage));
        }
    }
}
