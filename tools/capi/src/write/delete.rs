//! `mdb_del` and `mdb_cursor_del`.

use super::cursors::{CursorId, Parked, Removed};
use super::state::Writing;
use crate::abi::MDB_dbi;
use crate::code::{INCOMPATIBLE, INVALID_ARGUMENT, NOT_FOUND, Result, require};
use crate::mark::{Mark, Removal};
use crate::walker::Walker;

impl Writing<'_> {
    /// Deletes one duplicate, or else the key. A table without duplicates ignores `value`.
    pub fn delete(&mut self, dbi: MDB_dbi, key: &[u8], value: Option<&[u8]>) -> Result {
        let traits = self.traits(dbi)?;
        traits.check_search(key).and(traits.check_change())?;
        require(!self.tables.is_name(dbi, key)?, INCOMPATIBLE)?;
        let value = value.filter(|_| traits.has_duplicates);
        if !self.prepare(dbi, None)? {
            require(self.tables.edit(dbi)?.remove(key, value)?, NOT_FOUND)?;
            return self.flush_if_due();
        }
        self.with_cursor(dbi, |this, id| {
            this.walk(id, |walker| match value {
                Some(value) => walker.find_value(key, value, true),
                None => walker.find(key),
            })?;
            this.delete_at(id, value.is_none()).map(drop)
        })?;
        self.flush_if_due()
    }

    /// Deletes the entry at a cursor, or with `whole_key` all duplicates of its key. Returns whether a
    /// [sweep](super::sweep) could go on from there: the cursor is alone in it, and on the next of its own entries.
    pub(super) fn delete_at(&mut self, id: CursorId, whole_key: bool) -> Result<bool> {
        let dbi = self.cursors.get(id).dbi;
        let has_others = self.prepare(dbi, Some(id))?;
        let (cursor, key) = (self.cursors.get(id), &mut self.deleted_key);
        let walker = cursor.walker(&mut self.tables)?;
        walker.traits.check_change()?;
        let whole_key = whole_key && walker.traits.has_duplicates;
        require(walker.at.own.is_placed(), INVALID_ARGUMENT)?;
        require(!walker.at.is_on_listed(), INCOMPATIBLE)?;
        let (current, mark) = (walker.at.key().ok_or(NOT_FOUND)?, walker.mark);
        if !whole_key {
            walker.check_on_value()?;
        }
        if walker.traits.has_duplicates {
            current.clone_into(key);
        }
        let count =
            if whole_key { walker.end_of_key(true).and_then(|()| walker.count_values())? } else { 1 };
        let needs_rank = whole_key || walker.at.has_listed();
        let first = if needs_rank || has_others { walker.at.rank()? } else { 0 };

        let table = self.tables.id(dbi)?;
        let mut editor = self.tables.writer_mut().edit(table);
        match whole_key {
            true => editor.remove_ranks(first, count)?,
            false => editor.remove_current(cursor.for_change()).map(drop)?,
        }
        if needs_rank {
            cursor.set_parked(Parked { rank: Some(first), mark });
        }
        let walker = cursor.walker(&mut self.tables)?;
        if !needs_rank {
            walker.at.advance()?;
        }
        let removal = settle(walker, key)?;
        walker.mark = match removal {
            Removal::OnlyKey => mark.only(Mark::KEY_GONE) | Mark::EMPTIED,
            _ => mark.after(removal),
        };
        let is_on_next = walker.at.own.key().is_some() && !walker.mark.has(Mark::OFF_VALUES);
        if has_others {
            let left = walker.at.len();
            self.cursors.note_removal(dbi, Some(id), Removed { first, count, left, removal });
        }
        Ok(is_on_next && !has_others && !needs_rank)
    }
}

/// Takes a cursor from the entry after the deleted ones to where LMDB leaves it, and returns what they were.
fn settle(walker: &mut Walker<'_>, key: &[u8]) -> Result<Removal> {
    // All entries of a key have the same bytes for it.
    let is_on_key = |walker: &Walker<'_>| walker.at.key() == Some(key);
    Ok(if walker.at.len() == 0 {
        walker.at.unplace();
        Removal::OnlyKey
    } else if walker.traits.has_duplicates && is_on_key(walker) {
        Removal::Value
    } else if walker.traits.has_duplicates && walker.back_to_key(is_on_key)? {
        Removal::LastValue
    } else if walker.at.key().is_none() {
        Removal::LastKey
    } else if walker.has_several()? {
        Removal::KeyBeforeSeveral
    } else {
        Removal::Key
    })
}
