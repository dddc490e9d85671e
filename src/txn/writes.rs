//! Putting bytes into pages that have been allocated: through the writable map, or adjacent ones with one call.

use std::io::IoSlice;

use crate::error::Result;
use crate::os::{Buffer, Caching, DataFile};
use crate::page::{PageNo, checksum, copy_and_checksum};
use crate::space::Extent;
use crate::store::WriteGuard;
use crate::tree::Pages;

/// From this length on, it is cheaper to write a value with a call of its own than to copy it to the staging buffer.
const UNSTAGED: usize = DataFile::MAX_WRITE / 2;

/// Collects adjacent pages in a staging buffer. Pages are sure to be in the file only after [`finish`](Self::finish).
pub struct Writes<'w> {
    pub guard: &'w WriteGuard,
    /// The pages that may be written through the map.
    pub mapped: Option<&'w Pages>,
    /// The staging buffer, which starts with the bytes for the pages of `staged`.
    stage: Buffer,
    staged: Extent,
    /// A copy has bypassed the processor's cache, and needs a fence before others may read it.
    is_unsettled: bool,
    written: u64,
    calls: u64,
    /// Pages from here on are new to the file.
    old_end: PageNo,
}

impl<'w> Writes<'w> {
    #[inline]
    pub fn new(guard: &'w WriteGuard, old_end: PageNo) -> Writes<'w> {
        let (stage, staged) = (Buffer::EMPTY, Extent::default());
        Writes { guard, mapped: None, stage, staged, is_unsettled: false, written: 0, calls: 0, old_end }
    }

    /// Writes or stages a page, and returns its checksum. `is_last` says that the next page will not be adjacent to this one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn page(
        &mut self,
        start: PageNo,
        bytes: &[u8],
        caching: Caching,
        is_last: impl FnOnce() -> bool,
    ) -> Result<u32> {
        debug_assert_eq!(bytes.len(), self.guard.page_size().bytes());
        let place = Extent { start, len: 1 };
        match self.through_map(
            place,
            caching,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |to| copy_and_checksum(bytes, to, caching),
        ) {
            Some(sum) => Ok(sum),
            None if is_last() => self.write_after_staged(place, bytes).map(|()| checksum(bytes)),
            None => Ok(copy_and_checksum(bytes, self.stage(place)?, Caching::Keep)),
        }
    }

    /// Like [`page`](Self::page), for any length. It pads the bytes with zeros to whole pages.
    pub fn extent(&mut self, start: PageNo, bytes: &[u8], caching: Caching, is_last: bool) -> Result<()> {
        let size = self.guard.page_size();
        let place = Extent { start, len: size.pages_for(bytes.len() as u64) };
        let fill = |to: &mut [u8], caching: Caching| {
            let (front, padding) = to.split_at_mut(bytes.len());
            caching.copy(bytes, front);
            padding.fill(0);
        };
        if bytes.len() > DataFile::MAX_WRITE {
            self.write_long(start, bytes)
        } else if self.through_map(place, caching, |to| fill(to, caching)).is_some() {
            Ok(())
        } else if (is_last || bytes.len() >= UNSTAGED) && bytes.len().is_multiple_of(size.bytes()) {
            self.write_after_staged(place, bytes)
        } else {
            self.stage(place).map(|to| fill(to, Caching::Keep))
        }
    }

    /// Whether a page is the one after those that went to the last call, or will go to the next.
    pub fn continues(&self, page: PageNo) -> bool {
        page == self.staged.end()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn through_map<T>(
        &mut self,
        place: Extent,
        caching: Caching,
        fill: impl FnOnce(&mut [u8]) -> T,
    ) -> Option<T> {
        let pages = self.mapped?;
        let filled = pages.overwrite(place.start, place.len, fill)?;
        self.written += pages.size().span(place.len);
        self.is_unsettled |= caching == Caching::Bypass;
        Some(filled)
    }

    /// Writes what is staged, unless these pages can go with it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn go_to(&mut self, place: Extent) -> Result<()> {
        let len = self.guard.page_size().span(self.staged.len + place.len);
        if self.staged.len > 0 && (place.start != self.staged.end() || len > self.longest(place.start)) {
            self.write_staged()?;
        }
        if self.staged.len == 0 {
            self.staged.start = place.start;
        }
        Ok(())
    }

    /// Returns the part of the staging buffer that the caller must fill for these pages.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn stage(&mut self, place: Extent) -> Result<&mut [u8]> {
        self.go_to(place)?;
        let size = self.guard.page_size();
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

    /// Returns the most bytes for one call. If a flush is scattered, its new pages will later be rewritten one by one too. That is
    /// quicker in the small units of the page cache that short writes create.
    #[inline]
    fn longest(&self, page: PageNo) -> u64 {
        let is_scattered = self.calls > 16 && self.written < self.guard.page_size().span(3 * self.calls);
        DataFile::MAX_WRITE as u64 / if is_scattered && page >= self.old_end { 4 } else { 1 }
    }

    #[inline]
    pub fn write_staged(&mut self) -> Result<()> {
        if self.staged.len == 0 { Ok(()) } else { self.write_staged_and(&[]) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_after_staged(&mut self, place: Extent, bytes: &[u8]) -> Result<()> {
        self.go_to(place).and_then(|()| self.write_staged_and(bytes))
    }

    fn write_staged_and(&mut self, more: &[u8]) -> Result<()> {
        let (file, size) = (self.guard.file(), self.guard.page_size());
        let (offset, staged) =
            (size.offset(self.staged.start), &self.stage[..size.span(self.staged.len) as usize]);
        match (staged, more) {
            ([], only) | (only, []) => file.write_parts(offset, &mut [IoSlice::new(only)]),
            _ => file.write_parts(offset, &mut [staged, more].map(IoSlice::new)),
        }
        .inspect_err(|error| self.guard.note_failure(error))?;
        self.written += (staged.len() + more.len()) as u64;
        self.staged = Extent { start: self.staged.end().plus(size.pages_in(more.len() as u64)), len: 0 };
        self.calls += 1;
        Ok(())
    }

    /// Writes a value that is too long for one call.
    fn write_long(&mut self, start: PageNo, bytes: &[u8]) -> Result<()> {
        let size = self.guard.page_size();
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % size.bytes());
        self.guard
            .file()
            .write(size.offset(start), whole)
            .inspect_err(|error| self.guard.note_failure(error))?;
        self.written += whole.len() as u64;
        let last = start.plus(size.pages_in(whole.len() as u64));
        if rest.is_empty() { Ok(()) } else { self.extent(last, rest, Caching::Keep, true) }
    }

    #[inline]
    fn settle(&mut self) {
        if std::mem::take(&mut self.is_unsettled) {
            Caching::settle();
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.settle();
        self.write_staged()?;
        self.guard.note_written(std::mem::take(&mut self.written));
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
