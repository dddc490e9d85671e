//! Publishing a commit, and waiting for one.

use std::time::Duration;

use crate::error::{ErrorKind, Result};
use crate::lock::{LockTable, Wait};
use crate::os;
use crate::page::CommitId;

/// A writer may die between publishing a commit and waking the waiters, so they look at the head this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// No writer wakes a connection that cannot ask for that in a shared lock table, so it looks this often.
const POLL_EVERY: Duration = Duration::from_millis(10);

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
    let signal = table.commit_signal();
    repeat_until(table, wait, &is_over, |left| {
        match signal.listen(|| is_over() || table.sync_state().is_poisoned()) {
            Some(value) => os::sleep_on(signal.word(), value, left.min(LONGEST_SLEEP)),
            None => Ok(()),
        }
    })
}

/// Like [`wait_until`], but stores nothing in the table.
pub fn poll_until(table: &LockTable, wait: Wait, is_over: impl Fn() -> bool) -> Result<bool> {
    repeat_until(table, wait, is_over, |left| {
        std::thread::sleep(left.min(POLL_EVERY));
        Ok(())
    })
}

fn repeat_until(
    table: &LockTable,
    wait: Wait,
    is_over: impl Fn() -> bool,
    sleep: impl Fn(Duration) -> std::io::Result<()>,
) -> Result<bool> {
    while !is_over() {
        if table.sync_state().is_poisoned() {
            // A last commit may have come between the two looks.
            return if is_over() { Ok(true) } else { Err(ErrorKind::EnvPoisoned.into()) };
        }
        let left = wait.left();
        if left.is_zero() {
            return Ok(false);
        }
        sleep(left)?;
    }
    Ok(true)
}
