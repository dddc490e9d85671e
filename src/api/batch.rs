//! Group commit: callers take turns in one write transaction, and the last in line commits it for all.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, MutexGuard, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::WriteTxn;
use crate::error::{Error, ErrorKind, Result};
use crate::os::Mutex;

/// The most callers in one commit, so that a steady stream of them cannot put it off.
const MAX_MEMBERS: usize = 256;

/// The longest that a group stays open for the members of the one before, who are waking up.
const LINGER: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Batcher {
    /// Callers that will still take the lock. The last of them commits.
    queued: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<Group>,
    /// The outcome of the last group. Its members hold it until they return.
    last: Weak<OnceLock<Result<()>>>,
}

struct Group {
    txn: WriteTxn<'static>,
    members: usize,
    outcome: Outcome,
}

/// Tells the members how their commit ended, even if it panicked.
struct Outcome(Arc<OnceLock<Result<()>>>);

impl Drop for Outcome {
    fn drop(&mut self) {
        self.0.get_or_init(|| Err(ErrorKind::TxnPoisoned.into()));
    }
}

impl Batcher {
    pub fn run<T, E: From<Error>>(
        &self,
        begin: impl FnOnce() -> Result<WriteTxn<'static>>,
        work: impl FnOnce(&mut WriteTxn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.queued.fetch_add(1, SeqCst);
        let mut state = self.take_turn();
        let mut group = match state.open.take() {
            Some(group) => group,
            None => Group { txn: begin()?, members: 0, outcome: Outcome(Arc::default()) },
        };
        let result = panic::catch_unwind(AssertUnwindSafe(|| run_nested(&mut group.txn, work)));
        group.members += 1;
        let outcome = group.outcome.0.clone();
        state.open = Some(group);
        // Those who are only now returning are likely to call again. They would else wait out a sync for one.
        if self.queued.load(SeqCst) == 0 && state.last.strong_count() > 0 {
            let (last, end) = (state.last.clone(), Instant::now() + LINGER);
            self.queued.fetch_add(1, SeqCst);
            drop(state);
            while last.strong_count() > 0 && Instant::now() < end {
                thread::yield_now();
            }
            state = self.take_turn();
        }
        let is_complete = |group: &mut Group| self.queued.load(SeqCst) == 0 || group.members >= MAX_MEMBERS;
        if let Some(Group { txn, outcome, .. }) = state.open.take_if(is_complete) {
            state.last = Arc::downgrade(&outcome.0);
            let committed = txn.commit();
            drop(state);
            outcome.0.get_or_init(|| committed);
        } else {
            drop(state);
        }
        let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        outcome.wait().clone()?;
        Ok(value)
    }

    /// The caller has counted itself among the queued.
    fn take_turn(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock();
        self.queued.fetch_sub(1, SeqCst);
        state
    }
}

/// Runs a caller's work so that its failure undoes nothing else, and so that it cannot make off with `txn`.
pub fn run_nested<T, E: From<Error>>(
    txn: &mut WriteTxn<'_>,
    work: impl FnOnce(&mut WriteTxn<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let mut nested = txn.nested()?;
    let value = work(&mut nested)?;
    nested.commit()?;
    Ok(value)
}
