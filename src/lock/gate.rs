//! Waiting for locks that belong to no thread.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::os::{LockMode, RangeLocks};

/// How long to wait for a lock.
#[derive(Clone, Copy)]
pub enum Wait {
    Forever,
    Until(Instant),
}

impl Wait {
    /// Repeats `attempt`, with growing pauses, until it succeeds or time is up.
    pub(super) fn poll(self, mut attempt: impl FnMut() -> io::Result<bool>) -> io::Result<bool> {
        let mut pause = Duration::from_micros(50);
        while !attempt()? {
            let left = match self {
                Wait::Forever => Some(pause),
                Wait::Until(deadline) => deadline.checked_duration_since(Instant::now()),
            };
            let Some(left) = left else { return Ok(false) };
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).min(Duration::from_millis(2));
        }
        Ok(true)
    }

    /// Locks a byte exclusively. The kernel has no wait with a timeout.
    pub(super) fn lock(self, file: &RangeLocks, byte: u64) -> io::Result<bool> {
        match self {
            Wait::Forever => file.lock(byte, LockMode::Exclusive).map(|()| true),
            Wait::Until(_) => self.poll(|| file.try_lock(byte, LockMode::Exclusive)),
        }
    }
}

/// Other processes see one owner for each opener, so its threads queue here first.
#[derive(Default)]
pub struct Gate {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    is_held: bool,
    /// A waiter has been woken and has not run yet. Waking another would cost a system call for nothing.
    is_waking: bool,
}

impl Gate {
    /// Waits for this opener's other threads, and stays in if `exclude_others` succeeds too.
    pub fn enter(&self, wait: Wait, exclude_others: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let mut state = self.state.lock();
        while state.is_held {
            let is_late = match wait {
                Wait::Forever => {
                    self.released.wait(&mut state);
                    false
                }
                Wait::Until(deadline) => self.released.wait_until(&mut state, deadline).timed_out(),
            };
            state.is_waking = false;
            if is_late && state.is_held {
                return Ok(false);
            }
        }
        state.is_held = true;
        drop(state);
        let entered = exclude_others();
        if !matches!(entered, Ok(true)) {
            self.leave();
        }
        entered
    }

    pub fn leave(&self) {
        let mut state = self.state.lock();
        state.is_held = false;
        state.is_waking = state.is_waking || self.released.notify_one();
    }
}
