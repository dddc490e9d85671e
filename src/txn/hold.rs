//! Which thread holds a database's write transaction, so that it gets an error where it would wait for itself.
//!
//! A thread that runs a closure of `batch` holds the transaction for certain. Any other write transaction may have
//! been sent to another thread, which shows only when that thread uses it. So the thread that used it last waits a
//! while for a sign of that, and only then gets the error.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::error::{ErrorKind, Result};
use crate::os::{self, FileId, Generation};

/// How long another thread has to use a transaction that was sent to it, once the sender wants the next.
const HANDOVER: Duration = Duration::from_secs(2);
/// The longest sleep between two looks during that time.
const MAX_PAUSE: Duration = Duration::from_millis(5);
/// No thread has this tag.
const NOBODY: u64 = 0;

thread_local! {
    /// The holds that this thread has had. They cover every `Env`, since two may be open on one file.
    static HOLDS: RefCell<Vec<Arc<Hold>>> = const { RefCell::new(Vec::new()) };
}

/// The holder of the write transaction of one opener.
pub struct Hold {
    file: FileId,
    generation: Generation,
    /// The tag of the thread that used the transaction last, or `NOBODY` if none is open.
    thread: AtomicU64,
    /// That thread is in a closure of `batch`, so the transaction cannot end before the closure does.
    is_in_closure: AtomicBool,
}

impl Hold {
    pub fn new(file: FileId) -> Arc<Hold> {
        let (thread, is_in_closure) = (AtomicU64::new(NOBODY), AtomicBool::new(false));
        Arc::new(Hold { file, generation: Generation::current(), thread, is_in_closure })
    }

    /// Fails if this thread holds the write transaction of the same file, through any opener. Call it before a wait
    /// for the writer lock that has no end.
    #[inline]
    pub fn check_may_wait(&self) -> Result<()> {
        self.of_this_thread().map_or(Ok(()), |own| own.wait_for_handover())
    }

    /// Fails if this thread is in a closure of `batch` on the same file. It never blocks.
    pub fn check_outside_closure(&self) -> Result<()> {
        match self.of_this_thread() {
            Some(own) if own.is_in_closure.load(Relaxed) => Err(ErrorKind::Deadlock.into()),
            _ => Ok(()),
        }
    }

    /// Returns the hold that this thread has on the same file.
    #[inline]
    fn of_this_thread(&self) -> Option<Arc<Hold>> {
        let is_own = |hold: &&Arc<Hold>| hold.is_with_this_thread() && hold.file == self.file;
        HOLDS.try_with(|holds| holds.borrow().iter().find(is_own).cloned()).ok()?
    }

    /// A forked child has its parent's thread tag, but none of its locks.
    #[inline]
    fn is_with_this_thread(&self) -> bool {
        let thread = self.thread.load(Relaxed);
        thread != NOBODY && thread == os::thread_tag() && !self.generation.is_inherited()
    }

    #[cold]
    fn wait_for_handover(&self) -> Result<()> {
        let start = Instant::now();
        while self.is_with_this_thread() {
            if self.is_in_closure.load(Relaxed) || start.elapsed() > HANDOVER {
                return Err(ErrorKind::Deadlock.into());
            }
            std::thread::sleep((start.elapsed() / 4).min(MAX_PAUSE));
        }
        Ok(())
    }

    /// Makes this thread the holder.
    #[inline]
    fn claim(self: &Arc<Hold>) {
        self.thread.store(os::thread_tag(), Relaxed);
        // The list is gone only while the thread ends.
        let _ = HOLDS.try_with(|holds| {
            let mut holds = holds.borrow_mut();
            if !holds.iter().any(|hold| Arc::ptr_eq(hold, self)) {
                holds.retain(|hold| hold.is_with_this_thread());
                holds.push(self.clone());
            }
        });
    }
}

/// Marks a write transaction as open. It must be dropped before the writer lock is released.
pub struct Holding(Arc<Hold>);

impl Holding {
    #[inline]
    pub fn begin(hold: &Arc<Hold>) -> Holding {
        hold.claim();
        Holding(hold.clone())
    }

    /// Notes that this thread is using the transaction.
    #[inline]
    pub fn touch(&self) {
        if self.0.thread.load(Relaxed) != os::thread_tag() {
            self.0.claim();
        }
    }

    /// Notes that this thread runs a closure of `batch`, until the result is dropped.
    pub fn enter_closure(&self) -> InClosure {
        self.0.claim();
        self.0.is_in_closure.store(true, Relaxed);
        InClosure(self.0.clone())
    }
}

impl Drop for Holding {
    #[inline]
    fn drop(&mut self) {
        self.0.thread.store(NOBODY, Relaxed);
    }
}

/// See [`Holding::enter_closure`].
pub struct InClosure(Arc<Hold>);

impl Drop for InClosure {
    fn drop(&mut self) {
        self.0.is_in_closure.store(false, Relaxed);
    }
}
