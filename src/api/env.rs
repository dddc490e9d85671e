//! An open database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::run_nested;
use super::session::Session;
use super::{EnvInfo, Limits, Options, ReadTxn, ReaderInfo, WriteTxn};
use crate::error::{Error, Result};
use crate::store::{Connection, Durability, Recovery, Wait};
use crate::txn::{self, InClosure, Writer};

/// An open database. Clones are cheap and share everything.
///
/// Opening one path several times, in one process or many, is fine. So is `fork`: the child rejoins as a new
/// connection when it next uses the environment, with the same files whatever has become of their names. The database is closed when the last clone and the last
/// transaction are gone.
///
/// A child must not use the transactions that it inherits, which gives an error, nor what was borrowed from
/// them, which no snapshot protects any more. [`Options::unlocked`] allows both.
///
/// ```
/// # use mdbx_store::{Env, TableDef, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// const USERS: TableDef<u64, Str> = TableDef::new("users");
///
/// let env = Env::open(dir.path().join("app.db"))?;
/// let writer = env.clone();
/// let thread = std::thread::spawn(move || writer.batch(|txn| txn.table_mut(USERS)?.put(7, "Ada")));
/// thread.join().unwrap()?;
/// assert_eq!(env.read()?.table(USERS)?.get(7)?, Some("Ada"));
/// env.close()?;
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Clone)]
pub struct Env(pub(super) Arc<Session>);

impl Env {
    pub(super) fn new(connection: Arc<Connection>) -> Env {
        Env(Arc::new(Session::new(connection)))
    }

    /// Opens the database in the directory `path` with the default [`Options`], creating it if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Env> {
        Options::new().open(path)
    }

    #[inline]
    pub(crate) fn with_session<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        self.0.with_newest(work).map_err(|error| error.at(self.data_path()))
    }

    /// The store that was opened, even in a forked child.
    #[cfg(feature = "unstable")]
    pub(super) fn first_connection(&self) -> &Connection {
        &self.0.connection
    }

    /// Takes a snapshot of the last commit. It never waits for a writer. Only a thread that is in a write transaction
    /// may wait, for the sync of the commit which that transaction began at.
    ///
    /// As a rule it allocates nothing and makes no system call. It allocates for a thread's first snapshot and
    /// for one of many held at once. It calls the system when the file has grown, when the reader table is full,
    /// and first after a `fork`.
    #[inline]
    pub fn read(&self) -> Result<ReadTxn> {
        self.with_snapshot(Session::read)
    }

    /// Runs `take`, which takes a snapshot. A writer may outdate a detached session just before that, and the next one joins that writer.
    #[inline]
    pub(super) fn with_snapshot<T>(&self, take: impl Fn(&Session) -> Result<T>) -> Result<T> {
        match self.with_session(&take) {
            Err(_) if self.0.connection.is_detached() => self.with_session(&take),
            result => result,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin(&self, wait: Wait) -> Result<Option<WriteTxn<'static>>> {
        self.with_session(|session| Ok(Writer::begin(&session.cache, wait)?.map(WriteTxn::new)))
    }

    /// Waits until no other write transaction is open in any process, and begins one.
    ///
    /// Writers take turns in the order in which they asked, with a timeout or without. Only threads that share an
    /// `Env` may pass one another, for half a millisecond each time.
    ///
    /// The lock belongs to the transaction and not to a thread. So a thread that calls this while it keeps a write
    /// transaction of the same database to itself waits for ever. Inside a [`batch`](Self::batch) it gets
    /// [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock). Async code uses [`batch_async`](Self::batch_async) instead.
    pub fn write(&self) -> Result<WriteTxn<'static>> {
        loop {
            if let Some(txn) = self.begin(Wait::Forever)? {
                return Ok(txn);
            }
        }
    }

    /// Begins a write transaction, or gives `None` if another is open, or another environment is syncing the last commit.
    pub fn try_write(&self) -> Result<Option<WriteTxn<'static>>> {
        self.write_timeout(Duration::ZERO)
    }

    /// Begins a write transaction, or gives `None` if others hold it up for all of `timeout`.
    ///
    /// That includes another environment's sync of the last commit, which [`write`](Self::write) does not wait for.
    pub fn write_timeout(&self, timeout: Duration) -> Result<Option<WriteTxn<'static>>> {
        self.begin(Instant::now().checked_add(timeout).map_or(Wait::Forever, Wait::Until))
    }

    /// Runs `work` once, on this thread, and commits it together with the work of the other threads that are
    /// calling `batch`. They share the cost of one sync. No timer is involved: a lone caller commits at once.
    ///
    /// An error or a panic in `work` undoes only its own changes. `Ok` means that they are committed. Since `work`
    /// sees the changes of the callers before it, its error too is returned only after the commit, and if that
    /// fails, every caller gets the commit's error. If the environment's commits are deferred, each caller commits
    /// alone.
    ///
    /// Inside `work`, a call that needs the writer lock of the same database, such as `write` or `batch`, fails with
    /// [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock). `work` must not wait for another thread that writes.
    ///
    /// ```
    /// # use mdbx_store::{Error, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// env.batch(|txn| txn.table_mut(USERS)?.put(1, "Ada"))?;
    ///
    /// // The error may be of any type that an `Error` converts to. Name it if nothing else does.
    /// let id = env.batch(|txn| {
    ///     let mut users = txn.table_mut(USERS)?;
    ///     let id = users.len() + 1;
    ///     users.put(id, "Grace")?;
    ///     Ok::<_, Error>(id)
    /// })?;
    /// assert_eq!(id, 2);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn batch<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut WriteTxn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.0.connection.config().durability == Durability::Synced {
            // The line of callers may be waiting for a transaction that this thread holds.
            InClosure::refuse_wait(&self.0.connection).map_err(|error| error.at(self.data_path()))?;
            return self.0.live()?.batcher.run(|| self.write(), work);
        }
        // With no sync to share, waiting for others would cost more than committing alone.
        let mut txn = self.write()?;
        let value = run_nested(&mut txn, work)?;
        txn.commit()?;
        Ok(value)
    }

    /// Makes every commit so far durable. A writer of deferred commits is not held up.
    pub fn sync(&self) -> Result<()> {
        self.with_session(|Session { connection, .. }| {
            if connection.durable_id() < connection.head_id() {
                txn::repair_if_pending(connection)?;
            }
            connection.sync()
        })
    }

    /// Syncs and marks the file as cleanly closed. Dropping the environment does the same, but cannot report
    /// an error. Clones and transactions stay usable.
    ///
    /// An environment that has committed nothing does not wait long for another's sync, and leaves the rest to that one.
    pub fn close(self) -> Result<()> {
        self.with_session(|session| {
            session.cache.drop_snapshot_tree().and_then(|()| session.connection.close())
        })
    }

    /// The path of the data file.
    pub fn data_path(&self) -> &Path {
        self.0.connection.path()
    }

    /// The longest keys, values and names that this database takes.
    pub fn limits(&self) -> Limits {
        Limits(self.0.connection.page_size())
    }

    /// Facts about the file and its last commit.
    pub fn info(&self) -> Result<EnvInfo> {
        self.with_session(|session| EnvInfo::of(&session.connection))
    }

    /// The open read transactions of all processes.
    pub fn readers(&self) -> Result<Vec<ReaderInfo>> {
        self.with_session(|session| ReaderInfo::all(&session.connection))
    }

    /// Frees the reader slots of processes that have died, and gives their number. Writers do this by
    /// themselves, as does a reader that finds no slot.
    pub fn clear_stale_readers(&self) -> Result<usize> {
        self.with_session(|session| session.connection.reader_table().clear_dead())
    }

    /// What recovery found, if the database had not been closed cleanly.
    ///
    /// Everyone who opens it up to and including the first writer is told. If a commit or a meta page was rejected, so
    /// is everyone after that, until all have closed it.
    pub fn recovery(&self) -> Option<Recovery> {
        self.0.connection.recovery()
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Env").field(&self.data_path()).finish()
    }
}
