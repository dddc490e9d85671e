//! Group commit: callers take turns in one write transaction, and the last in line commits it for all.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use super::WriteTxn;
use crate::error::{Error, ErrorKind, Result};
use crate::os::Mutex;
use crate::txn::InClosure;

/// The most callers in one commit, so that a steady stream of them cannot put it off.
const MAX_MEMBERS: usize = 256;

#[derive(Default)]
pub struct Batcher {
    /// Callers that have not had their turn yet.
    queued: AtomicUsize,
    open: Mutex<Option<Group>>,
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
        let mut open = self.open.lock();
        self.queued.fetch_sub(1, SeqCst);
        let mut group = match open.take() {
            Some(group) => group,
            None => Group { txn: begin()?, members: 0, outcome: Outcome(Arc::default()) },
        };
        let result = panic::catch_unwind(AssertUnwindSafe(|| run_nested(&mut group.txn, work)));
        group.members += 1;
        let outcome = group.outcome.0.clone();
        if self.queued.load(SeqCst) > 0 && group.members < MAX_MEMBERS {
            *open = Some(group);
            drop(open);
        } else {
            let publication = group.txn.into_writer().begin_commit();
            // The next group begins while this one waits for its sync.
            drop(open);
            outcome.get_or_init(|| publication?.wait());
        }
        let result = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        // Even an error may rest on what earlier members wrote, so it holds only once that is committed.
        outcome.wait().clone()?;
        result
    }
}

/// Runs a caller's work so that its failure undoes nothing else, and so that it cannot make off with `txn`.
pub fn run_nested<T, E: From<Error>>(
    txn: &mut WriteTxn<'_>,
    work: impl FnOnce(&mut WriteTxn<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let _in_closure = InClosure::enter(txn.connection());
    let mut nested = txn.nested()?;
    let value = work(&mut nested)?;
    nested.commit()?;
    Ok(value)
}
