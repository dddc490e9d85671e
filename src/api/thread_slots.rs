//! The slots of a pool of finished read transactions, arranged so that threads do not contend for them.
//!
//! The Rust API and the C library both keep their pools here, and differ only in what a slot holds.

use std::sync::atomic::{AtomicUsize, Ordering};

const SLOTS: usize = 64;
/// The slots that a thread may try, so that it can reuse a few transactions that it holds at once.
const TRIES: usize = 4;

/// Gives each slot a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded<S>(S);

/// A fixed number of slots. Each thread has a home slot, which it shares only if there are many threads.
pub struct ThreadSlots<S>(Box<[Padded<S>; SLOTS]>);

impl<S: Default> Default for ThreadSlots<S> {
    fn default() -> ThreadSlots<S> {
        ThreadSlots(Box::new(std::array::from_fn(|_| Padded::default())))
    }
}

impl<S> ThreadSlots<S> {
    /// Returns the calling thread's home slot.
    #[cfg(feature = "unstable")]
    #[inline]
    pub fn home(&self) -> &S {
        &self.0[home_index() % SLOTS].0
    }

    /// Returns the calling thread's home slot and the few after it.
    #[inline]
    pub(super) fn near_home(&self) -> impl Iterator<Item = &S> {
        let home = home_index();
        (0..TRIES).map(move |step| &self.0[home.wrapping_add(step) % SLOTS].0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &S> {
        self.0.iter().map(|slot| &slot.0)
    }
}

/// The stride is odd, so the first [`SLOTS`] threads get different homes.
#[inline]
fn home_index() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static HOME: usize = THREADS.fetch_add(1, Ordering::Relaxed).wrapping_mul(TRIES + 1));
    HOME.with(|home| *home)
}
