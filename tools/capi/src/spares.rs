//! Finished objects, kept so that making the next one allocates nothing.

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

const SHELVES: usize = 64;

/// Room for one object.
#[repr(align(128))]
pub struct Shelf<T>(AtomicPtr<T>);

/// Each thread has a shelf for one object, which it shares only if there are many threads.
pub struct Spares<T>([Shelf<T>; SHELVES]);

impl<T> Spares<T> {
    pub fn new() -> Spares<T> {
        Spares(std::array::from_fn(|_| Shelf::new()))
    }

    #[inline]
    pub fn take(&self) -> Option<Box<T>> {
        self.own_shelf().take()
    }

    #[inline]
    pub fn put(&self, spare: Box<T>) {
        self.own_shelf().put(spare);
    }

    #[inline]
    fn own_shelf(&self) -> &Shelf<T> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static INDEX: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        &self.0[INDEX.with(|index| index % SHELVES)]
    }
}

impl<T> Shelf<T> {
    pub fn new() -> Shelf<T> {
        Shelf(AtomicPtr::default())
    }

    #[inline]
    pub fn take(&self) -> Option<Box<T>> {
        self.exchange(ptr::null_mut())
    }

    #[inline]
    pub fn put(&self, spare: Box<T>) {
        self.exchange(Box::into_raw(spare));
    }

    #[inline]
    fn exchange(&self, new: *mut T) -> Option<Box<T>> {
        let old = self.0.swap(new, Ordering::AcqRel);
        // SAFETY: a shelf holds null or a box that it owns, and the swap has handed that to this thread alone.
        (!old.is_null()).then(|| unsafe { Box::from_raw(old) })
    }
}

impl<T> Drop for Shelf<T> {
    fn drop(&mut self) {
        self.take();
    }
}
