//! Publishing a commit, and waiting for one.

use std::time::{Duration, Instant};

use super::Store;
use crate::error::Result;
use crate::lock::Wait;
use crate::os;
use crate::page::CommitId;

impl Store {
    /// Makes a commit the head, and wakes all who wait for one.
    #[inline]
    pub(super) fn announce(&self, id: CommitId, record: &[u8]) {
        self.board().publish(self.edition(), id.0, record);
        self.wake_waiters();
    }

    /// Has all who wait, in any process, look again. It makes no system call unless someone does.
    #[inline]
    pub fn wake_waiters(&self) {
        self.board().ring(os::wake_all);
    }

    /// Sleeps until `is_over`, and gives `false` if the time ran out first. It looks again after each commit and
    /// each [`wake_waiters`](Self::wake_waiters).
    pub fn wait_until(&self, wait: Wait, is_over: impl Fn() -> bool) -> Result<bool> {
        while !is_over() {
            let left = match wait {
                Wait::Forever => Duration::MAX,
                Wait::Until(deadline) => deadline.saturating_duration_since(Instant::now()),
            };
            if left.is_zero() {
                return Ok(false);
            }
            if let Some(bell) = self.board().listen(&is_over) {
                os::sleep_on(self.board().bell(), bell, left)?;
            }
        }
        Ok(true)
    }
}
