//! Creating, emptying and deleting tables, and changing their layouts.

use mdbx_store::raw::{Binding, Comparators, Layout};

use super::cursors::Removed;
use super::state::WriteState;
use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::cursor_flags::Removal;
use crate::handles::MAIN;

impl WriteState<'_> {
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
            this.move_cursor(id, |lmdb_cursor| {
                lmdb_cursor.at.seek(name, None).and_then(|_| lmdb_cursor.at.rank())
            })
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
        let has_cursors = self.prepare(MAIN, None)? && self.properties(MAIN)?.lists_tables;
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
}
