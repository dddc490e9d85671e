//! Deleting adjacent entries through a cursor, at the cost of the engine's range delete.
//!
//! LMDB has no such call, so programs delete an entry, step to the next, and so on. Once the only cursor of a table
//! has done that a few times, each further delete just steps over its entry. The pending entries are removed together
//! before any other call sees the table. Without this, deleting 100,000 adjacent entries and committing takes 5.5
//! times as many instructions.
//!
//! The call that removes them may be a read, which must leave valid the key and value that the cursor returned last.
//! So the cursor returns copies while entries are pending.

use std::ffi::c_uint;

use super::cursors::CursorId;
use super::state::{RangeDelete, WriteState};
use crate::code::Result;
use crate::cursor_flags::Removal;

/// Removing by rank takes three descents, which a shorter range would not repay.
const DELETED_SINGLY: u32 = 3;

impl WriteState<'_> {
    /// Deletes the entry at a cursor, or with `whole_key` all duplicates of its key.
    #[inline]
    pub fn delete_current(&mut self, id: CursorId, whole_key: bool) -> Result {
        let mut removed = 0;
        if let Some(range_delete) =
            self.range_delete.as_ref().filter(|range_delete| range_delete.cursor == Some(id) && !whole_key)
        {
            if range_delete.removed < DELETED_SINGLY {
                removed = range_delete.removed;
            } else if self.defer_delete(id).inspect_err(|_| self.fail())? {
                return Ok(());
            }
        }
        let table = self.change(|writing| {
            let (can_go_on, dbi) = (writing.delete_at(id, whole_key)?, writing.cursors.get(id).dbi);
            writing.flush_if_due()?;
            can_go_on.then(|| writing.tables.id(dbi)).transpose()
        })?;
        self.range_delete = table.map(|table| RangeDelete {
            cursor: Some(id),
            table,
            removed: removed + 1,
            pending: 0,
            first: 0,
        });
        Ok(())
    }

    /// Adds the cursor's entry to the pending ones, unless it is the last of its table or of its key's duplicates.
    #[inline]
    fn defer_delete(&mut self, id: CursorId) -> Result<bool> {
        let Some(range_delete) = &mut self.range_delete else { return Ok(false) };
        let lmdb_cursor = self.cursors.get(id).lmdb_cursor(&mut self.tables)?;
        let (own, has_duplicates) = (&mut lmdb_cursor.at.own, lmdb_cursor.properties.has_duplicates);
        if own.step_nearby(true).is_none() && !if has_duplicates { own.next_value() } else { own.next() }? {
            return Ok(own.prev().map(|_| false)?);
        }
        if range_delete.pending == 0 {
            range_delete.first = own.rank()?.saturating_sub(1);
        }
        range_delete.pending += 1;
        lmdb_cursor.flags =
            lmdb_cursor.flags.after(if has_duplicates { Removal::Value } else { Removal::Key });
        Ok(true)
    }

    /// Answers an operation that leaves the deleting cursor where it is. Returns the key, and the value if wanted.
    #[inline]
    pub fn get_in_range_delete(
        &mut self,
        id: CursorId,
        op: c_uint,
        wants_value: bool,
    ) -> Result<Option<[&[u8]; 2]>> {
        let Some(range_delete) =
            self.range_delete.as_ref().filter(|range_delete| range_delete.cursor == Some(id))
        else {
            return Ok(None);
        };
        let lmdb_cursor = self.cursors.get(id).lmdb_cursor(&mut self.tables)?;
        let Some(key) = lmdb_cursor.at.own.key().filter(|_| lmdb_cursor.flags.stay(op, wants_value)) else {
            return Ok(None);
        };
        self.has_lent = true;
        let value = if wants_value { lmdb_cursor.at.own.value()? } else { &[] };
        if range_delete.pending == 0 {
            return Ok(Some([key, value]));
        }
        // A value that does not fit a leaf has pages of its own, which stay. The room for the rest must not
        // move either, since the same entry can be asked for twice.
        let (copy, page_size) = (&mut self.current_copy, self.tables.database.page_size);
        let is_large = key.len() + value.len() > page_size;
        copy.clear();
        copy.reserve(page_size);
        copy.extend_from_slice(key);
        copy.extend_from_slice(if is_large { &[] } else { value });
        let (key, copied) = copy.split_at(key.len());
        Ok(Some([key, if is_large { value } else { copied }]))
    }
}
