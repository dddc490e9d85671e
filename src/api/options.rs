//! How to open an environment.

use std::path::Path;
use std::time::Duration;

use super::Env;
use crate::error::Result;
use crate::store::{Access, Config, Durability};
use crate::tree::Verify;
use crate::txn;

/// Settings for [`Options::open`]. The defaults suit most programs.
///
/// ```
/// # use mdbx_store::{Durability, Options};
/// # let dir = tempfile::tempdir()?;
/// let env = Options::new()
///     .single_file(true)
///     .durability(Durability::Deferred)
///     .quota(Some(1 << 30))
///     .open(dir.path().join("cache.db"))?;
/// assert_eq!(env.info()?.quota(), Some(1 << 30));
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options(pub(crate) Config);

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Opens without the right to write. Nothing is created but the lock file.
    ///
    /// It works beside writers even if it may only read the lock file, as on a read-only mount. If it cannot read one, or on
    /// Windows cannot write one, it and writers exclude each other with [`ErrorKind::Busy`](crate::ErrorKind::Busy).
    pub fn read_only(self, read_only: bool) -> Options {
        Options(Config { read_only, ..self.0 })
    }

    /// Opens read-only a file that nobody changes meanwhile, such as a data set. It creates nothing and needs no lock file.
    ///
    /// It joins a lock file that it finds and may write, and then works beside writers like any reader. Otherwise it
    /// holds one descriptor, and it and writers exclude each other with [`ErrorKind::Busy`](crate::ErrorKind::Busy). It also
    /// passes over a lock file that nobody has open, once a quarter of the process's descriptors are in use.
    ///
    /// A forked child may use the transactions that it inherits. If a lock file was joined, they are protected from
    /// writers for as long as the parent keeps them open.
    ///
    /// ```
    /// # use mdbx_store::{CopyOptions, Env, Options};
    /// # let dir = tempfile::tempdir()?;
    /// # let shard = dir.path().join("shard");
    /// # Env::open(dir.path().join("db"))?.read()?.copy_to(&shard, CopyOptions::new())?;
    /// let env = Options::new().unlocked(true).open(&shard)?;
    /// assert!(env.read()?.table_names()?.is_empty());
    /// assert!(!shard.join("lock.mdb").exists());
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn unlocked(self, unlocked: bool) -> Options {
        Options(Config { unlocked, ..self.0 })
    }

    /// Opens read-only and takes no lock on the data file, like LMDB's `MDB_NOLOCK`. It creates nothing, and keeps no writer
    /// out. It joins a lock file where it can, and each new snapshot shows the last commit.
    ///
    /// # Safety
    ///
    /// No process may commit to the database, or open it for writing, while a transaction of this environment or anything
    /// borrowed from one is alive. Otherwise borrowed bytes may change, or reading them may raise `SIGBUS`.
    #[allow(unsafe_code)]
    pub unsafe fn unprotected(self) -> Options {
        Options(Config { read_only: true, caller_locks: true, ..self.0 })
    }

    /// Whether a missing database is created, with its directories. An empty file counts as missing. The default is `true`.
    pub fn create(self, create: bool) -> Options {
        Options(Config { create, ..self.0 })
    }

    /// Opens read-only even a file that is cut short or fails recovery, to read what is left of it.
    pub fn rescue(self, rescue: bool) -> Options {
        Options(Config { rescue, ..self.0 })
    }

    /// Takes the path for the data file, with the lock at `PATH-lock`, and not for a directory that holds
    /// `data.mdb` and `lock.mdb`. A file that exists is recognised without this.
    pub fn single_file(self, single_file: bool) -> Options {
        Options(Config { single_file, ..self.0 })
    }

    /// The permissions of a new data file, less the umask. A new lock file gets those of the data file.
    ///
    /// The default is `0o666` for an empty database. One that is restored or salvaged is no more open than the file that it
    /// comes from. One that is loaded or restored from a reader is private, unless [`source_file`](Self::source_file) is set.
    pub fn file_mode(self, file_mode: u32) -> Options {
        Options(Config { file_mode: Some(file_mode), ..self.0 })
    }

    /// Names the file that the reader of [`load`](Self::load) or [`restore_from_reader`](Self::restore_from_reader) reads. A
    /// new database then gets that file's owner, group and permissions, as far as that lets nobody else read the data.
    pub fn source_file(self, path: impl AsRef<Path>) -> Options {
        Options(Config { source_file: Some(path.as_ref().to_owned()), ..self.0 })
    }

    /// The page size of a new database: a power of two from 4,096, the default, to 65,536. Larger pages
    /// allow longer keys.
    pub fn page_size(self, page_size: usize) -> Options {
        Options(Config { page_size, ..self.0 })
    }

    /// The quota of a new database; see [`WriteTxn::set_quota`](crate::WriteTxn::set_quota). The default is none.
    pub fn quota(self, quota: Option<u64>) -> Options {
        Options(Config { quota, ..self.0 })
    }

    /// How many read transactions can be open at once, in all processes together. Whoever opens the database
    /// first decides, but never lowers the number that the lock file has. The default is 2,048.
    pub fn reader_slots(self, reader_slots: usize) -> Options {
        Options(Config { reader_slots, ..self.0 })
    }

    /// The durability of commits that do not choose their own.
    pub fn durability(self, durability: Durability) -> Options {
        Options(Config { durability, ..self.0 })
    }

    /// How often a background thread syncs deferred commits. The default is five seconds. With `None` they
    /// wait for [`Env::sync`], a synced commit, or closing.
    pub fn sync_interval(self, sync_interval: Option<Duration>) -> Options {
        Options(Config { sync_interval, ..self.0 })
    }

    /// When checksums are verified.
    pub fn verify(self, verify: Verify) -> Options {
        Options(Config { verify, ..self.0 })
    }

    /// How the data will be read.
    pub fn access(self, access: Access) -> Options {
        Options(Config { access, ..self.0 })
    }

    /// The bytes of changed pages and open tables that a write transaction keeps in memory. Past that it writes
    /// them early, so its size has no limit. [Loaders](crate::Loader) sort in half of it.
    ///
    /// The default is a quarter of the memory that the process may still use: what the machine has free, within
    /// its control groups, `RLIMIT_DATA` and `RLIMIT_AS`. A budget that is set here is lowered to half of that memory
    /// if need be. Neither is lowered below 1 MiB.
    ///
    /// The tables of one [`split`](crate::WriteTxn::split) stay open, and cannot write one another's pages. Together
    /// they may keep twice as much, and a few pages each.
    pub fn write_budget(self, write_budget: usize) -> Options {
        Options(Config { write_budget: Some(write_budget), ..self.0 })
    }

    /// Whether small commits may go through a WAL inside the data file and a write cache in the lock file. That makes them
    /// several times quicker, lets those that are made at once share a sync, and makes both files larger while they are open.
    /// It is on by default. Other connections need not agree.
    ///
    /// The WAL is made after some dozens of commits, and closing releases it. It grows with use from 256 KiB to the size of the
    /// data, but may have 4 MiB in any file and never over 128 MiB. The write cache grows to 256 MiB or an eighth of the memory.
    /// Pages that logged commits replace may be reused only after the next checkpoint, which a background thread makes.
    pub fn commit_log(self, commit_log: bool) -> Options {
        Options(Config { commit_log, ..self.0 })
    }

    /// Has even a deferred commit write to the data file once it is visible, for programs that watch that file.
    #[cfg(feature = "unstable")]
    pub fn watched(self, is_watched: bool) -> Options {
        Options(Config { is_watched, ..self.0 })
    }

    /// Changes when the WAL is made and how large it gets.
    #[cfg(feature = "unstable")]
    pub fn wal_policy(self, wal_policy: crate::wal::WalPolicy) -> Options {
        Options(Config { wal_policy, ..self.0 })
    }

    /// Sends writes and syncs through another disk.
    #[cfg(feature = "unstable")]
    pub fn disk(self, disk: std::sync::Arc<dyn crate::os::Disk>) -> Options {
        Options(Config { disk, ..self.0 })
    }

    /// LMDB's `MDB_NOLOCK`. A reader is then [`unprotected`](Self::unprotected). A writer still uses the lock file, but leaves the
    /// data file for the caller to lock, spares the last two commits for readers that have no reader slot, and logs nothing.
    #[cfg(feature = "unstable")]
    pub fn caller_locks(self, caller_locks: bool) -> Options {
        Options(Config { caller_locks, ..self.0 })
    }

    /// Opens the database at `path`, recovering it first if it was not closed cleanly.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Env> {
        txn::open(path.as_ref(), &self.0).map(Env::new)
    }
}
