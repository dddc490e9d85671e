//! Where new pages go: into the shortest available extents that take them, and only then to the end of the file.
//!
//! Tree pages are allocated one by one from a plan, which a flush makes for all of them at once: see `plan_more`. An overflow
//! value needs adjacent pages, and takes the best fit: see `find_extent`. A *fragment* is an extent of under 16 pages.

use super::supply::{BATCH, Demand, MAX_POOL};
use super::{Extent, Host, Logging, Space};
use crate::error::{Error, Result};
use crate::page::PageNo;

/// The pool may keep this many extents, and four more for each page that is planned.
const SMALL_POOL: usize = 256;
/// The most pages in fragments that a large flush leaves unused, so that their neighbours can join them. They fit the meta page.
const MAX_IDLE: u64 = 64;
/// Before the file is extended for an overflow value, up to this many extents are reclaimed for each of its pages.
const SEARCH: u64 = 8;

impl Space {
    /// Sets aside this many single pages.
    #[inline]
    pub fn plan(&mut self, pages: u64, host: &dyn Host) -> Result<()> {
        if pages <= self.plan.pages() { Ok(()) } else { self.plan_more(pages - self.plan.pages(), host) }
    }

    /// Adds `pages` to the plan, from the fragments first.
    fn plan_more(&mut self, pages: u64, host: &dyn Host) -> Result<()> {
        let (first, wanted) = (self.plan.mark(), self.plan.pages() + pages);
        self.guarded(|space| {
            if space.packing.is_on {
                return space.plan_lowest(wanted, host);
            }
            space.supply.expect(pages, host)?;
            // Each step below passes over the pool.
            space.supply.spill(SMALL_POOL + 4 * pages as usize)?;
            match space.steady_logging() {
                Some(logging) => space.plan_for_frames(wanted, logging)?,
                None => space.plan_for_file(wanted)?,
            }
            space.plan.sort_from(first);
            space.supply.tracker.credit = space.supply.tracker.credit.saturating_sub(pages);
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

    /// Fills the plan up to `wanted` pages, and keeps out of a tail that is nearly free.
    fn plan_for_file(&mut self, wanted: u64) -> Result<()> {
        let (pages, limit) = (wanted - self.plan.pages(), self.tail_to_vacate()?);
        let idle = if pages < Extent::LONG { 0 } else { (pages / 8).min(MAX_IDLE) };
        self.supply.reclaim_fragments(pages + idle, limit)?;
        self.plan_singles(wanted, idle, limit)?;
        if limit < PageNo::LIMIT { self.plan_singles(wanted, 0, PageNo::LIMIT) } else { Ok(()) }
    }

    /// Fills the plan up to `wanted` pages with those that were freed last. So few frames are in use, and the pages that
    /// a checkpoint has freed are used up together, which gives the next write-back long runs.
    #[inline]
    fn plan_for_frames(&mut self, wanted: u64, Logging { cached_after, .. }: Logging) -> Result<()> {
        let missing = wanted - self.plan.pages();
        self.supply.pool.take_last(missing, |extent| self.plan.push(extent));
        let missing = wanted - self.plan.pages();
        if missing > 0 {
            self.supply.refill(missing, cached_after)?;
            self.supply.pool.take_last(missing, |extent| self.plan.push(extent));
        }
        Ok(())
    }

    /// Completes the plan when the file cannot grow, from the pages that were passed over and those that have just lost their
    /// pins. Fails with `cause` if there are too few.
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

    /// Fills the plan up to this many pages, as far as the available ones that start below `limit` go. If there are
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

    /// Finds adjacent pages for an overflow value, and extends the file if there are none.
    pub(super) fn find_extent(&mut self, pages: u64, host: &dyn Host) -> Result<Extent> {
        let found = self.find_available(pages, host)?;
        found.map_or_else(|| self.extend(pages, false, host), Ok).or_else(|cause| {
            if !cause.is_out_of_room() {
                return Err(cause);
            }
            host.make_room()?;
            self.guarded(|space| space.supply.read_pins_again(host))?;
            self.find_available(pages, host)?.ok_or(cause)
        })
    }

    /// Takes the best fit among the free pages. The work is in proportion to `pages`, however fragmented the file is.
    fn find_available(&mut self, pages: u64, host: &dyn Host) -> Result<Option<Extent>> {
        if self.packing.is_on {
            let found = self.guarded(|space| space.find_low_extent(pages, host))?;
            // The search below knows nothing of the pages that a compaction avoids.
            if found.is_some() || self.packing.cuts_any_tail {
                return Ok(found);
            }
        }
        self.guarded(|space| {
            let supply = &mut space.supply;
            supply.expect(pages, host)?;
            if supply.tracker.credit < pages {
                let missing = pages + BATCH - supply.tracker.credit;
                supply.reclaim(
                    Demand { pages: missing, most: missing, least: supply.least_to_reclaim() },
                    |_| true,
                )?;
            }
            // The holes of a tail that is nearly free often fit best, and values that took them would keep that tail for good.
            let limit =
                if space.steady_logging().is_some() { PageNo::LIMIT } else { space.tail_to_vacate()? };
            let supply = &mut space.supply;
            let mut found = supply.take_best_fit(pages, limit)?;
            if found.is_none() {
                supply.reclaim(Demand { pages: 0, most: BATCH + SEARCH * pages, least: 0 }, |extent| {
                    extent.len >= pages
                })?;
                supply.join_index()?;
                found = supply.take_best_fit(pages, PageNo::LIMIT)?;
            }
            supply.tracker.credit = supply.tracker.credit.saturating_sub(pages);
            supply.spill(MAX_POOL).map(|()| found)
        })
    }
}
