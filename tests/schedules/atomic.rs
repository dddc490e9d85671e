//! Loom's atomics under the names that the lock table uses, with faults that a test can switch on.

use std::cell::Cell;

use Ordering::{AcqRel, Acquire, Release, SeqCst};
pub use loom::sync::atomic::Ordering;

/// A way to break the lock table without changing its source.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// `SeqCst` gives no more than acquire and release.
    NoTotalOrder,
    /// The fences do nothing.
    NoFences,
    /// A compare-and-exchange stores without comparing.
    BlindExchange,
}

thread_local! {
    /// Loom runs all threads of a model on the thread of its test.
    pub static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
}

pub fn fence(order: Ordering) {
    if FAULT.get() != Some(Fault::NoFences) {
        loom::sync::atomic::fence(order);
    }
}

/// Loom knows a total order only among fences, so each `SeqCst` store is followed by one. A store and a
/// later load are the only pair that acquire and release leave unordered.
fn writing<T>(order: Ordering, weaker: Ordering, write: impl FnOnce(Ordering) -> T) -> T {
    let result = write(if order == SeqCst { weaker } else { order });
    if order == SeqCst && FAULT.get() != Some(Fault::NoTotalOrder) {
        loom::sync::atomic::fence(SeqCst);
    }
    result
}

#[derive(Default)]
pub struct AtomicU64(loom::sync::atomic::AtomicU64);

impl AtomicU64 {
    pub fn load(&self, order: Ordering) -> u64 {
        self.0.load(if order == SeqCst { Acquire } else { order })
    }

    pub fn store(&self, value: u64, order: Ordering) {
        writing(order, Release, |order| self.0.store(value, order));
    }

    pub fn swap(&self, value: u64, order: Ordering) -> u64 {
        writing(order, AcqRel, |order| self.0.swap(value, order))
    }

    pub fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        writing(order, AcqRel, |order| self.0.fetch_add(value, order))
    }

    pub fn fetch_max(&self, value: u64, order: Ordering) -> u64 {
        writing(order, AcqRel, |order| self.0.fetch_max(value, order))
    }

    pub fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        order: Ordering,
        failure: Ordering,
    ) -> Result<u64, u64> {
        writing(order, AcqRel, |order| match FAULT.get() {
            Some(Fault::BlindExchange) => Ok(self.0.swap(new, order)),
            _ => self.0.compare_exchange(old, new, order, failure),
        })
    }
}
