//! Several lookups at once. Each step is taken for all of them before the next, so that their cache misses
//! and their reads from disk overlap.

use super::Tree;
use super::pages::malformed;
use crate::error::Result;
use crate::page::{Branch, Leaf, Link};

/// The most keys that one call takes.
pub const BATCH: usize = 32;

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
        self.pages.check_process()?;
        if self.depth == 0 {
            return keys.iter().try_for_each(|_| found(None));
        }
        let mut links = [self.root; BATCH];
        let links = &mut links[..keys.len()];
        for level in (1..self.depth()).rev() {
            self.step_down(keys, links, level)?;
        }
        if self.shape.multi {
            // The first duplicate may be in the next leaf. The pages are on their way by now.
            return keys.iter().try_for_each(|key| found(self.get(key)?));
        }
        let order = self.orders.keys;
        let mut narrowed: [_; BATCH] = std::array::from_fn(|_| (Leaf::empty(), (0, false)));
        for ((key, link), narrowed) in keys.iter().zip(&*links).zip(&mut narrowed) {
            let leaf = self.leaf(link)?;
            let candidate = leaf.first_candidate(key, order);
            leaf.prefetch_cell(candidate.0);
            *narrowed = (leaf, candidate);
        }
        let mut cells = [None; BATCH];
        for (((key, link), (leaf, candidate)), cell) in keys.iter().zip(&*links).zip(narrowed).zip(&mut cells)
        {
            *cell = leaf.find(candidate, key, order).ok_or_else(|| malformed(link.page()))?;
            if let Some(large) = cell.filter(|cell| cell.marked).and_then(|cell| cell.large()) {
                self.pages.read_ahead(large.page(), self.pages.size().pages_for(large.count()));
            }
        }
        links.iter().zip(cells).try_for_each(|(link, cell)| {
            found(cell.map(|cell| self.value_of(cell, link.page())).transpose()?)
        })
    }

    /// Replaces each link to a branch by the link to the child that holds its key.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step_down(&self, keys: &[&[u8]], links: &mut [Link], level: usize) -> Result<()> {
        let mut chosen = [None; BATCH];
        for ((key, link), chosen) in keys.iter().zip(&*links).zip(&mut chosen) {
            let branch = self.branch(link, level)?;
            *chosen = branch.search(key, self.orders.keys, |_| false).map(|index| (branch, index));
            chosen.inspect(|(branch, index)| branch.prefetch_link(*index));
        }
        for (link, chosen) in links.iter_mut().zip(chosen) {
            *link = chosen
                .and_then(|(branch, index)| branch.link(index))
                .ok_or_else(|| malformed(link.page()))?;
            match level {
                1 => self.pages.prefetch(link, Leaf::prefetch),
                2 => self.pages.prefetch(link, Branch::prefetch),
                _ => {}
            }
        }
        if level == 1 {
            self.pages.read_ahead_all(links.iter().copied());
        }
        Ok(())
    }
}
