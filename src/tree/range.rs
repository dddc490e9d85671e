//! Iterating over the entries between two bounds, from either end.

use super::{Cursor, Pair, Point, Tree};
use crate::error::{Error, Result};
use crate::page::DuplicateBlock;

/// The ends for which `remaining` holds. Counting is put off while an end is open and unused.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counted {
    Neither,
    Front,
    Back,
    Both,
}

type Stretch = std::ops::Range<usize>;

/// An unplaced cursor stands for an open end.
#[derive(Clone)]
pub struct Range<'t> {
    front: Cursor<'t>,
    back: Cursor<'t>,
    /// Entries that each cursor has passed over and not yet given out.
    ahead: Stretch,
    behind: Stretch,
    /// The entries between the cursors.
    remaining: u64,
    counted: Counted,
}

impl<'t> Range<'t> {
    #[inline]
    pub fn all(tree: Tree<'t>) -> Range<'t> {
        Range {
            front: Cursor::new(tree),
            back: Cursor::new(tree),
            ahead: 0..0,
            behind: 0..0,
            remaining: 0,
            counted: Counted::Neither,
        }
    }

    /// Narrows a range that has not been read from.
    #[inline]
    pub fn narrow(&mut self, from: Option<Point<'_>>, to: Option<Point<'_>>) -> Result<()> {
        from.map(|point| self.front.seek_gap(point)).transpose()?;
        to.map(|point| self.back.seek_gap(point)).transpose()?;
        Ok(())
    }

    /// The number of entries before the front cursor.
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
        Ok(self.remaining + self.in_hand())
    }

    #[inline]
    fn in_hand(&self) -> u64 {
        (self.ahead.len() + self.behind.len()) as u64
    }

    /// The entries left, if that is known without reading anything.
    #[inline]
    pub fn known_len(&self) -> Option<u64> {
        (self.counted == Counted::Both).then(|| self.remaining + self.in_hand())
    }

    /// The error for the leaf at the front.
    pub fn malformed(&self) -> Error {
        self.front.malformed()
    }

    /// Makes the range empty.
    #[inline]
    pub fn end(&mut self) {
        (self.ahead, self.behind, self.remaining, self.counted) = (0..0, 0..0, 0, Counted::Both);
    }

    /// Takes the next stretch at one end, unless the cursors have met.
    #[inline(never)]
    fn advance(&mut self, end: Counted) -> Result<bool> {
        let forwards = end == Counted::Front;
        if self.counted != end && self.counted != Counted::Both {
            if (if forwards { &self.back } else { &self.front }).position().is_placed() {
                self.len()?;
            } else {
                (self.remaining, self.counted) = (u64::MAX, end);
            }
        }
        let (cursor, stretch) =
            if forwards { (&mut self.front, &mut self.ahead) } else { (&mut self.back, &mut self.behind) };
        if self.remaining == 0 || !(if forwards { cursor.next()? } else { cursor.prev()? }) {
            return Ok(false);
        }
        *stretch = cursor.take_stretch(forwards, self.remaining - 1);
        self.remaining -= stretch.len() as u64;
        Ok(true)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn next(&mut self) -> Result<Option<Pair<'t>>> {
        self.take(
            true,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |cursor, at| cursor.nearby(at),
        )
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn next_back(&mut self) -> Result<Option<Pair<'t>>> {
        self.take(
            false,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |cursor, at| cursor.nearby(at),
        )
    }

    /// Takes an entry from one end, and returns what `read` makes of its place near a cursor.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take<T>(
        &mut self,
        forwards: bool,
        read: impl FnOnce(&Cursor<'t>, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        let (stretch, end) =
            if forwards { (&self.ahead, Counted::Front) } else { (&self.behind, Counted::Back) };
        if stretch.is_empty() && !self.advance(end)? {
            self.leftover(forwards, read)
        } else if forwards {
            self.ahead.start += 1;
            read(&self.front, self.ahead.start - 1).map(Some)
        } else {
            self.behind.end -= 1;
            read(&self.back, self.behind.end).map(Some)
        }
    }

    /// The cursors have met, so what is left is in the other end's stretch.
    #[cold]
    fn leftover<T>(
        &mut self,
        forwards: bool,
        read: impl FnOnce(&Cursor<'t>, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        let (cursor, at) =
            if forwards { (&self.back, self.behind.next()) } else { (&self.front, self.ahead.next_back()) };
        at.map(|at| read(cursor, at)).transpose()
    }

    /// Drops entries from the front without reading them.
    pub fn skip(&mut self, entries: u64) -> Result<()> {
        self.drop_entries(true, entries)
    }

    /// Drops entries from the back without reading them.
    pub fn skip_back(&mut self, entries: u64) -> Result<()> {
        self.drop_entries(false, entries)
    }

    fn drop_entries(&mut self, forwards: bool, entries: u64) -> Result<()> {
        let drop_from = |stretch: &mut Stretch, entries: u64| {
            let dropped = entries.min(stretch.len() as u64) as usize;
            *stretch = if forwards {
                stretch.start + dropped..stretch.end
            } else {
                stretch.start..stretch.end - dropped
            };
            entries - dropped as u64
        };
        let entries = drop_from(if forwards { &mut self.ahead } else { &mut self.behind }, entries);
        if entries == 0 {
            return Ok(());
        }
        self.len()?;
        let (rank, between) = (self.rank()?, entries.min(self.remaining));
        self.remaining -= between;
        drop_from(if forwards { &mut self.behind } else { &mut self.ahead }, entries - between);
        if forwards {
            self.front.seek_rank_gap(rank + between)
        } else {
            self.back.seek_rank_gap(rank + self.remaining)
        }
    }

    /// The next duplicates that lie together: their block, and their places in it. Only for a range that is
    /// read in no other way.
    #[inline]
    pub fn next_block(&mut self) -> Result<Option<(DuplicateBlock<'t>, Stretch)>> {
        Ok(self.advance(Counted::Front)?.then(|| (self.front.duplicates(), std::mem::take(&mut self.ahead))))
    }

    /// Follows [`next_block`](Self::next_block).
    pub(super) fn key_of_block(&self) -> Result<&'t [u8]> {
        self.front.nearby_key(0)
    }
}
