//! Plain puts that follow one another. All but the first skip the checks whose answers cannot have changed.

use std::ffi::c_uint;

use super::cursors::CursorId;
use super::state::{Lane, Writing};
use crate::abi::MDB_dbi;
use crate::code::{Code, Result};

impl Writing<'_> {
    /// Gives `None`, and does nothing, unless this put is like the last.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn put_in_lane(
        &mut self,
        (dbi, cursor): (MDB_dbi, Option<CursorId>),
        key: &[u8],
        value: &[u8],
        flags: c_uint,
    ) -> Option<Result> {
        let (lane, database) = (self.lane.as_ref()?, self.tables.database);
        let is_alike = lane.dbi == dbi && lane.cursor == cursor && lane.flags == flags;
        let fits = (1..=database.max_key).contains(&key.len()) && value.len() <= lane.max_value;
        if !(is_alike && fits && lane.version == database.handles.version()) {
            return None;
        }
        let (table, mode, writer) = (lane.table, lane.mode, self.tables.writer_mut());
        let mut cursor = cursor.map(|id| self.cursors.get(id));
        if !writer.try_push(table, cursor.as_mut().map(|cursor| cursor.for_change()), key, value) {
            return self.search_in_lane(key, value);
        }
        let followed = cursor.map_or(Ok(()), |cursor| cursor.follow_push(&mut self.tables, mode));
        Some(followed.map_err(|code| self.leave_lane(code)))
    }

    #[inline(never)]
    fn search_in_lane(&mut self, key: &[u8], value: &[u8]) -> Option<Result> {
        let Lane { table, cursor, mode, .. } = self.lane.filter(|_| !self.may_flush())?;
        Some(self.put_plainly(table, cursor, key, value, mode).map_err(|code| self.leave_lane(code)))
    }

    #[cold]
    fn leave_lane(&mut self, code: Code) -> Code {
        self.lane = None;
        if code.fails_transaction() {
            self.fail();
        }
        code
    }
}
