//! Where new pages go during a compaction: as low in the file as they fit.
//!
//! Every writer does so meanwhile, since one that went on filling free pages in the tail would keep the file from shrinking.
//! The same search serves on a full disk, where it passes over the free pages that have no disk blocks.

use super::supply::{BATCH, Demand, MAX_POOL};
use super::{Extent, Host, Space};
use crate::error::Result;
use crate::page::PageNo;

/// The search for a place for an overflow value passes over the pool, so that is cut back to this many extents.
const SEARCHED_POOL: usize = 256;

#[derive(Default)]
pub(super) struct Packing {
    pub is_on: bool,
    /// The transaction is a compaction's own, and gives back a free tail of any length.
    pub cuts_any_tail: bool,
    /// Free pages that are not to be used. Ascending, with no overlaps.
    avoided: Vec<Extent>,
}

impl Packing {
    /// Starts an ordinary transaction.
    #[inline]
    pub fn begin(&mut self, is_compacting: bool, holes: Option<Vec<Extent>>) {
        self.is_on = is_compacting || holes.is_some();
        self.avoided = holes.unwrap_or_default();
    }

    /// Returns whether an ordinary transaction has been avoiding any pages.
    pub fn stop_avoiding_holes(&mut self) -> bool {
        !self.cuts_any_tail && !std::mem::take(&mut self.avoided).is_empty()
    }

    /// Returns the first part of `extent`, at or after `from`, that is not avoided.
    fn first_allowed(&self, extent: Extent, from: PageNo) -> Option<Extent> {
        let (mut start, mut end) = (extent.start.max(from), extent.end());
        for avoided in &self.avoided[self.avoided.partition_point(|avoided| avoided.end() <= start)..] {
            if avoided.start > start {
                end = end.min(avoided.start);
                break;
            }
            start = avoided.end();
        }
        (start < end).then(|| Extent { start, len: end.0 - start.0 })
    }

    /// The first `len` adjacent pages of an extent that are not avoided.
    fn first_fitting(&self, extent: Extent, len: u64) -> Option<Extent> {
        let next = |last: &Extent| self.first_allowed(extent, last.end());
        let mut stretches = std::iter::successors(self.first_allowed(extent, extent.start), next);
        stretches.find(|stretch| stretch.len >= len).map(|stretch| Extent { len, ..stretch })
    }
}

impl Space {
    /// Makes this a compaction's transaction, after which the space is not used again. It reclaims up to `most`
    /// extents, and returns whether no reclaimable one is left.
    pub fn begin_packing(&mut self, avoided: &[Extent], most: u64, host: &dyn Host) -> Result<bool> {
        debug_assert!(avoided.is_sorted_by(|one, next| one.end() <= next.start));
        self.packing = Packing { is_on: true, cuts_any_tail: true, avoided: avoided.to_vec() };
        self.guarded(|Space { supply, .. }| {
            supply.read_pins_again(host)?;
            supply.reclaim(Demand { pages: 0, most, least: 0 }, |_| false)?;
            supply.join_index()?;
            supply.spill(SEARCHED_POOL).map(|()| supply.tracker.has_searched_all())
        })
    }

    /// Whether committing now would be of use: groups were reclaimed from the tree, or there is a tail to give back.
    pub fn has_tidied(&self) -> Result<bool> {
        let supply = &self.supply;
        Ok(supply.freelist.has_changed()
            || supply.freelist.tree.has_retired()
            || supply.pool.ending_at(self.end).or(supply.freelist.ending_at(self.end)?).is_some())
    }

    pub fn freelist_tree(&mut self) -> &mut crate::tree::TreeMut {
        &mut self.supply.freelist.tree
    }

    /// Returns the lowest available extent at or after `from`.
    pub fn next_available(&self, mut from: PageNo) -> Result<Option<Extent>> {
        loop {
            let pooled = self.supply.pool.extents();
            let pooled = pooled.get(pooled.partition_point(|extent| extent.end() <= from)).copied();
            let listed = self.supply.freelist.reaching(from.plus(1))?;
            let Some(extent) = pooled.into_iter().chain(listed).min() else { return Ok(None) };
            if let Some(allowed) = self.packing.first_allowed(extent, from) {
                return Ok(Some(allowed));
            }
            let avoided = &self.packing.avoided;
            let last = avoided.get(avoided.partition_point(|avoided| avoided.end() < extent.end()));
            from = last.map_or(extent.end(), |last| last.end());
        }
    }

    /// Counts the available pages below `limit`, up to `most`.
    pub fn available_below(&self, limit: PageNo, most: u64) -> Result<u64> {
        let (mut from, mut pages) = (PageNo(0), 0);
        while pages < most
            && let Some(extent) = self.next_available(from)?.filter(|extent| extent.start < limit)
        {
            (from, pages) = (extent.end(), pages + extent.end().min(limit).0 - extent.start.0);
        }
        Ok(pages.min(most))
    }

    /// Takes pages of one available extent out of the supply. The rest of that extent ends up in the pool.
    fn take_available(&mut self, wanted: Extent) -> Result<()> {
        let supply = &mut self.supply;
        let listed = supply.freelist.reaching(wanted.start.plus(1))?;
        if let Some(listed) = listed.filter(|listed| listed.start < wanted.end()) {
            supply.freelist.remove_available(listed)?;
            supply.pool.add([listed])?;
        }
        let pooled = supply.pool.extents();
        let around = pooled[pooled.partition_point(|extent| extent.end() <= wanted.start)];
        let taken = supply.pool.take_front(around.start, wanted.end().0 - around.start.0);
        supply.pool.add((taken.len > wanted.len).then(|| Extent { len: taken.len - wanted.len, ..taken }))?;
        supply.tracker.credit = supply.tracker.credit.saturating_sub(wanted.len);
        Ok(())
    }

    /// Reclaims pages for an allocation even if there is credit, since reclaimable pages may lie lower than available ones.
    fn reclaim_for(&mut self, pages: u64, host: &dyn Host) -> Result<()> {
        let (supply, most) = (&mut self.supply, pages + BATCH);
        supply.expect(pages, host)?;
        supply.reclaim(Demand { pages: most, most, least: supply.least_to_reclaim() }, |_| true).map(drop)
    }

    /// Fills the plan up to `wanted` pages, as far as there are available ones.
    #[cold]
    pub(super) fn plan_lowest(&mut self, wanted: u64, host: &dyn Host) -> Result<()> {
        self.reclaim_for(wanted - self.plan.pages(), host)?;
        self.supply.spill(MAX_POOL)?;
        let mut from = PageNo(0);
        while self.plan.pages() < wanted
            && let Some(mut available) = self.next_available(from)?
        {
            let extent = available.take_front(available.len.min(wanted - self.plan.pages()));
            self.take_available(extent)?;
            self.plan.push(extent);
            from = extent.end();
        }
        Ok(())
    }

    /// The front of the shortest available extent that has `len` pages and starts below `limit`.
    fn best_fit_below(&mut self, len: u64, limit: PageNo) -> Result<Option<Extent>> {
        let (supply, packing) = (&mut self.supply, &self.packing);
        let fit = |extent: Extent| {
            Some((extent.len, packing.first_fitting(extent, len).filter(|found| found.start < limit)?))
        };
        let pooled =
            supply.pool.extents().iter().copied().filter(|extent| extent.len >= len).filter_map(fit).min();
        let (mut least, mut listed) = (len, None);
        while listed.is_none()
            && let Some(next) = supply.freelist.best_fit(least, limit)?
        {
            (least, listed) = (next.len + 1, fit(next));
        }
        Ok(pooled.into_iter().chain(listed).min().map(|(_, extent)| extent))
    }

    /// Takes `len` adjacent pages that start below `limit`. It prefers the part of the file that the data would fill if it were
    /// packed, and widens the search from there.
    fn take_low(&mut self, len: u64, limit: PageNo) -> Result<Option<Extent>> {
        let (free, needed) = (self.free_pages, PageNo(self.end.0.saturating_sub(self.free_pages)));
        for beyond in [0, free / 16, free / 4, free] {
            if let Some(extent) = self.best_fit_below(len, limit.min(needed.plus(beyond)))? {
                return self.take_available(extent).map(|()| Some(extent));
            }
        }
        Ok(None)
    }

    #[cold]
    pub(super) fn find_low_extent(&mut self, pages: u64, host: &dyn Host) -> Result<Option<Extent>> {
        self.reclaim_for(pages, host)?;
        self.supply.join_index()?;
        self.supply.spill(SEARCHED_POOL)?;
        self.take_low(pages, PageNo::LIMIT)
    }

    /// Like [`allocate`](Self::allocate), but only if there are such pages below `limit`.
    pub fn allocate_below(&mut self, pages: u64, limit: PageNo) -> Result<Option<PageNo>> {
        let Some(extent) = self.guarded(|space| space.take_low(pages, limit))? else { return Ok(None) };
        self.count_as_used(pages).map(|()| Some(extent.start))
    }
}
