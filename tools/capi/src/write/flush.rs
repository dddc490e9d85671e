//! When a transaction that is past its write budget stores its pages early.
//!
//! A flush frees the memory that returned keys and values lie in, and stores reserved room as it is. So the engine
//! never flushes on its own here. A flush comes only in a call that is known to change a table, which ends all loans.
//!
//! Programs also keep an entry of one table while they write to others, which LMDB tolerates. So a flush spares the
//! memory behind each cursor's entry, and behind the last few values that `mdb_get` returned.

use std::ffi::c_uint;

use mdbx_store::raw::LentBuffers;

use super::cursors::CursorId;
use super::put::{Data, Stored};
use super::state::Writing;
use crate::abi::{MDB_RESERVE, MDB_dbi};
use crate::code::Result;

/// The number of values from `mdb_get` that a flush spares.
const RECENT: usize = 16;

#[derive(Default)]
pub(super) struct Loans {
    /// The addresses of the last values that `mdb_get` returned.
    recent: [usize; RECENT],
    next: usize,
    buffers: LentBuffers,
}

impl Loans {
    #[inline]
    pub fn note(&mut self, value: &[u8]) {
        self.recent[self.next % RECENT] = value.as_ptr().addr();
        self.next = self.next.wrapping_add(1);
    }

    /// Follows the end of the transaction.
    #[inline]
    pub fn end(&mut self) {
        self.buffers = LentBuffers::default();
    }
}

impl Writing<'_> {
    /// Stores an entry, and takes the cursor to it if there is one.
    #[inline]
    pub fn put(
        &mut self,
        through: (MDB_dbi, Option<CursorId>),
        key: &[u8],
        data: Data<'_>,
        flags: c_uint,
    ) -> Result<Stored> {
        if let Data::Reserve(len) = data {
            let stored = self.reserve(through, key, len, flags)?;
            self.changes += u64::from(matches!(stored, Stored::Reserved(_)));
            return Ok(stored);
        }
        // A put of a duplicate that exists succeeds too, so only new dirty pages prove a change. Opening the table would
        // count as some.
        self.tables.id(through.0)?;
        let before = self.tables.writer().dirty_bytes();
        let stored = self.put_unflushed(through, key, data, flags)?;
        if self.tables.writer().dirty_bytes() > before {
            self.flush_if_due()?;
        }
        Ok(stored)
    }

    /// The room must outlast the call, so a flush has to come first. An empty value is put before that, to find out
    /// whether the call is refused.
    fn reserve(
        &mut self,
        through @ (dbi, _): (MDB_dbi, Option<CursorId>),
        key: &[u8],
        len: usize,
        flags: c_uint,
    ) -> Result<Stored> {
        if !self.is_flush_due() || len > u32::MAX as usize {
            return self.put_unflushed(through, key, Data::Reserve(len), flags);
        }
        if let kept @ Stored::Kept(_) = self.put_unflushed(through, key, Data::Reserve(0), flags)? {
            return Ok(kept);
        }
        self.flush()
            .and_then(|()| self.put_unflushed((dbi, None), key, Data::Reserve(len), MDB_RESERVE))
            .inspect_err(
                // The empty value must not be committed.
                |_| self.tables.writer_mut().poison(),
            )
    }

    #[inline]
    fn is_flush_due(&mut self) -> bool {
        self.may_flush() && self.tables.writer_mut().is_flush_due()
    }

    /// Follows a call that has changed a table.
    #[inline]
    pub(super) fn flush_if_due(&mut self) -> Result {
        self.changes += 1;
        if self.is_flush_due() { self.flush() } else { Ok(()) }
    }

    /// Follows the creation of a table. Even empty tables fill the budget if there are enough of them.
    pub(super) fn flush_if_many_tables(&mut self) -> Result {
        let is_due = self.is_flush_due() && self.tables.writer_mut().has_closable_tables();
        if is_due { self.flush() } else { Ok(()) }
    }

    /// Writes out the dirty pages, and closes idle tables. No `TableId` may be kept across this call.
    #[cold]
    fn flush(&mut self) -> Result {
        self.lane = None;
        let mut lent = self.cursors.lent_addresses(&mut self.tables);
        lent.extend(self.loans.recent);
        self.park_all()?;
        self.tables.writer_mut().flush(lent, &mut self.loans.buffers)?;
        if self.tables.writer_mut().close_idle_tables()? {
            self.tables.forget();
        }
        Ok(())
    }
}
