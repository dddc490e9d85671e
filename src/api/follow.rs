//! Waiting for a commit: on the caller's thread, or on a thread that sleeps for all of a session's futures.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{mem, panic};

use super::session::Session;
use super::{Env, ReadTxn};
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, Generation};
use crate::store::{Connection, Wait};

impl Env {
    /// Waits until any process has made a commit with an id above `after`, and takes a snapshot of the last one.
    /// Gives `None` if there is none within `timeout`. With `Duration::MAX` it waits for ever.
    ///
    /// A commit wakes it at once, and pays nothing for that while nobody waits. A commit counts once readers can
    /// see it, so a deferred one need not be durable yet. If a writer is killed at the very end of its commit, the
    /// wait ends within a second. An environment that may not write the lock file looks every 10 ms instead.
    ///
    /// After a failed sync in any process, a wait for a commit that has not come fails with
    /// [`ErrorKind::EnvPoisoned`]. Drop the environment and its transactions then: nobody can write until all have.
    ///
    /// [`ReadTxn::changes_since`] tells what the commits did.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # use std::time::Duration;
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// let seen = env.read()?.id();
    /// assert!(env.wait_for_commit(seen, Duration::from_millis(1))?.is_none());
    ///
    /// let writer = env.clone();
    /// let thread = std::thread::spawn(move || writer.batch(|txn| txn.table_mut(USERS)?.put(7, "Ada")));
    /// let txn = env.wait_for_commit(seen, Duration::MAX)?.unwrap();
    /// assert_eq!(txn.table(USERS)?.get(7)?, Some("Ada"));
    /// # thread.join().unwrap()?;
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn wait_for_commit(&self, after: u64, timeout: Duration) -> Result<Option<ReadTxn>> {
        let wait = Instant::now().checked_add(timeout).map_or(Wait::Forever, Wait::Until);
        while self.with_session(|Session { connection, .. }| {
            connection.wait_until(wait, || has_news(connection, after))
        })? {
            if let Some(txn) = Some(self.read()?).filter(|txn| txn.id() > after) {
                return Ok(Some(txn));
            }
        }
        Ok(None)
    }

    /// Like [`wait_for_commit`](Self::wait_for_commit), for async code on any runtime. For a timeout, use the
    /// runtime's: the future may be dropped at any time.
    ///
    /// One thread, which the first wait starts, sleeps for all of the environment's futures.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// let next = tokio::spawn(env.wait_for_commit_async(env.read()?.id()));
    /// env.batch_async(|txn| txn.table_mut(USERS)?.put(7, "Ada")).await?;
    /// assert_eq!(next.await??.table(USERS)?.get(7)?, Some("Ada"));
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn wait_for_commit_async(&self, after: u64) -> impl Future<Output = Result<ReadTxn>> + Send + use<> {
        let env = self.clone();
        async move {
            loop {
                let mut waiter = env.with_session(|session| Ok(session.watcher.waiter(after)))?;
                poll_fn(|context| waiter.poll(context.waker()))
                    .await
                    .map_err(|error| error.at(env.data_path()))?;
                if let Some(txn) = Some(env.read()?).filter(|txn| txn.id() > after) {
                    return Ok(txn);
                }
            }
        }
    }
}

/// Whether a commit has followed `after`, or the wait must go on with the session that replaces a detached one.
fn has_news(connection: &Connection, after: u64) -> bool {
    connection.head_id().0 > after || is_replaced(connection)
}

fn is_replaced(connection: &Connection) -> bool {
    connection.is_detached() && connection.is_outdated()
}

/// A session's hold on the thread that wakes its futures.
pub struct CommitWatcher(Arc<Watched>);

struct Watched {
    /// The thread owns the store only while it listens, so that it is never the one to close it.
    connection: Weak<Connection>,
    generation: Generation,
    is_closed: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

/// The commit that a future has seen, and a number that tells it from others.
type Ticket = (u64, u64);

#[derive(Default)]
struct State {
    /// None is woken or dropped under the lock, since that runs the executor's code.
    wakers: BTreeMap<Ticket, Waker>,
    tickets: u64,
    has_thread: bool,
    is_listening: bool,
    /// Nobody may write any more, or the system refused to let the thread sleep.
    failure: Option<Error>,
}

impl CommitWatcher {
    pub fn new(connection: &Arc<Connection>) -> CommitWatcher {
        let (is_closed, state, changed) = Default::default();
        let (connection, generation) = (Arc::downgrade(connection), Generation::current());
        CommitWatcher(Arc::new(Watched { connection, generation, is_closed, state, changed }))
    }

    fn waiter(&self, after: u64) -> Waiter {
        let mut state = self.0.lock();
        state.tickets += 1;
        Waiter { watched: self.0.clone(), ticket: (after, state.tickets) }
    }

    /// Ends the thread, and waits until it has let go of the store.
    pub fn stop(&self, connection: &Connection) {
        let watched = &self.0;
        if watched.generation.is_inherited() {
            // The thread is the parent's, and may have held the lock.
            return mem::forget(watched.clone());
        }
        let state = watched.lock();
        watched.is_closed.store(true, SeqCst);
        if state.has_thread {
            watched.changed.notify_all();
            connection.wake_waiters();
            drop(watched.changed.wait_while(state, |state| state.is_listening));
        }
    }
}

impl Watched {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The thread's work.
    fn watch(&self) {
        let is_closed = || self.is_closed.load(SeqCst);
        loop {
            let waiting =
                self.changed.wait_while(self.lock(), |state| state.wakers.is_empty() && !is_closed());
            let mut state = waiting.unwrap_or_else(PoisonError::into_inner);
            let Some(connection) = (!is_closed()).then(|| self.connection.upgrade()).flatten() else {
                let left = mem::take(&mut state.wakers);
                drop(state);
                return wake(left);
            };
            // A future that comes while the thread sleeps has seen no commit below this one.
            let head = connection.head_id().0;
            let seen = state.wakers.first_key_value().map_or(head, |(&(after, _), _)| after.min(head));
            state.is_listening = true;
            drop(state);

            let waited = connection.wait_until(Wait::Forever, || has_news(&connection, seen) || is_closed());
            let mut state = self.lock();
            state.failure = waited.err();
            let later = match state.failure {
                None if !is_replaced(&connection) => state.wakers.split_off(&(connection.head_id().0, 0)),
                _ => BTreeMap::new(),
            };
            let due = mem::replace(&mut state.wakers, later);
            drop(connection);
            state.is_listening = false;
            self.changed.notify_all();
            drop(state);
            wake(due);
        }
    }
}

/// One executor's panic must not leave the others waiting.
fn wake(wakers: BTreeMap<Ticket, Waker>) {
    wakers.into_values().for_each(|waker| drop(panic::catch_unwind(|| waker.wake())));
}

/// One future's wait. The future keeps the session alive, unless that is a detached one and is replaced.
struct Waiter {
    watched: Arc<Watched>,
    ticket: Ticket,
}

impl Waiter {
    fn poll(&mut self, waker: &Waker) -> Poll<Result<()>> {
        if self.watched.generation.is_inherited() {
            return Poll::Ready(Err(ErrorKind::Forked.into()));
        }
        let Some(connection) = self.watched.connection.upgrade() else { return Poll::Ready(Ok(())) };
        let (waker, mut state) = (waker.clone(), self.watched.lock());
        if has_news(&connection, self.ticket.0) || self.watched.is_closed.load(SeqCst) {
            return Poll::Ready(Ok(()));
        }
        if let Some(failure) = &state.failure {
            return Poll::Ready(Err(failure.clone()));
        }
        if !state.has_thread {
            let watched = self.watched.clone();
            os::spawn("mdbx-watcher", Box::new(move || watched.watch()))?;
            state.has_thread = true;
        }
        if state.wakers.is_empty() {
            self.watched.changed.notify_all();
        }
        let replaced = state.wakers.insert(self.ticket, waker);
        drop(state);
        drop(replaced);
        Poll::Pending
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if !self.watched.generation.is_inherited() {
            let waker = self.watched.lock().wakers.remove(&self.ticket);
            drop(waker);
        }
    }
}
