//! Waiting for locks that belong to no thread.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar, PoisonError};
use std::time::{Duration, Instant};

use crate::os::{LockMode, Mutex, RangeLocks};

/// How long to wait for a lock.
#[derive(Clone, Copy)]
pub enum Wait {
    Forever,
    Until(Instant),
}

impl Wait {
    /// The time that is left.
    pub fn left(self) -> Duration {
        match self {
            Wait::Forever => Duration::MAX,
            Wait::Until(deadline) => deadline.saturating_duration_since(Instant::now()),
        }
    }

    /// Locks a byte exclusively. The kernel has no wait with a timeout, so that one tries again and again.
    pub(super) fn lock(self, file: &RangeLocks, byte: u64) -> io::Result<bool> {
        if let Wait::Forever = self {
            return file.lock(byte, LockMode::Exclusive).map(|()| true);
        }
        while !file.try_lock(byte, LockMode::Exclusive)? {
            if self.left().is_zero() {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(true)
    }
}

/// For so long, running threads may pass the first who waits. Waking it takes longer than a small commit.
const SLICE: Duration = Duration::from_micros(500);
/// For so long, a thread keeps trying before it sleeps. That is a few small commits, and less than a sleep costs.
const SPIN: Duration = Duration::from_micros(40);

const HELD: u32 = 1;
/// Changes only under the queue's mutex.
const WANTED: u32 = 2;

/// Other processes see one owner for each connection, so its threads queue here first.
#[derive(Default)]
pub struct Gate {
    state: AtomicU32,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// What each waiter sleeps on, in the order of their coming.
    waiters: VecDeque<Arc<Condvar>>,
    /// When the first of them became that.
    since: Option<Instant>,
    /// It has been woken and has not run yet. Waking it again would cost a system call for nothing.
    is_waking: bool,
    /// The gate is held for it.
    is_handed_over: bool,
}

impl Gate {
    /// Waits for this connection's other threads, and stays in if `exclude_others` succeeds too.
    #[inline]
    pub fn enter(&self, wait: Wait, exclude_others: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        if self.try_enter() || self.queue_up(wait) { self.stay_if(exclude_others) } else { Ok(false) }
    }

    /// The second half of [`enter`](Self::enter).
    #[inline]
    pub fn stay_if(&self, exclude_others: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let entered = exclude_others();
        if !matches!(entered, Ok(true)) {
            self.leave();
        }
        entered
    }

    /// Returns whether a thread sleeps in the queue.
    #[cfg(feature = "unstable")]
    pub fn is_wanted(&self) -> bool {
        self.state.load(Relaxed) & WANTED != 0
    }

    #[inline]
    pub fn try_enter(&self) -> bool {
        self.state.fetch_or(HELD, Acquire) & HELD == 0
    }

    #[cold]
    pub fn queue_up(&self, wait: Wait) -> bool {
        self.spin(wait) || self.sleep_in_queue(wait)
    }

    fn spin(&self, wait: Wait) -> bool {
        let end = Instant::now() + SPIN.min(wait.left());
        while Instant::now() < end {
            if self.state.load(Relaxed) & HELD == 0 && self.try_enter() {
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
            let has_entered = is_first && (std::mem::take(&mut queue.is_handed_over) || self.try_enter());
            queue.is_waking &= !is_first;
            let left = wait.left();
            if has_entered || left.is_zero() {
                // The first gives up only on a gate that is held, whose holder will wake the next.
                queue.waiters.retain(|waiter| !is_own(waiter));
                if is_first {
                    queue.since = queue.waiters.front().map(|_| Instant::now());
                }
                if queue.waiters.is_empty() {
                    self.state.fetch_and(!WANTED, Relaxed);
                }
                return has_entered;
            }
            queue = own.wait_timeout(queue, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    #[inline]
    pub fn leave(&self) {
        if self.state.compare_exchange(HELD, 0, Release, Relaxed).is_err() {
            self.leave_to_waiter();
        }
    }

    #[cold]
    fn leave_to_waiter(&self) {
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
