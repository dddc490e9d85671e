//! The tables that a write transaction has open, by number and by name, and which of them each nested
//! transaction has been lent. No step takes longer because more are open.

use std::collections::BTreeMap;
use std::slice::IterMut;
use std::sync::Arc;
use std::vec::Drain;

use super::budget::{Drafted, Others};
use super::chain::{Chain, End};
use super::open_table::{Listing, OpenTable};
use crate::tree::WriteResources;

/// The most tables to keep open after a commit. Each one adds a little to the next.
const KEPT: usize = 8;

/// So many tables are neither counted against the budget nor closed, so that most transactions pay for neither.
const FEW: usize = 64;
/// What an open table takes besides its dirty pages: its place in a list that grows by doubling, and its own small lists.
const TABLE_BYTES: u64 = 2 * size_of::<OpenTable>() as u64 + 1024;

/// The main table is number 0.
pub struct Tables {
    all: Vec<OpenTable>,
    /// Those that a split opened. Their numbers follow on, and they join the others at the next change.
    chain: Chain<OpenTable>,
    register: Register,
    /// The bytes that the write budget counts for the tables themselves.
    counted: u64,
}

/// All that is known of the tables apart from themselves.
#[derive(Default)]
pub struct Register {
    numbers: BTreeMap<Arc<[u8]>, usize>,
    drafted: Drafted,
    nested: Vec<Nested>,
    /// The tables that each of those has been lent, outermost first.
    lent: Vec<usize>,
}

struct Nested {
    /// The tables that were open when it began.
    open: usize,
    /// Where its part of `lent` starts.
    first_lent: usize,
    parents_unflushable: u64,
}

impl Register {
    #[inline]
    pub fn number_of(&self, name: &[u8]) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn enter(&mut self, number: usize, table: &OpenTable) {
        if let Listing::Named(name) = &table.status.listing {
            let other = self.numbers.insert(name.clone(), number);
            debug_assert!(other.is_none());
        }
    }

    fn strike(&mut self, table: &OpenTable) {
        let struck = table.name().map(|name| self.numbers.remove(name));
        debug_assert!(struck != Some(None));
    }

    /// Comes before the running transaction may change a table.
    #[inline]
    pub fn lend(&mut self, number: usize, table: &mut OpenTable) {
        if !std::mem::replace(&mut table.may_have_dirty_pages, true) {
            self.drafted.numbers.push(number);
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
        Tables { all: vec![main], chain: Chain::EMPTY, register: Register::default(), counted: 0 }
    }

    #[inline]
    pub fn number_of(&self, name: &[u8]) -> Option<usize> {
        self.register.number_of(name)
    }

    #[inline]
    pub fn get(&self, number: usize) -> &OpenTable {
        let chained = || self.chain.get(number - self.all.len()).expect("the table is open");
        self.all.get(number).unwrap_or_else(chained)
    }

    /// Gives them all, with those that a split opened.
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

    pub fn add(&mut self, table: OpenTable) -> usize {
        let number = self.gather().len();
        self.register.enter(number, &table);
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
        self.register.nested.last().map_or(0, |nested| nested.open).max(FEW)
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
        self.all[first..].iter().for_each(|table| self.register.strike(table));
        self.register.lent.retain(|&number| number < first);
        self.all.drain(first..)
    }

    /// Gives them all, to flush.
    #[inline]
    pub fn all(&mut self) -> Others<'_> {
        self.gather();
        let Register { drafted, nested, .. } = &mut self.register;
        Others { before: &mut self.all, after: &mut [], drafted, depth: nested.len() }
    }

    /// Gives one for the running transaction to change, and the others to flush.
    #[inline]
    pub fn lend(&mut self, number: usize) -> (&mut OpenTable, Others<'_>) {
        self.gather();
        let (before, rest) = self.all.split_at_mut(number);
        let (table, after) = rest.split_first_mut().expect("the table is open");
        self.register.lend(number, table);
        let Register { drafted, nested, .. } = &mut self.register;
        (table, Others { before, after, drafted, depth: nested.len() })
    }

    /// Gives one whose dirty pages the running transaction may change, without adding any.
    #[cfg(feature = "unstable")]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn already_lent(&mut self, number: usize) -> Option<&mut OpenTable> {
        self.all.get_mut(number).filter(|table| table.depth() == self.register.nested.len())
    }

    /// Gives those that are open, and the place for more, to lend several at once.
    pub fn split(&mut self) -> (&mut [OpenTable], End<'_, OpenTable>, &mut Register) {
        self.gather();
        (&mut self.all, self.chain.end(), &mut self.register)
    }

    /// Renames or removes a table.
    pub fn relist(&mut self, number: usize, listing: Listing) {
        self.lend(number);
        let table = &mut self.all[number];
        self.register.strike(table);
        (table.status.listing, table.status.changed) = (listing, true);
        table.redo_buffer.note_gap();
        self.register.enter(number, table);
    }

    /// `dirty_bytes` are those of the enclosing transactions.
    pub fn begin_nested(&mut self, dirty_bytes: u64) {
        let open = self.gather().len();
        let parents_unflushable = std::mem::replace(&mut self.register.drafted.unflushable, dirty_bytes);
        self.register.nested.push(Nested { open, first_lent: self.register.lent.len(), parents_unflushable });
    }

    fn end_nested(&mut self) -> Nested {
        self.gather();
        let nested = self.register.nested.pop().expect("a nested transaction is open");
        self.register.drafted.unflushable = nested.parents_unflushable;
        nested
    }

    pub fn commit_nested(&mut self) {
        let first = self.end_nested().first_lent;
        self.register
            .lent
            .extract_if(first.., |&mut number| !self.all[number].commit_nested())
            .for_each(drop);
        debug_assert!(!self.register.nested.is_empty() || self.register.lent.is_empty());
    }

    pub fn abort_nested(&mut self) {
        let Nested { open, first_lent, .. } = self.end_nested();
        let lent = Vec::from_iter(self.register.lent.drain(first_lent..).filter(|&number| number < open));
        self.all.drain(open..).for_each(|table| self.register.strike(&table));
        // All the new names go first, since tables may have swapped theirs.
        lent.iter().for_each(|&number| self.register.strike(&self.all[number]));
        for number in lent {
            self.all[number].abort_nested();
            self.register.enter(number, &self.all[number]);
        }
        while self.register.drafted.numbers.pop_if(|number| *number >= open).is_some() {}
    }

    /// After a commit, keeps a few of the tables that it changed open for the next.
    pub fn go_on(&mut self) {
        debug_assert!(self.chain.is_empty() && self.register.nested.is_empty());
        let stays = |table: &OpenTable| match table.status.listing {
            Listing::Main => true,
            Listing::Named(_) => table.status.changed,
            Listing::Removed => false,
        };
        if self.all.len() > KEPT || !self.all.iter().all(stays) {
            self.all.retain(stays);
            self.all.truncate(KEPT);
            self.all.shrink_to(KEPT);
            self.register = Register::default();
            self.all.iter().enumerate().for_each(|(number, table)| self.register.enter(number, table));
        }
        self.register.drafted.numbers.clear();
        (self.register.drafted.unflushable, self.counted) = (0, 0);
        self.all.iter_mut().for_each(OpenTable::go_on);
    }
}
