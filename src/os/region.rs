//! A stretch of address space that can be lengthened where it lies.
//!
//! Reserving room for every growth would use up the process's address space, or its limit. So a region that may grow
//! asks for an address far from all others, and takes what follows it only when it needs that.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A multiple of any system's page size.
pub const GRAIN: usize = 64 << 10;

/// What a region shows.
#[derive(Clone, Copy)]
pub enum Backing<'f> {
    /// Private memory, zero at first.
    Zeros,
    Readable(&'f File),
    Writable(&'f File),
}

pub struct Region {
    start: NonNull<u8>,
    /// A multiple of the grain, which never falls.
    len: AtomicUsize,
}

// SAFETY: it only owns the addresses. Whoever uses the bytes answers for that.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    pub fn new(backing: Backing<'_>, len: usize, may_grow: bool) -> io::Result<Region> {
        let len = whole_grains(len.max(1))?;
        let wish = if may_grow { lonely_address() } else { 0 };
        Ok(Region { start: map(backing, wish, 0, len)?, len: len.into() })
    }

    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// Tells whether it now has this length. `backing` is the one that it was made with.
    pub fn extend(&self, backing: Backing<'_>, len: usize) -> bool {
        let old = self.len();
        let Some(more) = whole_grains(len).ok().map(|len| len.saturating_sub(old)) else { return false };
        if more == 0 {
            return true;
        }
        let end = self.start.addr().get() + old;
        let Ok(added) = map(backing, end, old, more) else { return false };
        if added.addr().get() != end {
            drop(Region { start: added, len: more.into() });
            return false;
        }
        self.len.fetch_max(old + more, Release);
        true
    }

    /// Gives advice that changes no byte on those pages of a range that the region has.
    pub fn advise(&self, advice: libc::c_int, offset: usize, len: usize) {
        // SAFETY: the call has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (start, end) = (offset - offset % page, offset.saturating_add(len).min(self.len()));
        if start < end {
            // SAFETY: the range is inside the region.
            unsafe { libc::madvise(self.start.add(start).as_ptr().cast(), end - start, advice) };
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: these addresses are the region's own, and whoever borrowed from them kept it alive.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len()) };
    }
}

fn whole_grains(len: usize) -> io::Result<usize> {
    len.checked_next_multiple_of(GRAIN).ok_or_else(|| io::Error::from_raw_os_error(libc::ENOMEM))
}

fn map(backing: Backing<'_>, wish: usize, offset: usize, len: usize) -> io::Result<NonNull<u8>> {
    let both = libc::PROT_READ | libc::PROT_WRITE;
    let (access, flags, descriptor, offset) = match backing {
        Backing::Zeros => (both, libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE, -1, 0),
        Backing::Readable(file) => (libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), offset),
        Backing::Writable(file) => (both, libc::MAP_SHARED, file.as_raw_fd(), offset),
    };
    // SAFETY: without `MAP_FIXED` the address is only a wish, and the system replaces nothing to grant it.
    let start = unsafe {
        libc::mmap(ptr::without_provenance_mut(wish), len, access, flags, descriptor, offset as libc::off_t)
    };
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)
}

/// One between 16 and 80 TiB, which lies above the heaps and below the libraries of most processes. Stepping by the golden
/// ratio keeps any number of them evenly apart.
fn lonely_address() -> usize {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    const HUGE_PAGE: usize = 2 << 20;
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if NEXT.load(Relaxed) == 0 {
        NEXT.store(super::random_id() as u64, Relaxed);
    }
    (1 << 44) + (NEXT.fetch_add(GOLDEN, Relaxed) >> 18) as usize / HUGE_PAGE * HUGE_PAGE
}
