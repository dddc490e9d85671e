//! Publishing a commit, and waiting for one.

use std::time::Duration;

use crate::error::{ErrorKind, Result};
use crate::lock::{LockTable, Wait};
use crate::os;
use crate::page::CommitId;

/// A writer may die between publishing a commit and waking the waiters, so they look at the head this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Makes a commit the head, and wakes all who wait for one. `record` is its encoded meta record.
#[inline]
pub fn publish(table: &LockTable, id: CommitId, record: &[u8]) {
    let head = table.head();
    head.publish(head.version(), id.0, record);
    notify(table);
}

/// Has all who wait, in any process, look again. It makes no system call unless someone is waiting.
#[inline]
pub fn notify(table: &LockTable) {
    table.commit_signal().notify(os::wake_all);
}

/// Stops all writing, and so ends every wait.
#[cold]
pub fn poison(table: &LockTable) {
    table.sync_state().set_poisoned(true);
    // The flag is not ordered with the waiters' requests as the head is. So this makes a request of its own, and the
    // signal changes whether or not another shows.
    table.commit_signal().listen(|| true);
    notify(table);
}

/// Sleeps until `is_over`, and returns `false` if the time ran out first.
///
/// It fails once the database is poisoned, since a waiter that stayed would keep it from being recovered.
pub fn wait_until(table: &LockTable, wait: Wait, is_over: impl Fn() -> bool) -> Result<bool> {
    let (signal, is_poisoned) = (table.commit_signal(), || table.sync_state().is_poisoned());
    while !is_over() {
        if is_poisoned() {
            // A last commit may have come between the two looks.
            return if is_over() { Ok(true) } else { Err(ErrorKind::EnvPoisoned.into()) };
        }
        let left = wait.left();
        if left.is_zero() {
            return Ok(false);
        }
        if let Some(value) = signal.listen(|| is_over() || is_poisoned()) {
            os::sleep_on(signal.word(), value, left.min(LONGEST_SLEEP))?;
        }
    }
    Ok(true)
}
