//! Commit: flush every tree, then have the store make the result the head.

use super::Writer;
use super::output::Output;
use super::state::Unshared;
use crate::error::Result;
use crate::page::{Meta, WAL_BLOCK};
use crate::store::{Durability, Outline, Route, Upkeep};
use crate::tree::Retired;
use crate::wal::RECORD_HEADER;

impl Writer {
    pub fn has_changed_tables(&mut self) -> bool {
        self.own.tables.gather().iter().any(|table| table.status.changed)
    }

    /// Commits. No nested transaction may be open. A transaction that changed nothing uses no id.
    #[inline]
    pub fn commit(mut self) -> Result<()> {
        let has_changed = self.become_head().map_err(|error| error.at(self.connection().path()))?;
        if has_changed {
            self.keep_for_next();
            return Ok(());
        }
        let (connection, durability) = (self.connection().clone(), self.own.durability);
        self.into_guard().commit_nothing(durability).map_err(|error| error.at(connection.path()))
    }

    /// Returns `false` if there was nothing to write.
    fn become_head(&mut self) -> Result<bool> {
        self.shared.check()?;
        if !self.has_changed_tables() && self.quota() == self.own.base.quota {
            return Ok(false);
        }
        let durability = self.own.durability;
        let is_loggable = durability == Durability::Synced && self.write_changes()?;
        let outline = Outline { durability, record_len: is_loggable.then_some(self.own.record.len()) };
        let (route, upkeep) = self.shared.guard.choose_route(&self.own.base, outline)?;
        self.write_pages(route, upkeep)?;
        self.shared.guard.commit(
            &mut self.own.base,
            route,
            &mut self.own.record,
            self.shared.pages.mapping(),
        )?;
        Ok(true)
    }

    /// Ends a replay: writes its pages, and returns the record that would make it the head.
    pub(super) fn into_record(mut self) -> Result<Meta> {
        self.write_pages(Route::Direct, Upkeep::Keep).map(|()| self.own.base)
    }

    /// Encodes the body of a WAL record, after room for its header. Returns whether it expresses all that the transaction did.
    fn write_changes(&mut self) -> Result<bool> {
        if !self.shared.room.is_left() || self.quota() != self.own.base.quota {
            return Ok(false);
        }
        let record = &mut self.own.record;
        record.clear();
        record.reserve(WAL_BLOCK as usize);
        record.resize(RECORD_HEADER, 0);
        for table in self.own.tables.iter_mut().filter(|table| table.status.changed) {
            let Some(changes) = table.changes(&self.shared)? else { return Ok(false) };
            changes.encode(record);
        }
        Ok(self.shared.room.is_left())
    }

    /// Flushes the tables, the catalog and the freelist, and turns `base` into the new record.
    pub(super) fn write_pages(&mut self, route: Route, upkeep: Upkeep) -> Result<()> {
        let (Unshared { base: meta, tables, catalog, .. }, shared) = (&mut *self.own, &mut self.shared);
        let (guard, tables) = (&shared.guard, tables.gather());
        let mut output = Output::new(guard, shared.space.get_mut());
        // A sync would write whole cache units for each page that is stored through the map.
        let is_mapped = guard.config().write_map && route == Route::Deferred;
        if is_mapped {
            output.write_through_map(&shared.pages);
        }
        // One plan for the whole commit keeps its pages together.
        let (mut pages, mut short_lived, mut catalog_pages) = (0, 0, catalog.single_dirty_pages());
        for table in tables.iter().filter(|table| table.status.changed) {
            pages += table.tree().single_dirty_pages();
            short_lived += table.tree().short_lived_pages();
            if table.name().is_some() {
                catalog_pages = catalog_pages.max(catalog.record().depth.into());
            }
        }
        // Keeping short-lived pages together saves write calls, but writing through the map makes none.
        let long_lived = if is_mapped { pages + catalog_pages } else { pages.saturating_sub(short_lived) };
        output.plan(pages + catalog_pages, long_lived)?;

        for table in tables.iter_mut().filter(|table| table.status.changed) {
            table.tree_to_commit().flush_to_commit(&mut output)?;
            if let Some(name) = table.name() {
                catalog.put(name, &table.record().to_bytes())?;
            }
        }
        catalog.flush_to_commit(&mut output)?;
        meta.id = shared.id;
        meta.catalog = *catalog.record();
        if tables[0].status.changed {
            meta.main.tree = *tables[0].tree().record();
            meta.main.layout = tables[0].status.layout;
        }
        meta.quota = guard.resources().quota.limit();

        let old_wal = match upkeep {
            Upkeep::Keep => None,
            Upkeep::Drop => meta.wal.take(),
            Upkeep::Make(pages) => output.make_wal(pages)?.and_then(|wal| meta.wal.replace(wal)),
        };
        if let Some(wal) = old_wal {
            output.retire(&[Retired { page: wal.start, pages: wal.pages, birth: guard.wal_birth() }])?;
        }
        for table in tables.iter_mut().filter(|table| table.status.changed) {
            table.tree_to_commit().drain_retired(|retired| output.retire(retired))?;
        }
        catalog.drain_retired(|retired| output.retire(retired))?;
        output.finish_commit(meta)?;
        debug_assert_eq!(
            meta.used_pages(),
            guard.resources().quota.used_pages(),
            "a page is lost, or counted twice"
        );
        Ok(())
    }
}
