//! Keeping dirty pages within the write budget: when to flush early, and which tables.

use std::sync::atomic::Ordering::Relaxed;

use super::open_table::OpenTable;
use super::shared::Shared;
use crate::collections::sort_by_number;
use crate::error::Result;

/// The tables that may have dirty pages. An early flush visits only these.
#[derive(Default)]
pub struct DirtyTables {
    /// May hold numbers that an abort has since taken back, or given to another table.
    pub numbers: Vec<usize>,
    /// The bytes of dirty pages that the last flush had to leave: those of enclosing transactions, and the engine's own.
    pub unflushable: u64,
}

/// All open tables except the one that is being changed, if any. That one lies between `before` and `after`.
pub struct Others<'w> {
    pub before: &'w mut [OpenTable],
    pub after: &'w mut [OpenTable],
    pub dirty: &'w mut DirtyTables,
    /// The nesting depth of the running transaction.
    pub depth: usize,
}

impl Others<'_> {
    #[inline]
    pub fn reborrow(&mut self) -> Others<'_> {
        Others { before: self.before, after: self.after, dirty: self.dirty, depth: self.depth }
    }

    /// Whether an early flush is due. However much cannot be flushed, changes get a quarter of the budget between two flushes.
    #[inline]
    pub fn is_over_budget(&self, shared: &Shared) -> bool {
        let (bytes, budget) =
            (shared.guard.resources().budget.dirty_bytes(), shared.guard.resources().budget.limit());
        bytes > budget && bytes > self.dirty.unflushable + budget / 4
    }

    /// Whether a flush is due before a nested transaction begins. That one cannot flush its parent's dirty pages, so it is left
    /// half of the budget. A small margin above what cannot be flushed keeps every nesting from flushing.
    pub fn is_too_full_to_nest(&self, shared: &Shared) -> bool {
        let resources = shared.guard.resources();
        let room = resources.budget.limit() / 8 / (self.depth as u64 + 1);
        resources.budget.dirty_bytes() > (self.dirty.unflushable + room).max(resources.budget.limit() / 2)
    }

    /// Flushes these tables, and also `own`, the one that is being changed.
    #[cold]
    pub fn flush(&mut self, mut own: Option<&mut OpenTable>, shared: &Shared) -> Result<()> {
        let (numbers, own_number, mut result) = (&mut self.dirty.numbers, self.before.len(), Ok(()));
        sort_by_number(numbers, |&number| number as u64);
        numbers.dedup();
        numbers.retain(|&number| {
            let table = match number.checked_sub(own_number) {
                None => self.before.get_mut(number),
                Some(0) => own.as_deref_mut(),
                Some(past) => self.after.get_mut(past - 1),
            };
            let Some(table) = table else { return false };
            if table.depth() == self.depth && result.is_ok() {
                result = table.flush(shared);
            }
            table.may_have_dirty_pages = number == own_number || table.tree().dirty_bytes() > 0;
            table.may_have_dirty_pages
        });
        self.dirty.unflushable = shared.guard.resources().budget.dirty_bytes();
        result
    }
}

impl OpenTable {
    /// Whether a table of a split that is past its budget must flush.
    ///
    /// It cannot flush the others, even idle ones, since values may be borrowed from them. So the split gets
    /// half the budget again, and a table may fill half of what is left of that. It may always keep one path from root to leaf.
    pub fn is_over_its_share(&self) -> bool {
        let (resources, own) = (self.tree().resources(), self.flushable_bytes());
        let path = self.tree().page_size().span(u64::from(self.tree().record().depth) + 1);
        own > path.max(self.share.granted.unwrap_or(0))
            && own + resources.budget.dirty_bytes()
                > resources.budget.limit().saturating_add(resources.budget.limit() / 2)
    }

    /// Flushes a table of a split. Idle ones may have left it no room, so once its small flushes add up to a
    /// budget it gets a share of its own: a quarter for the first such table, and half a budget for them all.
    pub fn flush_in_split(&mut self, shared: &Shared) -> Result<()> {
        let (budget, own) = (shared.guard.resources().budget.limit(), self.flushable_bytes());
        self.share.flushed += if own < budget / 16 { own } else { 0 };
        if self.share.flushed > budget && self.share.granted.is_none() {
            let nth = shared.shares.fetch_add(1, Relaxed) + 1;
            self.share.granted = Some(budget / 2 / nth / (nth + 1));
        }
        self.flush(shared)
    }
}
