//! What the clones of an [`Env`](super::Env) share within one process: the connection to the database, and the
//! caches and threads that belong to that connection.
//!
//! A connection can become outdated, for example in a forked child. An `Env` keeps its first session for life, so
//! that session points to the one that replaces it, and [`Session::with_newest`] follows the chain.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::batch::Batcher;
use super::batch_async::Job;
use super::follow::CommitWatcher;
use super::queue::Queue;
use super::thread_slots::ThreadSlots;
use super::txn::State;
use super::{ReadTxn, Txn};
use crate::error::Result;
use crate::os::{self, ProcessLock};
use crate::store::Connection;
use crate::txn::{self, Snapshot, WriterCache};

pub struct Session {
    pub connection: Arc<Connection>,
    pub cache: Arc<WriterCache>,
    pub batcher: Batcher,
    /// The work of `batch_async`.
    pub jobs: Arc<Queue<Job>>,
    pub watcher: CommitWatcher,
    /// Read transactions to reuse. One is free again once the pool is its only owner.
    read_pool: ThreadSlots<Mutex<Option<Arc<Txn>>>>,
    /// Replaces this session for good: in a forked child, or once a connection under `caller_locks` has moved to
    /// another lock file.
    successor: OnceLock<Box<Session>>,
    /// Replaces this session while its replacement is detached, that is, has no lock file. Such a connection is
    /// outdated by the next change to the meta pages, so it is not chained as a successor.
    temporary: os::Mutex<Option<Arc<Session>>>,
    rejoining: ProcessLock,
}

impl Session {
    pub fn new(connection: Arc<Connection>) -> Session {
        Session {
            cache: WriterCache::new(connection.clone()),
            jobs: Queue::new(),
            watcher: CommitWatcher::new(&connection),
            connection,
            batcher: Batcher::default(),
            read_pool: ThreadSlots::default(),
            successor: OnceLock::new(),
            temporary: os::Mutex::default(),
            rejoining: ProcessLock::default(),
        }
    }

    /// Returns the session of the running process, which in a forked child is a new one.
    #[inline]
    pub fn live(&self) -> Result<&Session> {
        if self.connection.is_inherited() { self.rejoin() } else { Ok(self) }
    }

    #[cold]
    fn rejoin(&self) -> Result<&Session> {
        if self.successor.get().is_none() {
            self.rejoining.with(|| match self.successor.get() {
                None => txn::rejoin(&self.connection).map(|connection| self.set_successor(connection)),
                Some(_) => Ok(()),
            })?;
        }
        self.successor.get().expect("it has just been set").live()
    }

    fn set_successor(&self, connection: Arc<Connection>) {
        let successor = Box::new(Session::new(connection));
        let is_first = os::without_fork(|| self.successor.set(successor)).is_ok();
        debug_assert!(is_first);
    }

    /// Runs `work` on the session of the running process that shows the last commit.
    #[inline]
    pub fn with_newest<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let (mut session, mut temporary) = (self, None);
        if self.connection.may_be_outdated() {
            session = self.newest(&mut temporary)?;
        }
        work(session)
    }

    /// Returns the session that shows the last commit, and reconnects if need be. `kept` keeps a temporary one alive.
    #[cold]
    fn newest<'s>(&'s self, kept: &'s mut Option<Arc<Session>>) -> Result<&'s Session> {
        if let Some(successor) = self.successor.get() {
            return successor.newest(kept);
        }
        if self.connection.is_inherited() {
            return self.rejoin()?.newest(kept);
        }
        if !self.connection.is_outdated() {
            return Ok(self);
        }
        let mut temporary = self.temporary.lock();
        let last = temporary.as_deref().unwrap_or(self);
        if self.successor.get().is_none() && last.connection.is_outdated() {
            let connection = txn::rejoin(&last.connection)?;
            if connection.is_detached() {
                *temporary = Some(Arc::new(Session::new(connection)));
            } else {
                self.set_successor(connection);
                *temporary = None;
            }
        }
        kept.clone_from(&temporary);
        Ok(kept.as_deref().or(self.successor.get().map(|successor| &**successor)).unwrap_or(self))
    }

    /// Truncates the file if that is pending, on systems that cannot truncate a mapped file. It first drops the
    /// cached transactions, which hold mappings.
    pub fn cut_unmapped(&self) -> Result<()> {
        if self.connection.resizer().is_cut_pending()? {
            self.read_pool.iter().filter_map(|slot| slot.try_lock()).for_each(|mut slot| *slot = None);
            self.cache.clear();
        }
        self.connection.cut_unmapped()
    }

    /// Begins a read transaction, from the pool if it can. It never waits, and skips a slot that is in use.
    #[inline]
    pub fn read(&self) -> Result<ReadTxn> {
        let fresh =
            || Snapshot::new(&self.connection).map(|snapshot| Arc::new(Txn(State::Read(snapshot.into()))));
        for slot in self.read_pool.near_home() {
            let Some(mut slot) = slot.try_lock() else { continue };
            let Some(txn) = &mut *slot else { return Ok(ReadTxn(slot.insert(fresh()?).clone())) };
            if let Some(Txn(State::Read(snapshot))) = Arc::get_mut(txn) {
                snapshot.renew()?;
                return Ok(ReadTxn(txn.clone()));
            }
        }
        fresh().map(ReadTxn)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.jobs.close();
        // Otherwise either thread could be the connection's last owner, and close it after this call has returned.
        self.watcher.stop(&self.connection);
        // Nothing is lost if this fails.
        let _ = self.cache.drop_snapshot_tree();
        self.connection.stop_background();
    }
}
