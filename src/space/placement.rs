//! Where new pages go: into the shortest usable extents that take them, and only then to the end of the file.

use super::supply::{BATCH, Demand, MAX_POOL, Supply};
use super::{Extent, Host, Space};
use crate::error::{Error, Result};
use crate::page::PageNo;

/// While fewer pages than this are in scraps, a long extent may be cut, or the file extended, to keep a
/// commit's short-lived pages together.
const SPARE: u64 = 16;
/// The extents that the pool may have however few pages are planned.
const SMALL_POOL: usize = 256;
/// The most pages in scraps that a large flush passes over. They fit the meta page.
const MAX_IDLE: u64 = 64;
/// Before the file is extended for an overflow value, this many due extents are released for each of its pages.
const SEARCH: u64 = 8;

impl Space {
    /// Sets aside this many single pages. The first `lasting` of them are likely to outlive the rest.
    #[inline]
    pub fn plan(&mut self, pages: u64, lasting: u64, host: &dyn Host) -> Result<()> {
        if pages <= self.plan.pages() {
            Ok(())
        } else {
            self.plan_more(pages - self.plan.pages(), lasting, host)
        }
    }

    /// The lasting pages fill holes. A few short-lived ones get an extent, which the next commits free again whole.
    fn plan_more(&mut self, pages: u64, lasting: u64, host: &dyn Host) -> Result<()> {
        let fleeting = Some(pages.saturating_sub(lasting)).filter(|pages| (2..Extent::LONG).contains(pages));
        let (first, wanted) = (self.plan.mark(), self.plan.pages() + pages);
        self.guarded(|space| {
            if space.packing.is_on {
                return space.plan_lowest(wanted, host);
            }
            if fleeting.is_none() && space.hand_over(pages) {
                return space.supply.expect(pages, host);
            }
            space.supply.expect(pages, host)?;
            // Each step below passes over the pool.
            space.supply.shed(SMALL_POOL + 4 * pages as usize)?;
            let limit = space.tail_to_vacate()?;
            let idle = if pages < Extent::LONG { 0 } else { (pages / 8).min(MAX_IDLE) };
            space.supply.release_scraps(pages + idle, limit)?;
            let (together, appended) = match fleeting {
                Some(fleeting) => space.place_together(fleeting, limit)?,
                None => (None, 0),
            };
            let singles = wanted - together.map_or(appended, |extent| extent.len);
            space.plan_singles(singles, idle, limit)?;
            if limit < PageNo::LIMIT {
                space.plan_singles(singles, 0, PageNo::LIMIT)?;
            }
            space.plan.sort_from(first);
            together.into_iter().for_each(|extent| space.plan.push_joining(extent));
            space.supply.watch.credit = space.supply.watch.credit.saturating_sub(pages);
            Ok(())
        })?;
        if self.plan.pages() < wanted {
            match self.extend(wanted - self.plan.pages(), self.free_pages >= wanted, host) {
                Ok(extent) => self.plan.push(extent),
                Err(error) if error.is_out_of_room() => {
                    return self.plan_without_growing(wanted, error, host);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Plans the few pages that the last commit replaced, if they are free and just as many. Their way through the pool
    /// is worth its time only where it may help to free a tail.
    #[inline]
    fn hand_over(&mut self, pages: u64) -> bool {
        let may_free_a_tail = self.free_pages >= self.least_tail();
        let (Supply { pool, groups, watch, .. }, plan) = (&mut self.supply, &mut self.plan);
        let Some((retired_at, state)) = self.last_retired else { return false };
        // A pool that has changed, or is about to, must see the pages again to tell if one is free twice.
        pages < Extent::LONG
            && !may_free_a_tail
            && state == pool.state()
            && groups.take_newest(retired_at, pages, watch.pins(), |extent| plan.push(extent))
    }

    /// The file cannot grow. Uses the pages that were passed over, and those that have just lost their pins.
    #[cold]
    fn plan_without_growing(&mut self, wanted: u64, cause: Error, host: &dyn Host) -> Result<()> {
        host.make_room()?;
        self.guarded(|space| {
            space.supply.read_pins_again(host)?;
            space.plan_lowest(wanted, host)?;
            // If a limit on the file's length is the cause, the disk may have room to fill a hole.
            if space.plan.pages() < wanted && space.packing.stop_avoiding_holes() {
                space.plan_lowest(wanted, host)?;
            }
            Ok(())
        })?;
        if self.plan.pages() < wanted { Err(cause) } else { Ok(()) }
    }

    /// Gives an extent for short-lived pages, or else how many of them go to the end of the file.
    fn place_together(&mut self, pages: u64, limit: PageNo) -> Result<(Option<Extent>, u64)> {
        let (supply, spare) = (&mut self.supply, SPARE.min(self.end.0 / 32));
        if let Some(scrap) = supply.pool.take_tightest(pages, Extent::LONG - 1, limit) {
            return Ok((Some(scrap), 0));
        }
        supply.release_scraps(SPARE, limit)?;
        let scraps = supply.pool.pages_in_up_to(pages - 1, limit);
        if scraps >= SPARE || supply.freelist.tightest(1, limit)?.is_some_and(|extent| extent.len < pages) {
            return Ok((None, 0));
        }
        let extent = supply.take_tightest(pages, limit)?;
        let may_extend = scraps < spare && limit == PageNo::LIMIT;
        Ok((extent, if may_extend { pages } else { 0 }))
    }

    /// Fills the plan up to this many pages, as far as the usable ones that start below `limit` go. If there are
    /// more, up to `idle` of the most scattered are passed over, which lets their neighbours join them again.
    fn plan_singles(&mut self, pages: u64, idle: u64, limit: PageNo) -> Result<()> {
        let (missing, first) = (pages - self.plan.pages(), self.plan.mark());
        if missing == 0 {
            return Ok(());
        }
        self.supply.fetch_shortest(missing + idle, limit)?;
        self.supply.pool.take_shortest(missing + idle, limit, |extent| self.plan.push(extent));
        if self.plan.pages() > pages {
            let surplus = self.plan.take_from(first, self.plan.pages() - pages);
            self.supply.pool.add(surplus)?;
        }
        Ok(())
    }

    pub(super) fn find_extent(&mut self, pages: u64, host: &dyn Host) -> Result<Extent> {
        let found = self.find_usable(pages, host)?;
        found.map_or_else(|| self.extend(pages, false, host), Ok).or_else(|cause| {
            if !cause.is_out_of_room() {
                return Err(cause);
            }
            host.make_room()?;
            self.guarded(|space| space.supply.read_pins_again(host))?;
            self.find_usable(pages, host)?.ok_or(cause)
        })
    }

    /// The search is in proportion to the pages, however fragmented the file is.
    fn find_usable(&mut self, pages: u64, host: &dyn Host) -> Result<Option<Extent>> {
        if self.packing.is_on {
            let found = self.guarded(|space| space.find_low_extent(pages, host))?;
            // The search below knows nothing of the pages that a compaction avoids.
            if found.is_some() || self.packing.cuts_any_tail {
                return Ok(found);
            }
        }
        self.guarded(|Space { supply, .. }| {
            supply.expect(pages, host)?;
            if supply.watch.credit < pages {
                let owed = pages + BATCH - supply.watch.credit;
                supply
                    .release(Demand { pages: owed, most: owed, least: supply.least_release() }, |_| true)?;
            }
            let mut found = supply.take_tightest(pages, PageNo::LIMIT)?;
            if found.is_none() {
                supply.release(Demand { pages: 0, most: BATCH + SEARCH * pages, least: 0 }, |extent| {
                    extent.len >= pages
                })?;
                supply.join_index()?;
                found = supply.take_tightest(pages, PageNo::LIMIT)?;
            }
            supply.watch.credit = supply.watch.credit.saturating_sub(pages);
            supply.shed(MAX_POOL).map(|()| found)
        })
    }
}
