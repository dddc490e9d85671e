//! Exclusion among all threads of all processes that belongs to no thread.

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

/// A byte of the lock file. The kernel sees one owner for each opener, so its threads queue here first.
pub struct Gate {
    byte: u64,
    held: Mutex<bool>,
    released: Condvar,
}

impl Gate {
    pub fn new(byte: u64) -> Gate {
        Gate { byte, held: Mutex::new(false), released: Condvar::new() }
    }

    pub fn enter(&self, file: &RangeLocks, wait: Wait) -> io::Result<bool> {
        let mut held = self.held.lock();
        while *held {
            match wait {
                Wait::Forever => self.released.wait(&mut held),
                Wait::Until(deadline)
                    if self.released.wait_until(&mut held, deadline).timed_out() && *held =>
                {
                    return Ok(false);
                }
                Wait::Until(_) => {}
            }
        }
        *held = true;
        drop(held);
        let entered = self.lock_byte(file, wait);
        if !matches!(entered, Ok(true)) {
            self.open();
        }
        entered
    }

    fn lock_byte(&self, file: &RangeLocks, wait: Wait) -> io::Result<bool> {
        let Wait::Until(deadline) = wait else {
            return file.lock(self.byte, LockMode::Exclusive).map(|()| true);
        };
        // The kernel has no wait with a timeout.
        let mut pause = Duration::from_micros(50);
        while !file.try_lock(self.byte, LockMode::Exclusive)? {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).min(Duration::from_millis(2));
        }
        Ok(true)
    }

    pub fn leave(&self, file: &RangeLocks) {
        file.unlock(self.byte);
        self.open();
    }

    fn open(&self) {
        *self.held.lock() = false;
        self.released.notify_one();
    }
}
