//! A sweep: one pass over all trees, which rewrites the pages that match a [`SweepTarget`].
//!
//! It takes many write transactions, each bounded in pages and in time. [`Sweep`] holds its position between them.

use std::ops::RangeInclusive;
use std::time::Instant;

use super::STEP_TIME;
use super::sweep_limit::SweepLimit;
use crate::error::Result;
use crate::page::{Link, TreeRecord};
use crate::tree::{Bookmark, Finding, Path, SweepPosition, SweepTarget, Work};
use crate::txn::{OpenTree, Relocator, TreeId};

/// Reading this many pages costs about as much as rewriting one.
const READS_PER_WRITE: u64 = 4;
/// The number of pages that are repacked together.
const WINDOW: RangeInclusive<u64> = 4..=128;

#[derive(Clone)]
pub struct Sweep {
    pub target: SweepTarget,
    /// Overflow values leave the range in any direction, and not only downwards.
    evicts: bool,
    limit: SweepLimit,
    /// The limit was reached, so part of a tree or some tables were passed over.
    pub was_outrun: bool,
    /// Each step may take this many times the usual pages and time.
    pub step_scale: u32,
    /// `None` once the sweep is over.
    tree: Option<TreeId>,
    at: SweepPosition,
    /// Finds the position again in the next step, if keys can be looked up in the tree.
    bookmark: Option<Bookmark>,
    /// The pages that were looked at or moved.
    pub pages_handled: u64,
    pub pages_saved: u64,
    /// The pages of the overflow values that found no place below the range, and of the longest of them.
    pub stuck_pages: u64,
    pub longest_stuck: u64,
}

impl Sweep {
    pub fn new(target: SweepTarget, limit: SweepLimit) -> Sweep {
        let (at, pages_handled, pages_saved, stuck_pages, longest_stuck) = Default::default();
        Sweep {
            target,
            evicts: false,
            limit,
            was_outrun: false,
            step_scale: 1,
            tree: Some(TreeId::Main),
            at,
            bookmark: None,
            pages_handled,
            pages_saved,
            stuck_pages,
            longest_stuck,
        }
    }

    pub fn evicting(target: SweepTarget, limit: SweepLimit) -> Sweep {
        Sweep { evicts: true, ..Sweep::new(target, limit) }
    }

    pub fn is_over(&self) -> bool {
        self.tree.is_none()
    }

    /// Moves on within the current tree, or to its next level if the limit allows no more of this one.
    fn pass_to(&mut self, next: SweepPosition, tree: &TreeRecord) {
        let from = if next.level == self.at.level { self.at.rank } else { 0 };
        self.at = next;
        if !self.limit.pass(tree, next.level, next.rank.saturating_sub(from)) && next.rank < tree.entries() {
            (self.at, self.was_outrun) = (SweepPosition { level: next.level + 1, rank: 0 }, true);
        }
    }

    fn move_to(&mut self, tree: Option<TreeId>) {
        self.limit.leave_tree();
        (self.tree, self.at) = (tree, SweepPosition::default());
        if matches!(self.tree, Some(TreeId::Table(_))) && !self.limit.allows_more_tables() {
            (self.tree, self.was_outrun) = (Some(TreeId::Catalog), true);
        }
    }

    /// Goes on until about this many pages have been written, or one overflow value.
    pub fn step(&mut self, relocator: &mut Relocator, pages: u64) -> Result<()> {
        self.advance_by(relocator, pages).map_err(|error| match &self.tree {
            Some(TreeId::Table(name)) => error.in_table(Some(name)),
            _ => error,
        })
    }

    fn advance_by(&mut self, relocator: &mut Relocator, pages: u64) -> Result<()> {
        let (start, time) = (Instant::now(), STEP_TIME * self.step_scale);
        let mut reads_left = (pages * READS_PER_WRITE).saturating_mul(self.step_scale.into());
        if let Some(id) = &self.tree
            && let Some((bookmark, tree)) = self.bookmark.take().zip(relocator.searchable(id)?)
        {
            self.at = tree.resume(self.at, &bookmark)?;
        }
        while let Some(id) = self.tree.clone().filter(|_| reads_left > 0) {
            let window = (reads_left / READS_PER_WRITE).clamp(*WINDOW.start(), *WINDOW.end());
            let cost = self.advance(relocator, &id, window as usize)?;
            reads_left = if start.elapsed() < time { reads_left.saturating_sub(cost) } else { 0 };
        }
        if let Some(id) = &self.tree
            && let Some(tree) = relocator.searchable(id)?
        {
            self.bookmark = tree.bookmark(self.at)?;
        }
        Ok(())
    }

    /// Does one piece of work in the current tree, or moves to the next tree. Returns the cost in pages read.
    fn advance(&mut self, relocator: &mut Relocator, id: &TreeId, window: usize) -> Result<u64> {
        // Every step changes the freelist, so any work in it but moving its pages would never end.
        let is_skipped = *id == TreeId::Freelist && !matches!(self.target, SweepTarget::PagesIn(_));
        let tree = if is_skipped { None } else { relocator.open(id)? };
        let finding = match tree {
            Some(tree) => relocator.tree(tree).find_work(&self.target, self.at, window)?,
            None => None,
        };
        let Some((Finding { work, next, pages_read }, tree)) = finding.zip(tree) else {
            self.move_to(relocator.tree_after(id)?);
            return Ok(1);
        };
        self.pass_to(next, relocator.tree(tree).record());
        let written = match work {
            None => 0,
            Some(Work::Value(path, link)) => self.move_value(relocator, tree, path, link)?,
            Some(Work::Pages(rewrite)) => {
                let pages = rewrite.pages() + 1;
                self.pages_saved += rewrite.pages_saved();
                relocator.rewrite_pages(tree, rewrite)?;
                pages
            }
        };
        self.pages_handled += pages_read.max(written);
        Ok(pages_read + written * READS_PER_WRITE)
    }

    /// Returns the number of pages written.
    fn move_value(
        &mut self,
        relocator: &mut Relocator,
        tree: OpenTree,
        path: Path,
        link: Link,
    ) -> Result<u64> {
        let pages = relocator.head().identity.page_size.pages_for(link.count());
        let moved_to = relocator.move_value(tree, path, link, self.evicts)?;
        if matches!(&self.target, SweepTarget::ValuesIn(range) if moved_to.is_none_or(|page| page >= range.start))
        {
            self.stuck_pages += pages;
            self.longest_stuck = self.longest_stuck.max(pages);
        }
        Ok(moved_to.map_or(0, |_| pages + 1))
    }
}
