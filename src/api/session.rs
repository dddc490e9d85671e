//! What the clones of an [`Env`](super::Env) share within one process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::batch::Batcher;
use super::batch_async::Job;
use super::follow::Sentry;
use super::queue::Queue;
use super::txn::State;
use super::{ReadTxn, Txn};
use crate::error::Result;
use crate::os::{self, ProcessLock};
use crate::store::Connection;
use crate::txn::{self, Snapshot, WriterCache};

const SHELVES: usize = 64;
/// A thread that holds a few transactions at once finds a shelf for each.
const TRIES: usize = 4;

/// Keeps a finished read transaction for reuse. Each thread starts at its own, so none shares a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shelf(Mutex<Option<Arc<Txn>>>);

pub struct Session {
    pub connection: Arc<Connection>,
    pub cache: Arc<WriterCache>,
    pub batcher: Batcher,
    /// The work of `batch_async`.
    pub jobs: Arc<Queue<Job>>,
    pub sentry: Sentry,
    shelves: Box<[Shelf]>,
    /// Takes over for good: in a forked child, or once a connection whose caller locks has joined another lock file.
    successor: OnceLock<Box<Session>>,
    /// Stands in for a loose one until the slots change again.
    stand_in: os::Mutex<Option<Arc<Session>>>,
    rejoining: ProcessLock,
}

impl Session {
    pub fn new(connection: Arc<Connection>) -> Session {
        let shelves = (0..SHELVES).map(|_| Shelf::default()).collect();
        Session {
            cache: WriterCache::new(connection.clone()),
            jobs: Queue::new(),
            sentry: Sentry::new(&connection),
            connection,
            batcher: Batcher::default(),
            shelves,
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
            self.shelves.iter().filter_map(|shelf| shelf.0.try_lock()).for_each(|mut shelf| *shelf = None);
            self.cache.clear();
        }
        self.connection.cut_unmapped()
    }

    /// Never waits: a shelf that is in use is passed over.
    #[inline]
    pub fn read(&self) -> Result<ReadTxn> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static FIRST: usize = THREADS.fetch_add(1, Ordering::Relaxed).wrapping_mul(TRIES + 1));
        let fresh =
            || Snapshot::new(&self.connection).map(|snapshot| Arc::new(Txn(State::Read(snapshot.into()))));
        let first = FIRST.with(|first| *first);
        for index in (0..TRIES).map(|step| first.wrapping_add(step) % SHELVES) {
            let Some(mut shelf) = self.shelves[index].0.try_lock() else { continue };
            let Some(txn) = &mut *shelf else { return Ok(ReadTxn(shelf.insert(fresh()?).clone())) };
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
