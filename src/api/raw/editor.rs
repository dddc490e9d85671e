//! Changes to one table, by key or at a cursor.

use std::ops::{Deref, DerefMut};

use super::{Cursor, Layout, Put};
use crate::error::Result;
use crate::tree::{Point, Position, Value};
use crate::txn;

/// A change ends the place of every cursor of the table but the one that it is given. That one must be
/// [rebound](Cursor::rebind) before it moves again.
pub struct Editor<'w>(pub(super) txn::Editor<'w>);

impl Editor<'_> {
    /// Stores an entry, goes to it or to the equal one that was left, and returns whether it is new.
    #[inline]
    pub fn put_and_go(
        &mut self,
        cursor: &mut Cursor<'_>,
        key: &[u8],
        value: &[u8],
        mode: Put,
    ) -> Result<bool> {
        self.0.put_and_go(cursor.0.at(), key, Value::Bytes(value), mode)
    }

    /// Adds a duplicate and takes any cursor to it, unless its key has one that is not below it. Returns `None` if it
    /// did not, and otherwise whether the key is known to have other duplicates.
    pub fn append_value(
        &mut self,
        cursor: Option<&mut Cursor<'_>>,
        key: &[u8],
        value: &[u8],
    ) -> Result<Option<bool>> {
        match cursor {
            Some(cursor) => self.0.append_value(cursor.0.at(), key, value),
            None => self.0.append_value(&mut Position::default(), key, value),
        }
    }

    /// Like [`put_and_go`](Self::put_and_go) with `len` zeros, in a table without duplicates.
    pub fn reserve_and_go(
        &mut self,
        cursor: &mut Cursor<'_>,
        key: &[u8],
        len: usize,
        mode: Put,
    ) -> Result<bool> {
        self.0.put_and_go(cursor.0.at(), key, Value::Zeros(len), mode)
    }

    /// The value that was just stored through `cursor`, in a table without duplicates.
    pub fn value_mut(&mut self, cursor: &Cursor<'_>) -> Result<&mut [u8]> {
        self.0.value_mut(cursor.0.position().path())
    }

    /// Replaces the value at `cursor`, which is on an entry of `key`. A duplicate must keep its place.
    pub fn replace_current(&mut self, cursor: &mut Cursor<'_>, key: &[u8], value: &[u8]) -> Result<()> {
        self.0.prepare_at(cursor.0.at())?;
        self.0.replace_at(cursor.0.at(), key, Value::Bytes(value))
    }

    /// Removes the entry at `cursor`, which is left in the gap, and returns whether there was one.
    #[inline]
    pub fn remove_current(&mut self, cursor: &mut Cursor<'_>) -> Result<bool> {
        self.0.remove_current(cursor.0.at())
    }

    /// Removes one duplicate, or else a key with all its values, and returns whether it existed.
    #[inline]
    pub fn remove(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<bool> {
        match value {
            Some(value) => self.0.remove(Point::before_value(key, value)),
            None => self.0.remove_key(key),
        }
    }

    /// Removes `count` entries from the one at `rank` on. It calls no comparator.
    pub fn remove_ranks(&mut self, rank: u64, count: u64) -> Result<()> {
        debug_assert!(count > 0 && rank + count <= self.0.len());
        self.0.tree()?;
        self.0.remove_ranks(rank, count)
    }

    /// Changes the layout. An empty table can take any, and one of a single leaf can take whole separators.
    /// One with whole separators can take the names of custom orders.
    pub fn set_layout(&mut self, layout: Layout) {
        self.0.relabel(layout);
    }
}

impl<'w> Deref for Editor<'w> {
    type Target = txn::Editor<'w>;

    #[inline]
    fn deref(&self) -> &txn::Editor<'w> {
        &self.0
    }
}

impl<'w> DerefMut for Editor<'w> {
    #[inline]
    fn deref_mut(&mut self) -> &mut txn::Editor<'w> {
        &mut self.0
    }
}
