//! Commit: flush every tree, then have the store make the result the head.

use super::Writer;
use super::output::Output;
use super::state::Unshared;
use crate::error::Result;
use crate::page::Meta;
use crate::store::{Durability, Outline, Plan, Publication, SnapshotChange, Upkeep};
use crate::tree::{Retired, Sink};
use crate::wal::RECORD_HEADER;

impl Writer {
    pub fn has_changed_tables(&mut self) -> bool {
        self.own.tables.gather().iter().any(|table| table.status.changed)
    }

    /// Commits. No nested transaction may be open. A transaction that changed nothing uses no id.
    #[inline]
    pub fn commit(self) -> Result<()> {
        self.begin_commit()?.wait()
    }

    /// The part of a commit that holds the writer lock.
    #[inline]
    pub fn begin_commit(mut self) -> Result<Publication> {
        let has_changed = self.become_tip().map_err(|error| error.at(self.connection().path()))?;
        let durability = self.own.durability;
        Ok(if has_changed {
            self.keep_for_next().release()
        } else {
            self.into_guard().commit_nothing(durability)
        })
    }

    /// Returns `false` if there was nothing to write.
    fn become_tip(&mut self) -> Result<bool> {
        self.shared.check()?;
        let has_changed = self.has_changed_tables() || self.quota() != self.own.base.quota;
        if !has_changed && self.own.snapshot_changes.is_empty() {
            return Ok(false);
        }
        let names_base = self.own.snapshot_changes.iter().any(SnapshotChange::is_creation);
        let record_len = if self.change_snapshot_tree()? { None } else { self.write_changes()? };
        self.write_commit(record_len, names_base).map(|()| true)
    }

    /// Makes a commit that only removes a snapshot tree which is no longer needed, if there is one.
    pub(super) fn drop_snapshot_tree(mut self) -> Result<()> {
        if self.change_snapshot_tree()? {
            self.write_commit(None, false)?;
        }
        Ok(())
    }

    #[inline]
    fn write_commit(&mut self, record_len: Option<u64>, names_base: bool) -> Result<()> {
        let outline = Outline { durability: self.own.durability, record_len, names_base };
        let plan = self.shared.guard.plan_commit(&self.own.base, outline)?;
        self.write_pages(plan)?;
        self.shared.guard.commit(&mut self.own.base, plan, &mut self.own.record)
    }

    /// Ends a replay: writes its pages, and returns the record that would make it the head.
    pub(super) fn into_record(mut self) -> Result<Meta> {
        self.write_pages(Plan::paged(Durability::Synced, Upkeep::Keep)).map(|()| self.own.base)
    }

    /// Encodes the body of a WAL record, after room for its header. Returns its length, if it expresses all that the transaction did.
    fn write_changes(&mut self) -> Result<Option<u64>> {
        if !self.shared.room.is_left() || self.quota() != self.own.base.quota {
            return Ok(None);
        }
        let record = &mut self.own.record;
        record.clear();
        record.resize(RECORD_HEADER, 0);
        for table in self.own.tables.iter_mut().filter(|table| table.status.changed) {
            let Some(changes) = table.changes(&self.shared)? else { return Ok(None) };
            changes.encode(record);
        }
        Ok(self.shared.room.is_left().then_some(record.len() as u64))
    }

    /// Flushes the tables, the catalog and the freelist, and turns `base` into the new record.
    pub(super) fn write_pages(&mut self, plan: Plan) -> Result<()> {
        let (Unshared { base: meta, tables, catalog, snapshot_tree, .. }, shared) =
            (&mut *self.own, &mut self.shared);
        let (guard, tables) = (&shared.guard, tables.gather());
        let mut output = Output::for_commit(guard, shared.space.get_mut(), plan, meta)?;
        // One plan for the whole commit keeps its pages together.
        let (mut pages, mut catalog_pages) = (0, catalog.single_dirty_pages());
        for table in tables.iter().filter(|table| table.status.changed) {
            pages += table.tree().single_dirty_pages();
            if table.name().is_some() {
                catalog_pages = catalog_pages.max(catalog.record().depth.into());
            }
        }
        output.expect(pages + catalog_pages)?;

        for table in tables.iter_mut().filter(|table| table.status.changed) {
            table.tree_to_commit().flush_to_commit(&mut output)?;
            meta.has_codec_names |= table.status.layout.codecs.is_set();
            if let Some(name) = table.name() {
                catalog.put(name, &table.record().to_bytes())?;
            }
        }
        catalog.flush_to_commit(&mut output)?;
        let mut snapshot_tree = snapshot_tree.take();
        if let Some(tree) = &mut snapshot_tree {
            tree.flush(&mut output)?;
            meta.snapshots = *tree.record();
        }
        meta.id = shared.id;
        meta.catalog = *catalog.record();
        if tables[0].status.changed {
            meta.main.tree = *tables[0].tree().record();
            meta.main.layout = tables[0].status.layout;
        }
        meta.has_codec_names |= shared.has_closed_codec_names;
        meta.quota = guard.resources().quota.limit();

        let old_wal = match plan.upkeep {
            Upkeep::Keep => None,
            Upkeep::Drop => meta.wal.take(),
            Upkeep::Make(bytes) => output.make_wal(bytes)?.and_then(|wal| meta.wal.replace(wal)),
        };
        if let Some(wal) = old_wal {
            output.retire(&[Retired { page: wal.start, pages: wal.pages, birth: guard.wal_birth() }])?;
        }
        for table in tables.iter_mut().filter(|table| table.status.changed) {
            table.tree_to_commit().drain_retired(|retired| output.retire(retired))?;
        }
        catalog.drain_retired(|retired| output.retire(retired))?;
        if let Some(tree) = &mut snapshot_tree {
            tree.drain_retired(|retired| output.retire(retired))?;
        }
        output.finish_commit(meta)?;
        debug_assert_eq!(
            meta.used_pages(),
            guard.resources().quota.used_pages(),
            "a page is lost, or counted twice"
        );
        Ok(())
    }
}
