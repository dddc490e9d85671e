//! A table as LMDB's callers see it: its flags, its statistics, and what they may ask of it.

use std::ffi::c_uint;

use mdbx_store::raw::{self, Comparators, Layout, OrderKind, OrderName, Table};
use mdbx_store::{TableInfo, TreeStats, Txn};

use crate::abi::*;
use crate::code::{BAD_SIZE, INCOMPATIBLE, Result, require};
use crate::handles::{Handle, Side};

pub const STORED_FLAGS: c_uint =
    MDB_REVERSEKEY | MDB_DUPSORT | MDB_INTEGERKEY | MDB_DUPFIXED | MDB_INTEGERDUP | MDB_REVERSEDUP;

/// Leaves out flags that have no effect beside the others. Separators are whole, since a comparator may come.
pub fn layout_of(flags: c_uint) -> Layout {
    let multi = flags & MDB_DUPSORT != 0;
    let first_of = |choices: [(c_uint, OrderKind); 2]| {
        choices.into_iter().find(|(flag, _)| flags & flag != 0).map_or(OrderKind::Bytes, |(_, kind)| kind)
    };
    let value_order = first_of([(MDB_INTEGERDUP, OrderKind::Integer), (MDB_REVERSEDUP, OrderKind::Reversed)]);
    Layout {
        multi,
        fixed_width: multi && flags & MDB_DUPFIXED != 0,
        whole_separators: true,
        key_order: first_of([(MDB_REVERSEKEY, OrderKind::Reversed), (MDB_INTEGERKEY, OrderKind::Integer)]),
        value_order: if multi { value_order } else { OrderKind::Bytes },
        ..Layout::default()
    }
}

pub fn flags_of(layout: &Layout) -> c_uint {
    let flags = [
        (MDB_REVERSEKEY, layout.key_order == OrderKind::Reversed),
        (MDB_INTEGERKEY, layout.key_order == OrderKind::Integer),
        (MDB_DUPSORT, layout.multi),
        (MDB_DUPFIXED, layout.fixed_width),
        (MDB_REVERSEDUP, layout.value_order == OrderKind::Reversed),
        (MDB_INTEGERDUP, layout.value_order == OrderKind::Integer),
    ];
    flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| flag).sum()
}

/// Whether names can be keys of a main table of this layout.
pub fn can_list_tables(main: &Layout) -> bool {
    !main.multi && main.key_order != OrderKind::Integer
}

pub fn info(txn: &Txn, handle: &Handle) -> Result<TableInfo> {
    Ok(handle.name.as_ref().map_or_else(|| txn.main_table_info(), |name| txn.table_info(name))?)
}

/// Whether a comparator would be given only keys, or duplicates, that were really stored.
pub fn takes_comparator(info: &TableInfo, side: Side) -> bool {
    let shape = raw::layout(info).shape();
    let is_whole = if side == Side::Keys { shape.whole_keys } else { shape.whole_values || !shape.multi };
    is_whole || info.stats().depth() <= 1
}

/// `names` counts the tables that show as keys.
pub fn stat(page_size: usize, stats: TreeStats, names: u64) -> MDB_stat {
    let at_least = names.min(1);
    MDB_stat {
        ms_psize: page_size as c_uint,
        ms_depth: stats.depth().max(at_least as u32),
        ms_branch_pages: stats.branch_pages() as usize,
        ms_leaf_pages: stats.leaf_pages().max(at_least) as usize,
        ms_overflow_pages: stats.large_pages() as usize,
        ms_entries: (stats.entries() + names) as usize,
    }
}

/// What decides how a table answers.
#[derive(Clone, Copy, Default)]
pub struct TableProperties {
    pub has_duplicates: bool,
    pub is_fixed_width: bool,
    /// The names of the other tables show among its keys.
    pub lists_tables: bool,
    pub has_comparator: bool,
    /// It is in a custom order, and the handle has no comparator.
    pub lacks_key_order: bool,
    pub lacks_value_order: bool,
}

impl TableProperties {
    /// Without its comparator a search could miss an entry that is there, so it is refused.
    #[inline]
    pub fn check_search(self, key: &[u8]) -> Result {
        require(!key.is_empty(), BAD_SIZE)?;
        require(!self.lacks_key_order, INCOMPATIBLE)
    }

    #[inline]
    pub fn check_change(self) -> Result {
        require(!self.lacks_key_order && !self.lacks_value_order, INCOMPATIBLE)
    }
}

/// Finds the table of a handle.
pub fn resolve<'t>(txn: &'t Txn, handle: &Handle) -> Result<(Table<'t>, Layout, TableProperties)> {
    let (table, layout) = Table::open(txn, handle.name.as_deref(), handle.comparators)?;
    for (side, compare) in [(Side::Keys, handle.comparators.keys), (Side::Values, handle.comparators.values)]
    {
        if compare.is_some() {
            require(takes_comparator(&info(txn, handle)?, side), INCOMPATIBLE)?;
        }
    }
    let properties = TableProperties {
        has_duplicates: layout.multi,
        is_fixed_width: layout.fixed_width,
        lists_tables: handle.name.is_none() && can_list_tables(&layout),
        has_comparator: handle.comparators.keys.is_some() || handle.comparators.values.is_some(),
        lacks_key_order: layout.custom_key_order.is_set() && handle.comparators.keys.is_none(),
        lacks_value_order: layout.custom_value_order.is_set() && handle.comparators.values.is_none(),
    };
    Ok((table, layout, properties))
}

/// Whether a table of this name exists.
#[inline]
pub fn exists(txn: &Txn, name: &[u8]) -> Result<bool> {
    let catalog = Table::catalog(txn)?;
    Ok(!catalog.is_empty() && catalog.get(name)?.is_some())
}

/// The name under which a table records that only a C program knows its order. An import uses it too.
const FOREIGN_ORDER: &str = "lmdb";

/// The layout that a table should have once it is written to under these comparators.
pub fn settled(layout: Layout, comparators: Comparators) -> Layout {
    let name = |stored: OrderName, is_custom: bool| match is_custom && !stored.is_set() {
        true => OrderName::new(FOREIGN_ORDER).expect("the name is short and not empty"),
        false => stored,
    };
    Layout {
        custom_key_order: name(layout.custom_key_order, comparators.keys.is_some()),
        custom_value_order: name(layout.custom_value_order, layout.multi && comparators.values.is_some()),
        ..layout
    }
}
