//! Creating, emptying and deleting tables, and changing their layouts.

use std::ffi::c_uint;

use mdbx_store::raw::{self, Binding, Comparators, Layout, OrderName, Table};

use super::cursors::Removed;
use super::put::Data;
use super::state::Writing;
use crate::abi::{MDB_APPEND, MDB_dbi};
use crate::code::Result;
use crate::handles::MAIN;
use crate::mark::Removal;
use crate::table;

/// The name under which a table records that only a C program knows its order. An import uses it too.
const FOREIGN_ORDER: &str = "lmdb";

/// The layout that a table should have once it is written to under these comparators.
pub(super) fn settled(layout: Layout, comparators: Comparators) -> Layout {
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

impl Writing<'_> {
    pub fn create_table(&mut self, name: &[u8], layout: Layout) -> Result {
        let has_cursors = self.prepare(MAIN, None)?;
        self.tables.has_names = true;
        self.tables.writer_mut().open(Some(name), &Binding::new(layout, Comparators::default()))?;
        self.tables.forget_names();
        if has_cursors {
            let rank = self.rank_in_main(name)?;
            self.cursors.note_insertion(MAIN, None, rank);
        }
        self.flush_if_many_tables()
    }

    fn rank_in_main(&mut self, name: &[u8]) -> Result<u64> {
        self.with_cursor(MAIN, |this, id| {
            this.walk(id, |walker| walker.at.seek(name, None).and_then(|_| walker.at.rank()))
        })
    }

    pub fn clear_table(&mut self, dbi: MDB_dbi) -> Result {
        self.prepare(dbi, None)?;
        self.tables.edit(dbi)?.clear()?;
        self.cursors.note_removal(
            dbi,
            None,
            Removed { first: 0, count: 0, left: 0, removal: Removal::Table },
        );
        Ok(())
    }

    /// Deletes a named table that has been cleared.
    pub fn remove_table(&mut self, name: &[u8]) -> Result {
        let has_cursors = self.prepare(MAIN, None)? && self.traits(MAIN)?.lists_tables;
        let rank = has_cursors.then(|| self.rank_in_main(name)).transpose()?;
        self.tables.writer_mut().remove_table(name)?;
        self.tables.forget_names();
        if let Some(first) = rank {
            let (main, names, _) = self.tables.lend(MAIN)?;
            let left = main.len() + names.len() as u64;
            let removal = match left {
                0 => Removal::OnlyKey,
                _ if first == left => Removal::LastKey,
                _ => Removal::Key,
            };
            self.cursors.note_removal(MAIN, None, Removed { first, count: 1, left, removal });
        }
        Ok(())
    }

    /// The main table has no entries of its own.
    pub fn set_main_layout(&mut self, layout: Layout) -> Result {
        self.prepare(MAIN, None)?;
        self.tables.edit(MAIN)?.set_layout(layout);
        self.tables.forget();
        Ok(())
    }

    /// Comes before a comparator is set.
    pub fn reorder(&mut self) -> Result {
        self.park_all()?;
        self.tables.forget_names();
        Ok(())
    }

    /// Comes before a put, and records what it implies: whole separators, and the custom orders in use.
    ///
    /// An append that the built-in order agrees with records no order. `mdb_load -a` appends under a
    /// comparator only to keep the order of its input, and nobody expects to need it afterwards.
    #[inline(never)]
    pub(super) fn settle_layout(
        &mut self,
        dbi: MDB_dbi,
        key: &[u8],
        data: Data<'_>,
        append_flag: c_uint,
    ) -> Result {
        let handle = self.tables.database.handles.get(dbi, self.owner())?;
        let info = table::info(self.txn(), &handle)?;
        let (stored, mut used) = (raw::layout(&info), handle.comparators);
        if append_flag != 0 {
            let (plain, _) = Table::open(self.txn(), handle.name.as_deref(), Comparators::default())?;
            let mut last = plain.cursor();
            last.retreat()?;
            match (last.key(), data) {
                (None, _) => used = Comparators::default(),
                (Some(last), _) if append_flag == MDB_APPEND => {
                    used = Comparators {
                        keys: used.keys.filter(|_| plain.compare_keys(key, last).is_le()),
                        values: None,
                    };
                }
                (Some(last_key), Data::Bytes(value)) if stored.multi && last_key == key => {
                    let is_in_order = plain.compare_values(value, last.value()?).is_gt();
                    used = Comparators { keys: None, values: used.values.filter(|_| !is_in_order) };
                }
                _ => {}
            }
        }
        let whole_separators = stored.whole_separators || info.stats().depth() <= 1;
        let layout = Layout { whole_separators, ..settled(stored, used) };
        if layout != stored {
            self.tables.edit(dbi)?.set_layout(layout);
            self.tables.forget();
        }
        Ok(())
    }
}
