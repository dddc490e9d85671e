//! `mdb_del` and `mdb_cursor_del`.

use super::cursors::{CursorId, Parked, Removed};
use super::state::WriteState;
use crate::abi::MDB_dbi;
use crate::code::{INCOMPATIBLE, INVALID_ARGUMENT, NOT_FOUND, Result, require};
use crate::cursor_flags::{CursorFlags, Removal};
use crate::lmdb_cursor::LmdbCursor;

impl WriteState<'_> {
    /// Deletes one duplicate, or else the key. A table without duplicates ignores `value`.
    pub fn delete(&mut self, dbi: MDB_dbi, key: &[u8], value: Option<&[u8]>) -> Result {
        let properties = self.properties(dbi)?;
        properties.check_search(key).and(properties.check_change())?;
        require(!self.tables.is_name(dbi, key)?, INCOMPATIBLE)?;
        let value = value.filter(|_| properties.has_duplicates);
        if !self.prepare(dbi, None)? {
            require(self.tables.edit(dbi)?.remove(key, value)?, NOT_FOUND)?;
            return self.flush_if_due();
        }
        self.with_cursor(dbi, |this, id| {
            this.move_cursor(id, |lmdb_cursor| match value {
                Some(value) => lmdb_cursor.find_value(key, value, true),
                None => lmdb_cursor.find(key),
            })?;
            this.delete_at(id, value.is_none()).map(drop)
        })?;
        self.flush_if_due()
    }

    /// Deletes the entry at a cursor, or with `whole_key` all duplicates of its key. Returns whether a
    /// [range delete](super::range_delete) could go on from there: the cursor is alone in it, and on the next of its own entries.
    pub(super) fn delete_at(&mut self, id: CursorId, whole_key: bool) -> Result<bool> {
        let dbi = self.cursors.get(id).dbi;
        let has_others = self.prepare(dbi, Some(id))?;
        let (cursor, key) = (self.cursors.get(id), &mut self.deleted_key);
        let lmdb_cursor = cursor.lmdb_cursor(&mut self.tables)?;
        lmdb_cursor.properties.check_change()?;
        let whole_key = whole_key && lmdb_cursor.properties.has_duplicates;
        require(lmdb_cursor.at.own.is_placed(), INVALID_ARGUMENT)?;
        require(!lmdb_cursor.at.is_on_listed(), INCOMPATIBLE)?;
        let (current, flags) = (lmdb_cursor.at.key().ok_or(NOT_FOUND)?, lmdb_cursor.flags);
        if !whole_key {
            lmdb_cursor.check_on_value()?;
        }
        if lmdb_cursor.properties.has_duplicates {
            current.clone_into(key);
        }
        let count = if whole_key {
            lmdb_cursor.end_of_key(true).and_then(|()| lmdb_cursor.count_values())?
        } else {
            1
        };
        let needs_rank = whole_key || lmdb_cursor.at.has_listed();
        let first = if needs_rank || has_others { lmdb_cursor.at.rank()? } else { 0 };

        let table = self.tables.id(dbi)?;
        let mut editor = self.tables.writer_mut().edit(table);
        match whole_key {
            true => editor.remove_ranks(first, count)?,
            false => editor.remove_current(cursor.for_change()).map(drop)?,
        }
        if needs_rank {
            cursor.set_parked(Parked { rank: Some(first), flags });
        }
        let lmdb_cursor = cursor.lmdb_cursor(&mut self.tables)?;
        if !needs_rank {
            lmdb_cursor.at.advance()?;
        }
        let removal = settle(lmdb_cursor, key)?;
        lmdb_cursor.flags = match removal {
            Removal::OnlyKey => flags.only(CursorFlags::KEY_GONE) | CursorFlags::EMPTIED,
            _ => flags.after(removal),
        };
        let is_on_next =
            lmdb_cursor.at.own.key().is_some() && !lmdb_cursor.flags.has(CursorFlags::OFF_VALUES);
        if has_others {
            let left = lmdb_cursor.at.len();
            self.cursors.note_removal(dbi, Some(id), Removed { first, count, left, removal });
        }
        Ok(is_on_next && !has_others && !needs_rank)
    }
}

/// Takes a cursor from the entry after the deleted ones to where LMDB leaves it, and returns what they were.
fn settle(lmdb_cursor: &mut LmdbCursor<'_>, key: &[u8]) -> Result<Removal> {
    // All entries of a key have the same bytes for it.
    let is_on_key = |lmdb_cursor: &LmdbCursor<'_>| lmdb_cursor.at.key() == Some(key);
    Ok(if lmdb_cursor.at.len() == 0 {
        lmdb_cursor.at.unplace();
        Removal::OnlyKey
    } else if lmdb_cursor.properties.has_duplicates && is_on_key(lmdb_cursor) {
        Removal::Value
    } else if lmdb_cursor.properties.has_duplicates && lmdb_cursor.back_to_key(is_on_key)? {
        Removal::LastValue
    } else if lmdb_cursor.at.key().is_none() {
        Removal::LastKey
    } else if lmdb_cursor.has_several()? {
        Removal::KeyBeforeSeveral
    } else {
        Removal::Key
    })
}
