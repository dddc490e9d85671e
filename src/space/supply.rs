//! All free pages, and the two ways by which they reach the pool: reclaimed from a group, or fetched from the index.

use super::freelist::Freelist;
use super::group::Groups;
use super::pin_tracker::{PinTracker, TrackerCache};
use super::pool::Pool;
use super::{Extent, Host, Inline};
use crate::error::Result;
use crate::page::{CommitId, Meta, PageNo};
use crate::tree::TreeMut;

/// A refill takes this many pages more than are needed, which saves the next few commits from changing the tree.
pub const BATCH: u64 = 32;
/// Changing the freelist tree takes a few pages itself, which is not worth it for fewer pages than these.
const LEAST_TO_RECLAIM: u64 = 24;
/// The pool is cut back when it has more extents, so that searching it stays cheap.
pub const MAX_POOL: usize = 4096;

/// How much to reclaim from the groups in the freelist tree.
#[derive(Clone, Copy)]
pub struct Demand {
    /// The pages that are wanted.
    pub pages: u64,
    /// The most extents to take, which bounds the work.
    pub most: u64,
    /// If fewer pages than this are reclaimable, none is reclaimed.
    pub least: u64,
}

/// If a method fails, pages may have left one part without reaching another, and the supply must not be used again.
pub struct Supply {
    pub pool: Pool,
    pub groups: Groups,
    pub freelist: Freelist,
    pub tracker: PinTracker,
    tracker_cache: TrackerCache,
    /// The groups outside the tree have not been compared with this transaction's pins yet.
    is_behind: bool,
}

impl Drop for Supply {
    fn drop(&mut self) {
        self.tracker_cache.keep(std::mem::take(&mut self.tracker));
    }
}

impl Supply {
    pub fn open(head: &Meta, tree: TreeMut, tracker_cache: TrackerCache) -> Result<Supply> {
        let (Inline { reserve, groups }, mut pool) = (Inline::of(head)?, Pool::default());
        pool.add(reserve)?;
        let freelist = Freelist::new(tree, head.identity.page_size.first_page()..head.end);
        let tracker = tracker_cache.take();
        Ok(Supply { pool, groups: Groups::new(groups), freelist, tracker, tracker_cache, is_behind: true })
    }

    /// Starts a transaction.
    #[inline]
    pub fn begin(&mut self, head: CommitId, host: &dyn Host) {
        self.tracker.begin(head, self.freelist.filed_through, host);
        self.is_behind = true;
    }

    /// Reclaims the groups in memory, once for each reading of the pins. It must run before the pool is searched, and before
    /// the transaction adds groups of its own.
    #[inline]
    pub fn catch_up(&mut self) -> Result<()> {
        if self.is_behind { self.reclaim_in_memory() } else { Ok(()) }
    }

    /// Announces that this many pages are about to be allocated.
    #[inline]
    pub fn expect(&mut self, pages: u64, host: &dyn Host) -> Result<()> {
        self.is_behind |= self.tracker.expect(pages, self.freelist.filed_through, host);
        self.catch_up()
    }

    pub fn read_pins_again(&mut self, host: &dyn Host) -> Result<()> {
        self.tracker.read_again(self.freelist.filed_through, host);
        self.reclaim_in_memory()
    }

    /// Reclaims the groups in memory that no pin can see.
    fn reclaim_in_memory(&mut self) -> Result<()> {
        self.is_behind = false;
        if self.freelist.tree.record().depth == 0 {
            self.tracker.searched(CommitId(0), None);
        }
        if self.groups.as_slice().is_empty() {
            return Ok(());
        }
        self.tracker.credit += self.groups.reclaim(self.tracker.pins(), &mut self.pool)?;
        self.groups.join_alike(self.tracker.pins())
    }

    pub fn give_back(&mut self, extents: impl IntoIterator<Item = Extent>) -> Result<u64> {
        self.pool.add(extents).inspect(|pages| self.tracker.credit += pages)
    }

    /// Moves reclaimable extents from the tree to the pool, and returns the number of their pages. It stops once it has the
    /// demanded pages and `suffices` has accepted an extent, or once it has the most extents that the demand allows.
    pub fn reclaim(
        &mut self,
        Demand { pages, most, least }: Demand,
        mut suffices: impl FnMut(Extent) -> bool,
    ) -> Result<u64> {
        debug_assert!(most >= pages.max(1));
        if self.tracker.has_searched_all() {
            return Ok(0);
        }
        let (mut extents, mut have, mut has_sufficed) = (0, 0, false);
        let found = self.freelist.reclaim(&mut self.tracker, CommitId(0), least, &mut |extent| {
            (extents, have) = (extents + 1, have + extent.len);
            has_sufficed |= suffices(extent);
            has_sufficed && have >= pages || extents >= most
        })?;
        self.give_back(found)
    }

    /// Reclaims as many pages as are about to be allocated one by one (invariant 14). It goes on until the pool has fragments
    /// for them all, as long as the work stays in proportion to `pages`.
    #[inline]
    pub fn reclaim_fragments(&mut self, pages: u64, limit: PageNo) -> Result<()> {
        if self.tracker.has_searched_all() { Ok(()) } else { self.search_for_fragments(pages, limit) }
    }

    fn search_for_fragments(&mut self, pages: u64, limit: PageNo) -> Result<()> {
        let mut fragments = self.pool.pages_in_up_to(Extent::LONG - 1, limit);
        if fragments.min(self.tracker.credit) < pages {
            let (wanted, least) = (pages + BATCH, self.least_to_reclaim());
            self.reclaim(
                Demand { pages: wanted.saturating_sub(self.tracker.credit), most: wanted, least },
                |extent| {
                    fragments +=
                        if extent.len < Extent::LONG && extent.start < limit { extent.len } else { 0 };
                    fragments >= wanted
                },
            )?;
        }
        Ok(())
    }

    /// Adds at least this many pages to an empty pool, if there are that many: first those born after `recent`, then other
    /// reclaimable ones, and then those of the index.
    pub fn refill(&mut self, pages: u64, recent: CommitId) -> Result<()> {
        let (wanted, mut have) = (pages + BATCH, 0);
        for from in [recent, CommitId(0)] {
            if have < pages && !self.tracker.has_searched_all() {
                let mut found = have;
                let extents = self.freelist.reclaim(&mut self.tracker, from, 0, &mut |extent| {
                    found += extent.len;
                    found >= wanted
                })?;
                have += self.give_back(extents)?;
            }
        }
        if have < pages { self.fetch_shortest(pages, PageNo::LIMIT) } else { Ok(()) }
    }

    /// The fewest pages that are worth reclaiming from the tree now.
    pub fn least_to_reclaim(&self) -> u64 {
        if self.freelist.has_changed() { 0 } else { LEAST_TO_RECLAIM }
    }

    /// Moves the shortest extents from the index to the pool, until the pool has this many pages in extents that are no
    /// longer than those left in the index. Only extents that start below `limit` count.
    pub fn fetch_shortest(&mut self, pages: u64, limit: PageNo) -> Result<()> {
        if self.freelist.has_no_index {
            return Ok(());
        }
        let (mut found, mut fetched) = (Vec::new(), 0);
        let (mut len, mut pooled) = (1, self.pool.pages_in_up_to(1, limit));
        // Once the tree changes anyway, further fragments come along.
        let wanted = |fetched, len| if fetched > 0 && len < Extent::LONG { pages + BATCH } else { pages };
        while pooled + fetched < wanted(fetched, len)
            && let Some(next) = self.freelist.best_fit(len, limit)?
        {
            if next.len > len {
                (len, pooled) = (next.len, self.pool.pages_in_up_to(next.len, limit));
            }
            if pooled + fetched < wanted(fetched, len) {
                self.freelist.remove_available(next)?;
                fetched += next.len;
                found.push(next);
            }
        }
        self.pool.add(found).map(drop)
    }

    /// Takes `len` pages from the shortest available extent that has them.
    pub fn take_best_fit(&mut self, len: u64, limit: PageNo) -> Result<Option<Extent>> {
        let pooled = self.pool.best_fit(len, limit);
        if pooled.is_none_or(|pooled| pooled.len > len)
            && let Some(mut listed) = self.freelist.best_fit(len, limit)?
            && pooled.is_none_or(|pooled| listed.len < pooled.len)
        {
            self.freelist.remove_available(listed)?;
            let taken = listed.take_front(len);
            self.pool.add((listed.len > 0).then_some(listed))?;
            return Ok(Some(taken));
        }
        Ok(pooled.map(|pooled| self.pool.take_front(pooled.start, len)))
    }

    /// Moves the extents of the index that touch one of the pool to the pool, so that they count as one.
    pub fn join_index(&mut self) -> Result<()> {
        while let Some(added) = self.pool.next_unjoined() {
            let before = self.pool.starting_at(added.start).map(|own| self.freelist.ending_at(own.start));
            let after = self.pool.ending_at(added.end()).map(|own| self.freelist.starting_at(own.end()));
            for neighbour in [before.transpose()?, after.transpose()?].into_iter().flatten().flatten() {
                self.freelist.remove_available(neighbour)?;
                self.pool.add([neighbour])?;
            }
        }
        Ok(())
    }

    /// Moves most of the groups in memory to the tree, so that the rest fit the meta page.
    pub fn file_groups(&mut self, id: CommitId) -> Result<()> {
        let excess = self.groups.take_excess(self.tracker.pins(), CommitId(id.0 - 1));
        excess.iter().try_for_each(|group| self.freelist.add_group(group))
    }

    /// If the pool has over `limit` extents, moves all but half that many to the index.
    #[inline]
    pub fn spill(&mut self, limit: usize) -> Result<()> {
        if self.pool.extents().len() <= limit {
            return Ok(());
        }
        self.pool.spill(limit / 2).into_iter().try_for_each(|extent| self.freelist.add_available(extent))
    }
}
