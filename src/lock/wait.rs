//! Deadlines for the waits for a lock.

use std::io;
use std::time::{Duration, Instant};

use crate::os::{LockMode, RangeLocks};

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

    /// Locks a byte. The kernel has no wait with a timeout, so a wait with a deadline tries again and again.
    pub(super) fn lock(self, file: &RangeLocks, byte: u64, mode: LockMode) -> io::Result<bool> {
        if let Wait::Forever = self {
            return file.lock(byte, mode).map(|()| true);
        }
        while !file.try_lock(byte, mode)? {
            if self.left().is_zero() {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(true)
    }
}
