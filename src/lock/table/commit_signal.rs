//! Waking the connections that wait for a commit.
//!
//! A waiter notes the signal's value, requests a notification, looks at the head, and then sleeps unless the signal has
//! changed. A writer publishes the head and then looks for requests. So either the waiter sees the commit, or the writer
//! sees the request and changes the signal.
//!
//! A request holds for one notification, so a waiter that died or gave up costs one system call and no more. It counts as
//! answered only after that call, so the next writer makes up for one that died before it.

use super::Word;
use super::atomic::AtomicU64;

pub struct CommitSignal<'t> {
    signal: Word<'t>,
    requests: Word<'t>,
    /// How many of the requests a notification has followed.
    answered: Word<'t>,
}

impl<'t> CommitSignal<'t> {
    #[inline]
    pub(super) fn new([signal, requests, answered]: [Word<'t>; 3]) -> Self {
        CommitSignal { signal, requests, answered }
    }

    /// The word to sleep on.
    pub fn word(&self) -> &'t AtomicU64 {
        self.signal.0
    }

    /// Requests a notification. Returns the value to sleep on, or `None` if the wait `is_over` by then.
    pub fn listen(&self, is_over: impl FnOnce() -> bool) -> Option<u64> {
        let value = self.signal.get();
        self.requests.add(1);
        (!is_over()).then_some(value)
    }

    /// Comes after whatever ends a wait. `wake` wakes all who sleep on the word, and is called only if anyone has asked.
    #[inline]
    pub fn notify(&self, wake: impl FnOnce(&AtomicU64)) {
        let requests = self.requests.get();
        if requests != self.answered.get() {
            self.signal.add(1);
            wake(self.word());
            self.answered.set(requests);
        }
    }
}
