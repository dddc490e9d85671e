//! A fair mutex that belongs to no thread, so that a transaction can be sent to another while it holds one.
//!
//! Other processes see a whole connection as one holder of the writer lock or the sync lock. So its threads queue here
//! first, and only the one in front competes with other connections.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar, PoisonError};
use std::time::{Duration, Instant};

use super::Wait;
use crate::os::Mutex;

/// For so long, running threads may pass the first waiter. Waking it takes longer than a small commit.
const SLICE: Duration = Duration::from_micros(500);
/// For so long, a thread keeps trying before it sleeps. That is a few small commits, and less than a sleep costs.
const SPIN: Duration = Duration::from_micros(15);

const HELD: u32 = 1;
/// Changes only under the queue's mutex.
const WANTED: u32 = 2;

#[derive(Default)]
pub struct FairMutex {
    state: AtomicU32,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// What each waiter sleeps on, in the order of their coming.
    waiters: VecDeque<Arc<Condvar>>,
    /// When the first waiter became the first.
    since: Option<Instant>,
    /// The first waiter has been woken and has not run yet. Waking it again would cost a system call for nothing.
    is_waking: bool,
    /// The mutex is being held for the first waiter.
    is_handed_over: bool,
}

impl FairMutex {
    /// Waits for this connection's other threads, and keeps the mutex if `exclude_others` succeeds too.
    #[inline]
    pub fn lock(&self, wait: Wait, exclude_others: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        if self.try_lock() || self.queue_up(wait) { self.keep_if(exclude_others) } else { Ok(false) }
    }

    /// The second half of [`lock`](Self::lock).
    #[inline]
    pub fn keep_if(&self, exclude_others: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let locked = exclude_others();
        if !matches!(locked, Ok(true)) {
            self.unlock();
        }
        locked
    }

    /// Returns whether a thread sleeps in the queue.
    #[cfg(feature = "unstable")]
    pub fn is_wanted(&self) -> bool {
        self.state.load(Relaxed) & WANTED != 0
    }

    #[inline]
    pub fn try_lock(&self) -> bool {
        self.state.fetch_or(HELD, Acquire) & HELD == 0
    }

    #[cold]
    pub fn queue_up(&self, wait: Wait) -> bool {
        self.spin(wait) || self.sleep_in_queue(wait)
    }

    fn spin(&self, wait: Wait) -> bool {
        let end = Instant::now() + SPIN.min(wait.left());
        while Instant::now() < end {
            if self.state.load(Relaxed) & HELD == 0 && self.try_lock() {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }

    fn sleep_in_queue(&self, wait: Wait) -> bool {
        let (own, mut queue) = (Arc::new(Condvar::new()), self.queue.lock());
        queue.waiters.push_back(own.clone());
        queue.since.get_or_insert_with(Instant::now);
        self.state.fetch_or(WANTED, Relaxed);
        let is_own = |waiter: &Arc<Condvar>| Arc::ptr_eq(waiter, &own);
        loop {
            let is_first = is_own(&queue.waiters[0]);
            let is_locked = is_first && (std::mem::take(&mut queue.is_handed_over) || self.try_lock());
            queue.is_waking &= !is_first;
            let left = wait.left();
            if is_locked || left.is_zero() {
                // The first gives up only on a mutex that is held, whose holder will wake the next.
                queue.waiters.retain(|waiter| !is_own(waiter));
                if is_first {
                    queue.since = queue.waiters.front().map(|_| Instant::now());
                }
                if queue.waiters.is_empty() {
                    self.state.fetch_and(!WANTED, Relaxed);
                }
                return is_locked;
            }
            queue = own.wait_timeout(queue, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    #[inline]
    pub fn unlock(&self) {
        if self.state.compare_exchange(HELD, 0, Release, Relaxed).is_err() {
            self.unlock_for_waiter();
        }
    }

    #[cold]
    fn unlock_for_waiter(&self) {
        let mut queue = self.queue.lock();
        queue.is_handed_over = queue.since.is_some_and(|since| since.elapsed() >= SLICE);
        if !queue.is_handed_over {
            self.state.fetch_and(!HELD, Release);
        }
        if let Some(first) = queue.waiters.front().filter(|_| !queue.is_waking).cloned() {
            queue.is_waking = true;
            drop(queue);
            first.notify_one();
        }
    }
}
