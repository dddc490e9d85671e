//! A process-wide list of read transactions, to release the snapshots of those that are never ended.
//!
//! Such a snapshot would keep its reader slot, and stop the reuse of pages, for as long as the process lives. As in
//! LMDB, it is released when its environment is closed, and without `MDB_NOTLS` also when its thread ends.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mdbx_store::raw::ForkSafeMutex;

use crate::env::EnvState;
use crate::threads::{self, NOBODY};

/// What this module needs of a read transaction.
pub trait Releasable {
    /// Releases the snapshot, as `mdb_txn_reset` would.
    fn release_snapshot(&mut self);
    /// Drops all that belongs to the environment, which is being closed.
    fn leave_environment(&mut self);
}

/// A read transaction's entry in the list of them all. Dropping it takes the entry off.
pub struct ReaderRegistration {
    /// The thread whose end resets the transaction, if there is one.
    thread: Arc<AtomicUsize>,
}

struct RegisteredReader {
    env: *const EnvState,
    txn: *mut dyn Releasable,
    thread: Arc<AtomicUsize>,
}

// SAFETY: `txn` is followed only by the thread that it belongs to, or by the one that closes its environment.
unsafe impl Send for RegisteredReader {}

/// By the address of `thread`.
static READERS: ForkSafeMutex<BTreeMap<usize, RegisteredReader>> = ForkSafeMutex::new(BTreeMap::new());

impl ReaderRegistration {
    /// # Safety
    /// `txn` stays where it is until this is dropped.
    pub unsafe fn new(env: &EnvState, txn: *mut dyn Releasable) -> ReaderRegistration {
        let thread = Arc::new(AtomicUsize::new(NOBODY));
        READERS
            .lock()
            .insert(Arc::as_ptr(&thread).addr(), RegisteredReader { env, txn, thread: thread.clone() });
        ReaderRegistration { thread }
    }

    /// Ties the transaction to this thread.
    #[inline]
    pub fn tie(&self) {
        self.thread.store(threads::watch_current(), Relaxed);
    }

    /// Comes before a reset or an end. Another thread waits here if the transaction's own is just ending.
    #[inline]
    pub fn untie(&self) {
        let thread = self.thread.load(Acquire);
        if thread != NOBODY {
            let _readers = (thread != threads::current()).then(|| READERS.lock());
            self.thread.store(NOBODY, Release);
        }
    }
}

impl Drop for ReaderRegistration {
    fn drop(&mut self) {
        READERS.lock().remove(&Arc::as_ptr(&self.thread).addr());
    }
}

pub fn thread_ends(thread: usize) {
    for reader in READERS.lock().values().filter(|reader| reader.thread.load(Relaxed) == thread) {
        // SAFETY: a listed transaction is live, and this one belongs to the thread that is running.
        unsafe { &mut *reader.txn }.release_snapshot();
        reader.thread.store(NOBODY, Release);
    }
}

/// Takes the snapshots from an environment's read transactions, which would otherwise keep its files open.
///
/// # Safety
/// None of them is in use.
pub unsafe fn close(env: &EnvState) {
    for (_, reader) in READERS.lock().extract_if(.., |_, reader| ptr::eq(reader.env, env)) {
        // SAFETY: a listed transaction is live, and the caller promised the rest.
        unsafe { &mut *reader.txn }.leave_environment();
    }
}
