//! Commit: flush every tree, then write a meta record and publish it.

use super::output::{Output, growth_step};
use super::slots::{self, VOLATILE};
use super::table::Listing;
use super::{Durability, Writer};
use crate::error::Result;
use crate::lock::Flag;
use crate::page::{CommitId, Meta};

impl Writer {
    pub fn has_changed_tables(&mut self) -> bool {
        self.gather();
        self.tables.iter().any(|table| table.status.changed)
    }

    /// No nested transaction may be open. A transaction that changed nothing uses no id.
    pub fn commit(mut self) -> Result<()> {
        if self.become_head().map_err(|error| error.at(self.store().path()))? {
            self.hand_on();
        }
        Ok(())
    }

    /// Gives `false` if there was nothing to write.
    fn become_head(&mut self) -> Result<bool> {
        self.shared.check()?;
        if !self.has_changed_tables() && self.quota() == self.base.quota {
            return Ok(false);
        }
        let store = self.store();
        store.check_writable()?;
        if let (Durability::Deferred, Some(interval)) = (self.durability, store.config.sync_interval)
            && !store.timer.start(store, interval)?
        {
            // The transaction has outlived its environment, so no timer will sync it.
            self.durability = Durability::Synced;
        }
        self.write_pages()?;
        self.write_record()?;
        // The commit stands whether or not the file can be shortened.
        let (oldest_pin, store) = (self.shared.space.get_mut().oldest_pin(), self.shared.store());
        let _ = store.trim(&self.base, oldest_pin, 2 * growth_step(store.page_size().offset(self.base.end)));
        Ok(true)
    }

    /// Flushes the tables, the catalog and the freelist, and turns `base` into the new record.
    fn write_pages(&mut self) -> Result<()> {
        let Writer { base: meta, tables, catalog, shared, durability, .. } = self;
        let store = &*shared.turn.0;
        let mut output = Output::new(store, shared.space.get_mut());
        // A sync would write whole cache units for each page that is stored through the map.
        output.mapped =
            (store.config.write_map && *durability == Durability::Deferred).then_some(&shared.pages);
        // One plan for the whole commit keeps its pages together.
        let is_named = |listing: &Listing| matches!(listing, Listing::Named(_));
        let changes_catalog =
            tables.iter().any(|table| table.status.changed && is_named(&table.status.listing));
        let catalog_pages =
            catalog.single_page_drafts().max(u64::from(changes_catalog) * u64::from(catalog.record().depth));
        let pages = tables.iter().map(|table| table.tree.single_page_drafts()).sum::<u64>();
        let short_lived = tables.iter().map(|table| table.tree.short_lived_pages()).sum();
        output.space.plan(pages + catalog_pages, pages.saturating_sub(short_lived))?;

        meta.quota = store.ledger.quota();
        store.ledger.set_quota(None);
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

    fn write_record(&mut self) -> Result<()> {
        let (store, meta) = (self.shared.store(), &mut self.base);
        let board = store.board();
        // From here until it is cleared, the next writer must look at the slots (invariant 6).
        board.mark(Flag::Committing, true);
        match self.durability {
            Durability::Synced => {
                store.with_sync_lock(|| store.write_durable(meta, false))?;
                store.publish(meta);
            }
            Durability::Deferred => {
                meta.synced_through = CommitId(board.durable().id);
                let mut record = Vec::with_capacity(Meta::FIXED_LEN + meta.free_inline.len());
                meta.encode(&mut record);
                let slot = VOLATILE[(meta.id.0 & 1) as usize];
                if !slots::overwrite(self.shared.pages.mapping(), slot, &record) {
                    store.or_poison(slots::write(&store.file, slot, &record))?;
                }
                board.publish(meta.id.0, &record);
            }
        }
        board.mark(Flag::Committing, false);
        Ok(())
    }
}
