//! Storing the freelist as part of a commit: in the meta record as far as it fits, and the rest in the freelist tree.

use super::inline::{MAX_LEFT_OVER, MAX_RESERVE};
use super::supply::{BATCH, MAX_POOL};
use super::{Host, Space};
use crate::error::Result;
use crate::page::{Meta, PageNo};
use crate::tree::TreeMut;

impl Space {
    /// Moves all that does not fit the meta page into the tree, and plans the tree's own pages. Returns the tree,
    /// and a function that yields those pages for its flush.
    ///
    /// Each of these steps can change the tree again, so they run in a loop. The loop ends, because a stored page of the tree is
    /// retired only once, and a new page takes about a hundred entries.
    pub fn close<'s>(
        &'s mut self,
        host: &dyn Host,
    ) -> Result<(&'s mut TreeMut, impl FnMut() -> PageNo + use<'s>)> {
        self.supply.catch_up()?;
        self.supply.groups.tidy(self.id)?;
        self.drop_plan()?;
        self.give_back_tail()?;
        // Filing groups and reclaiming others go together, so that fewer commits change the tree.
        if !self.supply.groups.fit_inline()
            || self.supply.freelist.has_changed() && self.supply.groups.are_many()
        {
            self.supply.file_groups(self.id)?;
            self.supply.reclaim_fragments(BATCH, PageNo::LIMIT)?;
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
                self.plan(dirty_pages, host)?;
            } else if self.plan.pages() > dirty_pages + MAX_LEFT_OVER as u64 {
                self.drop_plan()?;
            } else if self.supply.pool.extents().len() > MAX_RESERVE {
                self.supply.spill(MAX_RESERVE)?;
            } else {
                break dirty_pages;
            }
        };
        self.count_as_used(dirty_pages)?;
        let plan = &mut self.plan;
        Ok((&mut self.supply.freelist.tree, || plan.next()))
    }

    /// Enters the freelist in `meta`, which was the head's record and becomes this commit's. The freelist tree has been flushed.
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
        supply.freelist.tree.reset_after_commit();
        supply.pool.shrink_to(MAX_POOL);
        self.plan.shrink_to(MAX_POOL);
        Ok(())
    }
}
