//! The entries between two points, from either end.

use super::{Cursor, Pair, Point, Tree};
use crate::error::{Error, Result};
use crate::page::Run;

/// The ends for which `remaining` holds. Counting is put off while an end is open and unused.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counted {
    Neither,
    Front,
    Back,
    Both,
}

/// An unplaced cursor stands for an open end.
#[derive(Clone)]
pub struct Range<'t> {
    front: Cursor<'t>,
    back: Cursor<'t>,
    remaining: u64,
    counted: Counted,
}

impl<'t> Range<'t> {
    #[inline]
    pub fn all(tree: Tree<'t>) -> Range<'t> {
        Range { front: Cursor::new(tree), back: Cursor::new(tree), remaining: 0, counted: Counted::Neither }
    }

    /// Narrows a range that has not been read from.
    #[inline]
    pub fn narrow(&mut self, from: Option<Point<'_>>, to: Option<Point<'_>>) -> Result<()> {
        from.map(|point| self.front.seek_gap(point)).transpose()?;
        to.map(|point| self.back.seek_gap(point)).transpose()?;
        Ok(())
    }

    /// The rank of the next entry from the front.
    pub fn rank(&mut self) -> Result<u64> {
        self.front.leave_forwards();
        self.front.rank()
    }

    /// The entries left.
    pub fn len(&mut self) -> Result<u64> {
        if self.counted != Counted::Both {
            self.front.leave_forwards();
            let (tree, front, back) = (self.front.tree(), self.front.position(), self.back.position());
            self.remaining = match (front.is_placed(), back.is_placed()) {
                _ if tree.len() == 0 => 0,
                (true, true) => tree.distance(front.path(), back.path())?,
                (false, true) => self.back.rank()?,
                (_, false) => tree.len().saturating_sub(self.front.rank()?),
            };
            self.counted = Counted::Both;
        }
        Ok(self.remaining)
    }

    /// The entries left, if that is known without reading anything.
    #[inline]
    pub fn known_len(&self) -> Option<u64> {
        (self.counted == Counted::Both).then_some(self.remaining)
    }

    /// The error for the leaf at the front.
    pub fn malformed(&self) -> Error {
        self.front.malformed()
    }

    /// Makes the range empty.
    #[inline]
    pub fn end(&mut self) {
        (self.remaining, self.counted) = (0, Counted::Both);
    }

    /// Uses up one entry at the given end, if one is left.
    #[inline(always)]
    fn take_one(&mut self, end: Counted) -> Result<bool> {
        if self.counted != end && self.counted != Counted::Both {
            self.count_for(end)?;
        }
        let any = self.remaining > 0;
        self.remaining -= u64::from(any);
        Ok(any)
    }

    #[inline(never)]
    fn count_for(&mut self, end: Counted) -> Result<()> {
        let other = if end == Counted::Front { &self.back } else { &self.front };
        if other.position().is_placed() {
            return self.len().map(drop);
        }
        (self.remaining, self.counted) = (u64::MAX, end);
        Ok(())
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Pair<'t>>> {
        if self.take_one(Counted::Front)? && self.front.next()? { self.front.pair() } else { Ok(None) }
    }

    #[inline(always)]
    pub fn next_back(&mut self) -> Result<Option<Pair<'t>>> {
        if self.take_one(Counted::Back)? && self.back.prev()? { self.back.pair() } else { Ok(None) }
    }

    /// Drops entries from the front without reading them.
    pub fn skip(&mut self, entries: u64) -> Result<()> {
        let entries = entries.min(self.len()?);
        let rank = self.rank()?;
        self.remaining -= entries;
        self.front.seek_rank_gap(rank + entries)
    }

    /// Drops entries from the back without reading them.
    pub fn skip_back(&mut self, entries: u64) -> Result<()> {
        self.remaining = self.len()?.saturating_sub(entries);
        let rank = self.rank()?;
        self.back.seek_rank_gap(rank + self.remaining)
    }

    /// The next duplicates from the front that lie together: their run, and their places in it.
    #[inline]
    pub fn next_run(&mut self) -> Result<Option<(Run<'t>, std::ops::Range<usize>)>> {
        if !(self.take_one(Counted::Front)? && self.front.next()?) {
            return Ok(None);
        }
        let (run, first) = self.front.run();
        let more = self.remaining.min((run.len() - 1 - first) as u64) as usize;
        self.remaining -= more as u64;
        self.front.set_place(first + more);
        Ok(Some((run, first..first + more + 1)))
    }
}
