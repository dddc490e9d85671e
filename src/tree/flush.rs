//! Flushing: handing dirty pages to a [`Sink`], and putting their page numbers and checksums into their parents' links.
//!
//! `store_all` serves any set of dirty pages. `store_one_path` is a fast path for a commit that changed only the pages
//! from the root to one leaf. It also keeps their buffers, so that the next commit takes none from the pool and need not
//! copy or hash a page that it changes again. Without the fast path, a commit of one put takes 10% more instructions;
//! without only the kept buffers, 6% more (`benches/counts`).

use std::ops::Range;

use super::TreeMut;
use super::dirty_pages::SHALLOW;
use super::edit::Target;
use crate::error::Result;
use crate::page::{Branch, BranchMut, Leaf, LeafMut, Link, PageNo, Spot, checksum, prefetch_page};

/// A list with room for a small commit's dirty pages is kept for the next.
const KEPT_PENDING: usize = 8;
const ALL_CELLS: Range<usize> = 0..usize::MAX;

/// Takes bytes and finds adjacent pages for them.
pub trait ExtentSink {
    /// Stores `bytes`, padded with zeros to whole pages.
    fn write_extent(&mut self, bytes: &[u8]) -> Result<PageNo>;

    /// Stores one whole page, and returns its checksum too.
    fn write_page(&mut self, bytes: &[u8]) -> Result<(PageNo, u32)> {
        Ok((self.write_extent(bytes)?, checksum(bytes)))
    }
}

/// Takes the dirty pages of a flush.
pub trait Sink: ExtentSink {
    /// Announces that this many single pages follow, so that they can be placed together.
    fn expect(&mut self, pages: u64) -> Result<()>;
}

/// A dirty page, and the cell or child of another that links to it.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    link: Link,
    target: Target,
    parent: Option<(usize, usize)>,
    is_stored: bool,
}

impl TreeMut {
    /// The dirty pages that take one page each.
    #[inline]
    pub fn single_dirty_pages(&self) -> u64 {
        let size = self.pages.size().bytes();
        self.dirty_pages.as_slice().iter().filter(|dirty_page| dirty_page.bytes.len() == size).count() as u64
    }

    /// Stores the running transaction's dirty pages, except those that link to a dirty page of an enclosing one.
    ///
    /// Levels go bottom-up, each in key order. That keeps leaves adjacent for scans, and puts the branches,
    /// which the next commits replace again, together. For the same reason, leaves that ascending inserts have
    /// filled and moved on from go before the others.
    pub fn flush(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.tail = None;
        if self.dirty_pages.len() == 0 { Ok(()) } else { self.store_all(sink) }
    }

    /// The last flush of a transaction. If it has changed only one path, the next can start from those buffers.
    #[inline]
    pub fn flush_to_commit(&mut self, sink: &mut impl Sink) -> Result<()> {
        debug_assert!(!self.dirty_pages.is_nested());
        if self.dirty_pages.len() == 0 || self.store_one_path(sink)? { Ok(()) } else { self.flush(sink) }
    }

    fn store_all(&mut self, sink: &mut impl Sink) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        self.list_pending(&mut pending);
        let size = self.pages.size();
        let is_single = |dirty_page: &&Pending| {
            dirty_page.target != Target::Overflow || dirty_page.link.count() <= size.span(1)
        };
        sink.expect(pending.iter().filter(is_single).count() as u64)?;
        for level in pending.chunk_by_mut(|a, b| a.target == b.target).rev() {
            if level.len() > 2 && matches!(level[0].target, Target::Page(0) | Target::Overflow) {
                self.group_for_placement(level);
            }
            for index in 0..level.len() {
                if let Some(next) = level.get(index + 1) {
                    prefetch_page(&self.dirty_pages.as_slice()[next.link.page().0 as usize].bytes);
                }
                level[index].is_stored = self.store(&level[index], sink)?;
            }
        }
        // All at once, since the buffer pool's lock waits for every copy that is on its way to memory.
        let stored = pending.iter().rev().filter(|dirty_page| dirty_page.is_stored);
        self.dirty_pages.recycle(stored.map(|dirty_page| dirty_page.link.page().0 as usize));
        debug_assert!(
            self.dirty_pages.is_nested() || self.dirty_pages.len() == 0,
            "no link leads to a dirty page"
        );
        if pending.capacity() <= KEPT_PENDING {
            self.pending = pending;
        }
        Ok(())
    }

    /// Puts settled leaves before the others. It also puts overflow values of one page before longer ones, which get their
    /// pages elsewhere, so that either kind is written in long runs.
    fn group_for_placement(&self, level: &mut [Pending]) {
        level.sort_by_key(|Pending { link, target, .. }| match target {
            Target::Overflow => link.count() > self.pages.size().span(1),
            Target::Page(_) => !self.view().leaf(link).is_ok_and(|leaf| leaf.is_settled()),
        });
    }

    /// Stores the dirty pages if they are the path that was copied last, and tells whether they were.
    fn store_one_path(&mut self, sink: &mut impl Sink) -> Result<bool> {
        let depth = usize::from(self.record.depth);
        if self.dirty_pages.len() != depth || self.record.overflow_pages > 0 {
            return Ok(false);
        }
        // Those of one path are made from the root down.
        let (mut link, mut found) = (self.record.root, [(0, Spot::default()); SHALLOW]);
        let Some(found) = found.get_mut(..depth) else { return Ok(false) };
        for (index, (dirty_page, (count, spot))) in
            self.dirty_pages.as_slice().iter().zip(&mut *found).enumerate()
        {
            let level = depth - 1 - index;
            *count = link.count();
            if !link.is_dirty(index) {
                return Ok(false);
            }
            if level > 0 {
                let branch = Branch::new(&dirty_page.bytes, level, self.shape);
                let child = branch.and_then(|branch| branch.link_and_spot(self.last_copied[level].into()));
                let Some(child) = child else { return Ok(false) };
                (link, *spot) = child;
            }
        }
        sink.expect(depth as u64)?;
        for (level, ((bytes, kept), &(count, spot))) in
            self.dirty_pages.keep_path(depth).zip(found.iter().rev()).enumerate()
        {
            if level > 0 {
                spot.set(bytes, link);
            }
            let (page, sum) = sink.write_page(bytes)?;
            link = Link::stored(page, self.birth, count, false, sum);
            self.pages.note_written(&link);
            kept.fill(link, bytes);
        }
        self.dirty_pages.finish_keeping();
        (self.record.root, self.tail) = (link, None);
        Ok(true)
    }

    /// Lists the dirty pages to store, breadth first.
    fn list_pending(&self, pending: &mut Vec<Pending>) {
        // The few dirty pages of a small transaction are usually all beside the path that it copied last.
        if self.dirty_pages.len() <= 2 * usize::from(self.record.depth) {
            let beside = |position: usize| position.saturating_sub(1)..position + 2;
            self.list_among(pending, |level| beside(self.last_copied[level].into()));
            if pending.len() == self.dirty_pages.len() {
                return;
            }
        }
        self.list_among(pending, |_| ALL_CELLS);
    }

    /// Lists the dirty pages that are reached through these cells of the pages at each level.
    fn list_among(&self, pending: &mut Vec<Pending>, cells: impl Fn(usize) -> Range<usize>) {
        let is_own = |link: &Link| link.dirty_index().is_some_and(|index| self.dirty_pages.is_own(index));
        pending.clear();
        pending.reserve(self.dirty_pages.len());
        if self.record.depth > 0 && is_own(&self.record.root) {
            let target = Target::Page(usize::from(self.record.depth) - 1);
            pending.push(Pending { link: self.record.root, target, parent: None, is_stored: false });
        }
        let mut next = 0;
        while let Some(&Pending { link, target: Target::Page(level), .. }) = pending.get(next) {
            let target = level.checked_sub(1).map_or(Target::Overflow, Target::Page);
            self.any_link(&link, level, cells(level), |position, child| {
                if is_own(&child) {
                    pending.push(Pending {
                        link: child,
                        target,
                        parent: Some((link.page().0 as usize, position)),
                        is_stored: false,
                    });
                }
                false
            });
            next += 1;
        }
    }

    /// Whether `test` holds for a link in these cells of a dirty page at `level`.
    #[inline]
    fn any_link(
        &self,
        dirty_page: &Link,
        level: usize,
        cells: Range<usize>,
        mut test: impl FnMut(usize, Link) -> bool,
    ) -> bool {
        let page = &self.dirty_pages.as_slice()[dirty_page.page().0 as usize].bytes;
        if level > 0 {
            let Some(branch) = Branch::new(page, level, self.shape) else { return false };
            return branch.links_in(cells).any(|(position, link)| test(position, link));
        }
        let Some(leaf) = Leaf::new(page, self.shape).filter(|_| self.record.overflow_pages > 0) else {
            return false;
        };
        leaf.overflow_values_in(cells).any(|(position, link)| test(position, link.unwrap_or_default()))
    }

    /// Returns `false` if the dirty page must stay. Otherwise no link leads to it any more.
    fn store(&mut self, dirty_page: &Pending, sink: &mut impl Sink) -> Result<bool> {
        let Pending { link, target, parent, .. } = *dirty_page;
        let mut has_overflow = true;
        if let Target::Page(level) = target {
            let any = |test: fn(Link) -> bool| self.any_link(&link, level, ALL_CELLS, |_, child| test(child));
            if self.dirty_pages.is_nested() && any(|child| child.dirty_index().is_some()) {
                return Ok(false);
            }
            has_overflow = self.record.overflow_pages > 0 && any(|child| child.has_overflow());
        }
        let bytes = &*self.dirty_pages.get_mut(link.page().0 as usize);
        let (page, sum) = match target == Target::Overflow && link.count() != self.pages.size().span(1) {
            true => (sink.write_extent(bytes)?, checksum(&bytes[..link.count() as usize])),
            false => sink.write_page(bytes)?,
        };
        let stored = Link::stored(page, self.birth, link.count(), has_overflow, sum);
        self.pages.note_written(&stored);
        match (parent, target) {
            (None, _) => self.record.root = stored,
            (Some((leaf, index)), Target::Overflow) => {
                LeafMut::new(self.dirty_pages.get_mut(leaf), self.shape).set_overflow(index, stored)
            }
            (Some((branch, index)), _) => {
                BranchMut::new(self.dirty_pages.get_mut(branch), self.shape)
                    .update_link(index, |link| *link = stored);
            }
        }
        Ok(true)
    }
}
