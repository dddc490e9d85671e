//! One opener of a database: its files, its map, and its place among the other openers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::timer::Timer;
use super::view::FileView;
use super::{Config, Location, Recovery};
use crate::error::{ErrorKind, Result};
use crate::lock::{Board, Flag, Locks, Word};
use crate::os::{DataFile, Generation};
use crate::page::{CommitId, Identity, Meta, PageSize};
use crate::tree::Ledger;

pub struct Store {
    pub(super) location: Location,
    pub(super) real_path: PathBuf,
    pub(super) config: Config,
    pub(super) identity: Identity,
    pub(super) file: DataFile,
    pub(super) locks: Locks,
    pub(super) ledger: Arc<Ledger>,
    pub(super) timer: Timer,
    pub(super) recovery: Option<Recovery>,
    /// Counts this opener's write transactions.
    pub(super) turns: AtomicU64,
    pub(super) pid: u32,
    pub(super) generation: Generation,
    pub(super) view: Mutex<FileView>,
    pub(super) is_open: bool,
}

impl Store {
    pub fn path(&self) -> &Path {
        &self.location.data
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn page_size(&self) -> PageSize {
        self.identity.page_size
    }

    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// Makes this the only opener until it is dropped, so that it may replace the data file.
    pub fn exclude_others(&self) -> Result<()> {
        self.check_writable().and_then(|()| self.locks.exclude_others())
    }

    #[inline]
    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.ledger
    }

    #[inline]
    pub(super) fn board(&self) -> &Board {
        self.locks.board()
    }

    pub fn recovery(&self) -> Option<Recovery> {
        self.recovery
    }

    /// Whether opening found a damaged meta slot that no writer has mended yet.
    pub fn has_damaged_slots(&self) -> bool {
        !self.board().is(Flag::Repaired) && self.recovery.is_some_and(|recovery| recovery.damaged_slots() > 0)
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation.is_inherited()
    }

    /// Does the timer's last sync now, since a transaction may keep the store from closing for long.
    pub fn stop_timer(&self) {
        if !self.is_inherited() && self.timer.stop() {
            let _ = self.sync();
        }
    }

    #[inline]
    pub fn head_id(&self) -> CommitId {
        CommitId(self.board().get(Word::Head))
    }

    /// The newest commit that is on disk. It is past the head while a synced commit is being published.
    pub fn durable_id(&self) -> CommitId {
        CommitId(self.board().durable().id)
    }

    /// The published record.
    pub fn head(&self) -> Result<Meta> {
        let mut record = Vec::new();
        loop {
            let id = self.board().get(Word::Head);
            self.board().copy_record(id, &mut record);
            if self.board().get(Word::Head) == id {
                return self.decode_published(&record);
            }
        }
    }

    pub(super) fn decode_published(&self, record: &[u8]) -> Result<Meta> {
        let meta = Meta::decode_trusted(record).filter(|meta| meta.identity == self.identity);
        meta.ok_or_else(|| {
            ErrorKind::Busy("the lock file was overwritten while the database is open".into()).into()
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The thread is the parent's.
            std::mem::forget(std::mem::take(&mut self.timer));
        } else if self.is_open {
            self.timer.stop();
            // Whoever wants to see an error calls `Env::close`. The next opener recovers.
            let _ = self.close();
        }
    }
}
