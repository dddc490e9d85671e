//! Loom's atomics under the names that the lock table uses, with faults that a test can switch on.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use loom::sync::atomic::Ordering;
use loom::thread::{self, ThreadId};

/// A way to break the lock table without changing its source.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// `SeqCst` gives no more than acquire and release.
    NoTotalOrder,
    /// The fences do nothing.
    NoFences,
    /// A compare-and-exchange stores without comparing.
    BlindExchange,
    /// A store orders nothing that came before it.
    NoRelease,
}

thread_local! {
    /// Loom runs all threads of a model on the thread of its test.
    pub static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
    /// The thread that is to die, and the steps that it has left.
    static DOOMED: Cell<Option<(ThreadId, usize)>> = const { Cell::new(None) };
}

struct Killed;

/// Kills `work` before it has made more than so many stores and other [steps](step). Returns whether it died.
pub fn dies_after(steps: usize, work: impl FnOnce()) -> bool {
    DOOMED.set(Some((thread::current().id(), steps)));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    DOOMED.set(None);
    match result {
        Err(failure) if !failure.is::<Killed>() => panic::resume_unwind(failure),
        result => result.is_err(),
    }
}

/// A place at which a process may die.
pub fn step() {
    match DOOMED.get().filter(|&(doomed, _)| doomed == thread::current().id()) {
        Some((_, 0)) => panic::resume_unwind(Box::new(Killed)),
        Some((doomed, left)) => DOOMED.set(Some((doomed, left - 1))),
        None => {}
    }
}

pub fn fence(order: Ordering) {
    if FAULT.get() != Some(Fault::NoFences) {
        loom::sync::atomic::fence(order);
    }
}

/// Loom knows a total order only among fences, so each `SeqCst` store is followed by one. A store and a
/// later load are the only pair that acquire and release leave unordered.
fn writing<T>(order: Ordering, weaker: Ordering, write: impl FnOnce(Ordering) -> T) -> T {
    step();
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
        let order = if FAULT.get() == Some(Fault::NoRelease) { Relaxed } else { order };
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

    pub fn fetch_update(
        &self,
        order: Ordering,
        failure: Ordering,
        mut update: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        let mut old = self.load(failure);
        while let Some(new) = update(old) {
            match self.compare_exchange(old, new, order, failure) {
                Ok(before) => return Ok(before),
                Err(found) => old = found,
            }
        }
        Err(old)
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
