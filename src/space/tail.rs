//! Giving back the *tail*: free pages at the end of the file.
//!
//! Pages that are in use never move here. But when a long free extent lies near the end, new pages keep below it, so that
//! the few pages after it are retired in time.

use super::inline::MAX_RESERVE;
use super::supply::Demand;
use super::{Extent, Space};
use crate::error::Result;
use crate::page::PageNo;

/// While the file may shrink, a commit reclaims extents in steps of this many.
const SHRINK_STEP: u64 = 128;
/// Once in so many commits, a freelist tree of up to so many pages is searched for pages in the tail.
const VACATE_EVERY: u64 = 8;
const MAX_VACATED: u64 = 256;

impl Space {
    /// Lowers the end if the tail is long enough, or works towards that. Every commit calls it.
    #[inline]
    pub(super) fn give_back_tail(&mut self) -> Result<()> {
        if self.steady_logging().is_some() {
            return Ok(());
        }
        self.reclaim_to_shrink()?;
        self.vacate_own_pages()?;
        self.lower_end()
    }

    /// The fewest pages that are worth giving back. A shorter tail would only be grown again.
    #[inline]
    pub(super) fn least_tail(&self) -> u64 {
        if self.packing.cuts_any_tail { 1 } else { self.min_tail.max(self.end.0 / 16) }
    }

    /// Returns the page below which new pages should be placed. That is the end of a long available extent if few pages are
    /// in use after it, and otherwise `PageNo::LIMIT`. The pages that every commit replaces would else stay in the tail.
    #[inline]
    pub(super) fn tail_to_vacate(&mut self) -> Result<PageNo> {
        if self.may_have_long_extent() { self.find_tail_to_vacate() } else { Ok(PageNo::LIMIT) }
    }

    /// Whether any available extent could be worth giving back. It searches no tree.
    #[inline]
    fn may_have_long_extent(&mut self) -> bool {
        let least = self.least_tail();
        self.free_pages >= least
            && (!self.supply.freelist.has_no_index
                || self.supply.pool.best_fit(least, PageNo::LIMIT).is_some())
    }

    fn find_tail_to_vacate(&self) -> Result<PageNo> {
        let mut limit = PageNo::LIMIT;
        for extent in self.near_the_end()? {
            if self.end.0 - extent.end().0 <= extent.len / 8 + self.available_from(extent.end())? {
                limit = limit.min(extent.end());
            }
        }
        Ok(limit)
    }

    /// Counts the available pages from `page` on. It may count too few if they are in many extents.
    fn available_from(&self, page: PageNo) -> Result<u64> {
        let pooled = self.supply.pool.extents().iter().filter(|extent| extent.start >= page);
        Ok(pooled.map(|extent| extent.len).sum::<u64>()
            + self.supply.freelist.pages_from(page, MAX_RESERVE)?)
    }

    /// Returns the longest extent of the pool and that of the index, each only if it is worth giving back and few pages can be
    /// in use after it.
    fn near_the_end(&self) -> Result<impl Iterator<Item = Extent>> {
        let longest = [self.supply.pool.longest(), self.supply.freelist.longest()?];
        Ok(longest.into_iter().flatten().filter(|extent| {
            let (after, others) = (self.end.0 - extent.end().0, self.free_pages.saturating_sub(extent.len));
            extent.len >= self.least_tail() && (1..=extent.len / 8 + others).contains(&after)
        }))
    }

    /// Reclaims pages that no allocation asks for, while so much is free that the file may shrink.
    fn reclaim_to_shrink(&mut self) -> Result<()> {
        if self.supply.tracker.is_stale() || self.free_pages <= self.min_tail.max(self.end.0 / 4) {
            return Ok(());
        }
        if self.free_pages > self.end.0 - self.end.0 / 8 && self.id.0.is_multiple_of(VACATE_EVERY) {
            // One long extent may be divided into many, which are alternately in the pool and in the index.
            self.supply.join_index()?;
        }
        if self.supply.tracker.has_searched_all() {
            return Ok(());
        }
        // Long extents soon form a tail. Short ones only make work, so they get one step for each commit.
        for _ in 0..8 {
            // A few pages matter only if they may be all that keeps a long extent from the end.
            let is_near = self.near_the_end()?.next().is_some();
            let least = if is_near { 0 } else { self.min_tail };
            let pages = self.supply.reclaim(Demand { pages: 0, most: SHRINK_STEP, least }, |_| false)?;
            if pages < self.min_tail.max(4 * self.supply.pool.extents().len() as u64) {
                break;
            }
        }
        Ok(())
    }

    /// Moves pages of the freelist tree out of the tail. Small commits do not change that tree, so they could stay for good.
    fn vacate_own_pages(&mut self) -> Result<()> {
        if !self.id.0.is_multiple_of(VACATE_EVERY) || !(1..=MAX_VACATED).contains(&self.own_pages()) {
            return Ok(());
        }
        match self.tail_to_vacate()? {
            PageNo::LIMIT => Ok(()),
            limit => self.supply.freelist.dirty_from(limit),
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
            listed.into_iter().try_for_each(|extent| self.supply.freelist.remove_available(extent))?;
            self.supply.pool.cut_at(end);
            self.count_as_used(self.end.0 - end.0)?;
            self.set_end(end);
            self.lowered = true;
            self.supply.tracker.credit = 0;
        }
        Ok(())
    }
}
