//! The thread that writes the log.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use mdbx_store::{Env, Result};
use openraft::RaftTypeConfig;
use openraft::storage::IOFlushed;
use tokio::sync::oneshot;

use super::reader::Log;
use super::tables::Change;
use crate::background::to_io;

/// How long the committed id waits for another change to share a sync with.
const LINGER: Duration = Duration::from_millis(100);

pub struct Job<C: RaftTypeConfig> {
    /// `None` only waits for the jobs before it.
    pub change: Option<Change>,
    pub flushed: IOFlushed<C>,
    pub done: Option<oneshot::Sender<Result<()>>>,
}

/// Runs until the store is dropped and all its jobs are done.
pub fn run<C: RaftTypeConfig>(log: &Log<C>, queue: Receiver<Job<C>>) {
    let mut appends = 0;
    while let Some(jobs) = next_batch(&queue) {
        let changes = || jobs.iter().filter_map(|job| job.change.as_ref());
        appends += changes().filter(|change| matches!(change, Change::Append { .. })).count() as u64;
        let result = log.tail().map(drop).and_then(|()| {
            // A callback that is dropped unanswered would leave openraft waiting for ever.
            panic::catch_unwind(AssertUnwindSafe(|| commit(&log.directory.log, changes())))
                .unwrap_or_else(|_| Err(io::Error::other("the log's writer panicked").into()))
        });
        if let Ok(mut tail) = log.tail() {
            match &result {
                Ok(()) => tail.evict(appends),
                Err(error) => tail.failure = Some(error.clone()),
            }
        }
        for Job { flushed, done, .. } in jobs {
            flushed.io_completed(result.clone().map_err(to_io));
            done.map(|done| done.send(result.clone()));
        }
    }
}

fn next_batch<C: RaftTypeConfig>(queue: &Receiver<Job<C>>) -> Option<Vec<Job<C>>> {
    let mut jobs = vec![queue.recv().ok()?];
    let deadline = Instant::now() + LINGER;
    while matches!(jobs.last(), Some(Job { change: Some(Change::Committed(_)), .. })) {
        match queue.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(job) => jobs.push(job),
            Err(_) => break,
        }
    }
    jobs.extend(queue.try_iter());
    Some(jobs)
}

fn commit<'c>(env: &Env, mut changes: impl Iterator<Item = &'c Change>) -> Result<()> {
    let mut txn = env.write()?;
    changes.try_for_each(|change| change.write(&mut txn))?;
    txn.commit()
}
