//! When a transaction that is past its write budget writes its dirty pages to the file before the commit.
//!
//! Such a flush frees the memory that returned keys and values lie in, and writes room from `MDB_RESERVE` whether or
//! not the caller has filled it. So the engine never flushes on its own here. A flush comes only in a call that is
//! known to change a table, after which LMDB's contract no longer keeps those pointers valid.
//!
//! Programs also keep an entry of one table while they write to others, which LMDB tolerates. So a flush keeps the
//! memory behind each cursor's entry, and behind the last few values that `mdb_get` returned.

use super::state::WriteState;
use crate::code::Result;

impl WriteState<'_> {
    #[inline]
    pub(super) fn is_flush_due(&mut self) -> bool {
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
    pub(super) fn flush(&mut self) -> Result {
        self.fast_put = None;
        let mut lent = self.cursors.lent_addresses(&mut self.tables);
        lent.extend(self.returned.recent);
        self.park_all()?;
        self.tables.writer_mut().flush(lent, &mut self.returned.buffers)?;
        if self.tables.writer_mut().close_idle_tables()? {
            self.tables.forget();
        }
        Ok(())
    }
}
