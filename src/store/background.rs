//! The work that a connection does in the background: syncing deferred commits and receipts, and the WAL's upkeep.
//!
//! A failure there poisons the database, and so is reported by the next write.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::Connection;
use super::syncer::Syncer;
use super::upkeep;
use super::worker::Worker;
use crate::error::ErrorKind;
use crate::lock::Wait;
use crate::os::{ForkSafeMutex, Generation};

/// How long a receipt may stay unsynced. Commits that follow within this time share its sync.
const RECEIPT_DELAY: Duration = Duration::from_secs(1);

/// The head is written back once two looks, this far apart, have found the same.
const IDLE: Duration = Duration::from_millis(500);

/// The most threads that sync for a process, so that thousands of open databases stay within its limit on tasks.
const MOST_SYNC_WORKERS: usize = 128;

static WORKERS: ForkSafeMutex<Option<Workers>> = ForkSafeMutex::new(None);

struct Workers {
    generation: Generation,
    /// One thread syncs the receipts of all databases. Every synced commit leaves a receipt, and a thread for each
    /// database would cost a small one many times its own address space.
    for_receipts: Arc<Worker>,
    for_syncs: Vec<Arc<Worker>>,
}

impl Workers {
    fn pick(choose: impl FnOnce(&mut Workers) -> Arc<Worker>) -> Arc<Worker> {
        let mut workers = WORKERS.lock();
        // A forked child has its parent's workers without their threads, and perhaps with their mutexes held.
        std::mem::forget(workers.take_if(|workers| workers.generation.is_inherited()));
        let new = || Workers {
            generation: Generation::current(),
            for_receipts: Arc::default(),
            for_syncs: Vec::new(),
        };
        choose(workers.get_or_insert_with(new))
    }

    /// A sync may take long, so a connection shares its worker only when there may be no more.
    fn least_used(&mut self) -> Arc<Worker> {
        let is_full = self.for_syncs.len() == MOST_SYNC_WORKERS;
        match self.for_syncs.iter().min_by_key(|worker| Arc::strong_count(worker)) {
            Some(worker) if is_full || Arc::strong_count(worker) == 1 => worker.clone(),
            _ => {
                let worker = Arc::<Worker>::default();
                self.for_syncs.push(worker.clone());
                worker
            }
        }
    }
}

#[derive(Default)]
pub struct Background {
    /// For syncs and checkpoints.
    sync_worker: OnceLock<Arc<Worker>>,
    receipt_worker: OnceLock<Arc<Worker>>,
    /// Whether each job is waiting to run. A job clears its flag before it begins.
    has_sync: AtomicBool,
    has_checkpoint: AtomicBool,
    has_preparation: AtomicBool,
    has_receipt: AtomicBool,
    has_write_back: AtomicBool,
    /// The head when the job that writes back last looked.
    last_seen: AtomicU64,
    is_stopped: AtomicBool,
}

impl Background {
    /// Makes sure that a deferred commit which is about to be made is synced within the interval. Returns `false` if the
    /// background work has been stopped, or no thread can be started for it.
    ///
    /// The caller holds the writer lock. The job syncs the head as it is then, so it runs again while that lock is held.
    #[inline]
    pub fn sync_later(&self, connection: &Arc<Connection>) -> bool {
        let Some(interval) = connection.config.sync_interval else { return true };
        let job = |connection: &Arc<Connection>| {
            let background = &connection.background;
            background.has_sync.store(false, SeqCst);
            if connection.table().writer_lock().holder() == Some(connection.locks.owner()) {
                background.sync_later(connection);
            }
            if connection.sync().is_err_and(|error| error.is_out_of_room())
                && connection.check_writable().is_ok()
            {
                background.sync_later(connection);
            }
        };
        self.ask(connection, self.sync_worker(), &self.has_sync, interval.max(Duration::from_millis(1)), job)
    }

    /// Where there can be no thread, the commit that finds the WAL full makes the checkpoint itself.
    pub fn checkpoint_soon(&self, connection: &Arc<Connection>) {
        let job = |connection: &Arc<Connection>| {
            connection.background.has_checkpoint.store(false, SeqCst);
            let _ = upkeep::checkpoint_gently(connection, || connection.background.is_stopped.load(Relaxed));
        };
        if connection.wal.policy().in_background {
            self.ask(connection, self.sync_worker(), &self.has_checkpoint, Duration::ZERO, job);
        }
    }

    /// Where there can be no thread, a kill leaves more to replay.
    #[inline]
    pub fn write_back_when_idle(&self, connection: &Arc<Connection>) {
        let job = |connection: &Arc<Connection>| {
            let background = &connection.background;
            background.has_write_back.store(false, SeqCst);
            let tip = connection.tip_version().id();
            if background.last_seen.swap(tip, Relaxed) != tip {
                background.write_back_when_idle(connection);
            } else if connection.table().write_back().written_back().id < tip {
                let _ = upkeep::write_back_gently(connection, || background.is_stopped.load(Relaxed));
            }
        };
        if connection.wal.policy().in_background {
            self.ask(connection, self.sync_worker(), &self.has_write_back, IDLE, job);
        }
    }

    /// Where there can be no thread, records go to blocks that are not prepared, and take a little longer to sync.
    pub fn prepare_wal_soon(&self, connection: &Arc<Connection>) {
        let job = |connection: &Arc<Connection>| {
            connection.background.has_preparation.store(false, SeqCst);
            if upkeep::prepare_wal(connection).is_ok_and(|has_more| has_more) {
                connection.background.prepare_wal_soon(connection);
            }
        };
        if connection.wal.policy().in_background {
            self.ask(connection, self.sync_worker(), &self.has_preparation, Duration::ZERO, job);
        }
    }

    /// Has the meta pages synced, so that the last commit is known to be acknowledged after a power loss too. Where there
    /// can be no thread, the kernel writes them back in its own time.
    #[inline]
    pub fn sync_receipt_soon(&self, connection: &Arc<Connection>) {
        let job = |connection: &Arc<Connection>| {
            connection.background.has_receipt.store(false, SeqCst);
            // Waiting for the sync lock would hold up the receipts of other databases.
            let synced = Syncer::lock_unhurried(connection, Wait::Until(Instant::now()))
                .and_then(|syncer| syncer.sync_receipt());
            if synced.is_err_and(|error| matches!(error.kind(), ErrorKind::Busy(_)))
                && !connection.is_outdated()
            {
                connection.background.sync_receipt_soon(connection);
            }
        };
        if connection.wal.policy().in_background {
            let worker = self.receipt_worker.get_or_init(|| Workers::pick(|all| all.for_receipts.clone()));
            self.ask(connection, worker, &self.has_receipt, RECEIPT_DELAY, job);
        }
    }

    #[inline]
    fn sync_worker(&self) -> &Arc<Worker> {
        self.sync_worker.get_or_init(|| Workers::pick(Workers::least_used))
    }

    #[inline]
    fn ask(
        &self,
        connection: &Arc<Connection>,
        worker: &Arc<Worker>,
        is_waiting: &AtomicBool,
        delay: Duration,
        job: fn(&Arc<Connection>),
    ) -> bool {
        if is_waiting.load(SeqCst) || is_waiting.swap(true, SeqCst) {
            return !self.is_stopped.load(SeqCst);
        }
        // An interval that is too long for the clock never ends.
        let Some(due) = Instant::now().checked_add(delay) else { return true };
        let scheduled = worker.schedule(connection, (due, job), || self.is_stopped.load(SeqCst));
        scheduled.inspect_err(|_| is_waiting.store(false, SeqCst)).unwrap_or(false)
    }

    /// Ends all background work for good, and waits for a job that is running. Returns whether a sync was still to come.
    pub fn stop(&self, connection: &Connection) -> bool {
        self.is_stopped.store(true, SeqCst);
        for worker in [&self.sync_worker, &self.receipt_worker].into_iter().filter_map(OnceLock::get) {
            worker.cancel(connection);
        }
        self.has_sync.load(Relaxed)
    }
}
