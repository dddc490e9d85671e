//! A table as bytes, under comparators that arrive after it was made.

use std::cmp::Ordering;
use std::ops::Deref;

use super::{Compare, Cursor, Layout};
use crate::api::txn::State;
use crate::api::{EnvInfo, TableInfo, Txn};
use crate::error::Result;
use crate::page::TreeRecord;
use crate::tree::{self, Tree};
use crate::txn::Wanted;

/// All that a table stores about itself.
pub fn layout(info: &TableInfo) -> Layout {
    info.0.layout
}

/// The main table of the last commit, and the number of named tables. This needs no reader slot.
pub fn last_commit(info: &EnvInfo) -> (TableInfo, u64) {
    (TableInfo(info.head.main), info.head.catalog.entries())
}

/// Comparators that take the place of a table's stored orders, whatever those are.
#[derive(Clone, Copy, Default)]
pub struct Comparators {
    /// For keys.
    pub keys: Option<&'static Compare>,
    /// For sorted duplicates.
    pub values: Option<&'static Compare>,
}

/// A table's layout and the comparators to use it with.
#[derive(Clone, Copy)]
pub struct Binding(pub(super) Wanted);

impl Binding {
    /// `layout` is the table's own, or the one to create it with.
    #[inline]
    pub fn new(layout: Layout, comparators: Comparators) -> Binding {
        let Comparators { keys: compare_keys, values: compare_values } = comparators;
        Binding(Wanted { layout, has_key_order: false, has_value_order: false, compare_keys, compare_values })
    }

    /// The layout that it was made with.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// Compares two keys.
    pub fn compare_keys(&self, a: &[u8], b: &[u8]) -> Ordering {
        self.0.orders(self.layout()).0.keys.compare(a, b)
    }

    /// Compares two duplicates.
    pub fn compare_values(&self, a: &[u8], b: &[u8]) -> Ordering {
        self.0.orders(self.layout()).0.values.compare(a, b)
    }
}

/// One version of a table. A search in a custom order without its comparator may miss.
#[derive(Clone, Copy)]
pub struct Table<'t>(pub(super) Tree<'t>);

impl<'t> Table<'t> {
    /// Finds a table, and its layout. `None` is the main table.
    #[inline]
    pub fn open(txn: &'t Txn, name: Option<&[u8]>, comparators: Comparators) -> Result<(Table<'t>, Layout)> {
        let found = txn.find(name)?;
        let layout = found.record.layout;
        let (orders, _) = Binding::new(layout, comparators).0.orders(&layout);
        Ok((Table(found.tree.with_orders(orders)), layout))
    }

    /// The table whose keys are the names of the others.
    #[inline]
    pub fn catalog(txn: &'t Txn) -> Result<Table<'t>> {
        match &txn.0 {
            State::Read(snapshot) => Ok(Table(snapshot.catalog())),
            State::Write(writer) => writer.catalog().map(Table),
        }
    }

    /// A table with no entries, in the order of `binding`.
    pub fn emptied(self, binding: &Binding) -> Table<'t> {
        let (orders, _) = binding.0.orders(binding.layout());
        Table(Tree::stored(self.0.pages(), &TreeRecord::default(), binding.layout().shape(), orders))
    }

    /// Whether it has no entry.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Compares two keys.
    #[inline]
    pub fn compare_keys(&self, a: &[u8], b: &[u8]) -> Ordering {
        self.0.orders().keys.compare(a, b)
    }

    /// Compares two duplicates.
    #[inline]
    pub fn compare_values(&self, a: &[u8], b: &[u8]) -> Ordering {
        self.0.orders().values.compare(a, b)
    }

    /// An unplaced cursor.
    #[inline]
    pub fn cursor(&self) -> Cursor<'t> {
        Cursor(tree::Cursor::new(self.0))
    }
}

impl<'t> Deref for Table<'t> {
    type Target = Tree<'t>;

    #[inline]
    fn deref(&self) -> &Tree<'t> {
        &self.0
    }
}
