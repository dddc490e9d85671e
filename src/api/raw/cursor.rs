//! A cursor that can be carried from one version of its table to the next.

use std::ops::{Deref, DerefMut};

use super::Table;
use crate::error::Result;
use crate::tree::{self, Point};

/// It is unplaced, on an entry, or in a gap between entries. Each move tells whether it ended on an entry.
///
/// A move that takes `search` passes each leaf of a key unless that is set. It never calls a custom comparator.
#[derive(Clone)]
pub struct Cursor<'t>(pub(super) tree::Cursor<'t>);

impl<'t> Cursor<'t> {
    /// Its table.
    #[inline]
    pub fn table(&self) -> Table<'t> {
        Table(*self.0.tree())
    }

    /// Goes on in `table`. Its place holds if the table was changed only through it, and not flushed.
    #[inline]
    pub fn rebind(&mut self, table: Table<'t>) -> Result<()> {
        self.0.rebind(table.0)
    }

    /// Whether it is on an entry or in a gap.
    #[inline]
    pub fn is_placed(&self) -> bool {
        self.0.position().is_placed()
    }

    /// Goes to the gap before a key, or before one of its duplicates, whether or not that exists.
    #[inline]
    pub fn go_before(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.0.seek_gap(value.map_or(Point::before(key), |value| Point::before_value(key, value))).map(drop)
    }

    /// Goes to the gap after all values of a key.
    #[inline]
    pub fn go_after(&mut self, key: &[u8]) -> Result<()> {
        self.0.seek_gap(Point::after(key)).map(drop)
    }

    /// Goes to the first entry of the next key.
    #[inline]
    pub fn next_key(&mut self, search: bool) -> Result<bool> {
        if search && self.has_comparator() { self.other_key_by_rank(true) } else { self.0.next_key(search) }
    }

    /// Goes to the last entry of the previous key.
    #[inline]
    pub fn prev_key(&mut self, search: bool) -> Result<bool> {
        if search && self.has_comparator() { self.other_key_by_rank(false) } else { self.0.prev_key(search) }
    }

    #[inline]
    fn has_comparator(&self) -> bool {
        self.0.tree().orders().keys.is_custom()
    }

    /// Finds the end of a key that goes on in other leaves by probing ranks, since all its cells hold the same bytes.
    fn other_key_by_rank(&mut self, forwards: bool) -> Result<bool> {
        let step = |cursor: &mut tree::Cursor<'t>| if forwards { cursor.next() } else { cursor.prev() };
        let cursor = &mut self.0;
        let Some(key) = cursor.key().filter(|_| cursor.tree().shape().multi) else { return step(cursor) };
        let mut stride = cursor.duplicates().len() as u64;
        cursor.set_place(if forwards { cursor.duplicates().len() - 1 } else { 0 });
        if !step(cursor)? || cursor.key() != Some(key) {
            return Ok(cursor.key().is_some());
        }
        // The entry at `inside` has the key, and at most `left` more in this direction do.
        let mut inside = cursor.rank()?;
        let mut left = if forwards { cursor.tree().len().saturating_sub(inside + 1) } else { inside };
        while left > 0 {
            let by = stride.min(left.div_ceil(2));
            let probe = if forwards { inside + by } else { inside - by };
            if cursor.nth(probe)? && cursor.key() == Some(key) {
                (inside, left, stride) = (probe, left - by, by * 2);
            } else {
                left = by - 1;
            }
        }
        cursor.nth(inside)?;
        step(cursor)
    }

    /// Goes to the first duplicate of the current key.
    pub fn first_value(&mut self, search: bool) -> Result<bool> {
        match search && self.has_comparator() {
            true => Ok(self.key().is_some() && self.prev_key(true).and_then(|_| self.next())?),
            false => self.0.first_value(search),
        }
    }

    /// Goes to the last duplicate of the current key.
    pub fn last_value(&mut self, search: bool) -> Result<bool> {
        match search && self.has_comparator() {
            true => Ok(self.key().is_some() && self.next_key(true).and_then(|_| self.prev())?),
            false => self.0.last_value(search),
        }
    }

    /// On a duplicate, returns the number of values that its key has.
    pub fn count_values(&self, search: bool) -> Result<u64> {
        let (tree, path) = (self.0.tree(), self.0.position().path());
        let mut count = self.0.duplicates().len() as u64;
        if tree.key_may_continue(path, false)? {
            let mut first = self.clone();
            first.first_value(search)?;
            count +=
                tree.distance(first.position().path(), path)?.saturating_sub(self.0.place_in_block() as u64);
        }
        if tree.key_may_continue(path, true)? {
            let (mut last, later) = (self.clone(), self.0.duplicates().len() - 1 - self.0.place_in_block());
            last.last_value(search)?;
            count += tree.distance(path, last.position().path())?.saturating_sub(later as u64);
        }
        Ok(count)
    }

    /// In a table with duplicates, returns whether it is on a key that has more than one.
    #[inline]
    pub fn has_other_values(&self) -> Result<bool> {
        if self.key().is_none() || self.0.duplicates().len() > 1 {
            return Ok(self.key().is_some());
        }
        // Only the first and the last cell of a leaf can share their key with a cell of another leaf.
        Ok(self.0.is_at_edge_of_leaf() && (self.clone().prev_value()? || self.clone().next_value()?))
    }

    /// On a duplicate, goes to the first of those that share its key and its leaf.
    pub fn first_in_block(&mut self) {
        self.0.set_place(0);
    }

    /// On a duplicate of fixed width, gives all that share its key and its leaf, and goes to the last of them.
    pub fn take_block(&mut self) -> Result<&'t [u8]> {
        let block = self.0.duplicates();
        let (_, values) = block.packed().ok_or_else(|| self.0.malformed())?;
        self.0.set_place(block.len() - 1);
        Ok(values)
    }
}

impl<'t> Deref for Cursor<'t> {
    type Target = tree::Cursor<'t>;

    #[inline]
    fn deref(&self) -> &tree::Cursor<'t> {
        &self.0
    }
}

impl<'t> DerefMut for Cursor<'t> {
    #[inline]
    fn deref_mut(&mut self) -> &mut tree::Cursor<'t> {
        &mut self.0
    }
}
