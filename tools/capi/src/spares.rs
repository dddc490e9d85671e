//! Finished objects, kept so that making the next one allocates nothing.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Holds at most one object. Taking it and putting it back each cost one atomic swap.
#[repr(align(128))]
pub struct Shelf<T>(AtomicPtr<T>);

impl<T> Default for Shelf<T> {
    fn default() -> Shelf<T> {
        Shelf(AtomicPtr::default())
    }
}

impl<T> Shelf<T> {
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
