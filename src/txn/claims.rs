//! Lending several tables of one write transaction at once.

use std::collections::BTreeMap;

use super::table::{Listing, OpenTable};
use super::writer::Shared;
use super::{Editor, Found, Name, Wanted, Writer};
use crate::error::{ErrorKind, Result};
use crate::page::Layout;
use crate::tree::TreeMut;

/// A list that can grow at its end while its items are lent out.
#[derive(Default)]
pub struct Chain(Option<Box<(OpenTable, Chain)>>);

impl Chain {
    pub fn iter(&self) -> impl Iterator<Item = &OpenTable> {
        std::iter::successors(self.0.as_deref(), |(_, rest)| rest.0.as_deref()).map(|(table, _)| table)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<OpenTable> {
        let (table, rest) = *self.0.take()?;
        *self = rest;
        Some(table)
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        // One by one, since dropping a long list recursively would overflow the stack.
        let mut next = self.0.take();
        while let Some(mut link) = next {
            next = link.1.0.take();
        }
    }
}

enum Claim<'w> {
    Free(&'w mut OpenTable),
    Read(&'w OpenTable),
    Written,
}

pub struct Claims<'w> {
    tables: BTreeMap<Option<Box<[u8]>>, Claim<'w>>,
    end: Option<&'w mut Chain>,
    catalog: &'w mut TreeMut,
    shared: &'w Shared,
}

impl<'w> Claims<'w> {
    pub fn new(writer: &'w mut Writer) -> Claims<'w> {
        writer.gather();
        let listed =
            writer.tables.iter_mut().filter(|table| !matches!(table.status.listing, Listing::Removed));
        let tables = listed.map(|table| (table.name().map(Box::from), Claim::Free(table))).collect();
        Claims { tables, end: Some(&mut writer.chain), catalog: &mut writer.catalog, shared: &writer.shared }
    }

    pub fn path(&self) -> &'w std::path::Path {
        self.shared.store().path()
    }

    fn claim(&mut self, name: Name<'_>, create: Option<&Layout>) -> Result<&mut Claim<'w>> {
        self.shared.check()?;
        let key = name.map(Box::from);
        if let (Some(name), false) = (name, self.tables.contains_key(&key)) {
            let table = self.shared.open_table(self.catalog, name, create)?;
            if let Some(end) = self.end.take() {
                let (table, rest) = &mut **end.0.insert(Box::new((table, Chain::default())));
                self.end = Some(rest);
                self.tables.insert(key.clone(), Claim::Free(table));
            }
        }
        self.tables.get_mut(&key).ok_or_else(|| ErrorKind::TableNotFound.into())
    }

    pub fn read(&mut self, name: Name<'_>) -> Result<Found<'w>> {
        let claim = self.claim(name, None)?;
        let table = match std::mem::replace(claim, Claim::Written) {
            Claim::Free(table) => &*table,
            Claim::Read(table) => table,
            Claim::Written => return Err(ErrorKind::TableClaimed.into()),
        };
        *claim = Claim::Read(table);
        Ok(table.found())
    }

    pub fn write(&mut self, name: Name<'_>, wanted: &Wanted) -> Result<Editor<'w>> {
        let (shared, claim) = (self.shared, self.claim(name, Some(&wanted.layout))?);
        if let Claim::Free(table) = claim {
            Editor::admit(table, wanted)?;
        }
        match std::mem::replace(claim, Claim::Written) {
            Claim::Free(table) => Editor::new(table, shared, wanted),
            held => {
                *claim = held;
                Err(ErrorKind::TableClaimed.into())
            }
        }
    }
}
