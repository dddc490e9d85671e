//! Splits: lending several tables of one write transaction at once. A table is claimed for reading by any number of
//! borrowers, or for writing by one.

use std::collections::BTreeMap;

use super::chain::End;
use super::open_table::OpenTable;
use super::shared::Shared;
use super::split_share::Share;
use super::tables::Registry;
use super::{Editor, Found, Name, Wanted, Writer};
use crate::error::{ErrorKind, Result};
use crate::page::Layout;
use crate::tree::TreeMut;

enum Claim<'w> {
    /// Consecutive tables that nobody has claimed.
    Free(&'w mut [OpenTable]),
    Read(&'w OpenTable),
    Written,
}

pub struct Claims<'w> {
    /// The claims on all open tables, by the number of the first table in each.
    claims: BTreeMap<usize, Claim<'w>>,
    open: usize,
    end: End<'w, OpenTable>,
    registry: &'w mut Registry,
    catalog: &'w mut TreeMut,
    shared: &'w Shared,
    /// The result of the flush before the split. If it failed, every claim fails with its error.
    prepared: Result<()>,
}

impl<'w> Claims<'w> {
    pub fn new(writer: &'w mut Writer) -> Claims<'w> {
        writer.own.tables.count_in(writer.shared.guard.resources());
        let prepared = writer.close_tables_if_due().and_then(|()| writer.prepare());
        *writer.shared.shares.get_mut() = 0;
        let ((tables, end, registry), shared) = (writer.own.tables.split(), &writer.shared);
        let (open, mut claims) = (tables.len(), BTreeMap::new());
        claims.insert(0, Claim::Free(tables));
        Claims { claims, open, end, registry, catalog: &mut writer.own.catalog, shared, prepared }
    }

    pub fn path(&self) -> &'w std::path::Path {
        self.shared.connection().path()
    }

    fn number_of(&mut self, name: Name<'_>, create: Option<&Layout>) -> Result<usize> {
        self.prepared.clone().and_then(|()| self.shared.check())?;
        let Some(name) = name else { return Ok(0) };
        if let Some(number) = self.registry.number_of(name) {
            return Ok(number);
        }
        let table = self.end.push(OpenTable::open(self.shared, self.catalog, name, create)?);
        self.registry.insert(self.open, table);
        self.claims.insert(self.open, Claim::Free(std::slice::from_mut(table)));
        self.open += 1;
        Ok(self.open - 1)
    }

    /// Takes a table that nobody has claimed, and marks it as written.
    fn take_free(&mut self, number: usize) -> Option<&'w mut OpenTable> {
        let (&first, Claim::Free(free)) = self.claims.range_mut(..=number).next_back()? else { return None };
        let (before, rest) = std::mem::take(free).split_at_mut(number - first);
        let (table, after) = rest.split_first_mut().expect("the table is open");
        *free = before;
        self.claims.insert(number, Claim::Written);
        if !after.is_empty() {
            self.claims.insert(number + 1, Claim::Free(after));
        }
        Some(table)
    }

    pub fn read(&mut self, name: Name<'_>) -> Result<Found<'w>> {
        let number = self.number_of(name, None)?;
        if let Some(table) = self.take_free(number) {
            self.claims.insert(number, Claim::Read(table));
        }
        match self.claims[&number] {
            Claim::Read(table) => Ok(table.found()),
            _ => Err(ErrorKind::TableClaimed.into()),
        }
    }

    pub fn write(&mut self, name: Name<'_>, wanted: &Wanted) -> Result<Editor<'w>> {
        let number = self.number_of(name, Some(&wanted.layout))?;
        let table = self.take_free(number).ok_or(ErrorKind::TableClaimed)?;
        self.registry.lend(number, table);
        if let Err(mismatch) = Editor::admit(table, wanted) {
            self.claims.insert(number, Claim::Free(std::slice::from_mut(table)));
            return Err(mismatch);
        }
        table.share = Share::default();
        Editor::new(table, None, self.shared, wanted)
    }
}
