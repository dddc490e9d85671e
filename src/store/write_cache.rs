//! One connection's side of the write cache: mapping it, making and growing it, and finding frames for a commit's pages.

use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use super::{Connection, WriteGuard};
use crate::cache::{CacheLayout, CacheView, Frame, Frames};
use crate::error::{Error, Result};
use crate::os::{self, Mutex};
use crate::page::{CommitId, PageNo};
use crate::space::Extent;
use crate::tree::Pages;

/// The cache doubles as it grows, by steps within these bounds.
const LEAST_STEP: u64 = 256 << 10;
const MOST_STEP: u64 = 16 << 20;
/// The pins are read again after so many searches for a frame, and one more for each pin.
const SEARCHES_A_READING: usize = 64;

#[derive(Default)]
pub struct WriteCache {
    /// The longest map so far.
    frames: Mutex<Option<Arc<Frames>>>,
    filling: Mutex<Filling>,
}

/// What a connection keeps from one of its commits to the next.
#[derive(Default)]
struct Filling {
    frames: Option<Arc<Frames>>,
    /// The second in which the three flags were set. They hold for no other, since rights and room may change.
    judged_at: Option<u32>,
    /// The lock file is open to no more readers than the data file is.
    is_private: bool,
    /// No attempt to fill the data file's holes has failed.
    can_fill_holes: bool,
    may_grow: bool,
    /// The pins of snapshots as last read, ascending. Any that was taken since is on one of them, or past the last.
    pins: Vec<u64>,
    searches_left: usize,
}

impl Filling {
    fn is_pinned(&self, commits: Range<u64>) -> bool {
        self.pins
            .get(self.pins.partition_point(|&pin| pin < commits.start))
            .is_none_or(|&pin| pin < commits.end)
    }
}

impl Connection {
    fn cache_layout(&self, capacity: usize) -> CacheLayout {
        CacheLayout::new(self.locks.table_len(), capacity, self.page_size())
    }

    /// A map of all the frames that there are, if there is a cache.
    fn frames(&self) -> Result<Option<Arc<Frames>>> {
        match self.table().cache_size().frames() {
            0 => Ok(None),
            count => self.map_frames(count, self.table().cache_size().capacity()).map(Some),
        }
    }

    /// It maps all that the cache may grow to, unless address space is scarce.
    fn map_frames(&self, count: usize, capacity: usize) -> Result<Arc<Frames>> {
        let mut known = self.cache.frames.lock();
        if let Some(frames) = known.as_ref().filter(|frames| frames.reaches(count)) {
            return Ok(frames.clone());
        }
        let layout = self.cache_layout(capacity);
        let is_ample = layout.len_with(capacity) as u64 <= os::address_limit() / 64;
        let (path, is_writable) = (&self.file.lock_path, !self.mode.is_read_only());
        let map = |frames| self.locks.map_lock_file(path, layout.len_with(frames), is_writable);
        let memory =
            map(if is_ample { capacity } else { (count + count / 4).min(capacity) }).or_else(|_| map(count));
        let explain = |error| Error::from(os::explain_failed_map(error, layout.len_with(count) as u64));
        let memory = memory.map_err(|error| explain(error).at(path))?;
        Ok(known.insert(Arc::new(Frames::new(memory, layout))).clone())
    }

    /// Gives the cache's room back unless a snapshot is open, which may be using it. The caller holds the writer lock and the
    /// sync lock, and the tip has been written back.
    pub(super) fn drop_cache_if_unused(&self) {
        if self.table().cache_size().capacity() > 0 && self.reader_table().is_surely_idle().unwrap_or(false) {
            self.locks.cut_cache();
        }
    }

    /// The cache as commit `id` sees it, if that has pages that were born after `written_back`.
    #[inline]
    pub(super) fn cache_view(&self, id: CommitId, written_back: CommitId) -> Result<Option<CacheView>> {
        if written_back >= id {
            return Ok(None);
        }
        Ok(self.frames()?.map(|frames| CacheView { frames, written_back }))
    }
}

impl WriteGuard {
    /// The stored pages below `end`, for a write transaction to read.
    pub fn writer_pages(&self, end: PageNo) -> Result<Pages> {
        let (tip, written_back) = (self.tip_version().id(), self.table().write_back().written_back().id);
        Ok(self
            .map
            .pages(end)?
            .for_writer()
            .with_cache(self.cache_view(CommitId(tip), CommitId(written_back))?))
    }

    /// Whether the pages of an earlier transaction see the cache as [`writer_pages`](Self::writer_pages) would.
    #[inline]
    pub fn has_present_cache(&self, pages: &Pages) -> bool {
        let (count, written_back) =
            (self.table().cache_size().frames(), self.table().write_back().written_back().id);
        match pages.cache() {
            Some(cache) => cache.written_back.0 == written_back && cache.frames.reaches(count),
            None => count == 0 || written_back >= self.tip_version().id(),
        }
    }

    /// Comes before pages are stored. Returns `None` if there is no cache, and this commit makes none.
    #[inline]
    pub fn cache_writer(&self, wants_frames: bool) -> Result<Option<CacheWriter<'_>>> {
        let (count, state) = (self.table().cache_size().frames(), self.table().write_back());
        if count == 0 && !wants_frames {
            return Ok(None);
        }
        let mut filling = self.cache.filling.lock();
        if count > 0 && !filling.frames.as_ref().is_some_and(|frames| frames.reaches(count)) {
            filling.frames = self.frames()?;
        }
        if wants_frames && filling.judged_at != Some(os::coarse_seconds()) {
            std::hint::cold_path();
            // Frames are the user's data, and must not be open to more readers than the data file is.
            filling.is_private = self.locks.is_as_private(&self.file.lock_path, self.file().as_file());
            (filling.can_fill_holes, filling.may_grow) = (true, filling.is_private);
            filling.judged_at = Some(os::coarse_seconds());
        }
        if count == 0 && !(filling.may_grow && self.grow_cache(&mut filling)) {
            return Ok(None);
        }
        let (birth, counted_after) = (self.tip_version().id() + 1, state.counted_after());
        Ok(Some(CacheWriter { guard: self, wants_frames, filling, birth, counted_after, filled: 0 }))
    }

    /// Makes the cache, or adds frames to it. Returns `false` if it may have no more.
    #[cold]
    fn grow_cache(&self, filling: &mut Filling) -> bool {
        let (size, cache) = (self.page_size(), self.table().cache_size());
        // A writer maps the cache twice, and for a moment four times.
        let memory = os::available_memory().min(os::address_limit() / 4);
        let limit = size.pages_in(self.wal.policy().cache_size.min(memory / 8)) as usize;
        let (count, capacity) =
            (cache.frames(), if cache.capacity() == 0 { limit } else { cache.capacity() });
        let step = size.pages_for(size.span(count as u64).clamp(LEAST_STEP, MOST_STEP)) as usize;
        let wanted = (count + step).min(capacity).min(limit);
        let len = self.cache_layout(capacity).len_with(wanted) as u64;
        // The cache keeps its room until all have closed the database, so it takes none that the data may soon need.
        let has_room = || self.file().free_bytes().is_none_or(|free| free >= self.room_to_log() + 4 * len);
        let is_grown = wanted > count && has_room() && self.locks.grow_lock_file(len);
        let frames = is_grown.then(|| self.map_frames(wanted, capacity).ok()).flatten();
        filling.may_grow = frames.is_some();
        if frames.is_some() {
            cache.set(wanted, capacity);
            filling.frames = frames;
        }
        filling.may_grow
    }

    /// Zeroes up to so many frames that no snapshot needs, for a scrub. Returns whether there may be more. Once there are
    /// none, the zeros are on disk.
    pub fn erase_frames(&self, most: u64) -> Result<bool> {
        let Some(frames) = self.frames()? else { return Ok(false) };
        let (index, tip, mut filling) = (frames.index(), self.tip_version().id(), self.cache.filling.lock());
        // A write-back may have died before it released them.
        index.release(self.table().write_back().written_back().id, tip + 1);
        self.reader_table().snapshot_pins(&mut filling.pins);
        let erase = |&frame: &Frame| {
            index.erase(
                frame,
                tip,
                |commits| filling.is_pinned(commits),
                || frames.fill(frame, |bytes| bytes.fill(0)),
            )
        };
        let has_more = (0..index.used()).map(Frame).filter(erase).take(most as usize).count() as u64 == most;
        if !has_more {
            self.locks.sync_table()?;
        }
        Ok(has_more)
    }
}

/// The cache, for as long as one flush is storing pages.
pub struct CacheWriter<'w> {
    guard: &'w WriteGuard,
    filling: MutexGuard<'w, Filling>,
    wants_frames: bool,
    birth: u64,
    counted_after: u64,
    filled: u64,
}

impl CacheWriter<'_> {
    #[inline]
    pub fn frames(&self) -> &Frames {
        self.filling.frames.as_deref().expect("there is a cache")
    }

    /// Returns the frame to fill for a page that has been allocated, or `None` if the page must go to the file.
    #[inline]
    pub fn assign(&mut self, page: PageNo) -> Option<Frame> {
        if !(self.wants_frames && self.filling.is_private && self.has_block(page)) {
            return None;
        }
        let (frame, last_birth) = match self.frames().index().refill(page.0, self.birth) {
            Some(own) => own,
            None => (self.assign_another(page)?, 0),
        };
        self.filled += u64::from(last_birth <= self.counted_after);
        Some(frame)
    }

    /// Whether the file has room for the page, so that a full disk shows now and not in the write-back.
    #[inline]
    fn has_block(&mut self, page: PageNo) -> bool {
        if self.filling.can_fill_holes
            && self.guard.page_size().offset(page) >= self.guard.table().file_length().with_blocks()
        {
            std::hint::cold_path();
            self.filling.can_fill_holes = self.guard.resizer().fill_holes();
        }
        self.filling.can_fill_holes
    }

    fn assign_another(&mut self, page: PageNo) -> Option<Frame> {
        if !self.frames().index().has_room_for(page.0) {
            return None;
        }
        if self.filling.searches_left == 0 {
            self.guard.reader_table().snapshot_pins(&mut self.filling.pins);
            self.filling.searches_left = SEARCHES_A_READING + self.filling.pins.len();
        }
        self.filling.searches_left -= 1;
        let unused =
            |writer: &Self| writer.frames().index().take_unused(writer.guard.table().cache_size().frames());
        let reusable = self.frames().index().take_reusable(|commits| self.filling.is_pinned(commits));
        let frame = reusable.or_else(|| unused(self)).or_else(|| {
            (self.filling.may_grow && self.guard.grow_cache(&mut self.filling)).then(|| unused(self))?
        })?;
        self.frames().index().assign(page.0, self.birth, frame);
        Some(frame)
    }

    /// Comes for pages that have been allocated, and go to the file.
    pub fn forget(&self, pages: Extent) {
        let index = self.frames().index();
        (pages.start.0..pages.end().0).for_each(|page| index.forget(page));
    }
}

impl Drop for CacheWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        self.guard.table().write_back().count_filled(self.filled);
    }
}
