//! The tables that a write transaction has open, by number and by name. No step takes longer because more are open.
//!
//! A table is *lent* to the running transaction before that may change it. If the transaction is nested, the table then saves
//! its state for an abort. So a nested transaction pays only for the tables that it changes.

use std::collections::HashMap;
use std::slice::IterMut;
use std::sync::Arc;
use std::vec::Drain;

use super::budget::{DirtyTables, Others};
use super::chain::{Chain, End};
use super::open_table::{Listing, OpenTable};
use super::tally::Tally;
use crate::tree::WriteResources;

/// The most tables to keep open after a commit. Each one adds a little to the cost of the next commit.
const KEPT: usize = 8;

/// So many tables are neither counted against the budget nor closed, so that most transactions pay for neither.
const FEW: usize = 64;
/// What an open table takes besides its dirty pages: its place in a list that grows by doubling, and its own small lists.
const TABLE_BYTES: u64 = 2 * size_of::<OpenTable>() as u64 + 1024;

/// The main table is number 0.
pub struct Tables {
    all: Vec<OpenTable>,
    /// The tables that a split opened. Their numbers follow those in `all`, which they join at the next change.
    chain: Chain<OpenTable>,
    registry: Registry,
    /// The bytes that the write budget counts for the tables themselves.
    counted: u64,
    /// The changes to tables that have been closed.
    closed: Tally,
}

/// The bookkeeping of [`Tables`]. It is apart from the tables, so that a split can update it while they are borrowed.
#[derive(Default)]
pub struct Registry {
    numbers: HashMap<Arc<[u8]>, usize>,
    dirty: DirtyTables,
    nested: Vec<Nested>,
    /// The tables that each nested transaction has been lent, outermost first.
    lent: Vec<usize>,
}

struct Nested {
    /// How many tables were open when it began.
    open: usize,
    /// Where its part of `lent` starts.
    first_lent: usize,
    parents_unflushable: u64,
    parents_closed: Tally,
}

impl Registry {
    #[inline]
    pub fn number_of(&self, name: &[u8]) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn insert(&mut self, number: usize, table: &OpenTable) {
        if let Listing::Named(name) = &table.status.listing {
            let other = self.numbers.insert(name.clone(), number);
            debug_assert!(other.is_none());
        }
    }

    fn remove(&mut self, table: &OpenTable) {
        let removed = table.name().map(|name| self.numbers.remove(name));
        debug_assert!(removed != Some(None));
    }

    /// Comes before the running transaction may change a table.
    #[inline]
    pub fn lend(&mut self, number: usize, table: &mut OpenTable) {
        if !std::mem::replace(&mut table.may_have_dirty_pages, true) {
            self.dirty.numbers.push(number);
        }
        let depth = self.nested.len();
        if table.depth() < depth {
            self.lent.push(number);
            table.begin_nested(depth);
        }
    }
}

impl Tables {
    pub fn new(main: OpenTable) -> Tables {
        Tables {
            all: vec![main],
            chain: Chain::EMPTY,
            registry: Registry::default(),
            counted: 0,
            closed: Tally::default(),
        }
    }

    #[inline]
    pub fn number_of(&self, name: &[u8]) -> Option<usize> {
        self.registry.number_of(name)
    }

    #[inline]
    pub fn get(&self, number: usize) -> &OpenTable {
        let chained = || self.chain.get(number - self.all.len()).expect("the table is open");
        self.all.get(number).unwrap_or_else(chained)
    }

    /// Returns all tables, with those that a split opened.
    #[inline]
    pub fn gather(&mut self) -> &mut [OpenTable] {
        if !self.chain.is_empty() {
            self.chain.move_to(&mut self.all);
        }
        &mut self.all
    }

    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_, OpenTable> {
        self.gather().iter_mut()
    }

    /// Makes sure that the next [`add`](Self::add) need not grow the list, which aborts if memory is short.
    #[cfg(feature = "unstable")]
    pub fn try_reserve(&mut self) -> std::io::Result<()> {
        self.gather();
        self.all.try_reserve(1).map_err(|_| std::io::ErrorKind::OutOfMemory.into())
    }

    pub fn add(&mut self, table: OpenTable) -> usize {
        let number = self.gather().len();
        self.registry.insert(number, &table);
        self.all.push(table);
        number
    }

    /// Brings the write budget up to date with the number of tables that are open.
    pub fn count_in(&mut self, resources: &WriteResources) {
        let bytes = self.gather().len().saturating_sub(FEW) as u64 * TABLE_BYTES;
        match std::mem::replace(&mut self.counted, bytes) {
            before if before < bytes => resources.budget.count_growth(bytes - before),
            before if before > bytes => resources.budget.count_dirty(-((before - bytes) as i64)),
            _ => {}
        }
    }

    /// The running transaction opened the tables from this number on, and may close them.
    #[inline]
    fn first_closable(&self) -> usize {
        self.registry.nested.last().map_or(0, |nested| nested.open).max(FEW)
    }

    /// Returns the memory that closing tables would free, if there are enough of them to be worth a flush.
    #[inline]
    pub fn closable_bytes(&mut self) -> u64 {
        let open = self.gather().len();
        if open < 2 * FEW || open < self.first_closable() + FEW {
            return 0;
        }
        (open - self.first_closable()) as u64 * TABLE_BYTES
    }

    /// Removes the tables that the running transaction may close. Their numbers will go to others.
    pub fn take_closable(&mut self) -> Drain<'_, OpenTable> {
        let first = self.first_closable();
        for table in &self.all[first..] {
            self.registry.remove(table);
            self.closed.add(table);
        }
        self.registry.lent.retain(|&number| number < first);
        self.all.drain(first..)
    }

    /// Counts the changes to all tables, open or closed.
    pub fn tally(&mut self) -> Tally {
        let mut tally = self.closed;
        self.gather().iter().for_each(|table| tally.add(table));
        tally
    }

    /// Returns all tables, for a flush.
    #[inline]
    pub fn all(&mut self) -> Others<'_> {
        self.gather();
        let Registry { dirty, nested, .. } = &mut self.registry;
        Others { before: &mut self.all, after: &mut [], dirty, depth: nested.len() }
    }

    /// Lends a table to the running transaction. Returns it, and the others for a flush.
    #[inline]
    pub fn lend(&mut self, number: usize) -> (&mut OpenTable, Others<'_>) {
        self.gather();
        let (before, rest) = self.all.split_at_mut(number);
        let (table, after) = rest.split_first_mut().expect("the table is open");
        self.registry.lend(number, table);
        let Registry { dirty, nested, .. } = &mut self.registry;
        (table, Others { before, after, dirty, depth: nested.len() })
    }

    /// Returns a table if the running transaction has been lent it. The caller may change its dirty pages, but not add any.
    #[cfg(feature = "unstable")]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn already_lent(&mut self, number: usize) -> Option<&mut OpenTable> {
        self.all.get_mut(number).filter(|table| table.depth() == self.registry.nested.len())
    }

    /// Returns the parts that a split needs: the open tables, the place for more, and the bookkeeping.
    pub fn split(&mut self) -> (&mut [OpenTable], End<'_, OpenTable>, &mut Registry) {
        self.gather();
        (&mut self.all, self.chain.end(), &mut self.registry)
    }

    /// Renames or removes a table.
    pub fn relist(&mut self, number: usize, listing: Listing) {
        self.lend(number);
        let table = &mut self.all[number];
        self.registry.remove(table);
        (table.status.listing, table.status.changed) = (listing, true);
        table.redo_buffer.note_gap();
        self.registry.insert(number, table);
    }

    /// `dirty_bytes` is the size of the enclosing transactions' dirty pages.
    pub fn begin_nested(&mut self, dirty_bytes: u64) {
        let open = self.gather().len();
        let parents_unflushable = std::mem::replace(&mut self.registry.dirty.unflushable, dirty_bytes);
        let (first_lent, parents_closed) = (self.registry.lent.len(), self.closed);
        self.registry.nested.push(Nested { open, first_lent, parents_unflushable, parents_closed });
    }

    fn end_nested(&mut self) -> Nested {
        self.gather();
        let nested = self.registry.nested.pop().expect("a nested transaction is open");
        self.registry.dirty.unflushable = nested.parents_unflushable;
        nested
    }

    pub fn commit_nested(&mut self) {
        let first = self.end_nested().first_lent;
        self.registry
            .lent
            .extract_if(first.., |&mut number| !self.all[number].commit_nested())
            .for_each(drop);
        debug_assert!(!self.registry.nested.is_empty() || self.registry.lent.is_empty());
    }

    pub fn abort_nested(&mut self) {
        let Nested { open, first_lent, parents_closed, .. } = self.end_nested();
        self.closed = parents_closed;
        let lent = Vec::from_iter(self.registry.lent.drain(first_lent..).filter(|&number| number < open));
        self.all.drain(open..).for_each(|table| self.registry.remove(&table));
        // All the new names go first, since tables may have swapped theirs.
        lent.iter().for_each(|&number| self.registry.remove(&self.all[number]));
        for number in lent {
            self.all[number].abort_nested();
            self.registry.insert(number, &self.all[number]);
        }
        while self.registry.dirty.numbers.pop_if(|number| *number >= open).is_some() {}
    }

    /// After a commit, keeps a few of the tables that it changed open for the next.
    pub fn reset_after_commit(&mut self) {
        debug_assert!(self.chain.is_empty() && self.registry.nested.is_empty());
        let stays = |table: &OpenTable| match table.status.listing {
            Listing::Main => true,
            Listing::Named(_) => table.status.changed,
            Listing::Removed => false,
        };
        if self.all.len() > KEPT || !self.all.iter().all(stays) {
            self.all.retain(stays);
            self.all.truncate(KEPT);
            self.all.shrink_to(KEPT);
            self.registry = Registry::default();
            self.all.iter().enumerate().for_each(|(number, table)| self.registry.insert(number, table));
        }
        self.registry.dirty.numbers.clear();
        (self.registry.dirty.unflushable, self.counted, self.closed) = (0, 0, Tally::default());
        self.all.iter_mut().for_each(OpenTable::reset_after_commit);
    }
}
