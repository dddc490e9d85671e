//! Several lookups at once. Each step is taken for all of them before the next, so that their cache misses
//! and their reads from disk overlap.

use super::Tree;
use super::pages::malformed;
use crate::error::Result;
use crate::page::{Branch, Cell, Leaf, Link, is_equal, prefetch_ends};

/// The most keys that one call takes.
pub const BATCH: usize = 32;

/// A link is read so many searches after it was asked for. That spreads the loads among the searches, where all at
/// once they would fill the processor's queue and stall it.
const LAG: usize = 4;

impl<'t> Tree<'t> {
    /// Calls `found` with what [`get`](Tree::get) gives for each key, in order.
    pub fn get_batch(&self, keys: &[&[u8]], found: impl FnMut(Option<&'t [u8]>) -> Result<()>) -> Result<()> {
        self.specialised(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |tree| tree.interleave(keys, found),
        )
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn interleave(
        &self,
        keys: &[&[u8]],
        mut found: impl FnMut(Option<&'t [u8]>) -> Result<()>,
    ) -> Result<()> {
        self.pages.begin_access()?;
        if self.depth == 0 || keys.is_empty() {
            return keys.iter().try_for_each(|_| found(None));
        }
        let mut links = [self.root; BATCH];
        let (links, top) = (&mut links[..keys.len()], self.depth() - 1);
        if top > 0 {
            let root = self.branch(&self.root, top)?;
            for (key, link) in keys.iter().zip(&mut *links) {
                let stored = self.choose(&root, key).ok_or_else(|| malformed(self.root.page()))?;
                *link = self.follow(stored, top);
            }
            for level in (1..top).rev() {
                self.step_down(keys, links, level)?;
            }
            self.pages.read_ahead_all(links.iter().copied());
        }
        if self.shape.multi {
            // The first duplicate may be in the next leaf. The pages are on their way by now.
            return keys.iter().try_for_each(|key| found(self.get(key)?));
        }
        self.search_leaves(keys, links, found)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn search_leaves(
        &self,
        keys: &[&[u8]],
        links: &[Link],
        mut found: impl FnMut(Option<&'t [u8]>) -> Result<()>,
    ) -> Result<()> {
        // The key of a sole candidate is compared in the last pass, by when it has arrived.
        let (order, mut cells) = (self.orders.keys, [None; BATCH]);
        for ((key, link), cell) in keys.iter().zip(links).zip(&mut cells) {
            let leaf = self.leaf(link)?;
            let candidate = leaf.first_candidate(key, order);
            *cell = match leaf.sole_candidate(candidate, order) {
                Some(cell) => Some(cell).inspect(Cell::prefetch),
                None => leaf.find(candidate, key, order).ok_or_else(|| malformed(link.page()))?,
            };
        }
        let is_of = |cell: &Cell<'_>, key| order.is_custom() || is_equal(cell.key, key);
        if self.pages.is_random() {
            for (key, cell) in keys.iter().zip(&cells) {
                if let Some(overflow) =
                    cell.filter(|cell| cell.marked && is_of(cell, key)).and_then(|cell| cell.overflow())
                {
                    self.pages.read_ahead(overflow.page(), self.pages.size().pages_for(overflow.count()));
                }
            }
        }
        for ((key, link), cell) in keys.iter().zip(links).zip(&cells) {
            match cell.filter(|cell| is_of(cell, key)) {
                Some(cell) => found(Some(self.value_of(cell, link.page())?))?,
                None => found(None)?,
            }
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn choose(&self, branch: &Branch<'t>, key: &[u8]) -> Option<&'t [u8; Link::LEN]> {
        branch.stored_link(branch.search(key, self.orders.keys, |_| false)?)
    }

    /// Reads a link of a branch at `level`, and starts loading the child unless that stays in the cache.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn follow(&self, stored: &[u8; Link::LEN], level: usize) -> Link {
        let link = Link::from_bytes(stored);
        match level {
            1 => self.pages.prefetch(&link, Leaf::prefetch),
            2 if !self.has_cached_branches() => self.pages.prefetch(&link, Branch::prefetch),
            _ => {}
        }
        link
    }

    /// Replaces each link to a branch by the link to the child that holds its key.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step_down(&self, keys: &[&[u8]], links: &mut [Link], level: usize) -> Result<()> {
        let mut chosen = [&[0; Link::LEN]; BATCH];
        for (index, key) in keys.iter().enumerate() {
            let link = &links[index];
            chosen[index] =
                self.choose(&self.branch(link, level)?, key).ok_or_else(|| malformed(link.page()))?;
            prefetch_ends(chosen[index]);
            if let Some(earlier) = index.checked_sub(LAG) {
                links[earlier] = self.follow(chosen[earlier], level);
            }
        }
        for index in keys.len().saturating_sub(LAG)..keys.len() {
            links[index] = self.follow(chosen[index], level);
        }
        Ok(())
    }
}
