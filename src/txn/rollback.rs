//! Returning all tables to a named snapshot, as a change of the running transaction.

use super::Writer;
use super::catalog;
use super::open_table::Listing;
use super::output::Output;
use crate::collections::sort_by;
use crate::error::{ErrorKind, Result};
use crate::page::{Meta, TableRecord, TreeRecord};
use crate::tree::{Pages, Tree, Unchanged};

/// A named table that differs from the snapshot's, and its record there if it has one.
type Difference = (Box<[u8]>, Option<TableRecord>);

impl Writer {
    /// It is all or nothing.
    pub fn restore_snapshot(&mut self, name: &str) -> Result<()> {
        let snapshot =
            self.find_snapshot(name)?.ok_or_else(|| ErrorKind::SnapshotNotFound { name: name.into() })?;
        self.begin_nested()?;
        self.roll_back(&snapshot.record).inspect_err(|_| self.abort_nested())?;
        self.commit_nested()
    }

    fn roll_back(&mut self, old: &Meta) -> Result<()> {
        let (differences, used_before) =
            (self.differences(old)?, self.shared.guard.resources().quota.used_pages());
        let (main_differs, mut unchanged) = (self.find(None)?.record != old.main, Unchanged::since(old.id));
        // A renamed table has its pages under another name, so all tables are emptied before any is filled.
        if main_differs {
            self.own.tables.lend(0).0.change(&self.shared, |tree| tree.clear_changed(&mut unchanged))?;
        }
        for (name, _) in &differences {
            self.remove_changed(name, &mut unchanged).map_err(|error| error.in_table(Some(name)))?;
        }
        if main_differs {
            self.own.tables.lend(0).0.relabel(old.main.layout);
            self.revive(0, old.main.tree, &mut unchanged)?;
        }
        for (name, record) in &differences {
            let Some(record) = record else { continue };
            self.revive_named(name, record, &mut unchanged).map_err(|error| error.in_table(Some(name)))?;
        }
        unchanged.finish()?;
        let quota = &self.shared.guard.resources().quota;
        if quota.used_pages() > used_before && !quota.has_room(0) { quota.check(1) } else { Ok(()) }
    }

    /// Reads only the parts of both catalogs that they do not share.
    fn differences(&mut self, old: &Meta) -> Result<Vec<Difference>> {
        let open = self.own.tables.gather().iter().filter(|table| table.status.changed);
        let mut names = Vec::from_iter(open.filter_map(|table| table.name().map(Box::from)));
        let (pages, mut shared): (&Pages, _) = (&self.shared.pages, Unchanged::since(old.id));
        let old_catalog = Tree::plain(pages, &old.catalog);
        self.own.catalog.view().list_keys(&mut |link| shared.note(link), &mut names)?;
        old_catalog.list_keys(&mut |link| shared.claim(link), &mut names)?;
        sort_by(&mut names, Ord::cmp);
        names.dedup();
        let mut differences = Vec::new();
        for name in names {
            let then = catalog::find(old_catalog, pages, &name)?.map(|found| found.record);
            let now = match self.own.tables.number_of(&name) {
                Some(number) => Some(self.own.tables.get(number).record()),
                None => catalog::find(self.own.catalog.view(), pages, &name)?.map(|found| found.record),
            };
            differences.extend((now != then).then_some((name, then)));
        }
        Ok(differences)
    }

    fn remove_changed(&mut self, name: &[u8], unchanged: &mut Unchanged) -> Result<()> {
        let Some(number) = self.open_existing(name)? else { return Ok(()) };
        let (table, _) = self.own.tables.lend(number);
        table.change(&self.shared, |tree| {
            tree.clear_changed(unchanged).and_then(|()| self.own.catalog.remove(name))
        })?;
        self.own.tables.relist(number, Listing::Removed);
        Ok(())
    }

    fn revive_named(&mut self, name: &[u8], old: &TableRecord, unchanged: &mut Unchanged) -> Result<()> {
        let empty = TableRecord { tree: TreeRecord::default(), ..*old };
        self.shared.change(|| self.own.catalog.put(name, &empty.to_bytes()))?;
        let number = self.open_existing(name)?.expect("it has just been listed");
        self.revive(number, old.tree, unchanged)
    }

    fn revive(&mut self, number: usize, old: TreeRecord, unchanged: &mut Unchanged) -> Result<()> {
        let shared = &self.shared;
        self.own.tables.lend(number).0.change(shared, |tree| {
            let mut space = shared.space.lock();
            let mut output = Output::new(&shared.guard, &mut space)?;
            tree.revive(old, unchanged, &mut output)?;
            output.into_pages().map(|pages| tree.set_pages(pages))
        })
    }
}
