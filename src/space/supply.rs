//! The pages that no tree uses, and their ways into the pool: out of groups, and out of the index.

use super::freelist::Freelist;
use super::group::Groups;
use super::pool::Pool;
use super::watch::{Lookout, Watch};
use super::{Extent, Host, Inline};
use crate::error::Result;
use crate::page::{CommitId, Meta, PageNo};
use crate::tree::TreeMut;

/// A refill takes this many pages more than are needed, which saves the next few commits from changing the tree.
pub const BATCH: u64 = 32;
const LEAST_RELEASE: u64 = 24;
/// The pool is cut back when it has more extents, so that searching it stays cheap.
pub const MAX_POOL: usize = 4096;

/// How much to release.
#[derive(Clone, Copy)]
pub struct Demand {
    pub pages: u64,
    /// In extents. It bounds the work.
    pub most: u64,
    /// If fewer pages are due, none is released.
    pub least: u64,
}

/// After a failure, nobody knows which pages it has.
pub struct Supply {
    pub pool: Pool,
    pub groups: Groups,
    pub freelist: Freelist,
    pub watch: Watch,
    lookout: Lookout,
    /// The groups outside the tree have not been compared with this transaction's pins yet.
    is_behind: bool,
}

impl Drop for Supply {
    fn drop(&mut self) {
        self.lookout.keep(std::mem::take(&mut self.watch));
    }
}

impl Supply {
    pub fn open(head: &Meta, tree: TreeMut, lookout: Lookout) -> Result<Supply> {
        let (Inline { reserve, groups }, mut pool) = (Inline::of(head)?, Pool::default());
        pool.add(reserve)?;
        let freelist = Freelist::new(tree, head.identity.page_size.first_page()..head.end);
        let watch = lookout.take();
        Ok(Supply { pool, groups: Groups::new(groups), freelist, watch, lookout, is_behind: true })
    }

    /// Starts a transaction.
    #[inline]
    pub fn begin(&mut self, head: CommitId, host: &dyn Host) {
        self.watch.begin(head, self.freelist.filed_through, host);
        self.is_behind = true;
    }

    /// Comes before the pool is searched, and before the transaction adds groups of its own.
    #[inline]
    pub fn catch_up(&mut self) -> Result<()> {
        if self.is_behind { self.release_at_hand() } else { Ok(()) }
    }

    /// Comes before pages are allocated.
    #[inline]
    pub fn expect(&mut self, pages: u64, host: &dyn Host) -> Result<()> {
        self.is_behind |= self.watch.expect(pages, self.freelist.filed_through, host);
        self.catch_up()
    }

    pub fn read_pins_again(&mut self, host: &dyn Host) -> Result<()> {
        self.watch.read_again(self.freelist.filed_through, host);
        self.release_at_hand()
    }

    /// Releases the groups outside the tree that no pin holds.
    fn release_at_hand(&mut self) -> Result<()> {
        self.is_behind = false;
        if self.freelist.tree.record().depth == 0 {
            self.watch.searched_below(None);
        }
        if self.groups.as_slice().is_empty() {
            return Ok(());
        }
        self.watch.credit += self.groups.release(self.watch.pins(), &mut self.pool)?;
        self.groups.join_alike(self.watch.pins())
    }

    pub fn give_back(&mut self, extents: impl IntoIterator<Item = Extent>) -> Result<u64> {
        self.pool.add(extents).inspect(|pages| self.watch.credit += pages)
    }

    /// Moves due extents to the pool until they are `pages` pages and `suffices` has held for one, or there are
    /// `most` of them, or there are no more. Gives their pages.
    pub fn release(
        &mut self,
        Demand { pages, most, least }: Demand,
        mut suffices: impl FnMut(Extent) -> bool,
    ) -> Result<u64> {
        debug_assert!(most >= pages.max(1));
        if self.watch.has_searched_all() {
            return Ok(0);
        }
        let (mut extents, mut have, mut has_sufficed) = (0, 0, false);
        let found = self.freelist.release(&mut self.watch, least, |extent| {
            (extents, have) = (extents + 1, have + extent.len);
            has_sufficed |= suffices(extent);
            has_sufficed && have >= pages || extents >= most
        })?;
        self.give_back(found)
    }

    /// Releases what the allocation of this many single pages owes, and goes on until there are scraps for them
    /// all, as far as the work stays in proportion.
    #[inline]
    pub fn release_scraps(&mut self, pages: u64, limit: PageNo) -> Result<()> {
        if self.watch.has_searched_all() { Ok(()) } else { self.search_for_scraps(pages, limit) }
    }

    fn search_for_scraps(&mut self, pages: u64, limit: PageNo) -> Result<()> {
        let mut scraps = self.pool.pages_in_up_to(Extent::LONG - 1, limit);
        if scraps.min(self.watch.credit) < pages {
            let (wanted, least) = (pages + BATCH, self.least_release());
            self.release(
                Demand { pages: wanted.saturating_sub(self.watch.credit), most: wanted, least },
                |extent| {
                    scraps += if extent.len < Extent::LONG && extent.start < limit { extent.len } else { 0 };
                    scraps >= wanted
                },
            )?;
        }
        Ok(())
    }

    /// Changing the tree takes a few pages itself, which is not worth it for fewer than these.
    pub fn least_release(&self) -> u64 {
        if self.freelist.has_changed() { 0 } else { LEAST_RELEASE }
    }

    /// Makes sure that the pool has this many pages in extents that are as short as any in the index.
    pub fn fetch_shortest(&mut self, pages: u64, limit: PageNo) -> Result<()> {
        if self.freelist.has_no_index {
            return Ok(());
        }
        let (mut found, mut fetched) = (Vec::new(), 0);
        let (mut len, mut pooled) = (1, self.pool.pages_in_up_to(1, limit));
        // Once the tree changes anyway, further scraps come along.
        let wanted = |fetched, len| if fetched > 0 && len < Extent::LONG { pages + BATCH } else { pages };
        while pooled + fetched < wanted(fetched, len)
            && let Some(next) = self.freelist.tightest(len, limit)?
        {
            if next.len > len {
                (len, pooled) = (next.len, self.pool.pages_in_up_to(next.len, limit));
            }
            if pooled + fetched < wanted(fetched, len) {
                self.freelist.remove_usable(next)?;
                fetched += next.len;
                found.push(next);
            }
        }
        self.pool.add(found).map(drop)
    }

    /// Takes `len` pages from the shortest usable extent that has them.
    pub fn take_tightest(&mut self, len: u64, limit: PageNo) -> Result<Option<Extent>> {
        let pooled = self.pool.tightest(len, limit);
        if pooled.is_none_or(|pooled| pooled.len > len)
            && let Some(mut listed) = self.freelist.tightest(len, limit)?
            && pooled.is_none_or(|pooled| listed.len < pooled.len)
        {
            self.freelist.remove_usable(listed)?;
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
                self.freelist.remove_usable(neighbour)?;
                self.pool.add([neighbour])?;
            }
        }
        Ok(())
    }

    /// Moves most groups to the tree.
    pub fn file_groups(&mut self, id: CommitId) -> Result<()> {
        let excess = self.groups.take_excess(self.watch.pins(), CommitId(id.0 - 1));
        excess.iter().try_for_each(|group| self.freelist.add_group(group))
    }

    /// If the pool has over `limit` extents, moves half of that and the excess to the index.
    #[inline]
    pub fn shed(&mut self, limit: usize) -> Result<()> {
        if self.pool.extents().len() <= limit {
            return Ok(());
        }
        self.pool.shed(limit / 2).into_iter().try_for_each(|extent| self.freelist.add_usable(extent))
    }
}
