//! A cursor's moves among the duplicates of a key, and from key to key.

use std::borrow::BorrowMut;

use super::{Cursor, Point, Position};
use crate::error::Result;

impl<P: BorrowMut<Position>> Cursor<'_, P> {
    #[inline]
    fn is_multi(&self) -> bool {
        self.tree().shape.multi
    }

    /// Goes to the next duplicate of the current key, or else to the gap after the last.
    pub fn next_value(&mut self) -> Result<bool> {
        let Some(key) = self.key() else { return Ok(false) };
        let found = self.next()? && self.has_key(key);
        if !found {
            self.leave_backwards();
        }
        Ok(found)
    }

    /// Goes to the previous duplicate of the current key, or else to the gap before the first.
    pub fn prev_value(&mut self) -> Result<bool> {
        let Some(key) = self.key() else { return Ok(false) };
        let found = self.prev()? && self.has_key(key);
        if !found {
            self.leave_forwards();
        }
        Ok(found)
    }

    /// All cells of one key hold the same bytes (invariant 12), so this needs no comparator.
    #[inline]
    fn has_key(&self, key: &[u8]) -> bool {
        self.is_multi() && self.key().is_some_and(|own| std::ptr::eq(key, own) || key == own)
    }

    /// Goes to the first entry of the next key. Without `search`, it passes each leaf of the key's duplicates.
    pub fn next_key(&mut self, search: bool) -> Result<bool> {
        let Some(key) = self.key().filter(|_| self.is_multi()) else { return self.next() };
        loop {
            self.set_place(self.duplicates().len() - 1);
            if !self.next()? || !self.has_key(key) {
                return Ok(self.position().is_on_entry());
            }
            if search {
                return self.seek(Point::after(key));
            }
        }
    }

    /// Goes to the last entry of the previous key.
    pub fn prev_key(&mut self, search: bool) -> Result<bool> {
        let Some(key) = self.key().filter(|_| self.is_multi()) else { return self.prev() };
        loop {
            self.set_place(0);
            if !self.prev()? || !self.has_key(key) {
                return Ok(self.position().is_on_entry());
            }
            if search {
                self.seek_gap(Point::before(key))?;
                return self.prev();
            }
        }
    }

    /// Goes to the first duplicate of the current key.
    pub fn first_value(&mut self, search: bool) -> Result<bool> {
        Ok(self.position().is_on_entry() && self.prev_key(search).and_then(|_| self.next())?)
    }

    /// Goes to the last duplicate of the current key.
    pub fn last_value(&mut self, search: bool) -> Result<bool> {
        Ok(self.position().is_on_entry() && self.next_key(search).and_then(|_| self.prev())?)
    }
}
