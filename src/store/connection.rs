//! One connection to a database: what it owns, and the calls that need no lock or take their own.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::background::Background;
use super::holes::Holes;
use super::length::Resizer;
use super::location::DatabaseFile;
use super::map::FileMap;
use super::meta_pages::MetaPages;
use super::recovery::PrivateReplay;
use super::staleness::StalenessCheck;
use super::syncer::Syncer;
use super::write_cache::WriteCache;
use super::{Activity, Config, ReaderTable, Recovery, closing, waiting};
use crate::error::{ErrorKind, Result};
use crate::lock::{HeadVersion, LockTable, Locks, Mode, TipVersion, Wait};
use crate::os::{self, DataFile, FileAccess, FileId, Generation, RangeLocks, SourceAccess};
use crate::page::{CommitId, Identity, Meta, PageSize};
use crate::space::Extent;
use crate::tree::WriteResources;
use crate::wal::WalWriter;

pub struct Connection {
    pub(super) file: DatabaseFile,
    pub(super) config: Config,
    pub(super) mode: Mode,
    pub(super) identity: Identity,
    pub(super) locks: Locks,
    pub(super) map: FileMap,
    pub(super) wal: WalWriter,
    pub(super) cache: WriteCache,
    pub(super) background: Background,
    pub(super) writing: Writing,
    /// Whether a sync of the WAL through this connection would learn of every failure.
    pub(super) may_lead: AtomicBool,
    pub(super) recovery: Option<Recovery>,
    pub(super) replayed: PrivateReplay,
    /// Only a connection that is detached, or whose caller locks the data file, needs one.
    pub(super) staleness: Option<StalenessCheck>,
    /// The process that opened the connection. A forked child inherits the value, and must open its own.
    pub(super) pid: u32,
    generation: Generation,
    /// Whether opening has finished, so that there is something to close.
    pub(super) is_open: bool,
}

/// What a connection keeps from one of its write transactions to the next. It changes only under the writer lock.
pub(super) struct Writing {
    resources: Arc<WriteResources>,
    pub holes: Holes,
    /// How many more write transactions begin before one looks for dead readers, and a count of those looks.
    pub until_sample: AtomicUsize,
    pub samples: AtomicUsize,
    pub has_committed: AtomicBool,
    /// The pages that are being stored are those of a commit, and not of an early flush or a bulk build.
    pub is_committing: AtomicBool,
    /// A write has failed for want of room, and no checkpoint has freed any pages since.
    pub lacks_room: AtomicBool,
    /// The nanoseconds that commits are yet to pause for, to let a checkpoint catch up.
    pub pause_owed: AtomicU64,
    /// The thread of a write transaction that began at a pending commit, or 0.
    ahead_of_readers: AtomicU64,
}

impl Connection {
    pub(super) fn new(
        file: DatabaseFile,
        config: Config,
        mode: Mode,
        identity: Identity,
        locks: Locks,
    ) -> Connection {
        let resources = Arc::new(WriteResources::new(identity.page_size, config.write_budget));
        let (holes, until_sample, has_committed, lacks_room, pause_owed, ahead_of_readers) =
            Default::default();
        // Writers that each make one commit must not all ask about the same readers.
        let samples = AtomicUsize::new(crate::os::random_id() as usize);
        Connection {
            map: FileMap::new(
                file.data.clone(),
                identity.page_size,
                (&config, mode),
                locks.poison_flag(),
                resources.clone(),
            ),
            wal: WalWriter::new(config.wal_policy, identity.page_size),
            cache: WriteCache::default(),
            background: Background::default(),
            writing: Writing {
                resources,
                holes,
                until_sample,
                samples,
                has_committed,
                is_committing: AtomicBool::new(false),
                lacks_room,
                pause_owed,
                ahead_of_readers,
            },
            may_lead: AtomicBool::new(false),
            recovery: None,
            replayed: PrivateReplay::default(),
            staleness: None,
            pid: std::process::id(),
            generation: Generation::watch(),
            is_open: false,
            file,
            config,
            mode,
            identity,
            locks,
        }
    }

    /// The path of the data file, as the caller spelled it.
    pub fn path(&self) -> &Path {
        &self.file.location.data
    }

    /// A path that leads to the data file now, if any does.
    pub fn current_path(&self) -> Option<std::path::PathBuf> {
        self.file.find_name()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    #[inline]
    pub fn page_size(&self) -> PageSize {
        self.identity.page_size
    }

    #[inline]
    pub fn file(&self) -> &DataFile {
        &self.file.data
    }

    pub fn file_id(&self) -> FileId {
        self.file.id
    }

    /// The access for a file at `target` that holds this database's data. It does not open the data file a second time,
    /// since closing that would drop the process's POSIX locks on it.
    pub fn access_for_copy(&self, target: &Path) -> Result<FileAccess> {
        let path = self.current_path().unwrap_or_default();
        Ok(FileAccess::Like(SourceAccess::of(self.file().as_file(), &path, target)?))
    }

    #[inline]
    pub fn resources(&self) -> &Arc<WriteResources> {
        &self.writing.resources
    }

    #[inline]
    pub(super) fn table(&self) -> &LockTable {
        self.locks.table()
    }

    #[inline]
    pub fn reader_table(&self) -> ReaderTable<'_> {
        ReaderTable(self)
    }

    #[inline]
    pub fn activity(&self) -> Activity<'_> {
        Activity(self)
    }

    #[inline]
    pub fn resizer(&self) -> Resizer<'_> {
        Resizer(self)
    }

    /// The pages of the file that have no blocks, in ascending order.
    pub fn holes(&self) -> Result<Vec<Extent>> {
        super::holes::list(self.file(), self.page_size())
    }

    pub fn recovery(&self) -> Option<Recovery> {
        self.recovery
    }

    /// Whether the meta pages agree with the head. Until they do, nothing but a [`Repair`](super::Repair) may write.
    #[inline]
    pub fn is_repaired(&self) -> bool {
        self.table().recovery().is_repaired()
    }

    /// Whether opening found a damaged meta page that no writer has mended yet.
    pub fn has_damaged_meta_pages(&self) -> bool {
        !self.is_repaired() && self.recovery.is_some_and(|recovery| recovery.damaged_slots() > 0)
    }

    /// Whether this is a forked child's copy of its parent's connection.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation.is_inherited()
    }

    /// Whether it has a lock table of its own, which any change to the data file outdates.
    pub fn is_detached(&self) -> bool {
        self.locks.is_detached()
    }

    /// A quick test that is `true` whenever [`is_outdated`](Self::is_outdated) is.
    #[inline]
    pub fn may_be_outdated(&self) -> bool {
        self.is_inherited() | self.staleness.is_some()
    }

    /// Whether new transactions need the connection that [`Opening::rejoin`](super::Opening::rejoin) makes.
    pub fn is_outdated(&self) -> bool {
        self.is_inherited() || self.is_stale()
    }

    /// Whether the data file has changed behind the lock table.
    pub(super) fn is_stale(&self) -> bool {
        self.staleness.as_ref().is_some_and(|check| check.is_stale(&self.locks, self.file()))
    }

    /// Fails if the lock table is stale, since writing its head to a meta page would undo what others have committed.
    pub(super) fn refuse_stale(&self) -> Result<()> {
        if self.is_stale() {
            return Err(ErrorKind::Busy("the data file was changed through another lock file".into()).into());
        }
        Ok(())
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        match () {
            () if self.is_inherited() => Err(ErrorKind::Forked.into()),
            () if self.mode.is_read_only() => Err(ErrorKind::ReadOnly.into()),
            () if self.table().sync_state().is_poisoned() => Err(ErrorKind::EnvPoisoned.into()),
            () => Ok(()),
        }
    }

    /// Poisons the database if a sync, or the write of a meta page or a WAL record, has failed. Nobody then knows what the
    /// disk holds, and trying again could only hide that (invariant 8).
    #[inline]
    pub(super) fn or_poison(&self, result: std::io::Result<()>) -> Result<()> {
        Ok(result.inspect_err(|_| waiting::poison(self.table()))?)
    }

    /// Like [`or_poison`](Self::or_poison), for a write to the meta pages. A filesystem that copies on write needs room even for
    /// that. If it has none and the pages are intact, others go on as if the caller had died before the write.
    pub(super) fn or_poison_unless_full(&self, result: std::io::Result<()>) -> Result<()> {
        match result {
            Err(error)
                if error.raw_os_error().is_some_and(os::is_out_of_room)
                    && MetaPages::read(self.file()).is_ok_and(|pages| pages.damaged == 0) =>
            {
                Err(error.into())
            }
            result => self.or_poison(result),
        }
    }

    #[inline]
    pub fn head_id(&self) -> CommitId {
        CommitId(self.head_version().id()).max(self.replayed.id())
    }

    /// Changes whenever the head's record does.
    #[inline]
    pub fn head_version(&self) -> HeadVersion {
        self.table().head().version()
    }

    /// Changes whenever the record that a write transaction would start from does.
    #[inline]
    pub fn tip_version(&self) -> TipVersion {
        self.table().tip()
    }

    /// The record of the newest commit, which may be pending. The caller holds the writer lock.
    pub fn tip(&self) -> Result<Meta> {
        let mut record = Vec::new();
        self.table().copy_tip(&mut record);
        self.decode_published(&record)
    }

    /// Comes when this thread begins to work in a write transaction. If readers cannot see all that the transaction does yet,
    /// a snapshot that this thread takes meanwhile waits until they can. Programs read through one and write through the other.
    #[inline]
    pub fn note_writing_thread(&self) {
        if self.tip_version().id() > self.head_version().id() {
            self.writing.ahead_of_readers.store(crate::os::thread_tag(), Relaxed);
        }
    }

    #[inline]
    pub(super) fn forget_writing_thread(&self) {
        if self.writing.ahead_of_readers.load(Relaxed) != 0 {
            self.writing.ahead_of_readers.store(0, Relaxed);
        }
    }

    /// Comes before a snapshot is taken. See [`note_writing_thread`](Self::note_writing_thread).
    #[inline]
    pub(super) fn catch_up_with_own_writer(&self) -> Result<()> {
        match self.writing.ahead_of_readers.load(Relaxed) {
            thread if thread == 0 || thread != crate::os::thread_tag() => Ok(()),
            _ => self.await_publication(CommitId(self.tip_version().id()), Wait::Forever),
        }
    }

    /// The newest commit that is on disk, in a meta page or in the WAL. It is past the head while a synced commit is
    /// being published.
    #[inline]
    pub fn durable_id(&self) -> CommitId {
        CommitId(self.table().sync_state().logged()).max(self.checkpoint_id())
    }

    /// The newest commit that is on disk in a synced meta page.
    #[inline]
    pub fn checkpoint_id(&self) -> CommitId {
        CommitId(self.table().sync_state().checkpoint().id)
    }

    /// The head's record, as this connection's readers see it.
    pub fn head(&self) -> Result<Meta> {
        loop {
            let version = self.head_version();
            let head = match self.replayed.instead_of(CommitId(version.id())) {
                Some((meta, _)) => Ok(meta),
                None => self.published_head(),
            };
            if self.head_version() == version {
                return head;
            }
        }
    }

    /// The record in the lock table, which a pending replay starts from.
    pub(super) fn published_head(&self) -> Result<Meta> {
        let mut record = Vec::new();
        self.table().head().copy(None, &mut record);
        self.decode_published(&record)
    }

    pub(super) fn decode_published(&self, record: &[u8]) -> Result<Meta> {
        let meta = Meta::decode_trusted(record).filter(|meta| meta.identity == self.identity);
        meta.ok_or_else(|| {
            ErrorKind::Busy("the lock file was overwritten while the database is open".into()).into()
        })
    }

    /// Makes a commit the head. The caller holds the writer lock, or is repairing.
    pub(super) fn publish(&self, meta: &Meta) {
        waiting::publish(self.table(), meta.id, &meta.to_bytes());
    }

    /// Sleeps until `is_over`, and returns `false` if the time ran out first. It asks again after each commit and each
    /// [`wake_waiters`](Self::wake_waiters).
    pub fn wait_until(&self, wait: Wait, is_over: impl Fn() -> bool) -> Result<bool> {
        if self.locks.observer().is_some() || self.is_detached() {
            return waiting::poll_until(self.table(), wait, is_over);
        }
        waiting::wait_until(self.table(), wait, is_over)
    }

    /// Has all who wait, in any process, look again.
    pub fn wake_waiters(&self) {
        if self.locks.observer().is_none() {
            waiting::notify(self.table());
        }
    }

    /// Whether a thread of any process waits for the writer lock.
    #[cfg(feature = "unstable")]
    pub fn is_writer_wanted(&self) -> bool {
        self.locks.is_writer_wanted()
    }

    /// Makes every commit so far durable. A writer of deferred commits goes on meanwhile.
    pub fn sync(self: &Arc<Self>) -> Result<()> {
        self.check_writable()?;
        let head = self.head_id();
        if self.durable_id() >= head {
            return Ok(());
        }
        if !(self.is_wal_anchored()
            && self.sync_wal_until(head, Wait::Forever, || self.durable_id() >= head)?)
        {
            Syncer::lock(self, Wait::Forever)?.with_pinned_head(|syncer, head| {
                if self.durable_id() >= head.id {
                    return Ok(());
                }
                syncer.write_back(head).and_then(|()| syncer.sync_commit(head))
            })?;
        }
        self.background.sync_receipt_soon(self);
        Ok(())
    }

    /// Leaves the head in both synced meta pages if `is_due` says so. Writers go on meanwhile, logged ones too.
    pub fn checkpoint(&self, is_due: impl FnOnce(&Meta) -> bool) -> Result<()> {
        Syncer::lock(self, Wait::Forever)?.checkpoint_if(is_due)
    }

    /// Syncs what was written to pages that belong to no commit.
    pub fn sync_free_pages(&self) -> Result<()> {
        Syncer::lock(self, Wait::Forever)?.sync_pages()
    }

    /// Makes this the only connection, and keeps new ones waiting until the result is dropped.
    pub fn exclude_others(&self) -> Result<RangeLocks> {
        self.check_writable().and_then(|()| self.locks.exclude_others(&self.file.lock_path))
    }

    /// Ends the background work, and makes a sync that it was still to make. A transaction that outlives its environment
    /// may keep the connection from closing for long.
    pub fn stop_background(self: &Arc<Self>) {
        if !self.is_inherited() && self.background.stop(self) {
            let _ = self.sync();
        }
    }

    /// Leaves the file cleanly closed. The connection stays usable.
    pub fn close(&self) -> Result<()> {
        closing::close(self)
    }

    /// Whether this connection has made a commit, and so may make one more as it closes. A caller's own lock need not cover that.
    pub fn may_commit_unasked(&self) -> bool {
        !self.is_inherited() && !self.mode.caller_locks() && self.writing.has_committed.load(Relaxed)
    }

    /// Gives up this connection's map and makes a cut that is pending, where the system cuts no file that is mapped.
    pub fn cut_unmapped(&self) -> Result<()> {
        closing::cut_unmapped(self)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The threads are the parent's.
            std::mem::forget(std::mem::take(&mut self.background));
        } else if self.is_open {
            self.background.stop(self);
            // Whoever wants to see an error calls `Env::close`. After one, the next connection recovers.
            let _ = self.close().and_then(|()| self.cut_unmapped());
            self.table().statistics().remove_connection(self.locks.owner());
            self.locks.cut_cache_if_last();
        }
    }
}
