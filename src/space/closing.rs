//! The allocator's part in a commit: giving back a free tail, and storing the freelist.

use super::inline::{MAX_LEFT_OVER, MAX_RESERVE};
use super::supply::{BATCH, Demand, MAX_POOL};
use super::{Extent, Host, Space};
use crate::error::Result;
use crate::page::{Meta, PageNo};
use crate::tree::TreeMut;

/// While the file may shrink, a commit releases due extents in steps of this many.
const SHRINK_STEP: u64 = 128;
/// Once in so many commits, a freelist tree of up to so many pages is searched for pages in the tail.
const VACATE_EVERY: u64 = 8;
const MAX_VACATED: u64 = 256;

impl Space {
    /// A shorter tail would only be grown again.
    #[inline]
    pub(super) fn least_tail(&self) -> u64 {
        if self.packing.cuts_any_tail { 1 } else { self.min_tail.max(self.end.0 / 16) }
    }

    /// If few pages are in use after a usable extent that would be worth giving back, gives its end. Single
    /// pages keep below it, since those that every commit replaces would else stay there for good.
    #[inline]
    pub(super) fn tail_to_vacate(&mut self) -> Result<PageNo> {
        if self.may_have_long_extent() { self.find_tail_to_vacate() } else { Ok(PageNo::LIMIT) }
    }

    /// Whether any usable extent could be worth giving back. It searches no tree.
    #[inline]
    fn may_have_long_extent(&mut self) -> bool {
        let least = self.least_tail();
        self.free_pages >= least
            && (!self.supply.freelist.has_no_index
                || self.supply.pool.tightest(least, PageNo::LIMIT).is_some())
    }

    fn find_tail_to_vacate(&self) -> Result<PageNo> {
        let mut limit = PageNo::LIMIT;
        for extent in self.near_the_end()? {
            if self.end.0 - extent.end().0 <= extent.len / 8 + self.usable_from(extent.end())? {
                limit = limit.min(extent.end());
            }
        }
        Ok(limit)
    }

    /// The usable pages from one on, or fewer if they are in many extents.
    fn usable_from(&self, page: PageNo) -> Result<u64> {
        let pooled = self.supply.pool.extents().iter().filter(|extent| extent.start >= page);
        Ok(pooled.map(|extent| extent.len).sum::<u64>()
            + self.supply.freelist.pages_from(page, MAX_RESERVE)?)
    }

    /// The longest extents of the pool and of the index, if they would be worth giving back, and all the other free
    /// pages would leave few in use after them.
    fn near_the_end(&self) -> Result<impl Iterator<Item = Extent>> {
        let longest = [self.supply.pool.longest(), self.supply.freelist.longest()?];
        Ok(longest.into_iter().flatten().filter(|extent| {
            let (after, others) = (self.end.0 - extent.end().0, self.free_pages.saturating_sub(extent.len));
            extent.len >= self.least_tail() && (1..=extent.len / 8 + others).contains(&after)
        }))
    }

    /// With so much free that the file may shrink, releases pages though nothing asks for them.
    fn release_to_shrink(&mut self) -> Result<()> {
        if self.supply.watch.is_stale() || self.free_pages <= self.min_tail.max(self.end.0 / 4) {
            return Ok(());
        }
        if self.free_pages > self.end.0 - self.end.0 / 8 && self.id.0.is_multiple_of(VACATE_EVERY) {
            // One long stretch may lie in pieces, by turns in the pool and in the index.
            self.supply.join_index()?;
        }
        if self.supply.watch.has_searched_all() {
            return Ok(());
        }
        // Long extents bring that about quickly. Short ones only make work, so they get one step a commit.
        for _ in 0..8 {
            // A few pages matter only if they may be all that keeps a long extent from the end.
            let is_near = self.near_the_end()?.next().is_some();
            let least = if is_near { 0 } else { self.min_tail };
            let pages = self.supply.release(Demand { pages: 0, most: SHRINK_STEP, least }, |_| false)?;
            if pages < self.min_tail.max(4 * self.supply.pool.extents().len() as u64) {
                break;
            }
        }
        Ok(())
    }

    /// Small commits leave the freelist tree as it is, so a page of it could keep the tail for good.
    fn vacate_own_pages(&mut self) -> Result<()> {
        if !self.id.0.is_multiple_of(VACATE_EVERY) || !(1..=MAX_VACATED).contains(&self.own_pages()) {
            return Ok(());
        }
        match self.tail_to_vacate()? {
            PageNo::LIMIT => Ok(()),
            limit => self.supply.freelist.redraft_from(limit),
        }
    }

    fn lower_end(&mut self) -> Result<()> {
        if !self.may_have_long_extent() {
            return Ok(());
        }
        let (mut end, mut listed) = (self.end, Vec::new());
        loop {
            if let Some(extent) = self.supply.pool.ending_at(end) {
                end = extent.start;
            } else if let Some(extent) = self.supply.freelist.ending_at(end)? {
                end = extent.start;
                listed.push(extent);
            } else {
                break;
            }
        }
        if self.end.0 - end.0 >= self.least_tail() {
            listed.into_iter().try_for_each(|extent| self.supply.freelist.remove_usable(extent))?;
            self.supply.pool.cut_at(end);
            self.count_as_used(self.end.0 - end.0)?;
            self.set_end(end);
            self.lowered = true;
            self.supply.watch.credit = 0;
        }
        Ok(())
    }

    /// Moves all that does not fit the meta page into the tree, and plans the tree's own pages. Gives the tree,
    /// and those pages in the order for its flush.
    ///
    /// Each of these steps can change the tree again. But a stored page of it is retired only once, and a new
    /// one takes about a hundred entries, so that ends.
    pub fn close<'s>(
        &'s mut self,
        host: &dyn Host,
    ) -> Result<(&'s mut TreeMut, impl FnMut() -> PageNo + use<'s>)> {
        self.supply.catch_up()?;
        self.supply.groups.tidy(self.id)?;
        self.drop_plan()?;
        self.release_to_shrink()?;
        self.vacate_own_pages()?;
        self.lower_end()?;
        // Filing groups and releasing others go together, so that fewer commits change the tree.
        if !self.supply.groups.fit_inline()
            || self.supply.freelist.has_changed() && self.supply.groups.are_many()
        {
            self.supply.file_groups(self.id)?;
            self.supply.release_scraps(BATCH, PageNo::LIMIT)?;
        }
        let dirty_pages = loop {
            let dirty_pages = self.supply.freelist.tree.single_dirty_pages();
            if self.supply.freelist.tree.has_retired() {
                let mut retired = Vec::new();
                self.supply.freelist.tree.drain_retired(|some| {
                    retired.extend_from_slice(some);
                    Ok(())
                })?;
                self.retire(&retired)?;
                self.supply.groups.tidy(self.id)?;
            } else if !self.supply.groups.fit_inline() {
                self.supply.file_groups(self.id)?;
            } else if self.plan.pages() < dirty_pages {
                self.plan(dirty_pages, dirty_pages, host)?;
            } else if self.plan.pages() > dirty_pages + MAX_LEFT_OVER as u64 {
                self.drop_plan()?;
            } else if self.supply.pool.extents().len() > MAX_RESERVE {
                self.supply.shed(MAX_RESERVE)?;
            } else {
                break dirty_pages;
            }
        };
        self.count_as_used(dirty_pages)?;
        let plan = &mut self.plan;
        Ok((&mut self.supply.freelist.tree, || plan.next()))
    }

    /// Completes the commit's record, which was the head's, once the freelist tree has been flushed.
    pub fn finish(&mut self, meta: &mut Meta) -> Result<()> {
        self.drop_plan()?;
        let supply = &mut self.supply;
        (meta.end, meta.free_pages) = (self.end, self.free_pages);
        meta.freelist = *supply.freelist.tree.record();
        if std::mem::take(&mut self.lowered) {
            meta.lowered_at = self.id;
        }
        debug_assert!(
            supply.pool.extents().len() <= MAX_RESERVE + MAX_LEFT_OVER && supply.groups.fit_inline()
        );
        self.encoder.encode(&supply.pool, supply.groups.as_slice(), &mut meta.free_inline);
        supply.freelist.tree.go_on();
        supply.pool.shrink_to(MAX_POOL);
        self.plan.shrink_to(MAX_POOL);
        Ok(())
    }
}
