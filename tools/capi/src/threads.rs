//! A hook that runs when a thread that has used a transaction ends.
//!
//! The hook is the destructor of a `pthread` key. Unlike a `thread_local!`, that also covers a main thread which calls
//! `pthread_exit`. The key exists only while an environment does, so the library can be unloaded afterwards.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use mdbx_store::raw::ForkSafeMutex;

/// No thread has this id.
pub const NOBODY: usize = 0;

/// The key plus one, or zero if there is none.
static KEY: AtomicUsize = AtomicUsize::new(0);
static HOOKS: ForkSafeMutex<usize> = ForkSafeMutex::new(0);

/// The ends of threads are noticed while one of these exists.
pub struct ExitHook(());

impl ExitHook {
    /// `thread_ends` will run on each watched thread as it ends. Every caller must pass the same function.
    pub fn new(thread_ends: unsafe extern "C" fn(*mut c_void)) -> ExitHook {
        let (mut hooks, mut key) = (HOOKS.lock(), 0);
        // SAFETY: `key` is live.
        if KEY.load(Acquire) == 0 && unsafe { libc::pthread_key_create(&mut key, Some(thread_ends)) } == 0 {
            KEY.store(key as usize + 1, Release);
        }
        *hooks += 1;
        ExitHook(())
    }
}

impl Drop for ExitHook {
    fn drop(&mut self) {
        let mut hooks = HOOKS.lock();
        *hooks -= 1;
        if let Some(key) = key().filter(|_| *hooks == 0) {
            KEY.store(0, Release);
            // SAFETY: the key has been created, and without an environment nobody uses it.
            unsafe { libc::pthread_key_delete(key) };
        }
    }
}

#[inline]
fn key() -> Option<libc::pthread_key_t> {
    KEY.load(Acquire).checked_sub(1).map(|key| key as libc::pthread_key_t)
}

#[inline]
pub fn current() -> usize {
    // SAFETY: the call has no precondition.
    unsafe { libc::pthread_self() as usize }
}

/// Returns this thread's id, and sees to it that its end is noticed.
#[inline]
pub fn watch_current() -> usize {
    // SAFETY: the key has been created, and its values are never followed.
    unsafe {
        if let Some(key) = key().filter(|&key| libc::pthread_getspecific(key).is_null()) {
            libc::pthread_setspecific(key, ptr::dangling());
        }
    }
    current()
}
