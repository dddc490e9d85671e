//! A write transaction together with those nested in it.

use std::ops::{Deref, DerefMut};

use super::{Binding, Editor, LentBuffers, Table};
use crate::api::txn::State;
use crate::api::{Env, Txn};
use crate::error::Result;
use crate::store::{Durability, Wait};
use crate::txn;

/// A table that is open for changing. It is valid until the table is removed, a nested transaction aborts, or
/// `close_idle_tables` returns `true`.
#[derive(Clone, Copy, Debug)]
pub struct TableId(usize);

/// Every call acts on the innermost transaction. Dropping it aborts them all.
///
/// It stays within the write budget only if its owner calls [`flush`](Self::flush) when one is due.
#[derive(Debug)]
pub struct Writer(Txn);

impl Writer {
    /// Waits for the writer lock.
    pub fn new(env: &Env) -> Result<Writer> {
        loop {
            if let Some(mut writer) =
                env.with_session(|session| txn::Writer::begin(&session.cache, Wait::Forever))?
            {
                writer.set_flushes_unasked(false);
                return Ok(Writer(Txn(State::Write(writer))));
            }
        }
    }

    #[inline]
    fn inner(&self) -> &txn::Writer {
        let State::Write(writer) = &self.0.0 else { unreachable!("a Writer is made from a writer") };
        writer
    }

    #[inline]
    fn inner_mut(&mut self) -> &mut txn::Writer {
        let State::Write(writer) = &mut self.0.0 else { unreachable!("a Writer is made from a writer") };
        writer
    }

    /// The reading side.
    #[inline]
    pub fn txn(&self) -> &Txn {
        &self.0
    }

    /// Whether a flush may be due. This is quicker than `is_flush_due`.
    #[inline]
    pub fn may_flush(&self) -> bool {
        let resources = self.inner().resources();
        resources.budget.dirty_bytes() > resources.budget.limit()
    }

    /// The memory that changed pages take.
    #[inline]
    pub fn dirty_bytes(&self) -> u64 {
        self.inner().resources().budget.dirty_bytes()
    }

    /// Stores the changed pages, which ends the places of the cursors of every table. Their memory is reused, except
    /// that `buffers` keeps each page or value that holds one of the `lent` addresses.
    pub fn flush(&mut self, lent: Vec<usize>, buffers: &mut LentBuffers) -> Result<()> {
        let connection = self.inner().connection().clone();
        buffers.keep_only(lent);
        connection.resources().buffers.keeping_lent(buffers, || self.inner_mut().flush())
    }

    /// Whether another writer waits for this one to end. That is never so for one that a forked child has inherited.
    pub fn is_in_the_way(&self) -> bool {
        let connection = self.inner().connection();
        !connection.is_inherited() && connection.is_writer_wanted()
    }

    /// Opens a table for changing under a binding's orders, and creates it if need be. `None` is the main table.
    ///
    /// A change in a custom order without its comparator is not refused, and breaks that order.
    pub fn open(&mut self, name: Option<&[u8]>, binding: &Binding) -> Result<TableId> {
        if name.is_some() {
            self.inner_mut().reserve_table()?;
        }
        self.inner_mut().number(name, &binding.0).map(TableId)
    }

    /// An open table, to change.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn edit(&mut self, table: TableId) -> Editor<'_> {
        Editor(self.inner_mut().edit_numbered(table.0))
    }

    /// Stores an entry that is above all others and takes the cursor to it, if that is quick. Returns whether it did.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_push(
        &mut self,
        table: TableId,
        cursor: Option<&mut super::Cursor<'_>>,
        key: &[u8],
        value: &[u8],
    ) -> bool {
        self.inner_mut().try_push_numbered(table.0, cursor.map(|cursor| cursor.0.at()), key, value).is_some()
    }

    /// An open table, to read.
    #[inline]
    pub fn read(&self, table: TableId) -> Result<Table<'_>> {
        self.inner().read_numbered(table.0).map(Table)
    }

    /// The quota, and the bytes that count against it.
    pub fn quota_and_use(&self) -> (Option<u64>, u64) {
        let resources = self.inner().resources();
        (resources.quota.limit(), self.0.connection().page_size().span(resources.quota.used_pages()))
    }

    /// Begins a nested transaction. With `may_flush`, it first flushes if that leaves the child more of the budget.
    pub fn begin_nested(&mut self, may_flush: bool) -> Result<()> {
        let writer = self.inner_mut();
        writer.set_flushes_unasked(may_flush);
        let begun = writer.begin_nested();
        writer.set_flushes_unasked(false);
        begun
    }

    /// Commits the outermost transaction, without those that are still open in it.
    pub fn commit(self, durability: Durability) -> Result<()> {
        let mut writer = self.0.into_writer();
        while writer.depth() > 0 {
            writer.abort_nested();
        }
        writer.set_durability(durability);
        writer.commit()
    }
}

impl Deref for Writer {
    type Target = txn::Writer;

    #[inline]
    fn deref(&self) -> &txn::Writer {
        self.inner()
    }
}

impl DerefMut for Writer {
    #[inline]
    fn deref_mut(&mut self) -> &mut txn::Writer {
        self.inner_mut()
    }
}
