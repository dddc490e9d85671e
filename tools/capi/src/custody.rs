//! Which threads answer for a write transaction, and what happens when they end without ending it.
//!
//! LMDB's writer lock is a robust mutex, so the next writer gets it once the holder's thread is gone. Until someone
//! asks for it, another thread can still finish the transaction. The engine's lock belongs to no thread, so the same
//! is done here: a transaction is an *orphan* once the thread that began it and the thread that last used it have both
//! ended. Any call on an orphan adopts it. A watcher aborts it as soon as another writer waits.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use mdbx_store::raw::{self, ForkSafeMutex};

use crate::env::EnvState;
use crate::threads::{self, NOBODY};
use crate::write::{Common, Writing};

/// Stands for a thread that has ended. No thread has this id.
const ENDED: usize = 1;

/// The time between the watcher's looks for a waiting writer.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Custody {
    /// The thread that began the transaction. It is `NOBODY` between transactions.
    beginner: AtomicUsize,
    /// The thread that made the last call. During a transaction it changes only under the lock of [`WARDS`].
    user: AtomicUsize,
}

/// The state behind a write transaction, whether one is running or not.
struct Ward {
    env: *const EnvState,
    writing: NonNull<Writing<'static>>,
    common: Arc<Common>,
    custody: Arc<Custody>,
}

// SAFETY: the pointers are followed only for an orphan, which no other thread is using.
unsafe impl Send for Ward {}

static WARDS: ForkSafeMutex<Vec<Ward>> = ForkSafeMutex::new(Vec::new());

impl Custody {
    #[inline]
    pub fn begin(&self) {
        let thread = threads::follow_current();
        self.beginner.store(thread, Relaxed);
        self.user.store(thread, Relaxed);
    }

    #[inline]
    pub fn end(&self) {
        self.beginner.store(NOBODY, Relaxed);
    }

    /// Comes before every use of the transaction. Afterwards the watcher leaves it alone, or has finished aborting it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter(&self) {
        if self.user.load(Relaxed) != threads::current() {
            self.adopt();
        }
    }

    #[cold]
    fn adopt(&self) {
        let _wards = WARDS.lock();
        self.user.store(threads::follow_current(), Relaxed);
    }

    fn is_orphan(&self) -> bool {
        self.beginner.load(Acquire) == ENDED && self.user.load(Acquire) == ENDED
    }
}

/// Lists the state of a write transaction, until [`forget`] or [`close`].
///
/// # Safety
/// `writing` lives until one of those, and every use of it follows [`Custody::enter`] on `custody`.
pub unsafe fn register(
    env: &EnvState,
    writing: NonNull<Writing<'static>>,
    common: Arc<Common>,
    custody: Arc<Custody>,
) {
    WARDS.lock().push(Ward { env, writing, common, custody });
}

pub fn forget(writing: NonNull<Writing<'static>>) {
    WARDS.lock().retain(|ward| ward.writing != writing);
}

/// Aborts the write transaction that an environment still has, so that its lock is not held for ever.
///
/// # Safety
/// No transaction of the environment is in use.
pub unsafe fn close(env: &EnvState) {
    for ward in WARDS.lock().extract_if(.., |ward| ptr::eq(ward.env, env)) {
        ward.common.take_readers();
        // SAFETY: as the caller promised.
        unsafe { ward.abort() };
    }
}

impl Ward {
    /// # Safety
    /// No other thread is using the transaction, or can begin to.
    unsafe fn abort(&self) {
        self.custody.beginner.store(NOBODY, Relaxed);
        // SAFETY: as the caller promised.
        unsafe { &mut *self.writing.as_ptr() }.abandon();
    }

    /// Aborts an orphan if another writer waits, or if `is_urgent`. Returns whether it is still an orphan.
    /// The caller holds the lock of [`WARDS`].
    fn look(&self, is_urgent: bool) -> bool {
        // Readers that are nested in it use its pages, and a new one can begin only after an adoption.
        if self.custody.is_orphan() && !self.common.has_readers() {
            // SAFETY: a thread that comes to use an orphan waits for the lock.
            unsafe {
                if is_urgent || self.writing.as_ref().is_in_the_way() {
                    self.abort();
                }
            }
        }
        self.custody.is_orphan()
    }
}

pub fn thread_ends(thread: usize) {
    for ward in WARDS.lock().iter() {
        let (Custody { beginner, user }, common) = (&*ward.custody, ward.common.clone());
        let roles = [beginner, user].map(|role| role.compare_exchange(thread, ENDED, AcqRel, Relaxed));
        if roles.iter().any(Result::is_ok)
            && ward.look(false)
            && raw::spawn_unnoticed("mdbx-orphan", move || watch(&common)).is_err()
        {
            ward.look(true);
        }
    }
}

/// Runs until the orphan has been adopted or aborted.
fn watch(common: &Arc<Common>) {
    while WARDS.lock().iter().any(|ward| Arc::ptr_eq(&ward.common, common) && ward.look(false)) {
        std::thread::sleep(PAUSE);
    }
}
