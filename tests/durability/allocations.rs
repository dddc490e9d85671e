//! Watches for an allocation whose size came from a damaged file, and for a heap that outgrows its budget.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    /// The bytes that this thread has allocated less those that it has freed, and the most that this has been.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn note(old_size: usize, size: usize) {
    LARGEST.set(LARGEST.get().max(size));
    let (held, peak) = HELD.get();
    let held = held.wrapping_add(size as isize - old_size as isize);
    HELD.set((held, peak.max(held)));
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(0, layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(layout.size(), size);
        // SAFETY: as above.
        unsafe { System.realloc(start, layout, size) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        note(layout.size(), 0);
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

/// The size of the largest allocation that `work` makes on this thread.
pub fn largest_during(work: impl FnOnce()) -> usize {
    LARGEST.set(0);
    work();
    LARGEST.get()
}

/// The most bytes that `work` has allocated at one time on this thread.
pub fn peak_during(work: impl FnOnce()) -> usize {
    HELD.set((0, 0));
    work();
    HELD.get().1 as usize
}
