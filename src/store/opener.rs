//! One connection of a database: its files, its map, and its place among the other connections.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use super::holes::Holes;
use super::opening::Opened;
use super::replay::Replayed;
use super::timer::{Job, Timer};
use super::view::FileView;
use super::vigil::Vigil;
use super::{Config, Location, Recovery, Replay};
use crate::error::{ErrorKind, Result};
use crate::lock::{Board, Edition, Flag, Locks, Word};
use crate::os::{DataFile, FileAccess, FileId, Generation, Mutex, RangeLocks, SourceAccess, SyncedFile};
use crate::page::{CommitId, Identity, Meta, PageSize};
use crate::tree::Ledger;

pub struct Store {
    pub(super) location: Location,
    pub(super) real_path: PathBuf,
    pub(super) config: Config,
    pub(super) identity: Identity,
    pub(super) file: DataFile,
    pub(super) file_id: FileId,
    pub(super) locks: Locks,
    pub(super) ledger: Arc<Ledger>,
    pub(super) timer: Timer,
    pub(super) receipt_timer: Timer,
    pub(super) recovery: Option<Recovery>,
    pub(super) replay: Replay,
    pub(super) replayed: Replayed,
    /// For WAL records, under the writer lock, and for checkpoints' slots, under the sync lock. They are opened when
    /// first needed and then kept, since closing any descriptor drops the process's POSIX locks on the file.
    pub(super) record_file: OnceLock<SyncedFile>,
    pub(super) slot_file: OnceLock<SyncedFile>,
    /// From this connection's first logged commit until it closes.
    pub(super) is_logging: AtomicBool,
    /// Counts down the commits that could have been logged.
    pub(super) commits_before_log: AtomicU64,
    /// The disk is short of room, so this connection's next commit drops the WAL.
    pub(super) must_drop_log: AtomicBool,
    /// Stands for the state of the file when this opener last dropped the log to let it shrink.
    pub(super) tried_shrinking: AtomicU64,
    pub(super) holes: Holes,
    /// Counts this connection's write transactions.
    pub(super) turns: AtomicU64,
    pub(super) has_committed: AtomicBool,
    pub(super) pid: u32,
    pub(super) generation: Generation,
    /// The same, or with a vigil one that is always past, so that one test serves both.
    pub(super) current_in: Generation,
    pub(super) vigil: Option<Vigil>,
    /// See [`expected_in_map`](Self::expected_in_map).
    pub(super) in_map: AtomicU64,
    pub(super) view: Mutex<FileView>,
    pub(super) is_open: bool,
}

impl Store {
    pub(super) fn new(
        Opened { file, id: file_id, location, real_path }: Opened,
        config: Config,
        identity: Identity,
        locks: Locks,
        replay: Replay,
    ) -> Store {
        Store {
            ledger: Arc::new(Ledger::new(identity.page_size, config.write_budget)),
            timer: Timer::new(Job::Syncs),
            receipt_timer: Timer::new(Job::Receipts),
            recovery: None,
            replayed: Replayed::default(),
            record_file: OnceLock::new(),
            slot_file: OnceLock::new(),
            is_logging: AtomicBool::new(false),
            commits_before_log: AtomicU64::new(config.wal_policy.after_commits),
            must_drop_log: AtomicBool::new(false),
            tried_shrinking: AtomicU64::new(0),
            holes: Holes::default(),
            turns: AtomicU64::new(0),
            has_committed: AtomicBool::new(false),
            pid: std::process::id(),
            generation: Generation::watch(),
            current_in: Generation::current(),
            vigil: None,
            in_map: AtomicU64::new(u64::MAX),
            view: Mutex::default(),
            is_open: false,
            location,
            real_path,
            config,
            identity,
            file,
            file_id,
            locks,
            replay,
        }
    }

    pub fn path(&self) -> &Path {
        &self.location.data
    }

    /// The access for a file at `target` that holds this database's data. It opens the data file no second time, since closing
    /// that would drop the process's POSIX locks on it.
    pub fn access_for_copy(&self, target: &Path) -> Result<FileAccess> {
        let path = self.find_name().unwrap_or_default();
        Ok(FileAccess::Like(SourceAccess::of(self.file.as_file(), &path, target)?))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn page_size(&self) -> PageSize {
        self.identity.page_size
    }

    pub fn file_id(&self) -> FileId {
        self.file_id
    }

    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// Makes this the only connection, and keeps new ones waiting until the result is dropped, which may outlive it.
    pub fn exclude_others(&self) -> Result<RangeLocks> {
        self.check_writable()
            .and_then(|()| self.locks.exclude_others(&super::location::lock_path(&self.real_path)))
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

    /// Whether opening found a damaged meta page that no writer has mended yet.
    pub fn has_damaged_meta_pages(&self) -> bool {
        !self.is_repaired() && self.recovery.is_some_and(|recovery| recovery.damaged_slots() > 0)
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation.is_inherited()
    }

    /// Does the timer's last sync now, since a transaction may keep the store from closing for long.
    pub fn stop_timer(self: &Arc<Store>) {
        if self.is_inherited() {
            return;
        }
        if self.timer.stop() {
            let _ = self.sync();
        }
        self.receipt_timer.stop();
    }

    #[inline]
    pub fn head_id(&self) -> CommitId {
        CommitId(self.board().head().id()).max(self.replayed.id())
    }

    /// Changes whenever the head's record does.
    #[inline]
    pub fn edition(&self) -> Edition {
        self.board().head()
    }

    /// The newest commit that is on disk, in a slot or in the WAL. It is past the head while a synced commit is
    /// being published.
    #[inline]
    pub fn durable_id(&self) -> CommitId {
        CommitId(self.board().get(Word::Logged)).max(self.checkpoint_id())
    }

    /// The newest commit that is in a synced meta page.
    #[inline]
    pub fn checkpoint_id(&self) -> CommitId {
        CommitId(self.board().durable().id)
    }

    /// The head's record.
    pub fn head(&self) -> Result<Meta> {
        let mut record = Vec::new();
        loop {
            let edition = self.edition();
            self.board().copy_record(edition, &mut record);
            let replayed = self.replayed.instead_of(CommitId(edition.id()));
            if self.edition() == edition {
                return replayed.map_or_else(|| self.decode_published(&record), |(meta, _)| Ok(meta));
            }
        }
    }

    /// The record that the lock file has, which is the checkpoint while a replay is owed.
    pub(super) fn published_head(&self) -> Result<Meta> {
        let mut record = Vec::new();
        self.board().copy_head(None, &mut record);
        self.decode_published(&record)
    }

    /// Whether the slots agree with the head. Until they do, nothing but a repair may write.
    #[inline]
    pub(super) fn is_repaired(&self) -> bool {
        self.board().is(Flag::Repaired)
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
            self.timer.forget();
            self.receipt_timer.forget();
        } else if self.is_open {
            self.timer.stop();
            self.receipt_timer.stop();
            // Whoever wants to see an error calls `Env::close`. The next connection recovers.
            let _ = self.close().and_then(|()| self.cut_unmapped());
            self.strike_off();
        }
    }
}
