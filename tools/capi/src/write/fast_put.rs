//! The put fast path. A plain put that follows another, with the same table, cursor and flags, skips the checks
//! whose answers cannot have changed. It appends to the last leaf without a search if its key is above all others.
//!
//! Bulk loads are why it exists. Without it, loading and committing 100,000 entries of 108 bytes takes 35% more
//! instructions through `mdb_put` in key order, 66% more through a cursor with `MDB_APPEND`, and 5% more in random
//! order.

use std::ffi::c_uint;

use super::cursors::CursorId;
use super::state::{FastPut, WriteState};
use crate::abi::MDB_dbi;
use crate::code::{Code, Result};

impl WriteState<'_> {
    /// Returns `None`, and does nothing, unless this put is like the last.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_fast_put(
        &mut self,
        (dbi, cursor): (MDB_dbi, Option<CursorId>),
        key: &[u8],
        value: &[u8],
        flags: c_uint,
    ) -> Option<Result> {
        let (fast_put, database) = (self.fast_put.as_ref()?, self.tables.database);
        let is_alike = fast_put.dbi == dbi && fast_put.cursor == cursor && fast_put.flags == flags;
        let fits = (1..=database.max_key).contains(&key.len()) && value.len() <= fast_put.max_value;
        if !(is_alike && fits && fast_put.version == database.handles.version()) {
            return None;
        }
        let (table, mode, writer) = (fast_put.table, fast_put.mode, self.tables.writer_mut());
        let mut cursor = cursor.map(|id| self.cursors.get(id));
        if !writer.try_push(table, cursor.as_mut().map(|cursor| cursor.for_change()), key, value) {
            return self.fast_put_with_search(key, value);
        }
        let followed = cursor.map_or(Ok(()), |cursor| cursor.follow_push(&mut self.tables, mode));
        Some(followed.map_err(|code| self.end_fast_put(code)))
    }

    #[inline(never)]
    fn fast_put_with_search(&mut self, key: &[u8], value: &[u8]) -> Option<Result> {
        let FastPut { table, cursor, mode, .. } = self.fast_put.filter(|_| !self.may_flush())?;
        Some(self.put_plainly(table, cursor, key, value, mode).map_err(|code| self.end_fast_put(code)))
    }

    #[cold]
    fn end_fast_put(&mut self, code: Code) -> Code {
        self.fast_put = None;
        if code.fails_transaction() {
            self.fail();
        }
        code
    }
}
