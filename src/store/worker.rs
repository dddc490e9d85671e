//! A background thread that exists only while it has work.
//!
//! A thread that stayed would change its process: it could not end through `pthread_exit`, or enter a user namespace.

use std::io;
use std::sync::{Arc, Condvar, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Connection;
use crate::os::{self, Mutex};

/// How long an idle thread waits for more work, so that a run of commits does not start one again and again.
const LINGER: Duration = Duration::from_millis(500);

struct Job {
    due: Instant,
    connection: Weak<Connection>,
    run: fn(&Arc<Connection>),
}

#[derive(Default)]
pub struct Worker {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    /// The address of the connection whose job is running.
    running: Option<usize>,
    /// A thread that does not find itself here ends.
    thread: Option<JoinHandle<()>>,
}

impl State {
    fn is_this_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|handle| handle.thread().id() == thread::current().id())
    }
}

impl Worker {
    /// Has `run` called at the time `due`, unless the connection is gone by then. Returns `false`, and does nothing, if
    /// `is_stopped` says so. That is asked under the lock that [`cancel`](Self::cancel) takes.
    pub fn schedule(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        (due, run): (Instant, fn(&Arc<Connection>)),
        is_stopped: impl FnOnce() -> bool,
    ) -> io::Result<bool> {
        let mut state = self.state.lock();
        if is_stopped() {
            return Ok(false);
        }
        if state.thread.is_none() {
            let worker = self.clone();
            state.thread = Some(os::spawn_unnoticed("mdbx-store-sync", move || worker.serve())?);
        }
        state.jobs.push(Job { due, connection: Arc::downgrade(connection), run });
        self.changed.notify_all();
        Ok(true)
    }

    /// Drops a connection's jobs, and waits for one that is running. If no others are left, the thread has ended on return.
    pub fn cancel(&self, connection: &Connection) {
        let mut state = self.state.lock();
        state.jobs.retain(|job| !std::ptr::eq(job.connection.as_ptr(), connection));
        // A job that was the connection's last owner closes it on this very thread.
        if state.is_this_thread() {
            return;
        }
        while state.running == Some(std::ptr::from_ref(connection).addr()) {
            state = self.sleep(state, LINGER);
        }
        if state.jobs.is_empty() && state.running.is_none() {
            let thread = state.thread.take();
            drop(state);
            self.changed.notify_all();
            let _ = thread.map(JoinHandle::join);
        }
    }

    fn sleep<'w>(&self, state: MutexGuard<'w, State>, timeout: Duration) -> MutexGuard<'w, State> {
        self.changed.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0
    }

    fn serve(&self) {
        let (mut state, mut last_work) = (self.state.lock(), Instant::now());
        while state.is_this_thread() {
            let next = (0..state.jobs.len()).min_by_key(|&index| state.jobs[index].due);
            let due = next.map_or(last_work + LINGER, |index| state.jobs[index].due);
            match (due.checked_duration_since(Instant::now()), next) {
                (Some(left), _) => state = self.sleep(state, left),
                (None, None) => state.thread = None,
                (None, Some(index)) => {
                    let job = state.jobs.swap_remove(index);
                    state.running = Some(job.connection.as_ptr().addr());
                    drop(state);
                    job.connection.upgrade().inspect(job.run);
                    (state, last_work) = (self.state.lock(), Instant::now());
                    state.running = None;
                    self.changed.notify_all();
                }
            }
        }
    }
}
