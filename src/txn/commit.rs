//! Commit: flush every tree, then have the store make the result the head.

use super::Writer;
use super::output::Output;
use super::table::Listing;
use crate::error::Result;
use crate::store::Durability;

impl Writer {
    pub fn has_changed_tables(&mut self) -> bool {
        self.gather();
        self.tables.iter().any(|table| table.status.changed)
    }

    /// No nested transaction may be open. A transaction that changed nothing uses no id.
    pub fn commit(mut self) -> Result<()> {
        let has_changed = self.become_head().map_err(|error| error.at(self.store().path()))?;
        if has_changed {
            self.hand_on();
            return Ok(());
        }
        let (store, durability) = (self.store().clone(), self.durability);
        self.into_turn().commit_nothing(durability).map_err(|error| error.at(store.path()))
    }

    /// Gives `false` if there was nothing to write.
    fn become_head(&mut self) -> Result<bool> {
        self.shared.check()?;
        if !self.has_changed_tables() && self.quota() == self.base.quota {
            return Ok(false);
        }
        self.durability = self.shared.turn.begin_commit(self.durability)?;
        self.write_pages()?;
        self.shared.turn.commit(&mut self.base, self.durability, self.shared.pages.mapping())?;
        Ok(true)
    }

    /// Flushes the tables, the catalog and the freelist, and turns `base` into the new record.
    fn write_pages(&mut self) -> Result<()> {
        let Writer { base: meta, tables, catalog, shared, durability, .. } = self;
        let turn = &shared.turn;
        let mut output = Output::new(turn, shared.space.get_mut());
        // A sync would write whole cache units for each page that is stored through the map.
        output.mapped =
            (turn.config().write_map && *durability == Durability::Deferred).then_some(&shared.pages);
        // One plan for the whole commit keeps its pages together.
        let is_named = |listing: &Listing| matches!(listing, Listing::Named(_));
        let changes_catalog =
            tables.iter().any(|table| table.status.changed && is_named(&table.status.listing));
        let catalog_pages =
            catalog.single_page_drafts().max(u64::from(changes_catalog) * u64::from(catalog.record().depth));
        let pages = tables.iter().map(|table| table.tree.single_page_drafts()).sum::<u64>();
        let short_lived = tables.iter().map(|table| table.tree.short_lived_pages()).sum();
        output.space.plan(pages + catalog_pages, pages.saturating_sub(short_lived))?;

        meta.quota = turn.ledger().quota();
        turn.ledger().set_quota(None);
        for table in tables.iter_mut() {
            table.tree.flush(&mut output)?;
            // A change that was refused may still have copied pages.
            if let Some(name) =
                table.name().filter(|_| table.status.changed || table.tree.record().root.birth() == shared.id)
            {
                catalog.put(name, &table.record().to_bytes())?;
            }
        }
        catalog.flush(&mut output)?;
        (meta.id, meta.main, meta.catalog) = (shared.id, tables[0].record(), *catalog.record());

        let trees = tables.iter_mut().map(|table| &mut table.tree).chain([&mut **catalog]);
        output.space.retire(trees.flat_map(|tree| tree.drain_retired()));
        if let Some(mut freelist) = output.space.settle()? {
            freelist.flush(&mut output)?;
            output.finish()?;
            output.space.finish(freelist, meta);
        }
        Ok(())
    }
}
