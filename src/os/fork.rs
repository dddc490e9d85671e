//! Keeps a forked child from holding or releasing its parent's locks.
//!
//! A lock belongs to an open file description, which a child shares. So each descriptor that carries
//! locks is listed here and closed in the child, and objects made before the fork learn that they are stale.

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::os::fd::{IntoRawFd, RawFd};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);
static LIST: List = List { held: AtomicBool::new(false), descriptors: UnsafeCell::new(Vec::new()) };

/// Tells whether the process has been forked off since an object was made.
#[derive(Clone, Copy, Debug)]
pub struct Generation(u32);

impl Generation {
    pub fn current() -> Generation {
        Generation(FORKS.load(Ordering::Relaxed))
    }

    /// Whether this is a child of the process that made the value.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }
}

/// Guarded by a bare flag, because the fork handlers lock in one function and unlock in another.
struct List {
    held: AtomicBool,
    descriptors: UnsafeCell<Vec<RawFd>>,
}

// SAFETY: `descriptors` is touched only while `held` is set by the same thread.
unsafe impl Sync for List {}

extern "C" fn lock_list() {
    while LIST.held.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
}

extern "C" fn unlock_list() {
    LIST.held.store(false, Ordering::Release);
}

extern "C" fn close_all_in_child() {
    // SAFETY: `lock_list` ran before the fork. Once the generation has moved, no owner uses its descriptor again.
    unsafe {
        for descriptor in (*LIST.descriptors.get()).drain(..) {
            libc::close(descriptor);
        }
    }
    FORKS.fetch_add(1, Ordering::Relaxed);
    unlock_list();
}

fn with_list<T>(change: impl FnOnce(&mut Vec<RawFd>) -> T) -> T {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the child's handler only closes descriptors and stores atomics, which is allowed after a fork.
        unsafe { libc::pthread_atfork(Some(lock_list), Some(unlock_list), Some(close_all_in_child)) };
    });
    lock_list();
    // SAFETY: the flag is held.
    let result = change(unsafe { &mut *LIST.descriptors.get() });
    unlock_list();
    result
}

/// Opens a descriptor that no forked child keeps.
pub(super) fn open_unshared(open: impl FnOnce() -> io::Result<File>) -> io::Result<RawFd> {
    with_list(|list| {
        let descriptor = open()?.into_raw_fd();
        list.push(descriptor);
        Ok(descriptor)
    })
}

/// Closes a descriptor that [`open_unshared`] gave in this generation.
pub(super) fn close_unshared(descriptor: RawFd) {
    with_list(|list| {
        list.retain(|&listed| listed != descriptor);
        // SAFETY: the caller owns the descriptor and does not use it again.
        unsafe { libc::close(descriptor) };
    });
}
