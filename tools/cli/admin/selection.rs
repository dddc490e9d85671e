//! Which entries of a table a scan visits. It searches where it can, and otherwise reads the table and picks them out.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::{Bound, ControlFlow};

use mdbx_store::codec::Bytes;
use mdbx_store::{Iter, Kind, Multi, ReadTxn, Result, StoredOrder, Unique};

use super::content::{Home, Table, Visit, visit_all};

pub enum Keys {
    One(Vec<u8>),
    Prefix(Vec<u8>),
    /// From the first, up to but without the second, in the table's order.
    Range(Option<Vec<u8>>, Option<Vec<u8>>),
}

pub struct Selection {
    pub keys: Keys,
    pub is_reversed: bool,
    /// Whether a key with duplicates is visited only once.
    pub is_distinct: bool,
    pub limit: u64,
}

impl Selection {
    /// Visits the chosen entries. The caller must refuse a range of keys that are in a custom order.
    pub fn run(&self, table: &Table<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let (order, mut left) = (table.key_order(), self.limit);
        let mut last_key: Option<Vec<u8>> = None;
        let mut is_chosen = |key: &[u8]| {
            self.keys.contains(key, &order)
                && !(self.is_distinct && last_key.replace(key.to_vec()).is_some_and(|last| last == key))
        };
        let mut emit = |key: &[u8], value: &[u8]| {
            left -= 1;
            visit(key, value)?;
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let mut pick = |key: &[u8], value: &[u8]| {
            if is_chosen(key) { emit(key, value) } else { ControlFlow::Continue(()) }
        };
        match &table.home {
            Home::Store(txn, _) => {
                let entries = if table.is_multi() {
                    self.search::<Multi>(txn, table)?
                } else {
                    self.search::<Unique>(txn, table)?
                };
                if self.is_reversed {
                    visit_all(entries.rev(), &mut pick)
                } else {
                    visit_all(entries, &mut pick)
                }
            }
            Home::Lmdb(_) if !self.is_reversed => table.for_each(&mut pick),
            // LMDB's files are read only forwards, so the last entries are kept until the end.
            Home::Lmdb(_) => {
                let mut last = VecDeque::new();
                table.for_each(&mut |key, value| {
                    if is_chosen(key) {
                        if last.len() as u64 == self.limit {
                            last.pop_front();
                        }
                        last.push_back((key.to_vec(), value.to_vec()));
                    }
                    ControlFlow::Continue(())
                })?;
                visit_all(last.iter().rev().map(|(key, value)| Ok((&key[..], &value[..]))), &mut emit)
            }
        }
    }

    /// Returns entries among which are all the chosen ones.
    fn search<'t, M: Kind>(&self, txn: &'t ReadTxn, table: &Table<'_>) -> Result<Iter<'t, Bytes, Bytes>> {
        let entries = txn.table(table.def::<M>())?;
        match &self.keys {
            _ if !table.is_searchable() => entries.iter(),
            Keys::One(key) => entries.range(&key[..]..=&key[..]),
            Keys::Prefix(prefix) if table.key_order() == StoredOrder::Bytes => entries.prefix(prefix),
            Keys::Prefix(_) => entries.iter(),
            Keys::Range(from, to) => entries.range((
                from.as_deref().map_or(Bound::Unbounded, Bound::Included),
                to.as_deref().map_or(Bound::Unbounded, Bound::Excluded),
            )),
        }
    }
}

impl Keys {
    fn contains(&self, key: &[u8], order: &StoredOrder) -> bool {
        let compare = |bound: &Vec<u8>| match order {
            StoredOrder::Reversed | StoredOrder::Integer => key.iter().rev().cmp(bound.iter().rev()),
            _ => key.cmp(bound),
        };
        match self {
            Keys::One(one) => key == one,
            Keys::Prefix(prefix) => key.starts_with(prefix),
            Keys::Range(from, to) => {
                from.as_ref().map(compare).is_none_or(Ordering::is_ge)
                    && to.as_ref().map(compare).is_none_or(Ordering::is_lt)
            }
        }
    }
}
