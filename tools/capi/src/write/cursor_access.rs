//! Opening, moving and closing the cursors of a write transaction, and [parking](super::cursors) them before a change.

use super::cursors::CursorId;
use super::state::WriteState;
use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::lmdb_cursor::LmdbCursor;

impl WriteState<'_> {
    pub fn open_cursor(&mut self, dbi: MDB_dbi) -> Result<CursorId> {
        self.cursors.open(&mut self.tables, dbi)
    }

    pub fn close_cursor(&mut self, id: CursorId) {
        self.detach_from_range_delete(id);
        self.cursors.close(id);
    }

    /// Runs `work` with a cursor of its own.
    pub(super) fn with_cursor<T>(
        &mut self,
        dbi: MDB_dbi,
        work: impl FnOnce(&mut Self, CursorId) -> Result<T>,
    ) -> Result<T> {
        let id = self.open_cursor(dbi)?;
        let result = work(self, id);
        self.close_cursor(id);
        result
    }

    /// Moves a cursor. It stays where `work` leaves it, even after an error.
    #[inline]
    pub(super) fn move_cursor<T>(
        &mut self,
        id: CursorId,
        work: impl FnOnce(&mut LmdbCursor<'_>) -> Result<T>,
    ) -> Result<T> {
        work(self.cursors.get(id).lmdb_cursor(&mut self.tables)?)
    }

    /// A cursor for the caller's own moves. What it gives lasts until the next change.
    #[inline]
    pub fn lend_cursor(&mut self, id: CursorId) -> Result<&mut LmdbCursor<'static>> {
        self.check()?;
        self.has_lent = true;
        self.cursors.get(id).lmdb_cursor(&mut self.tables)
    }

    pub(super) fn park_all(&mut self) -> Result {
        self.cursors.park_all(&mut self.tables)
    }

    /// Comes before every change to a table. Returns whether it has other cursors to keep in place.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn prepare(&mut self, dbi: MDB_dbi, except: Option<CursorId>) -> Result<bool> {
        if self.cursors.has_only(dbi, except) { Ok(false) } else { self.park_others(dbi, except) }
    }

    #[inline(never)]
    fn park_others(&mut self, dbi: MDB_dbi, except: Option<CursorId>) -> Result<bool> {
        self.cursors
            .others(dbi, except)
            .try_fold(false, |_, cursor| cursor.park(&mut self.tables).map(|()| true))
    }
}
