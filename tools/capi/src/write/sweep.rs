//! Deleting a range through a cursor, at the cost of the engine's range delete.
//!
//! LMDB has no such call, so programs delete an entry, step to the next, and so on. Once a lone cursor has done
//! that a few times, each further delete only steps over its entry. They are all removed together before any other
//! call sees the table.
//!
//! That call may be a read, after which what the cursor gave must still be valid. So meanwhile it gives copies.

use std::ffi::c_uint;

use super::cursors::CursorId;
use super::state::{Sweep, Writing};
use crate::code::Result;
use crate::mark::Removal;

/// Removing by rank takes three descents, which a shorter range would not repay.
const DELETED_SINGLY: u32 = 3;

impl Writing<'_> {
    /// Deletes the entry at a cursor, or with `whole_key` all duplicates of its key.
    #[inline]
    pub fn delete_or_sweep(&mut self, id: CursorId, whole_key: bool) -> Result {
        let mut removed = 0;
        if let Some(sweep) = self.sweep.as_ref().filter(|sweep| sweep.cursor == Some(id) && !whole_key) {
            if sweep.removed < DELETED_SINGLY {
                removed = sweep.removed;
            } else if self.pass_over(id).inspect_err(|_| self.fail())? {
                return Ok(());
            }
        }
        let table = self.change(|writing| {
            let (can_go_on, dbi) = (writing.delete_at(id, whole_key)?, writing.cursors.get(id).dbi);
            writing.flush_if_due()?;
            can_go_on.then(|| writing.tables.id(dbi)).transpose()
        })?;
        self.sweep =
            table.map(|table| Sweep { cursor: Some(id), table, removed: removed + 1, pending: 0, first: 0 });
        Ok(())
    }

    /// Adds the cursor's entry to the pending ones, unless it is the last of its table or of its key's duplicates.
    #[inline]
    fn pass_over(&mut self, id: CursorId) -> Result<bool> {
        let Some(sweep) = &mut self.sweep else { return Ok(false) };
        let walker = self.cursors.get(id).walker(&mut self.tables)?;
        let (own, has_duplicates) = (&mut walker.at.own, walker.traits.has_duplicates);
        if own.step_nearby(true).is_none() && !if has_duplicates { own.next_value() } else { own.next() }? {
            return Ok(own.prev().map(|_| false)?);
        }
        if sweep.pending == 0 {
            sweep.first = own.rank()?.saturating_sub(1);
        }
        sweep.pending += 1;
        walker.mark = walker.mark.after(if has_duplicates { Removal::Value } else { Removal::Key });
        Ok(true)
    }

    /// Answers an operation that leaves the sweeping cursor where it is. Gives the key, and the value if wanted.
    #[inline]
    pub fn get_in_sweep(
        &mut self,
        id: CursorId,
        op: c_uint,
        wants_value: bool,
    ) -> Result<Option<[&[u8]; 2]>> {
        let Some(sweep) = self.sweep.as_ref().filter(|sweep| sweep.cursor == Some(id)) else {
            return Ok(None);
        };
        let walker = self.cursors.get(id).walker(&mut self.tables)?;
        let Some(key) = walker.at.own.key().filter(|_| walker.mark.stay(op, wants_value)) else {
            return Ok(None);
        };
        self.has_lent = true;
        let value = if wants_value { walker.at.own.value()? } else { &[] };
        if sweep.pending == 0 {
            return Ok(Some([key, value]));
        }
        // A value that does not fit a leaf has pages of its own, which stay. The room for the rest must not
        // move either, since the same entry can be asked for twice.
        let (copy, page_size) = (&mut self.swept_to, self.tables.database.page_size);
        let is_large = key.len() + value.len() > page_size;
        copy.clear();
        copy.reserve(page_size);
        copy.extend_from_slice(key);
        copy.extend_from_slice(if is_large { &[] } else { value });
        let (key, copied) = copy.split_at(key.len());
        Ok(Some([key, if is_large { value } else { copied }]))
    }
}
