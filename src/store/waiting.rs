//! Publishing a commit, and waiting for one.

use std::time::Duration;

use super::Store;
use crate::error::{ErrorKind, Result};
use crate::lock::{Flag, Wait};
use crate::os;
use crate::page::CommitId;

/// A writer may die between publishing a commit and waking the waiters, so they look at the head this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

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

    /// Stops all writing, and so ends every wait (invariant 8).
    #[cold]
    pub(super) fn poison(&self) {
        self.board().mark(Flag::Poisoned, true);
        // A flag is not ordered with the requests as the head is, so the bell must move whether or not one shows.
        self.board().listen(|| true);
        self.wake_waiters();
    }

    /// Sleeps until `is_over`, and gives `false` if the time ran out first. It looks again after each commit and
    /// each [`wake_waiters`](Self::wake_waiters).
    ///
    /// It fails once nobody may write, since the waiter would keep the database from being recovered.
    pub fn wait_until(&self, wait: Wait, is_over: impl Fn() -> bool) -> Result<bool> {
        let is_poisoned = || self.board().is(Flag::Poisoned);
        while !is_over() {
            if is_poisoned() {
                // A last commit may have come between the two looks.
                return if is_over() { Ok(true) } else { Err(ErrorKind::EnvPoisoned.into()) };
            }
            let left = wait.left();
            if left.is_zero() {
                return Ok(false);
            }
            if let Some(bell) = self.board().listen(|| is_over() || is_poisoned()) {
                os::sleep_on(self.board().bell(), bell, left.min(LONGEST_SLEEP))?;
            }
        }
        Ok(true)
    }
}
