//! Closing tables in the middle of a transaction, so that any number of them fit in the write budget.
//!
//! A table that is closed has its dirty pages in the file and its record in the catalog, which also takes over the pages
//! that it retired. Only tables that the running transaction opened are closed. So if that one is nested and aborts,
//! rolling back the catalog undoes all that was done to them.

use super::output::Output;
use super::shared::Shared;
use super::state::Unshared;
use crate::error::Result;

/// Closes tables if they take over a quarter of the budget.
#[inline]
pub fn close_if_due(own: &mut Unshared, shared: &mut Shared) -> Result<()> {
    let bytes = own.tables.closable_bytes();
    if bytes > 0 && bytes > shared.guard.resources().budget.limit() / 4 { close(own, shared) } else { Ok(()) }
}

#[cold]
fn close(Unshared { tables, catalog, .. }: &mut Unshared, shared: &mut Shared) -> Result<()> {
    shared.check()?;
    tables.all().flush(None, shared)?;
    let mut has_codec_names = false;
    let pages = shared.change(|| {
        let mut has_changed = false;
        for mut table in tables.take_closable() {
            has_changed |= table.status.changed;
            has_codec_names |= table.status.layout.codecs.is_set();
            table.close_into(catalog)?;
        }
        if has_changed {
            // Mark the main table as changed in place of the closed tables, so that the commit is made and is not logged.
            tables.lend(0).0.change(shared, |_| Ok(()))?;
        }
        let mut space = shared.space.lock();
        Output::new(&shared.guard, &mut space)?.flush_early(catalog)?;
        shared.guard.writer_pages(space.end())
    })?;
    // A table that is opened again must reach the pages that were written for it.
    *shared.pages = pages;
    shared.has_closed_codec_names |= has_codec_names;
    let resources = shared.guard.resources();
    tables.count_in(resources);
    tables.all().dirty.unflushable = resources.budget.dirty_bytes();
    Ok(())
}
