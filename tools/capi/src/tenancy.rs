//! Releasing the snapshots of read transactions that their owners have left behind.
//!
//! Such a snapshot would keep its reader slot, and stop the reuse of pages, for as long as the process lives. As in LMDB, it
//! is released when its environment is closed, and without `MDB_NOTLS` also when its thread ends.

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
pub struct Tenancy {
    /// The thread whose end resets the transaction, if there is one.
    thread: Arc<AtomicUsize>,
}

struct Tenant {
    env: *const EnvState,
    txn: *mut dyn Releasable,
    thread: Arc<AtomicUsize>,
}

// SAFETY: `txn` is followed only by the thread that it belongs to, or by the one that closes its environment.
unsafe impl Send for Tenant {}

/// By the address of `thread`.
static TENANTS: ForkSafeMutex<BTreeMap<usize, Tenant>> = ForkSafeMutex::new(BTreeMap::new());

impl Tenancy {
    /// # Safety
    /// `txn` stays where it is until this is dropped.
    pub unsafe fn new(env: &EnvState, txn: *mut dyn Releasable) -> Tenancy {
        let thread = Arc::new(AtomicUsize::new(NOBODY));
        TENANTS.lock().insert(Arc::as_ptr(&thread).addr(), Tenant { env, txn, thread: thread.clone() });
        Tenancy { thread }
    }

    /// Ties the transaction to this thread.
    #[inline]
    pub fn tie(&self) {
        self.thread.store(threads::follow_current(), Relaxed);
    }

    /// Comes before a reset or an end. Another thread waits here if the transaction's own is just ending.
    #[inline]
    pub fn untie(&self) {
        let thread = self.thread.load(Acquire);
        if thread != NOBODY {
            let _tenants = (thread != threads::current()).then(|| TENANTS.lock());
            self.thread.store(NOBODY, Release);
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        TENANTS.lock().remove(&Arc::as_ptr(&self.thread).addr());
    }
}

pub fn thread_ends(thread: usize) {
    for tenant in TENANTS.lock().values().filter(|tenant| tenant.thread.load(Relaxed) == thread) {
        // SAFETY: a listed transaction is live, and this one belongs to the thread that is running.
        unsafe { &mut *tenant.txn }.release_snapshot();
        tenant.thread.store(NOBODY, Release);
    }
}

/// Takes the snapshots from an environment's read transactions, which would otherwise keep its files open.
///
/// # Safety
/// None of them is in use.
pub unsafe fn close(env: &EnvState) {
    for (_, tenant) in TENANTS.lock().extract_if(.., |_, tenant| ptr::eq(tenant.env, env)) {
        // SAFETY: a listed transaction is live, and the caller promised the rest.
        unsafe { &mut *tenant.txn }.leave_environment();
    }
}
