//! Closing tables in the middle of a transaction, so that any number of them fit in the write budget.
//!
//! A table that is closed has its dirty pages in the file and its record in the catalog, which also takes over the pages
//! that it retired. Only tables that the running transaction opened are closed. So if that one is nested and aborts,
//! rolling back the catalog undoes all that was done to them.

use super::Writer;
use super::output::Output;
use super::state::Unshared;
use crate::error::Result;

impl Writer {
    /// Lets the transaction close tables. The caller must keep no table's number from one call to the next.
    #[inline]
    pub fn allow_closing_tables(&mut self) {
        self.may_close_tables = true;
    }

    /// Closes tables if they take over a quarter of the budget.
    #[inline]
    pub(super) fn close_tables_if_due(&mut self) -> Result<()> {
        let bytes = self.own.tables.closable_bytes();
        if bytes > 0 && self.may_close_tables && bytes > self.shared.guard.resources().budget.limit() / 4 {
            self.close_tables()?;
        }
        Ok(())
    }

    #[cold]
    fn close_tables(&mut self) -> Result<()> {
        self.shared.check()?;
        let (Unshared { tables, catalog, .. }, shared) = (&mut *self.own, &self.shared);
        tables.all().flush(None, shared)?;
        let pages = shared.change(|| {
            let mut has_changed = false;
            for mut table in tables.take_closable() {
                has_changed |= table.status.changed;
                table.close_into(catalog)?;
            }
            if has_changed {
                // The main table stands in for them: there is something to commit, and no WAL record can say what.
                tables.lend(0).0.change(shared, |_| Ok(()))?;
            }
            let mut space = shared.space.lock();
            Output::new(&shared.guard, &mut space).flush_early(catalog)?;
            shared.guard.writer_pages(space.end())
        })?;
        // A table that is opened again must reach the pages that were written for it.
        *self.shared.pages = pages;
        let resources = self.shared.guard.resources();
        tables.count_in(resources);
        tables.all().drafted.unflushable = resources.budget.dirty_bytes();
        Ok(())
    }
}
