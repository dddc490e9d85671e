//! Commit: flush every tree, then have the store make the result the head.

use super::Writer;
use super::open_table::Listing;
use super::output::Output;
use crate::error::Result;
use crate::store::Durability;

impl Writer {
    pub fn has_changed_tables(&mut self) -> bool {
        self.tables.gather().iter().any(|table| table.status.changed)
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
        let (turn, tables) = (&shared.turn, tables.gather());
        let mut output = Output::new(turn, shared.space.get_mut());
        // A sync would write whole cache units for each page that is stored through the map.
        if turn.config().write_map && *durability == Durability::Deferred {
            output.write_through_map(&shared.pages);
        }
        // One plan for the whole commit keeps its pages together.
        let is_named = |listing: &Listing| matches!(listing, Listing::Named(_));
        let changes_catalog =
            tables.iter().any(|table| table.status.changed && is_named(&table.status.listing));
        let catalog_pages =
            catalog.single_page_drafts().max(u64::from(changes_catalog) * u64::from(catalog.record().depth));
        let pages = tables.iter().map(|table| table.tree().single_page_drafts()).sum::<u64>();
        let short_lived = tables.iter().map(|table| table.tree().short_lived_pages()).sum();
        output.plan(pages + catalog_pages, pages.saturating_sub(short_lived))?;

        for table in tables.iter_mut().filter(|table| table.status.changed) {
            table.tree_to_commit().flush(&mut output)?;
            if let Some(name) = table.name() {
                catalog.put(name, &table.record().to_bytes())?;
            }
        }
        catalog.flush(&mut output)?;
        (meta.id, meta.main, meta.catalog) = (shared.id, tables[0].record(), *catalog.record());
        meta.quota = turn.ledger().quota();

        let trees = tables.iter_mut().map(|table| table.tree_to_commit()).chain([&mut **catalog]);
        output.finish_commit(trees.flat_map(|tree| tree.drain_retired()), meta)?;
        debug_assert_eq!(meta.used_pages(), turn.ledger().used_pages(), "a page is lost, or counted twice");
        Ok(())
    }
}
