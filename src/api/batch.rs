//! Group commit: callers take turns in one write transaction, and the last in line commits it for all.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::WriteTxn;
use crate::error::{Error, ErrorKind, Result};

/// The most callers in one commit, so that a steady stream of them cannot put it off.
const MAX_MEMBERS: usize = 256;

/// The most times that a caller gives up the processor to let others join it.
const MAX_YIELDS: usize = 64;

#[derive(Default)]
pub struct Batcher {
    /// Callers that have not had their turn yet.
    queued: AtomicUsize,
    /// Callers whose commit is over, and that have not returned yet.
    waking: AtomicUsize,
    open: Mutex<Option<Group>>,
}

struct Group {
    txn: WriteTxn<'static>,
    members: usize,
    /// The members whose work succeeded.
    waiting: usize,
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
        let mut open = self.open.lock();
        self.queued.fetch_sub(1, SeqCst);
        let mut group = match open.take() {
            Some(group) => group,
            None => Group { txn: begin()?, members: 0, waiting: 0, outcome: Outcome(Arc::default()) },
        };
        let result = panic::catch_unwind(AssertUnwindSafe(|| run_nested(&mut group.txn, work)));
        group.members += 1;
        let outcome = group.outcome.0.clone();
        group.waiting += usize::from(matches!(result, Ok(Ok(_))));
        if group.members < MAX_MEMBERS && self.has_followers() {
            *open = Some(group);
        } else {
            self.waking.fetch_add(group.waiting, SeqCst);
            let committed = group.txn.commit();
            outcome.get_or_init(|| committed);
        }
        drop(open);
        let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        let committed = outcome.wait().clone();
        self.waking.fetch_sub(1, SeqCst);
        committed?;
        Ok(value)
    }

    /// Whether another caller is in line. Those of the last commit get a moment to come back, or else busy
    /// threads would fall into two groups that take turns, and sync twice as often.
    fn has_followers(&self) -> bool {
        for _ in 0..MAX_YIELDS {
            if self.queued.load(SeqCst) > 0 || self.waking.load(SeqCst) == 0 {
                break;
            }
            std::thread::yield_now();
        }
        self.queued.load(SeqCst) > 0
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
