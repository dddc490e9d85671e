//! The write budget: how many bytes of dirty pages a transaction holds, and how many it may hold before it must flush.
//!
//! The limit follows the memory that the process may still use. Asking the system for that costs as much as writing
//! dozens of pages, so a small transaction never asks. A large one asks again as it grows, and so gives way to whatever
//! else has taken memory meanwhile, such as the transactions of other databases.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::WriteResources;
use crate::os;

/// The default budget until the first look at the memory, and the least that a shortage leaves of any budget.
const LEAST: u64 = 1 << 20;
/// A transaction looks at the memory once it holds this much, which is before `LEAST` has any effect.
const FIRST_LOOK: u64 = LEAST / 4;
/// The least that a sort may hold.
const LEAST_SORT_SHARE: u64 = 4 << 10;
/// What a sort may hold of its equal part even if the others have taken everything. Shorter runs would need more merging.
const LATE_SORT_SHARE: u64 = 128 << 10;

/// The write budget of one connection.
pub struct WriteBudget {
    /// The budget that the caller chose, if any.
    chosen: Option<u64>,
    limit: AtomicU64,
    /// All that counts against the limit: the dirty pages, and the state of open tables beyond the first few.
    dirty_bytes: AtomicU64,
    /// The running transaction calls `review` once it holds more than this.
    next_review: AtomicU64,
    /// The second of the last look at the memory, and the bytes that a transaction may hold on the strength of it.
    looked_at: AtomicU64,
    covered: AtomicU64,
    /// The number of [`SortShare`]s.
    sorts: AtomicU64,
    /// The sum of their claims.
    claimed_by_sorts: AtomicU64,
}

impl WriteBudget {
    pub(super) fn new(chosen: Option<u64>) -> WriteBudget {
        WriteBudget {
            chosen,
            limit: chosen.unwrap_or(LEAST).into(),
            dirty_bytes: 0.into(),
            next_review: FIRST_LOOK.into(),
            looked_at: 0.into(),
            covered: 0.into(),
            sorts: 0.into(),
            claimed_by_sorts: 0.into(),
        }
    }

    #[inline]
    pub fn dirty_bytes(&self) -> u64 {
        self.dirty_bytes.load(Relaxed)
    }

    /// Returns the bytes that the transaction may hold.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    #[inline]
    pub(super) fn begin_transaction(&self) {
        self.dirty_bytes.store(0, Relaxed);
        self.next_review.store(FIRST_LOOK, Relaxed);
    }

    /// Counts bytes that were freed, or that became dirty without being allocated. The limit stays as it is.
    #[inline]
    pub fn count_dirty(&self, bytes: i64) {
        let before = self.dirty_bytes.fetch_add(bytes as u64, Relaxed);
        debug_assert!(before.checked_add_signed(bytes).is_some());
    }

    /// Counts newly allocated bytes. The limit changes only in this call.
    #[inline]
    pub fn count_growth(&self, bytes: u64) {
        let held = self.dirty_bytes.fetch_add(bytes, Relaxed) + bytes;
        if held > self.next_review.load(Relaxed) {
            self.review(held);
        }
    }

    #[cold]
    fn review(&self, held: u64) {
        if self.chosen.is_some_and(|chosen| chosen <= LEAST) {
            return self.next_review.store(u64::MAX, Relaxed);
        }
        let now = os::unix_seconds();
        if self.looked_at.swap(now, Relaxed) != now || held > self.covered.load(Relaxed) {
            let budget = budget_within(self.chosen, os::spare_memory().saturating_add(held));
            self.limit.store(budget, Relaxed);
            self.covered.store(held.saturating_add(budget / 8), Relaxed);
        }
        self.next_review.store(self.covered.load(Relaxed), Relaxed);
    }
}

/// One sort's claim on the budget. A sort may outlast a transaction, so its memory is not among the dirty bytes.
pub struct SortShare {
    resources: Arc<WriteResources>,
    claimed: u64,
}

/// The bytes that a sort may take.
pub struct SortMemory {
    /// For entries, which it may hold for as long as it likes.
    pub for_batch: u64,
    /// For a merge, which gives them back before the call returns.
    pub for_merge: u64,
}

impl SortShare {
    pub fn new(resources: Arc<WriteResources>) -> SortShare {
        resources.budget.sorts.fetch_add(1, Relaxed);
        SortShare { resources, claimed: 0 }
    }

    /// Returns the bytes that a sort may take, if it has `held` now and would like to have `needed`.
    ///
    /// The sorts have equal parts of half the budget. Dirty pages that take more than the other half leave them less, down to
    /// an eighth. An idle sort keeps what it claimed when the parts were larger, so a batch gets only what the others have left.
    pub fn bytes(&self, held: u64, needed: u64) -> SortMemory {
        let WriteBudget { chosen, sorts, claimed_by_sorts, .. } = &self.resources.budget;
        let (sorts, dirty) = (sorts.load(Relaxed), self.resources.budget.dirty_bytes());
        let others = claimed_by_sorts.load(Relaxed) - self.claimed;
        let budget = match *chosen {
            Some(chosen) if chosen <= LEAST => chosen,
            _ if needed * sorts + others + dirty < FIRST_LOOK / 2 => LEAST,
            _ => budget_within(*chosen, os::spare_memory().saturating_add(held + others + dirty)),
        };
        let for_all = budget.saturating_sub(dirty).clamp(budget / 8, budget / 2);
        let part = (for_all / sorts).max(LEAST_SORT_SHARE);
        let left = for_all.saturating_sub(others).max(LATE_SORT_SHARE);
        SortMemory { for_batch: part.min(left), for_merge: part }
    }

    /// Tells the other sorts that this one may hold so many bytes from now on.
    pub fn claim(&mut self, bytes: u64) {
        self.resources.budget.claimed_by_sorts.fetch_add(bytes.wrapping_sub(self.claimed), Relaxed);
        self.claimed = bytes;
    }
}

impl Drop for SortShare {
    fn drop(&mut self) {
        self.claim(0);
        self.resources.budget.sorts.fetch_sub(1, Relaxed);
    }
}

/// Returns the budget of a transaction that could have `memory` bytes in all. The default leaves room for a split,
/// which may keep twice as much, and for the program and the page cache.
fn budget_within(chosen: Option<u64>, memory: u64) -> u64 {
    match chosen {
        Some(chosen) => chosen.min((memory / 2).max(LEAST)),
        None => (memory / 4).max(LEAST),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_follows_the_memory() {
        assert_eq!(budget_within(None, 64 << 30), 16 << 30);
        assert_eq!(budget_within(None, 0), LEAST);
        assert_eq!(budget_within(Some(16 << 20), 64 << 30), 16 << 20);
        assert_eq!(budget_within(Some(1 << 30), 128 << 20), 64 << 20);
    }

    #[test]
    fn only_a_large_transaction_looks_at_the_memory() {
        let budget = WriteBudget::new(None);
        budget.count_growth(FIRST_LOOK);
        assert_eq!(budget.limit(), LEAST);
        budget.count_growth(1);
        assert!(budget.limit() > LEAST);
    }
}
