//! The size of the write budget, which follows the memory that the process may still use.
//!
//! Finding that out costs as much as writing dozens of pages, so a small transaction never does. A large one looks
//! again as it grows. So it gives way to whatever else has taken memory meanwhile, such as the transactions of other
//! databases.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::os;

/// The default budget until the first look at the memory, and the least that a shortage leaves of any budget.
const LEAST: u64 = 1 << 20;
/// A transaction looks at the memory once it holds this much, which is before `LEAST` has any effect.
const FIRST_LOOK: u64 = LEAST / 4;

/// The write budget of one connection.
pub struct Allowance {
    /// The budget that the caller chose, if any.
    chosen: Option<u64>,
    bytes: AtomicU64,
    /// The running transaction calls `review` once it holds more than this.
    next_review: AtomicU64,
    /// The second of the last look at the memory, and the bytes that a transaction may hold on the strength of it.
    looked_at: AtomicU64,
    covered: AtomicU64,
}

impl Allowance {
    pub fn new(chosen: Option<u64>) -> Allowance {
        Allowance {
            chosen,
            bytes: chosen.unwrap_or(LEAST).into(),
            next_review: FIRST_LOOK.into(),
            looked_at: 0.into(),
            covered: 0.into(),
        }
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub fn begin_transaction(&self) {
        self.next_review.store(FIRST_LOOK, Relaxed);
    }

    /// Takes the bytes that the transaction holds, after they have grown. The budget changes only in this call.
    #[inline]
    pub fn note_growth(&self, held: u64) {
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
            self.bytes.store(budget, Relaxed);
            self.covered.store(held.saturating_add(budget / 8), Relaxed);
        }
        self.next_review.store(self.covered.load(Relaxed), Relaxed);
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
        let allowance = Allowance::new(None);
        allowance.note_growth(FIRST_LOOK);
        assert_eq!(allowance.bytes(), LEAST);
        allowance.note_growth(FIRST_LOOK + 1);
        assert!(allowance.bytes() > LEAST);
    }
}
