//! Virtual entries: those that LMDB stores in its tables and this engine keeps elsewhere.
//!
//! LMDB's main table has an entry for each named table, and its table 0 lists the free pages. Programs read both, so
//! lists of such entries are built on demand. An entry of such a list is said to be *listed*.

use std::collections::BTreeMap;
use std::sync::Arc;

use mdbx_store::raw::{self, Table};
use mdbx_store::{Freelist, TableInfo, Txn};

use crate::code::{NOT_FOUND, Result};
use crate::table::flags_of;

pub struct VirtualEntry {
    pub key: Arc<[u8]>,
    pub value: Arc<[u8]>,
}

/// The named tables, in the order of the main table's keys.
pub fn tables(txn: &Txn, main: Table<'_>) -> Result<Vec<VirtualEntry>> {
    let mut listed = Vec::new();
    if Table::catalog(txn)?.is_empty() {
        return Ok(listed);
    }
    for name in txn.table_names()? {
        listed.push(VirtualEntry { key: name.as_bytes().into(), value: record(&txn.table_info(&name)?) });
    }
    sort(&mut listed, main);
    Ok(listed)
}

/// By insertion, since the library's sort may panic if a C comparator is no total order. Most lists are sorted.
pub fn sort(listed: &mut [VirtualEntry], main: Table<'_>) {
    for end in 1..listed.len() {
        let place =
            listed[..end].partition_point(|other| main.compare_keys(&listed[end].key, &other.key).is_ge());
        listed[place..=end].rotate_right(1);
    }
}

pub fn value_of<'l>(listed: &'l [VirtualEntry], key: &[u8]) -> Result<&'l [u8]> {
    listed.iter().find(|entry| *entry.key == *key).map(|entry| &*entry.value).ok_or(NOT_FOUND)
}

/// A table's record as LMDB lays it out. The last word, the root's page, means nothing here.
fn record(info: &TableInfo) -> Arc<[u8]> {
    let stats = info.stats();
    let mut record = vec![0; 4];
    record.extend((flags_of(&raw::layout(info)) as u16).to_ne_bytes());
    record.extend((stats.depth() as u16).to_ne_bytes());
    let words = [stats.branch_pages(), stats.leaf_pages(), stats.large_pages(), stats.entries(), u64::MAX];
    record.extend(words.into_iter().flat_map(|word| (word as usize).to_ne_bytes()));
    record.into()
}

/// For each commit, the pages that it freed: their number, and then each of them, the highest first.
pub fn free_pages(freelist: &Freelist) -> Vec<VirtualEntry> {
    let mut by_commit = BTreeMap::<_, Vec<_>>::new();
    for group in freelist.groups() {
        by_commit.entry(group.retired_at()).or_default().extend(group.runs().iter().cloned().flatten());
    }
    let word = |number: u64| (number as usize).to_ne_bytes();
    let entries = by_commit.into_iter().map(|(commit, mut pages)| {
        pages.sort_unstable();
        pages.push(pages.len() as u64);
        VirtualEntry { key: word(commit).into(), value: pages.into_iter().rev().flat_map(word).collect() }
    });
    entries.collect()
}
