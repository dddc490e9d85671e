//! A stretch of address space that can be lengthened where it lies.
//!
//! Reserving room for every growth would use up the process's address space, or its limit. So a region that may grow
//! asks for an address far from all others, and takes what follows it only when it needs that.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::out_of_memory;
use crate::os::mapping::{Backing, GRAIN};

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
        let (wish, least) = if may_grow { place_to_grow(backing) } else { (0, 1) };
        let len = whole_grains(len.max(least))?;
        Ok(Region { start: map(backing, wish, 0, len)?, len: len.into() })
    }

    /// A further map of the file whose start `words` show. Only Linux has such a call.
    pub fn duplicate(words: &[AtomicU64], len: usize, is_writable: bool) -> io::Result<Region> {
        cfg_select! {
            target_os = "linux" => {
                let len = whole_grains(len)?;
                // SAFETY: with an old length of 0 the call leaves the old map as it is, and it replaces nothing.
                let start = unsafe { libc::mremap(words.as_ptr().cast_mut().cast(), 0, len, libc::MREMAP_MAYMOVE) };
                let region = Region { start: check_mapped(start)?, len: len.into() };
                // SAFETY: the range is the new map, which nothing has borrowed.
                if !is_writable && unsafe { libc::mprotect(start, len, libc::PROT_READ) } != 0 {
                    return Err(io::Error::last_os_error());
                }
                Ok(region)
            }
            _ => {
                let _ = (words, len, is_writable);
                Err(io::ErrorKind::Unsupported.into())
            }
        }
    }

    /// `len` bytes of private memory, of which the first `shown` start as a file's. Those are whole grains. None may be
    /// written before [`make_writable`](Self::make_writable), since limits on memory count all that may.
    pub fn private_copy(file: &File, shown: usize, len: usize) -> io::Result<Region> {
        let (len, flags) = (whole_grains(len.max(1))?, libc::MAP_PRIVATE | libc::MAP_NORESERVE);
        // SAFETY: the system chooses the address, and replaces nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_READ, flags | libc::MAP_ANON, -1, 0) };
        let region = Region { start: check_mapped(start)?, len: len.into() };
        if shown > 0 {
            let (flags, descriptor) = (flags | libc::MAP_FIXED, file.as_raw_fd());
            // SAFETY: this replaces the start of a map that nothing has borrowed yet, and is unmapped with it.
            check_mapped(unsafe { libc::mmap(start, shown, libc::PROT_READ, flags, descriptor, 0) })?;
        }
        Ok(region)
    }

    /// Allows writes to a range of a [private copy](Self::private_copy), and to some bytes around it.
    pub fn make_writable(&self, range: Range<usize>) -> io::Result<()> {
        /// Each piece may count as a map, and a process may have only so many.
        const MOST_PIECES: usize = 8192;
        let piece = (self.len() / MOST_PIECES).max(1).next_multiple_of(GRAIN);
        let (start, end) =
            (range.start - range.start % piece, range.end.next_multiple_of(piece).min(self.len()));
        let access = libc::PROT_READ | libc::PROT_WRITE;
        if start < end
            // SAFETY: the range is inside the region, and the call changes no byte.
            && unsafe { libc::mprotect(self.start.add(start).as_ptr().cast(), end - start, access) } != 0
        {
            return Err(io::Error::last_os_error());
        }
        Ok(())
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

    pub fn expect_random_reads(&self) {
        self.advise(libc::MADV_RANDOM, 0, usize::MAX);
    }

    pub fn prefer_huge_pages(&self, is_preferred: bool) {
        #[cfg(target_os = "linux")]
        self.advise(if is_preferred { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE }, 0, usize::MAX);
        #[cfg(not(target_os = "linux"))]
        let _ = is_preferred;
    }

    #[inline]
    pub fn populate(&self, offset: usize, len: usize) {
        #[cfg(target_os = "linux")]
        self.advise(libc::MADV_POPULATE_READ, offset, len);
        #[cfg(not(target_os = "linux"))]
        let _ = (offset, len);
    }

    #[inline]
    pub fn read_ahead(&self, offset: usize, len: usize) {
        self.advise(libc::MADV_WILLNEED, offset, len);
    }

    /// Gives advice that changes no byte on those pages of a range that the region has.
    fn advise(&self, advice: libc::c_int, offset: usize, len: usize) {
        let page = rustix::param::page_size();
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
    len.checked_next_multiple_of(GRAIN).filter(|&len| len <= isize::MAX as usize).ok_or_else(out_of_memory)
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
    check_mapped(start)
}

fn check_mapped(start: *mut libc::c_void) -> io::Result<NonNull<u8>> {
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)
}

/// The address to wish for, and the least length. With 32 bits there is one wide gap, between the program and the maps
/// that the system places from the top down. It goes to the first file, and the tags get all that they could need at once.
#[cfg(target_pointer_width = "32")]
fn place_to_grow(backing: Backing<'_>) -> (usize, usize) {
    if let Backing::Zeros = backing { (0, 2 << 20) } else { (0x6000_0000, 1) }
}

/// The address to wish for, and the least length.
#[cfg(target_pointer_width = "64")]
fn place_to_grow(_: Backing<'_>) -> (usize, usize) {
    (lonely_address(), 1)
}

/// One between 16 and 80 TiB, which lies above the heaps and below the libraries of most processes. Stepping by the golden
/// ratio keeps any number of them evenly apart.
#[cfg(target_pointer_width = "64")]
fn lonely_address() -> usize {
    use std::sync::atomic::Ordering::Relaxed;
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    const HUGE_PAGE: usize = crate::os::HUGE_PAGE as usize;
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if NEXT.load(Relaxed) == 0 {
        NEXT.store(crate::os::random_id() as u64, Relaxed);
    }
    (1 << 44) + (NEXT.fetch_add(GOLDEN, Relaxed) >> 18) as usize / HUGE_PAGE * HUGE_PAGE
}
