//! The work that a connection does in the background: syncing deferred commits, making checkpoints, and syncing receipts.
//!
//! A failure there poisons the database, and so is reported by the next write.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::Connection;
use super::route::is_checkpoint_due;
use super::syncer::Syncer;
use super::worker::Worker;
use crate::error::ErrorKind;
use crate::lock::Wait;
use crate::os::{ForkSafeMutex, Generation};

/// How long a receipt may stay unsynced. Commits that follow within this time share its sync.
const RECEIPT_DELAY: Duration = Duration::from_secs(1);

/// One thread syncs the receipts of all databases in a process. Every synced commit leaves one, and a thread for each
/// database would cost a small one many times its own address space.
static RECEIPT_WORKER: ForkSafeMutex<Option<(Generation, Arc<Worker>)>> = ForkSafeMutex::new(None);

#[derive(Default)]
pub struct Background {
    /// For syncs and checkpoints, which may take long, and so must not hold up another database.
    own_worker: Arc<Worker>,
    receipt_worker: OnceLock<Arc<Worker>>,
    /// Whether each job is waiting to run. A job clears its flag before it begins.
    has_sync: AtomicBool,
    has_checkpoint: AtomicBool,
    has_receipt: AtomicBool,
    is_stopped: AtomicBool,
}

impl Background {
    /// Makes sure that a deferred commit which is about to be made is synced within the interval. Returns `false` if the
    /// background work has been stopped.
    ///
    /// The caller holds the writer lock. The job syncs the head as it is then, so it runs again while that lock is held.
    #[inline]
    pub fn sync_later(&self, connection: &Arc<Connection>) -> io::Result<bool> {
        let Some(interval) = connection.config.sync_interval else { return Ok(true) };
        let job = |connection: &Arc<Connection>| {
            let background = &connection.background;
            background.has_sync.store(false, SeqCst);
            if connection.table().writer_lock().holder() == Some(connection.locks.owner()) {
                let _ = background.sync_later(connection);
            }
            let _ = connection.sync();
        };
        self.ask(connection, &self.own_worker, &self.has_sync, interval.max(Duration::from_millis(1)), job)
    }

    /// Where there can be no thread, the commit that finds the WAL full makes the checkpoint itself.
    pub fn checkpoint_soon(&self, connection: &Arc<Connection>) {
        let job = |connection: &Arc<Connection>| {
            connection.background.has_checkpoint.store(false, SeqCst);
            let _ = connection.checkpoint(|head| is_checkpoint_due(connection, head));
        };
        if connection.wal.policy().in_background {
            let _ = self.ask(connection, &self.own_worker, &self.has_checkpoint, Duration::ZERO, job);
        }
    }

    /// Has the meta pages synced, so that the last commit is known to be acknowledged after a power loss too. Where there
    /// can be no thread, the kernel writes them back in its own time.
    pub fn sync_receipt_soon(&self, connection: &Arc<Connection>) {
        let job = |connection: &Arc<Connection>| {
            connection.background.has_receipt.store(false, SeqCst);
            // Waiting for the sync lock would hold up the receipts of other databases.
            let synced = Syncer::lock(connection, Wait::Until(Instant::now()))
                .and_then(|syncer| syncer.sync_receipt());
            if synced.is_err_and(|error| matches!(error.kind(), ErrorKind::Busy(_)))
                && !connection.is_outdated()
            {
                connection.background.sync_receipt_soon(connection);
            }
        };
        if connection.wal.policy().in_background {
            let worker = self.receipt_worker.get_or_init(receipt_worker);
            let _ = self.ask(connection, worker, &self.has_receipt, RECEIPT_DELAY, job);
        }
    }

    #[inline]
    fn ask(
        &self,
        connection: &Arc<Connection>,
        worker: &Arc<Worker>,
        is_waiting: &AtomicBool,
        delay: Duration,
        job: fn(&Arc<Connection>),
    ) -> io::Result<bool> {
        if is_waiting.load(SeqCst) || is_waiting.swap(true, SeqCst) {
            return Ok(!self.is_stopped.load(SeqCst));
        }
        // An interval that is too long for the clock never ends.
        let Some(due) = Instant::now().checked_add(delay) else { return Ok(true) };
        let scheduled = worker.schedule(connection, (due, job), || self.is_stopped.load(SeqCst));
        scheduled.inspect_err(|_| is_waiting.store(false, SeqCst))
    }

    /// Ends all background work for good, and waits for a job that is running. Returns whether a sync was still to come.
    pub fn stop(&self, connection: &Connection) -> bool {
        self.is_stopped.store(true, SeqCst);
        self.own_worker.cancel(connection);
        self.receipt_worker.get().inspect(|worker| worker.cancel(connection));
        self.has_sync.load(Relaxed)
    }
}

fn receipt_worker() -> Arc<Worker> {
    let mut shared = RECEIPT_WORKER.lock();
    // A forked child has its parent's worker without the thread, and perhaps with its mutex held.
    std::mem::forget(shared.take_if(|(generation, _)| generation.is_inherited()));
    shared.get_or_insert_with(|| (Generation::current(), Arc::default())).1.clone()
}
