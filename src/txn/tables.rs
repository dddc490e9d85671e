//! The tables that a write transaction has open, by number and by name.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::table::{Listing, OpenTable};

/// The most tables to keep open after a commit. Each one adds a little to the next.
const KEPT: usize = 8;

/// The main table is number 0.
pub struct Tables {
    all: Vec<OpenTable>,
    numbers: BTreeMap<Arc<[u8]>, usize>,
}

impl Tables {
    pub fn new(main: OpenTable) -> Tables {
        Tables { all: vec![main], numbers: BTreeMap::new() }
    }

    #[inline]
    pub fn number_of(&self, name: &[u8]) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn add(&mut self, table: OpenTable) -> usize {
        if let Listing::Named(name) = &table.status.listing {
            self.numbers.insert(name.clone(), self.all.len());
        }
        self.all.push(table);
        self.all.len() - 1
    }

    /// Renames or removes a table.
    pub fn relist(&mut self, number: usize, listing: Listing) {
        let table = &mut self.all[number];
        table.name().map(|name| self.numbers.remove(name));
        if let Listing::Named(name) = &listing {
            self.numbers.insert(name.clone(), number);
        }
        (table.status.listing, table.status.changed) = (listing, true);
    }

    /// Undoes a nested transaction that began with this many tables.
    pub fn abort_nested(&mut self, tables: usize) {
        self.all.truncate(tables);
        self.all.iter_mut().for_each(OpenTable::abort_nested);
        self.renumber();
    }

    /// After a commit, keeps a few of the tables that it changed open for the next.
    pub fn go_on(&mut self) {
        let open = self.all.len();
        self.all.retain(|table| match table.status.listing {
            Listing::Main => true,
            Listing::Named(_) => table.status.changed,
            Listing::Removed => false,
        });
        self.all.truncate(KEPT);
        if self.all.len() < open {
            self.all.shrink_to(KEPT);
            self.renumber();
        }
        for table in &mut self.all {
            (table.status.changed, table.unflushable) = (false, 0);
            table.tree.go_on();
        }
    }

    fn renumber(&mut self) {
        self.numbers.clear();
        for (number, table) in self.all.iter().enumerate() {
            if let Listing::Named(name) = &table.status.listing {
                self.numbers.insert(name.clone(), number);
            }
        }
    }
}

impl Deref for Tables {
    type Target = [OpenTable];

    #[inline]
    fn deref(&self) -> &[OpenTable] {
        &self.all
    }
}

impl DerefMut for Tables {
    #[inline]
    fn deref_mut(&mut self) -> &mut [OpenTable] {
        &mut self.all
    }
}
