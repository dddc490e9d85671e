//! Waking those who wait for a commit. Like the lock table, this needs nothing but atomics.
//!
//! A waiter notes the bell, asks to be woken, looks at the head, and then sleeps unless the bell has moved. A
//! writer publishes the head and then looks for requests. So either the waiter sees the commit, or the writer sees
//! the request and moves the bell.
//!
//! A request holds for one ring, so a waiter that died or gave up costs one call and no more. It counts as
//! answered only after that call, so the next writer makes up for one who died before it.

use std::ops::Deref;

use super::atomic::AtomicU64;
use super::board::{Board, Word};

impl<W: Deref<Target = [AtomicU64]>> Board<W> {
    /// The word to sleep on.
    pub fn bell(&self) -> &AtomicU64 {
        &self.0[Word::Bell as usize]
    }

    /// Asks to be woken, and gives the bell's value to sleep on, unless the wait `is_over` by then.
    pub fn listen(&self, is_over: impl FnOnce() -> bool) -> Option<u64> {
        let bell = self.get(Word::Bell);
        self.add(Word::Asked, 1);
        (!is_over()).then_some(bell)
    }

    /// Comes after whatever ends a wait. `wake` wakes all who sleep on the bell, and is called only if anyone asked.
    #[inline]
    pub fn ring(&self, wake: impl FnOnce(&AtomicU64)) {
        let asked = self.get(Word::Asked);
        if asked != self.get(Word::Answered) {
            self.add(Word::Bell, 1);
            wake(self.bell());
            self.set(Word::Answered, asked);
        }
    }
}
