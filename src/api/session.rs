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
use crate::store::Store;
use crate::txn::{Desk, Snapshot};

const SHELVES: usize = 64;
/// A thread that holds a few transactions at once finds a shelf for each.
const TRIES: usize = 4;

/// Keeps a finished read transaction for reuse. Each thread starts at its own, so none shares a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shelf(Mutex<Option<Arc<Txn>>>);

pub struct Session {
    pub store: Arc<Store>,
    pub desk: Arc<Desk>,
    pub batcher: Batcher,
    /// The work of `batch_async`.
    pub jobs: Arc<Queue<Job>>,
    pub sentry: Sentry,
    shelves: [Shelf; SHELVES],
    /// Takes over in a forked child.
    successor: OnceLock<Box<Session>>,
}

impl Session {
    pub fn new(store: Arc<Store>) -> Session {
        let shelves = std::array::from_fn(|_| Shelf::default());
        Session {
            desk: Desk::new(store.clone()),
            jobs: Queue::new(),
            sentry: Sentry::new(&store),
            store,
            batcher: Batcher::default(),
            shelves,
            successor: OnceLock::new(),
        }
    }

    /// The session of the running process.
    #[inline]
    pub fn live(&self) -> Result<&Session> {
        if self.store.is_inherited() { self.rejoin() } else { Ok(self) }
    }

    #[cold]
    fn rejoin(&self) -> Result<&Session> {
        if let Some(successor) = self.successor.get() {
            return successor.live();
        }
        let store = self.store.rejoin()?;
        Ok(self.successor.get_or_init(|| Box::new(Session::new(store))))
    }

    /// Never waits: a shelf that is in use is passed over.
    #[inline]
    pub fn read(&self) -> Result<ReadTxn> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static FIRST: usize = THREADS.fetch_add(1, Ordering::Relaxed).wrapping_mul(TRIES + 1));
        let fresh = || Snapshot::new(&self.store).map(|snapshot| Arc::new(Txn(State::Read(snapshot.into()))));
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
        self.sentry.stop(&self.store);
        self.store.stop_timer();
    }
}
