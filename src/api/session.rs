//! What the clones of an [`Env`](super::Env) share within one process.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::batch::Batcher;
use super::batch_async::Job;
use super::follow::Sentry;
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
    pub sentry: Sentry,
    /// Read transactions to reuse. One is free again once the pool is its only owner.
    read_pool: ThreadSlots<Mutex<Option<Arc<Txn>>>>,
    /// Takes over for good: in a forked child, or once a connection whose caller locks has joined another lock file.
    successor: OnceLock<Box<Session>>,
    /// Stands in for a loose one until the slots change again.
    stand_in: os::Mutex<Option<Arc<Session>>>,
    rejoining: ProcessLock,
}

impl Session {
    pub fn new(connection: Arc<Connection>) -> Session {
        Session {
            cache: WriterCache::new(connection.clone()),
            jobs: Queue::new(),
            sentry: Sentry::new(&connection),
            connection,
            batcher: Batcher::default(),
            read_pool: ThreadSlots::default(),
            successor: OnceLock::new(),
            stand_in: os::Mutex::default(),
            rejoining: ProcessLock::default(),
        }
    }

    /// The session of the running process.
    #[inline]
    pub fn live(&self) -> Result<&Session> {
        if self.connection.is_inherited() { self.rejoin() } else { Ok(self) }
    }

    #[cold]
    fn rejoin(&self) -> Result<&Session> {
        if self.successor.get().is_none() {
            self.rejoining.with(|| match self.successor.get() {
                None => txn::rejoin(&self.connection).map(|connection| self.hand_over(connection)),
                Some(_) => Ok(()),
            })?;
        }
        self.successor.get().expect("it has just been set").live()
    }

    fn hand_over(&self, connection: Arc<Connection>) {
        let successor = Box::new(Session::new(connection));
        let is_first = os::without_fork(|| self.successor.set(successor)).is_ok();
        debug_assert!(is_first);
    }

    /// Runs `work` on the session of the running process that shows the last commit.
    #[inline]
    pub fn with_newest<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let (mut session, mut stand_in) = (self, None);
        if self.connection.may_be_outdated() {
            session = self.newest(&mut stand_in)?;
        }
        work(session)
    }

    /// It may be one that only `kept` keeps alive.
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
        let mut stand_in = self.stand_in.lock();
        let last = stand_in.as_deref().unwrap_or(self);
        if self.successor.get().is_none() && last.connection.is_outdated() {
            let connection = txn::rejoin(&last.connection)?;
            if connection.is_detached() {
                *stand_in = Some(Arc::new(Session::new(connection)));
            } else {
                self.hand_over(connection);
                *stand_in = None;
            }
        }
        kept.clone_from(&stand_in);
        Ok(kept.as_deref().or(self.successor.get().map(|successor| &**successor)).unwrap_or(self))
    }

    /// Lets go of the maps that are only kept for reuse, and makes a cut that is owed if those were all.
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
        // Otherwise either thread could be the store's last owner, and close it after this call has returned.
        self.sentry.stop(&self.connection);
        self.connection.stop_background();
    }
}
