//! An allocator that counts what each thread allocates.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The bytes that were allocated, less those that were freed.
    pub live: isize,
    /// The most bytes that were held at once.
    pub peak: usize,
    /// The bytes of all allocations together.
    pub total: usize,
}

const NONE: Usage = Usage { live: 0, peak: 0, total: 0 };

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NONE) });

/// What the calling thread allocates during `work`.
pub fn measure(work: impl FnOnce()) -> Usage {
    USAGE.set(NONE);
    work();
    USAGE.get()
}

fn count(change: isize) {
    let Usage { live, peak, total } = USAGE.get();
    let live = live + change;
    USAGE.set(Usage { live, peak: peak.max(live.max(0) as usize), total: total + change.max(0) as usize });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator as it is, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}
