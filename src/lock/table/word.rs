//! One word of the lock table, with the memory orderings that its protocols use.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

#[derive(Clone, Copy)]
pub struct Word<'t>(pub &'t AtomicU64);

impl Word<'_> {
    #[inline]
    pub fn get(self) -> u64 {
        self.0.load(SeqCst)
    }

    #[inline]
    pub fn set(self, value: u64) {
        self.0.store(value, SeqCst);
    }

    /// Returns the value before the addition.
    #[inline]
    pub fn add(self, amount: u64) -> u64 {
        self.0.fetch_add(amount, SeqCst)
    }

    /// Sets the word to 0, and returns what it held.
    #[inline]
    pub fn take(self) -> u64 {
        self.0.swap(0, SeqCst)
    }

    /// Raises the word to `value`, unless it is that high already.
    #[inline]
    pub fn raise_to(self, value: u64) {
        if self.get() < value {
            self.0.fetch_max(value, SeqCst);
        }
    }

    /// Reads a word that holds a number plus one, or 0 for none.
    #[inline]
    pub fn get_optional(self) -> Option<u64> {
        self.get().checked_sub(1)
    }

    #[inline]
    pub fn set_optional(self, value: Option<u64>) {
        self.set(value.map_or(0, |value| value + 1));
    }

    /// Reads a flag. A flag orders what was written before it, but has no place in the total order of the other words.
    #[inline]
    pub fn is_set(self) -> bool {
        self.0.load(Acquire) != 0
    }

    #[inline]
    pub fn set_flag(self, is_set: bool) {
        self.0.store(is_set.into(), Release);
    }

    /// Sets a word on which no protocol depends.
    #[inline]
    pub fn note(self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Adds to a word on which no protocol depends, and that changes only under the writer lock.
    #[inline]
    pub fn count(self, amount: u64) {
        self.note(self.0.load(Relaxed).wrapping_add(amount));
    }
}
