//! The bound on one sweep of a compaction, which keeps it from chasing a writer.
//!
//! A writer may add entries and tables ahead of a sweep faster than the sweep passes them. So a sweep passes about as
//! many entries of a tree as the tree had when the sweep reached it, and its whole work is bounded by the size that the
//! database had when the compaction began. A database that nobody changes never meets either bound.

use crate::page::{Fill, Meta, TreeRecord};

/// The database may grow to this many times its size before a sweep passes over whole tables.
const GROWTH: u64 = 4;

#[derive(Clone, Copy)]
pub struct SweepLimit {
    /// The most pages that one tree counts for.
    tree_pages: u64,
    /// What is left for further trees. Each counts for its pages, and at least for one.
    pages_left: u64,
    /// The entries that may be passed on each level of the current tree, once the sweep has entered it.
    entries: Option<u64>,
    level: usize,
    passed: u64,
}

impl SweepLimit {
    /// A limit for a database of the size that it has in `meta`, and that packing to `fill` may enlarge.
    pub fn of(meta: &Meta, fill: Fill) -> SweepLimit {
        let tree_pages = meta.used_pages() * 100 / fill.of(100) as u64 + 64;
        let pages_left = GROWTH * (tree_pages + meta.catalog.entries());
        SweepLimit { tree_pages, pages_left, entries: None, level: 0, passed: 0 }
    }

    pub fn allows_more_tables(&self) -> bool {
        self.pages_left > 0
    }

    /// Counts entries that were passed on a level of a tree. Returns `false` if the sweep must leave that level.
    pub fn pass(&mut self, tree: &TreeRecord, level: usize, entries: u64) -> bool {
        let allowed = *self.entries.get_or_insert_with(|| {
            let (pages, counted) = (tree.pages().max(1), tree.pages().min(self.tree_pages));
            self.pages_left = self.pages_left.saturating_sub(counted);
            let share = (u128::from(tree.entries()) * u128::from(counted) / u128::from(pages)) as u64;
            // Scattered inserts ahead of the sweep should not cost it the end of the tree.
            share + share / 8 + 64
        });
        if std::mem::replace(&mut self.level, level) != level {
            self.passed = 0;
        }
        self.passed += entries.max(1);
        self.passed <= allowed
    }

    pub fn leave_tree(&mut self) {
        (self.entries, self.level, self.passed) = (None, 0, 0);
        self.pages_left = self.pages_left.saturating_sub(1);
    }
}
