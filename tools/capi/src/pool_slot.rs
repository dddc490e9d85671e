//! A slot that keeps a finished transaction, so that beginning the next one allocates nothing.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Holds at most one object. Taking it and putting it back each cost one atomic swap.
#[repr(align(128))]
pub struct PoolSlot<T>(AtomicPtr<T>);

impl<T> Default for PoolSlot<T> {
    fn default() -> PoolSlot<T> {
        PoolSlot(AtomicPtr::default())
    }
}

impl<T> PoolSlot<T> {
    #[inline]
    pub fn take(&self) -> Option<Box<T>> {
        self.exchange(ptr::null_mut())
    }

    #[inline]
    pub fn put(&self, pooled: Box<T>) {
        self.exchange(Box::into_raw(pooled));
    }

    #[inline]
    fn exchange(&self, new: *mut T) -> Option<Box<T>> {
        let old = self.0.swap(new, Ordering::AcqRel);
        // SAFETY: a slot holds null or a box that it owns, and the swap has handed that to this thread alone.
        (!old.is_null()).then(|| unsafe { Box::from_raw(old) })
    }
}

impl<T> Drop for PoolSlot<T> {
    fn drop(&mut self) {
        self.take();
    }
}
