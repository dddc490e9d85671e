//! The B+tree cursor, on which every public cursor and iterator is built.
//!
//! Each move returns whether it ended on an entry.

use std::borrow::BorrowMut;
use std::ops::Range;

use super::path::Purpose;
use super::position::State;
use super::{Hit, Path, Point, Position, Tree, Within};
use crate::error::{Error, Result};
use crate::page::{DuplicateBlock, Leaf, Link, prefetch_beside, prefetch_page};

/// Under random access, a scan asks for this many leaves at a time.
const READ_AHEAD: usize = 32;
/// Otherwise, a scan that has passed `LONG_SCAN` leaves maps this many at a time.
const MAP_AHEAD: usize = 256;
const LONG_SCAN: u64 = 32;
/// So many entries [fetch](Cursor::fetch_beside) most of the next leaf between them.
const COVERING_ENTRIES: usize = 24;

pub type Pair<'t> = (&'t [u8], &'t [u8]);

#[derive(Clone)]
pub struct Cursor<'t, P = Position> {
    tree: Tree<'t>,
    position: P,
    leaf: Leaf<'t>,
    /// These hold while the cursor is on an entry.
    key: &'t [u8],
    payload: &'t [u8],
    is_overflow: bool,
    block: DuplicateBlock<'t>,
}

impl<'t> Cursor<'t> {
    #[inline]
    pub fn new(tree: Tree<'t>) -> Cursor<'t> {
        Cursor::blank(tree, Position::default())
    }
}

impl<'t, P: BorrowMut<Position>> Cursor<'t, P> {
    /// A cursor that has not looked at its position yet. If that is placed, [`reenter`](Self::reenter) must come next.
    #[inline]
    pub fn blank(tree: Tree<'t>, position: P) -> Cursor<'t, P> {
        Cursor {
            tree,
            position,
            leaf: Leaf::empty(),
            key: &[],
            payload: &[],
            is_overflow: false,
            block: DuplicateBlock::default(),
        }
    }

    /// Takes up a position that was reached in this same version of the tree.
    #[inline]
    pub fn resume(tree: Tree<'t>, position: P) -> Result<Cursor<'t, P>> {
        let mut cursor = Cursor::blank(tree, position);
        cursor.reenter().map(|()| cursor)
    }

    /// Goes on in the version of the tree that a change through its position made.
    #[cfg(feature = "unstable")]
    #[inline]
    pub fn rebind(&mut self, tree: Tree<'t>) -> Result<()> {
        (self.tree, self.leaf) = (tree, Leaf::empty());
        self.reenter()
    }

    /// Finds the leaf and the entry of its position.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn reenter(&mut self) -> Result<()> {
        if self.position().is_placed() && self.tree.depth > 0 {
            self.tree.pages.check_process()?;
            self.leaf = self.tree.leaf_at(&self.position().path)?;
            if self.position().is_on_entry() {
                self.enter_cell(self.index())?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn tree(&self) -> &Tree<'t> {
        &self.tree
    }

    #[inline]
    pub fn position(&self) -> &Position {
        self.position.borrow()
    }

    /// Whoever changes the tree through it must then [`rebind`](Self::rebind).
    #[inline]
    pub fn at(&mut self) -> &mut Position {
        self.position.borrow_mut()
    }

    #[inline]
    fn index(&self) -> usize {
        self.position().path.index(0)
    }

    #[cold]
    pub fn malformed(&self) -> Error {
        self.position().path.steps[0].malformed()
    }

    #[inline]
    pub fn key(&self) -> Option<&'t [u8]> {
        self.position().is_on_entry().then_some(self.key)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pair(&self) -> Result<Option<Pair<'t>>> {
        if self.position().is_on_entry() { Ok(Some((self.key, self.value()?))) } else { Ok(None) }
    }

    /// The value of the entry that the cursor is on. An overflow value is verified only now.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn value(&self) -> Result<&'t [u8]> {
        if self.tree.shape.multi {
            self.block.get(self.position().path.place).ok_or_else(|| self.malformed())
        } else if self.is_overflow {
            self.overflow(self.payload)
        } else {
            Ok(self.payload)
        }
    }

    /// The duplicate block that the cursor is on.
    #[inline]
    pub fn duplicates(&self) -> DuplicateBlock<'t> {
        self.block
    }

    /// Passes over up to `limit` entries that lie together with the one that the cursor is on: cells of its
    /// leaf, or else values of its duplicate block. Returns the positions of them all, for [`nearby`](Self::nearby).
    #[inline]
    pub fn take_stretch(&mut self, forwards: bool, limit: u64) -> Range<usize> {
        let multi = self.tree.shape.multi;
        let (at, len) = if multi {
            (self.position().path.place, self.block.len())
        } else {
            (self.index(), self.leaf.len())
        };
        let more = limit.min(if forwards { len - 1 - at } else { at } as u64) as usize;
        let (stretch, last) =
            if forwards { (at..at + more + 1, at + more) } else { (at - more..at + 1, at - more) };
        if multi {
            self.set_place(last);
        } else {
            if forwards && self.position().hops.unsigned_abs() <= 2 {
                self.leaf.prefetch_cells(stretch.clone());
            }
            self.at().path.steps[0].set_index(last);
        }
        stretch
    }

    /// An entry of the stretch that was last taken.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn nearby(&self, at: usize) -> Result<Pair<'t>> {
        if self.tree.shape.multi {
            return Ok((self.key, self.block.get(at).ok_or_else(|| self.malformed())?));
        }
        let cell = self.leaf.cell(at).ok_or_else(|| self.malformed())?;
        self.fetch_beside(cell.key);
        Ok((cell.key, if cell.marked { self.overflow(cell.payload)? } else { cell.payload }))
    }

    /// The key of such an entry. Its value is not read.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn nearby_key(&self, at: usize) -> Result<&'t [u8]> {
        if self.tree.shape.multi {
            return Ok(self.key);
        }
        self.leaf.key(at).inspect(|key| self.fetch_beside(key)).ok_or_else(|| self.malformed())
    }

    #[cold]
    fn overflow(&self, link: &[u8]) -> Result<&'t [u8]> {
        self.tree.overflow(&Link::from_bytes(link.try_into().map_err(|_| self.malformed())?))
    }

    /// Its position within the duplicate block that it is on.
    #[cfg(feature = "unstable")]
    #[inline]
    pub fn place_in_block(&self) -> usize {
        self.position().path.place
    }

    /// Moves within the duplicate block that the cursor is on.
    #[inline]
    pub fn set_place(&mut self, place: usize) {
        debug_assert!(place < self.block.len());
        self.at().path.place = place;
    }

    /// The number of entries before the cursor.
    pub fn rank(&self) -> Result<u64> {
        if self.position().is_placed() { self.tree.rank(&self.position().path) } else { Ok(0) }
    }

    /// Goes to the gap that `seek` sets the path to.
    #[inline]
    fn place<T>(&mut self, seek: impl FnOnce(&Tree<'t>, &mut Path) -> Result<T>) -> Result<T> {
        let position: &mut Position = self.position.borrow_mut();
        (position.state, position.hops, position.to_next_leaf) = (State::Unplaced, 0, 0);
        self.leaf = Leaf::empty();
        let result = seek(&self.tree, &mut position.path)?;
        if self.tree.depth > 0 {
            self.leaf = self.tree.leaf_at(&position.path)?;
        }
        position.state = State::Before;
        Ok(result)
    }

    #[inline]
    pub fn seek_gap(&mut self, point: Point<'_>) -> Result<Hit> {
        self.place(|tree, path| tree.seek(path, point))
    }

    /// Goes to the gap before the entry at `rank`, or after the last.
    pub fn seek_rank_gap(&mut self, rank: u64) -> Result<()> {
        self.place(|tree, path| tree.seek_rank(path, rank))
    }

    /// Forgets its place.
    #[cfg(feature = "unstable")]
    #[inline]
    pub fn unplace(&mut self) {
        self.at().state = State::Unplaced;
    }

    /// Steps off an entry into the gap before it.
    #[inline]
    pub fn leave_backwards(&mut self) {
        self.at().state = State::Before;
    }

    /// Steps off an entry into the gap after it.
    #[inline]
    pub fn leave_forwards(&mut self) {
        if self.position().is_on_entry() {
            let (multi, index) = (self.tree.shape.multi, self.index());
            let position = self.at();
            if multi {
                position.path.place += 1
            } else {
                position.path.steps[0].set_index(index + 1)
            }
            position.state = State::Before;
        }
    }

    pub fn first(&mut self) -> Result<bool> {
        self.nth(0)
    }

    pub fn last(&mut self) -> Result<bool> {
        self.seek_rank_gap(u64::MAX)?;
        self.prev()
    }

    pub fn nth(&mut self, rank: u64) -> Result<bool> {
        self.seek_rank_gap(rank)?;
        self.next()
    }

    /// Goes to the first entry above `point`.
    #[inline]
    pub fn seek(&mut self, point: Point<'_>) -> Result<bool> {
        self.seek_gap(point)?;
        self.next()
    }

    /// Goes to the first entry above `point` if that has the point's key, and else to the gap before it.
    pub fn seek_in_key(&mut self, point: Point<'_>) -> Result<bool> {
        let hit = self.seek_gap(point)?;
        let found =
            self.next()? && (hit == Hit::Entry || self.tree.orders.keys.compare(point.key, self.key).is_eq());
        if !found {
            self.leave_backwards();
        }
        Ok(found)
    }

    /// Goes to the first entry of a key, or to one duplicate, and else to the gap where it would be.
    #[inline]
    pub fn seek_exact(&mut self, point: Point<'_>) -> Result<bool> {
        if self.tree.shape.multi && matches!(point.within, Within::BeforeAll) {
            return self.seek_in_key(point);
        }
        Ok(self.seek_gap(point)? == Hit::Entry && self.next()?)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn enter_cell(&mut self, index: usize) -> Result<()> {
        let cell = self.leaf.cell(index).ok_or_else(|| self.malformed())?;
        self.fetch_beside(cell.key);
        (self.key, self.payload, self.is_overflow) = (cell.key, cell.payload, cell.marked);
        if self.tree.shape.multi {
            self.block = cell.duplicates().ok_or_else(|| self.malformed())?;
        }
        self.at().path.steps[0].set_index(index);
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn next(&mut self) -> Result<bool> {
        if self.position().is_on_entry() {
            if self.tree.shape.multi {
                if self.position().path.place + 1 < self.block.len() {
                    self.at().path.place += 1;
                    return Ok(true);
                }
            } else if self.index() + 1 < self.leaf.len() {
                return self.enter_cell(self.index() + 1).map(|()| true);
            }
        }
        self.next_across()
    }

    /// Goes to a neighbouring entry if that takes no call: it is in this duplicate block, or else in this leaf and
    /// without an overflow value.
    /// Otherwise the cursor stays, and it is for `next` or `prev` to report what is malformed.
    #[cfg(feature = "unstable")]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn step_nearby(&mut self, forwards: bool) -> Option<Pair<'t>> {
        let (key, step) = (self.key()?, if forwards { 1 } else { -1 });
        if self.tree.shape.multi {
            let place =
                self.position().path.place.checked_add_signed(step).filter(|&at| at < self.block.len())?;
            let value = self.block.get(place)?;
            self.at().path.place = place;
            return Some((key, value));
        }
        let index = self.index().checked_add_signed(step).filter(|&at| at < self.leaf.len())?;
        let cell = self.leaf.cell(index).filter(|cell| !cell.marked)?;
        self.fetch_beside(cell.key);
        (self.key, self.payload, self.is_overflow) = (cell.key, cell.payload, false);
        self.at().path.steps[0].set_index(index);
        Some((cell.key, cell.payload))
    }

    /// On an entry, returns whether its cell is the first or the last of its leaf.
    #[cfg(feature = "unstable")]
    #[inline]
    pub fn is_at_edge_of_leaf(&self) -> bool {
        self.index() == 0 || self.index() + 1 == self.leaf.len()
    }

    #[inline(never)]
    fn next_across(&mut self) -> Result<bool> {
        match self.position().state {
            State::Unplaced => self.seek_rank_gap(0)?,
            _ => self.leave_forwards(),
        }
        while self.tree.depth > 0 {
            let index = self.index();
            if index >= self.leaf.len() {
                if !self.hop(true)? {
                    break;
                }
                continue;
            }
            self.enter_cell(index)?;
            if !self.tree.shape.multi || self.position().path.place < self.block.len() {
                self.at().state = State::On;
                return Ok(true);
            }
            self.at().path.steps[0].set_index(index + 1);
            self.at().path.place = 0;
        }
        Ok(false)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prev(&mut self) -> Result<bool> {
        if self.position().is_on_entry() {
            if self.tree.shape.multi {
                if self.position().path.place > 0 {
                    self.at().path.place -= 1;
                    return Ok(true);
                }
            } else if self.index() > 0 {
                return self.enter_cell(self.index() - 1).map(|()| true);
            }
        }
        self.prev_across()
    }

    #[inline(never)]
    fn prev_across(&mut self) -> Result<bool> {
        match self.position().state {
            State::Unplaced => self.seek_rank_gap(u64::MAX)?,
            _ => self.leave_backwards(),
        }
        let place = self.position().path.place;
        if self.tree.depth == 0 || place == 0 && self.index() == 0 && !self.hop(false)? {
            return Ok(false);
        }
        self.enter_cell(self.index() - usize::from(place == 0))?;
        self.at().path.place = if place == 0 { self.block.len() } else { place }.saturating_sub(1);
        self.at().state = State::On;
        Ok(true)
    }

    /// Goes to the near edge of the neighbouring leaf, if there is one.
    fn hop(&mut self, forwards: bool) -> Result<bool> {
        let (tree, step) = (self.tree, if forwards { 1 } else { -1 });
        tree.pages.begin_access()?;
        let position: &mut Position = self.position.borrow_mut();
        for level in 1..tree.depth() {
            let index = position.path.index(level).wrapping_add_signed(step);
            let Some(link) = tree.branch_at(&position.path, level)?.link(index) else { continue };
            position.hops += step as i64;
            if position.hops.unsigned_abs() > tree.pages.end().0 + tree.dirty_pages.len() as u64 {
                return Err(Error::damaged(link.page().0, "it is linked more than once"));
            }
            // A failure leaves the path half set.
            position.state = State::Unplaced;
            position.path.steps[level].set_index(index);
            let edge = |len: usize| if forwards { 0 } else { len };
            self.leaf = tree.descend(&mut position.path, link, level - 1, Purpose::Position, |branch| {
                Some(edge(branch.len() - 1))
            })?;
            position.path.steps[0].set_index(edge(self.leaf.len()));
            (position.state, position.to_next_leaf) = (State::Before, 0);
            if position.hops.unsigned_abs() > 1 {
                self.look_ahead(step)?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// This is a scan, so start fetching the leaves that come next.
    fn look_ahead(&mut self, step: isize) -> Result<()> {
        let (path, pages, hops) =
            (&self.position().path, self.tree.pages, self.position().hops.unsigned_abs());
        let (parent, index) = (self.tree.branch_at(path, 1)?, path.index(1));
        let ahead = |by: usize| parent.link(index.wrapping_add_signed(step * by as isize));
        let passed = if step > 0 { index } else { parent.len() - 1 - index };
        if pages.is_random() && (passed % READ_AHEAD == 0 || hops == 2) {
            pages.read_ahead_all((1..=2 * READ_AHEAD).map_while(ahead));
        }
        let Some(next) = ahead(1).filter(|link| link.dirty_index().is_none()) else { return Ok(()) };
        let is_new = !pages.has_met(next.page());
        if is_new && !pages.is_random() && hops >= LONG_SCAN && passed % MAP_AHEAD == 0 {
            pages.map_ahead((1..=MAP_AHEAD).map_while(ahead));
        }
        // A duplicate block may be taken whole, and a leaf that is new to this connection will be hashed whole.
        if is_new && self.leaf.len() < COVERING_ENTRIES || self.tree.shape.multi {
            pages.prefetch(&next, prefetch_page);
        } else {
            pages.prefetch(&next, Leaf::prefetch);
            self.at().to_next_leaf = pages.peek(next.page()).map_or(0, |page| self.leaf.distance_to(page));
        }
        Ok(())
    }

    /// Each entry of a scan fetches the same place in the next leaf. Fetching it all at once would stall.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn fetch_beside(&self, key: &[u8]) {
        prefetch_beside(key, self.position().to_next_leaf);
    }
}
