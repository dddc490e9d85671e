//! Aborting a write transaction whose threads have ended without ending it.
//!
//! LMDB's writer lock is a robust mutex, so the next writer gets it once the holder's thread is gone. Until someone
//! asks for it, another thread can still finish the transaction. The engine's lock belongs to no thread, so this
//! module imitates that. A transaction is an *orphan* once the thread that began it and the thread that last used it
//! have both ended. Any call on an orphan adopts it. A watcher thread aborts it as soon as another writer waits.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use mdbx_store::raw::{self, ForkSafeMutex};

use crate::env::EnvState;
use crate::threads::{self, NOBODY};
use crate::write::{SharedWriter, WriteState};

/// Stands for a thread that has ended. No thread has this id.
const ENDED: usize = 1;

/// The time between the watcher's looks for a waiting writer.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct WriterThreads {
    /// The thread that began the transaction. It is `NOBODY` between transactions.
    began_by: AtomicUsize,
    /// The thread that made the last call. During a transaction it changes only under the lock of [`WRITERS`].
    user: AtomicUsize,
}

/// The state behind a write transaction, whether one is running or not.
struct RegisteredWriter {
    env: *const EnvState,
    writing: NonNull<WriteState<'static>>,
    shared_writer: Arc<SharedWriter>,
    writer_threads: Arc<WriterThreads>,
}

// SAFETY: the pointers are followed only for an orphan, which no other thread is using.
unsafe impl Send for RegisteredWriter {}

static WRITERS: ForkSafeMutex<Vec<RegisteredWriter>> = ForkSafeMutex::new(Vec::new());

impl WriterThreads {
    #[inline]
    pub fn begin(&self) {
        let thread = threads::watch_current();
        self.began_by.store(thread, Relaxed);
        self.user.store(thread, Relaxed);
    }

    #[inline]
    pub fn end(&self) {
        self.began_by.store(NOBODY, Relaxed);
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
        let _writers = WRITERS.lock();
        self.user.store(threads::watch_current(), Relaxed);
    }

    fn is_orphan(&self) -> bool {
        self.began_by.load(Acquire) == ENDED && self.user.load(Acquire) == ENDED
    }
}

/// Lists the state of a write transaction, until [`forget`] or [`close`].
///
/// # Safety
/// `writing` lives until one of those, and every use of it follows [`WriterThreads::enter`] on `writer_threads`.
pub unsafe fn register(
    env: &EnvState,
    writing: NonNull<WriteState<'static>>,
    shared_writer: Arc<SharedWriter>,
    writer_threads: Arc<WriterThreads>,
) {
    WRITERS.lock().push(RegisteredWriter { env, writing, shared_writer, writer_threads });
}

pub fn forget(writing: NonNull<WriteState<'static>>) {
    WRITERS.lock().retain(|writer| writer.writing != writing);
}

/// Aborts the write transaction that an environment still has, so that its lock is not held for ever.
///
/// # Safety
/// No transaction of the environment is in use.
pub unsafe fn close(env: &EnvState) {
    for writer in WRITERS.lock().extract_if(.., |writer| ptr::eq(writer.env, env)) {
        writer.shared_writer.take_readers();
        // SAFETY: as the caller promised.
        unsafe { writer.abort() };
    }
}

impl RegisteredWriter {
    /// # Safety
    /// No other thread is using the transaction, or can begin to.
    unsafe fn abort(&self) {
        self.writer_threads.began_by.store(NOBODY, Relaxed);
        // SAFETY: as the caller promised.
        unsafe { &mut *self.writing.as_ptr() }.abandon();
    }

    /// Aborts an orphan if another writer waits, or if `is_urgent`. Returns whether it is still an orphan.
    /// The caller holds the lock of [`WRITERS`].
    fn abort_if_blocking(&self, is_urgent: bool) -> bool {
        // Readers that are nested in it use its pages, and a new one can begin only after an adoption.
        if self.writer_threads.is_orphan() && !self.shared_writer.has_readers() {
            // SAFETY: a thread that comes to use an orphan waits for the lock.
            unsafe {
                if is_urgent || self.writing.as_ref().is_in_the_way() {
                    self.abort();
                }
            }
        }
        self.writer_threads.is_orphan()
    }
}

pub fn thread_ends(thread: usize) {
    for writer in WRITERS.lock().iter() {
        let (WriterThreads { began_by, user }, shared_writer) =
            (&*writer.writer_threads, writer.shared_writer.clone());
        let roles = [began_by, user].map(|role| role.compare_exchange(thread, ENDED, AcqRel, Relaxed));
        if roles.iter().any(Result::is_ok)
            && writer.abort_if_blocking(false)
            && raw::spawn_unnoticed("mdbx-orphan", move || watch(&shared_writer)).is_err()
        {
            writer.abort_if_blocking(true);
        }
    }
}

/// Runs until the orphan has been adopted or aborted.
fn watch(shared_writer: &Arc<SharedWriter>) {
    while WRITERS
        .lock()
        .iter()
        .any(|writer| Arc::ptr_eq(&writer.shared_writer, shared_writer) && writer.abort_if_blocking(false))
    {
        std::thread::sleep(PAUSE);
    }
}
