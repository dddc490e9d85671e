//! [`WriteState`], and the checks that every call on a write transaction begins with.

use std::ffi::c_uint;
use std::sync::Arc;

use mdbx_store::raw::{Put, TableId};

use super::cursors::{CursorId, Cursors, Parked};
use super::open_tables::OpenTables;
use super::returned_values::ReturnedValues;
use super::shared_writer::SharedWriter;
use crate::abi::*;
use crate::code::{BAD_TXN, NOT_FOUND, Result, require};
use crate::env::EnvState;
use crate::handles::{MAIN, Owner};
use crate::listing;
use crate::table::TableProperties;

/// Every call acts on the innermost transaction. Once that has ended, all this serves the next.
pub struct WriteState<'e> {
    pub(super) env: &'e EnvState,
    pub(super) tables: OpenTables<'e>,
    pub(super) cursors: Cursors,
    pub(super) stored_quota: Option<u64>,
    pub(super) is_deferred: bool,
    pub(super) has_failed: bool,
    /// A pointer into a changed page may have been given out, and so may come back as an argument.
    pub has_lent: bool,
    pub(super) returned: ReturnedValues,
    /// Counts calls that have changed entries, so that a child which made none can commit without a flush.
    pub(super) changes: u64,
    /// The value of `changes` when each nested transaction began.
    pub(super) changes_before: Vec<u64>,
    /// Room for copies of such arguments.
    pub scratch: Vec<u8>,
    pub(super) deleted_key: Vec<u8>,
    pub(super) fast_put: Option<FastPut>,
    /// There is none while the transaction has failed, or has readers.
    pub(super) range_delete: Option<RangeDelete>,
    /// A copy of the entry that a range delete has come to.
    pub(super) current_copy: Vec<u8>,
}

impl<'e> WriteState<'e> {
    pub fn new(env: &'e EnvState) -> Result<WriteState<'e>> {
        Ok(WriteState {
            env,
            tables: OpenTables::new(env.database()?),
            cursors: Cursors::default(),
            stored_quota: None,
            is_deferred: false,
            has_failed: false,
            has_lent: false,
            returned: ReturnedValues::default(),
            changes: 0,
            changes_before: Vec::new(),
            scratch: Vec::new(),
            deleted_key: Vec::new(),
            fast_put: None,
            range_delete: None,
            current_copy: Vec::new(),
        })
    }

    pub fn shared_writer(&self) -> &Arc<SharedWriter> {
        &self.tables.shared_writer
    }

    /// Whether a change may be followed by a flush, even if it adds no dirty page.
    #[inline]
    pub fn may_flush(&self) -> bool {
        self.tables.writer().may_flush()
    }

    pub fn owner(&self) -> Owner {
        self.tables.owner()
    }

    pub fn txn(&self) -> &mdbx_store::Txn {
        self.tables.writer().txn()
    }

    /// Like [`txn`](Self::txn), for a caller that has not [checked](Self::check) the transaction.
    pub fn txn_unless_abandoned(&self) -> Result<&mdbx_store::Txn> {
        require(self.tables.is_running(), BAD_TXN).map(|()| self.txn())
    }

    /// Returns whether another writer waits for this one to end.
    pub fn is_in_the_way(&self) -> bool {
        self.tables.writer().is_in_the_way()
    }

    /// Comes before every call that reads or changes a table.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn check(&mut self) -> Result {
        require(!self.has_failed && !self.tables.shared_writer.has_readers(), BAD_TXN)?;
        self.fast_put = None;
        if self.range_delete.is_some() { self.end_range_delete() } else { Ok(()) }
    }

    pub(super) fn fail(&mut self) {
        (self.has_failed, self.range_delete) = (true, None);
    }

    /// Runs work that the caller was told is done already.
    pub(super) fn fail_unless(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result {
        self.has_failed = true;
        work(self).map(|()| self.has_failed = false)
    }

    /// Runs a change.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check()?;
        self.change_after_check(change)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn change_after_check<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // It stays set if the change panics.
        self.has_failed = true;
        let result = change(self);
        self.has_failed = matches!(result, Err(code) if code.fails_transaction());
        result
    }

    #[inline]
    pub fn properties(&mut self, dbi: MDB_dbi) -> Result<TableProperties> {
        Ok(self.tables.bound(dbi)?.properties)
    }

    #[inline]
    pub fn get(&mut self, dbi: MDB_dbi, key: &[u8]) -> Result<MDB_val> {
        self.has_lent = true;
        let (table, properties) = self.tables.read(dbi)?;
        properties.check_search(key)?;
        if let Some(value) = table.get(key)? {
            self.returned.note(value);
            return Ok(MDB_val::of(value));
        }
        require(self.tables.is_name(dbi, key)?, NOT_FOUND)?;
        listing::value_of(self.tables.lend(MAIN)?.1, key).map(MDB_val::of)
    }

    /// Removes the entries that are pending. If that fails, so does the transaction.
    #[inline(never)]
    pub(super) fn end_range_delete(&mut self) -> Result {
        let Some(RangeDelete { cursor, table, pending: count @ 1.., first, .. }) = self.range_delete.take()
        else {
            return Ok(());
        };
        if let Some(id) = cursor {
            let cursor = self.cursors.get(id);
            cursor.set_parked(Parked { rank: Some(first), flags: cursor.flags() });
        }
        self.fail_unless(|writing| Ok(writing.tables.writer_mut().edit(table).remove_ranks(first, count)?))
    }

    /// The cursor is about to be closed.
    #[inline]
    pub(super) fn detach_from_range_delete(&mut self, id: CursorId) {
        self.range_delete
            .iter_mut()
            .for_each(|range_delete| _ = range_delete.cursor.take_if(|cursor| *cursor == id));
    }
}

/// What the last call found out, if it was a plain put. [Any other call](WriteState::check) discards it.
///
/// So the table is open, has no comparator and lists no names, no other cursor has a place in it, and no pointer
/// into its pages has been given out.
#[derive(Clone, Copy)]
pub(super) struct FastPut {
    pub dbi: MDB_dbi,
    pub cursor: Option<CursorId>,
    pub flags: c_uint,
    pub table: TableId,
    pub mode: Put,
    pub max_value: usize,
    /// The version of the table handles, which other threads may change.
    pub version: u64,
}

/// Adjacent entries that one cursor is deleting. That is on the entry after them.
pub(super) struct RangeDelete {
    /// `None` once it is closed.
    pub cursor: Option<CursorId>,
    pub table: TableId,
    /// Those that were removed at once.
    pub removed: u32,
    /// Those that are still in the table, and the rank of the first.
    pub pending: u64,
    pub first: u64,
}
