//! A path: the page and position at each level from the root to a leaf, found by key, by rank or at either end.

use std::cmp::Ordering;

use super::pages::malformed;
use super::{Pair, Tree};
use crate::error::{Error, Result};
use crate::page::{Branch, Leaf, Link, MAX_DEPTH, PageNo, Shape};

/// A place to search for.
#[derive(Clone, Copy)]
pub struct Point<'k> {
    pub key: &'k [u8],
    pub within: Within<'k>,
}

/// Where among the values of a key a [`Point`] lies.
#[derive(Clone, Copy)]
pub enum Within<'k> {
    BeforeAll,
    Before(&'k [u8]),
    After(&'k [u8]),
    AfterAll,
}

impl<'k> Point<'k> {
    #[inline]
    pub fn before(key: &'k [u8]) -> Point<'k> {
        Point { key, within: Within::BeforeAll }
    }

    #[inline]
    pub fn after(key: &'k [u8]) -> Point<'k> {
        Point { key, within: Within::AfterAll }
    }

    #[inline]
    pub fn before_value(key: &'k [u8], value: &'k [u8]) -> Point<'k> {
        Point { key, within: Within::Before(value) }
    }
}

/// What a search found in the leaf that it reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hit {
    Nothing,
    /// The path is in the key's cell, but the value is not there.
    Key,
    /// The path is at the entry.
    Entry,
}

/// A page, as a number or a dirty page index, and a position in it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Step(u64);

const INDEX_BITS: u32 = 16;
const IS_DIRTY: u64 = 1 << 63;

impl Step {
    #[inline]
    pub fn new(link: &Link, index: usize) -> Step {
        Step(
            link.page().0 << INDEX_BITS
                | index as u64
                | if link.dirty_index().is_some() { IS_DIRTY } else { 0 },
        )
    }

    #[inline]
    pub fn index(self) -> usize {
        (self.0 as u16).into()
    }

    #[inline]
    pub fn set_index(&mut self, index: usize) {
        self.0 = self.0 >> INDEX_BITS << INDEX_BITS | index as u64;
    }

    #[inline]
    pub fn page(self) -> PageNo {
        PageNo((self.0 & !IS_DIRTY) >> INDEX_BITS)
    }

    #[inline]
    pub fn dirty_index(self) -> Option<usize> {
        (self.0 & IS_DIRTY != 0).then_some(self.page().0 as usize)
    }

    #[cold]
    pub fn malformed(self) -> Error {
        malformed(self.page())
    }
}

/// Why a path is followed, which decides how its pages are loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To reach a place by its position. No key is looked at.
    Position,
    /// To find a key.
    Search,
    /// To find a key, and then copy every page on the path. A page that this connection wrote is verified only then.
    Overwrite,
}

/// Borrows nothing, and holds until the tree is changed through another path or flushed.
///
/// It stands before an entry. It may also stand one past the end of a duplicate block or a leaf.
#[derive(Clone, Default)]
pub struct Path {
    /// By level: the leaf comes first.
    pub(super) steps: [Step; MAX_DEPTH],
    /// The position within a duplicate block.
    pub(super) place: usize,
    /// A change that moves entries between pages finds the path's place again only if this is set.
    pub(super) follows: bool,
}

impl Path {
    #[inline]
    pub(super) fn index(&self, level: usize) -> usize {
        self.steps[level].index()
    }

    /// Whether the path is at neither edge of its leaf, and so has cells on both sides.
    #[inline]
    pub fn is_inside(&self, tree: &Tree<'_>) -> Result<bool> {
        Ok(tree.depth > 0 && (1..tree.leaf_at(self)?.len()).contains(&self.index(0)))
    }
}

impl<'t> Tree<'t> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn page_at(&self, step: Step) -> Result<&'t [u8]> {
        match step.dirty_index() {
            None => self.pages.peek(step.page()).ok_or_else(|| step.malformed()),
            Some(index) => self.dirty_page(index),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn branch_at(&self, path: &Path, level: usize) -> Result<Branch<'t>> {
        let step = path.steps[level];
        Branch::new(self.page_at(step)?, level, self.shape).ok_or_else(|| step.malformed())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn leaf_at(&self, path: &Path) -> Result<Leaf<'t>> {
        let step = path.steps[0];
        Leaf::new(self.page_at(step)?, self.shape).ok_or_else(|| step.malformed())
    }

    /// The link that leads to the path's page at `level`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn link_at(&self, path: &Path, level: usize) -> Result<Link> {
        if level + 1 >= self.depth() {
            return Ok(self.root);
        }
        self.branch_at(path, level + 1)?
            .link(path.index(level + 1))
            .ok_or_else(|| path.steps[level + 1].malformed())
    }

    /// Follows `link`, which leads to a page at `level`, down to a leaf by the children that `choose` picks.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn descend(
        &self,
        path: &mut Path,
        mut link: Link,
        level: usize,
        purpose: Purpose,
        mut choose: impl FnMut(&Branch<'t>) -> Option<usize>,
    ) -> Result<Leaf<'t>> {
        self.pages.begin_access()?;
        for level in (1..level + 1).rev() {
            let page = self.page_for(purpose, &link, level)?;
            let branch = Branch::new(page, level, Shape::default()).ok_or_else(|| malformed(link.page()))?;
            let branch = branch.in_shape(self.shape);
            let chosen = choose(&branch).and_then(|index| Some((index, branch.link(index)?)));
            // Damage must not lead from a page that is yet to be verified into a dirty page, or no copy would follow.
            let may_follow = |(_, child): &(usize, Link)| {
                purpose != Purpose::Overwrite || child.dirty_index().is_none() || link.dirty_index().is_some()
            };
            let (index, child) = chosen.filter(may_follow).ok_or_else(|| malformed(link.page()))?;
            path.steps[level] = Step::new(&link, index);
            link = child;
        }
        (path.steps[0], path.place) = (Step::new(&link, 0), 0);
        let page = self.page_for(purpose, &link, 0)?;
        Leaf::new(page, self.shape).ok_or_else(|| malformed(link.page()))
    }

    /// Sets `path` before the first entry that is above `point`, or at the end of the leaf before that one.
    pub fn seek(&self, path: &mut Path, point: Point<'_>) -> Result<Hit> {
        if self.is_plain() {
            self.as_plain().search(path, point, Purpose::Search)
        } else {
            self.seek_in_any_tree(path, point)
        }
    }

    #[inline(never)]
    fn seek_in_any_tree(&self, path: &mut Path, point: Point<'_>) -> Result<Hit> {
        self.search(path, point, Purpose::Search)
    }

    /// Like [`seek`](Self::seek), for a put that replaces any entry that it finds. The caller must go on to copy the
    /// whole path, which verifies it.
    pub fn seek_to_overwrite(&self, path: &mut Path, point: Point<'_>) -> Result<Hit> {
        match self.is_plain() {
            true => self.as_plain().search(path, point, Purpose::Overwrite),
            false => self.seek_in_any_tree(path, point),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn search(&self, path: &mut Path, point: Point<'_>, purpose: Purpose) -> Result<Hit> {
        if self.depth == 0 {
            return self.pages.check_process().map(|()| Hit::Nothing);
        }
        let (Point { key, within }, orders) = (point, self.orders);
        let reaches = |separator: &[u8]| match within {
            Within::BeforeAll => false,
            Within::Before(value) | Within::After(value) => orders.values.compare(value, separator).is_ge(),
            Within::AfterAll => true,
        };
        let leaf = self.descend(
            path,
            self.root,
            self.depth() - 1,
            purpose,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |branch| branch.search(key, orders.keys, reaches),
        )?;
        let found = leaf.search(key, orders.keys).and_then(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |(index, found)| {
                Some(match within {
                    _ if !found => (index, 0, Hit::Nothing),
                    Within::AfterAll => (index + 1, 0, Hit::Nothing),
                    Within::Before(value) | Within::After(value) if self.shape.multi => {
                        match leaf.cell(index)?.duplicates()?.search(value, orders.values)? {
                            (place, true) if matches!(within, Within::After(_)) => {
                                (index, place + 1, Hit::Key)
                            }
                            (place, true) => (index, place, Hit::Entry),
                            (place, false) => (index, place, Hit::Key),
                        }
                    }
                    _ => (index, 0, Hit::Entry),
                })
            },
        );
        let (index, place, hit) = found.ok_or_else(|| path.steps[0].malformed())?;
        path.steps[0].set_index(index);
        path.place = place;
        Ok(hit)
    }

    /// Like [`seek`](Self::seek), but looks only in the cell at `path` and in the gap before that cell. So a put that
    /// follows a search for its key needs no second descent. Returns `None`, and leaves `path`, if that is not enough.
    pub fn seek_nearby(&self, path: &mut Path, key: &[u8], value: &[u8]) -> Result<Option<Hit>> {
        if self.depth == 0 {
            return Ok(None);
        }
        let (leaf, step) = (self.leaf_at(path)?, path.steps[0]);
        let Some(cell) = leaf.cell(step.index()) else { return Ok(None) };
        let (place, hit) = match self.orders.keys.compare(key, cell.key) {
            Ordering::Greater => return Ok(None),
            Ordering::Less => match leaf.key(step.index().wrapping_sub(1)) {
                Some(before) if self.orders.keys.compare(key, before).is_gt() => (0, Hit::Nothing),
                _ => return Ok(None),
            },
            Ordering::Equal if !self.shape.multi => (0, Hit::Entry),
            Ordering::Equal => {
                let block = cell.duplicates().ok_or_else(|| step.malformed())?;
                match block.search(value, self.orders.values).ok_or_else(|| step.malformed())? {
                    (place, true) => (place, Hit::Entry),
                    (0, false) if self.key_may_continue(path, false)? => return Ok(None),
                    (place, false) if place == block.len() && self.key_may_continue(path, true)? => {
                        return Ok(None);
                    }
                    (place, false) => (place, Hit::Key),
                }
            }
        };
        path.place = place;
        Ok(Some(hit))
    }

    /// Whether the key of the cell at `path` may have duplicates in the next leaf, or else in the previous one. It reads
    /// neither: only a separator that has a value can part the duplicates of one key.
    pub fn key_may_continue(&self, path: &Path, forwards: bool) -> Result<bool> {
        if path.index(0) != if forwards { self.leaf_at(path)?.len() - 1 } else { 0 } {
            return Ok(false);
        }
        for level in 1..self.depth() {
            let (branch, index) = (self.branch_at(path, level)?, path.index(level) + usize::from(forwards));
            if (1..branch.len()).contains(&index) {
                return Ok(branch
                    .separator(index)
                    .ok_or_else(|| path.steps[level].malformed())?
                    .value
                    .is_some());
            }
        }
        Ok(false)
    }

    /// Whether `path`, which is in a duplicate block, is known to be after the last duplicate of that key.
    #[cfg(feature = "unstable")]
    pub fn is_after_key(&self, path: &Path) -> Result<bool> {
        let count = self.leaf_at(path)?.entries_in(path.index(0)..path.index(0) + 1);
        Ok(count == Some(path.place as u64) && !self.key_may_continue(path, true)?)
    }

    /// Sets `path` after the last entry of a tree that is not empty.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn seek_end(&self, path: &mut Path) -> Result<Leaf<'t>> {
        let leaf = self
            .descend(path, self.root, self.depth() - 1, Purpose::Position, |branch| Some(branch.len() - 1))?;
        path.steps[0].set_index(leaf.len());
        Ok(leaf)
    }

    /// Like [`seek`](Self::seek), but only if the entry is above all others. That takes no search.
    #[inline]
    pub fn seek_past_last(&self, path: &mut Path, key: &[u8], value: &[u8]) -> Result<Option<Hit>> {
        if self.depth == 0 {
            return Ok(Some(Hit::Nothing));
        }
        let leaf = self.seek_end(path)?;
        let (step, last) = (path.steps[0], leaf.len() - 1);
        let cell = leaf.cell(last).ok_or_else(|| step.malformed())?;
        let ordering = self.orders.keys.compare(key, cell.key);
        if !self.shape.multi || ordering.is_ne() {
            return Ok(ordering.is_gt().then_some(Hit::Nothing));
        }
        let block = cell.duplicates().ok_or_else(|| step.malformed())?;
        let last_value = block.get(block.len() - 1).ok_or_else(|| step.malformed())?;
        path.steps[0].set_index(last);
        path.place = block.len();
        Ok(self.orders.values.compare(value, last_value).is_gt().then_some(Hit::Key))
    }

    /// Sets `path` before the entry at `rank`, or after the last.
    pub fn seek_rank(&self, path: &mut Path, mut rank: u64) -> Result<()> {
        if self.depth == 0 {
            return Ok(());
        }
        if rank >= self.len() {
            return self.seek_end(path).map(drop);
        }
        let mut total = self.len();
        let leaf = self.descend(path, self.root, self.depth() - 1, Purpose::Position, |branch| {
            let index;
            (index, rank, total) = branch.locate(rank, total)?;
            Some(index)
        })?;
        let (index, place) = leaf.locate(rank).ok_or_else(|| path.steps[0].malformed())?;
        path.steps[0].set_index(index);
        path.place = place;
        Ok(())
    }

    /// The key of the cell at `path`, or of the last one in its leaf, with its first duplicate if it has any.
    pub fn entry_near(&self, path: &Path) -> Result<Option<Pair<'t>>> {
        if self.depth == 0 {
            return Ok(None);
        }
        let leaf = self.leaf_at(path)?;
        let entry = leaf.cell(path.index(0).min(leaf.len() - 1)).and_then(|cell| match self.shape.multi {
            true => Some((cell.key, cell.duplicates()?.get(0)?)),
            false => Some((cell.key, &[][..])),
        });
        entry.map(Some).ok_or_else(|| path.steps[0].malformed())
    }

    /// The value of the entry at `path`, in a table without duplicates, for a caller who will store something in its place.
    /// An overflow value is hashed anew. Any other is verified when its leaf is copied.
    pub fn value_to_update(&self, path: &Path) -> Result<&'t [u8]> {
        let cell = self.leaf_at(path)?.cell(path.index(0)).ok_or_else(|| path.steps[0].malformed())?;
        match cell.overflow().filter(|link| cell.marked && link.dirty_index().is_none()) {
            Some(link) => self.pages.overflow_to_copy(&link),
            None => self.value_of(cell, path.steps[0].page()),
        }
    }

    /// Whether `path` is in the last cell of the tree, or after it.
    #[inline]
    pub fn is_in_last_cell(&self, path: &Path) -> bool {
        let is_last =
            |level| self.branch_at(path, level).is_ok_and(|branch| path.index(level) + 1 == branch.len());
        (1..self.depth()).rev().all(is_last)
            && self.leaf_at(path).is_ok_and(|leaf| path.index(0) + 1 >= leaf.len())
    }

    /// The number of entries before `path`.
    pub fn rank(&self, path: &Path) -> Result<u64> {
        self.rank_below(path, self.depth())
    }

    /// The entries before `path` in its subtree of `levels` levels.
    fn rank_below(&self, path: &Path, levels: usize) -> Result<u64> {
        let mut rank = 0u64;
        for level in 0..levels {
            let index = path.index(level);
            let before = if level == 0 {
                self.leaf_at(path)?.entries_in(0..index).map(|entries| entries + path.place as u64)
            } else {
                let branch = self.branch_at(path, level)?;
                match index <= branch.len() / 2 {
                    true => branch.entries_in(0..index),
                    false => {
                        let total = self.link_at(path, level)?.count();
                        branch.entries_in(index..branch.len()).and_then(|after| total.checked_sub(after))
                    }
                }
            };
            rank += before.ok_or_else(|| path.steps[level].malformed())?;
        }
        Ok(rank)
    }

    /// The entries from `from` up to `to`; 0 if `to` comes first. It reads only below the page where they part.
    pub fn distance(&self, from: &Path, to: &Path) -> Result<u64> {
        let Some(level) = (0..self.depth()).rev().find(|&level| from.index(level) != to.index(level)) else {
            return Ok(to.place.saturating_sub(from.place) as u64);
        };
        let between = from.index(level)..to.index(level);
        if between.is_empty() {
            return Ok(0);
        }
        let (between, skipped, added) = match level {
            0 => (self.leaf_at(from)?.entries_in(between), from.place as u64, to.place as u64),
            _ => (
                self.branch_at(from, level)?.entries_in(between),
                self.rank_below(from, level)?,
                self.rank_below(to, level)?,
            ),
        };
        Ok((between.ok_or_else(|| from.steps[level].malformed())? + added).saturating_sub(skipped))
    }
}
