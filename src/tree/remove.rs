//! Removing entries: one, a range, or all.

use std::ops::Range;

use super::edit::Target;
use super::pages::malformed;
use super::{Hit, Path, Point, TreeMut};
use crate::error::{Error, Result};
use crate::page::{Branch, Leaf, LeafMut, Link, TreeRecord, Trend};

type Spares<'s> = &'s mut dyn FnMut(&Link) -> bool;

impl TreeMut {
    /// Removes a key of one of the engine's own trees.
    pub fn remove(&mut self, key: &[u8]) -> Result<bool> {
        let mut path = Path::default();
        let found = self.view().seek(&mut path, Point::before(key))? == Hit::Entry;
        if found {
            self.remove_at(&mut path)?;
        }
        Ok(found)
    }

    /// Removes the entry at `path`.
    #[inline]
    pub fn remove_at(&mut self, path: &mut Path) -> Result<()> {
        self.remove_in_leaf(path, 1).map(drop)
    }

    /// Removes `count` entries from `rank` on. Subtrees inside the range are dropped without reading their leaves.
    pub fn remove_range(&mut self, rank: u64, mut count: u64) -> Result<()> {
        let mut path = Path::default();
        while count > 0 && rank < self.record.entries() {
            self.view().seek_rank(&mut path, rank)?;
            let removed = match self.remove_subtrees(&mut path, count)? {
                0 => self.remove_in_leaf(&mut path, count)?,
                removed => removed,
            };
            count -= removed;
        }
        Ok(())
    }

    pub fn clear(&mut self) -> Result<()> {
        self.drop_pages(&mut |_| false)?;
        if self.record.pages() != 0 {
            let root = self.record.root.page();
            return Err(Error::damaged(root.0, "its table's record counts more pages than it has"));
        }
        self.record = TreeRecord::default();
        Ok(())
    }

    /// Gives up all pages, but for the subtrees and overflow values that `spares` accepts. The record still counts those.
    pub(super) fn drop_pages(&mut self, spares: Spares<'_>) -> Result<()> {
        self.tail = None;
        let TreeRecord { root, depth, .. } = self.record;
        if depth > 0 { self.drop_subtree(&root, usize::from(depth) - 1, spares) } else { Ok(()) }
    }

    /// Drops the largest subtrees that start at `path` and hold at most `limit` entries together. Returns their entries.
    fn remove_subtrees(&mut self, path: &mut Path, limit: u64) -> Result<u64> {
        let tree = self.view();
        if path.index(0) > 0 || path.place > 0 || tree.depth() == 1 {
            return Ok(0);
        }
        let mut level = 1;
        while level + 1 < tree.depth()
            && path.index(level) == 0
            && tree.link_at(path, level)?.count() <= limit
        {
            level += 1;
        }
        let (first, mut entries) = (path.index(level), 0);
        let mut links = Vec::new();
        for link in tree.branch_at(path, level)?.links().skip(first) {
            if link.count() == 0 || entries + link.count() > limit {
                break;
            }
            entries += link.count();
            links.push(link);
        }
        if entries > 0 {
            self.make_path_dirty(path, level)?;
            links.iter().try_for_each(|link| self.drop_subtree(link, level - 1, &mut |_| false))?;
            self.add_count(path, level, -(entries as i64));
            self.replace_children(path, level, first..first + links.len(), Vec::new(), Trend::Scattered)?;
        }
        Ok(entries)
    }

    fn drop_subtree(&mut self, link: &Link, level: usize, spares: Spares<'_>) -> Result<()> {
        if spares(link) {
            return Ok(());
        }
        let bad = || malformed(link.page());
        if level > 0 {
            let branch = Branch::new(self.page_to_edit(link, level)?, level, self.shape).ok_or_else(bad)?;
            branch
                .links()
                .collect::<Vec<_>>()
                .iter()
                .try_for_each(|child| self.drop_subtree(child, level - 1, spares))?;
        } else if link.has_overflow() && self.record.overflow_pages > 0 {
            let leaf = Leaf::new(self.page_to_edit(link, 0)?, self.shape).ok_or_else(bad)?;
            let overflows: Vec<_> =
                leaf.overflow_values().filter_map(|(_, link)| link.filter(|link| !spares(link))).collect();
            overflows.iter().try_for_each(|overflow| self.lose(overflow, Target::Overflow))?;
        }
        self.lose(link, Target::Page(level))
    }

    /// Removes up to `limit` entries from the one at `path` on, within its leaf. Returns their number.
    fn remove_in_leaf(&mut self, path: &mut Path, limit: u64) -> Result<u64> {
        self.make_path_dirty(path, 0)?;
        let (step, leaf) = (path.steps[0], self.view().leaf_at(path)?);
        let cut = Excision::find(&leaf, step.index(), path.place, limit).ok_or_else(|| step.malformed())?;
        let is_emptied = cut.cells.len() == leaf.len();
        if self.record.overflow_pages > 0 {
            let inside =
                cut.cells.clone().filter_map(|index| leaf.cell(index).filter(|cell| cell.marked)?.overflow());
            inside
                .collect::<Vec<_>>()
                .iter()
                .try_for_each(|overflow| self.lose(overflow, Target::Overflow))?;
        }
        if is_emptied {
            self.following(path, |tree, path| {
                tree.add_count(path, 1, -(cut.entries as i64));
                tree.drop_page(path, 0)
            })?;
            return Ok(cut.entries);
        }
        let mut leaf = self.leaf_mut(path);
        let trim = |leaf: &mut LeafMut<'_>, index, places: &Range<usize>| {
            if places.is_empty() || leaf.splice_block(index, places.clone(), None) {
                Ok(())
            } else {
                Err(step.malformed())
            }
        };
        trim(&mut leaf, cut.cells.end, &cut.back)?;
        trim(&mut leaf, step.index(), &cut.front)?;
        if !cut.cells.is_empty() {
            leaf.remove(cut.cells);
        }
        let used = leaf.view().used();
        self.add_count(path, 0, -(cut.entries as i64));
        if self.is_sparse(used) && self.record.depth > 1 {
            self.following(path, |tree, path| tree.rebalance(path, 0))?;
        }
        Ok(cut.entries)
    }
}

/// Neighbouring entries of a leaf: part of a duplicate block, whole cells, and the start of the next block.
struct Excision {
    front: Range<usize>,
    cells: Range<usize>,
    back: Range<usize>,
    entries: u64,
}

impl Excision {
    fn find(leaf: &Leaf<'_>, index: usize, place: usize, limit: u64) -> Option<Excision> {
        let limit = limit.min(u32::MAX.into()) as usize;
        let len_of = |index: usize| leaf.entries_in(index..index + 1).map(|len| len as usize);
        let mut cut = Excision { front: 0..0, cells: index..index, back: 0..0, entries: 0 };
        if place > 0 {
            cut.front = place..len_of(index)?.min(place + limit);
            cut.cells = index + 1..index + 1;
        }
        let mut left = limit - cut.front.len();
        while left > 0 && cut.cells.end < leaf.len() {
            match left.checked_sub(len_of(cut.cells.end)?) {
                Some(rest) => (left, cut.cells.end) = (rest, cut.cells.end + 1),
                None => (cut.back, left) = (0..left, 0),
            }
        }
        cut.entries = (limit - left) as u64;
        (cut.entries > 0).then_some(cut)
    }
}
