//! What one commit wrote and waited for. It is recorded only for a caller who asks, so that no other reads a clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Route;
use crate::os::Mutex;
use crate::page::CommitId;

#[derive(Clone, Copy, Debug, Default)]
pub struct CommitRecord {
    /// `None` if the transaction changed nothing.
    pub made: Option<(CommitId, Route)>,
    pub pages: u64,
    pub wal_bytes: u64,
    pub lock_wait: Duration,
    pub checkpoint_wait: Duration,
    pub sync_wait: Duration,
}

/// Where the steps of a commit enter their work. The default one records nothing.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<Mutex<CommitRecord>>>);

impl Recorder {
    pub(super) fn new(lock_wait: Duration) -> Recorder {
        Recorder(Some(Arc::new(Mutex::new(CommitRecord { lock_wait, ..CommitRecord::default() }))))
    }

    pub fn record(&self) -> CommitRecord {
        self.0.as_ref().map(|record| *record.lock()).unwrap_or_default()
    }

    #[inline]
    pub fn note(&self, change: impl FnOnce(&mut CommitRecord)) {
        if let Some(record) = &self.0 {
            std::hint::cold_path();
            change(&mut record.lock());
        }
    }

    /// Runs a step that waits for a checkpoint or a write-back, or makes one.
    #[inline]
    pub(super) fn checkpoint_wait<T>(&self, step: impl FnOnce() -> T) -> T {
        self.time(|record| &mut record.checkpoint_wait, step)
    }

    /// Runs a step that waits for a sync, or makes one.
    #[inline]
    pub(super) fn sync_wait<T>(&self, step: impl FnOnce() -> T) -> T {
        self.time(|record| &mut record.sync_wait, step)
    }

    #[inline]
    fn time<T>(&self, total: fn(&mut CommitRecord) -> &mut Duration, step: impl FnOnce() -> T) -> T {
        let start = self.0.is_some().then(Instant::now);
        let result = step();
        if let Some(start) = start {
            self.note(|record| *total(record) += start.elapsed());
        }
        result
    }
}
