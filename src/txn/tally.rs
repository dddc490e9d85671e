//! Counting the tables and entries that a write transaction has changed.

use super::open_table::{Listing, OpenTable};

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub tables: u64,
    pub entries: u64,
}

impl Tally {
    pub(super) fn add(&mut self, table: &OpenTable) {
        // The main table is also marked as changed in place of tables that were closed.
        let is_changed = match table.status.listing {
            Listing::Main => table.changed_entries > 0,
            Listing::Named(_) | Listing::Removed => table.status.changed,
        };
        self.tables += u64::from(is_changed);
        self.entries += table.changed_entries;
    }
}
