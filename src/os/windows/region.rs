//! A stretch of address space. A view of a file cannot reach past its end or be lengthened, so growth takes a new one.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{self, NonNull};

use windows_sys::Win32::Foundation::ERROR_INVALID_ADDRESS;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP, FILE_MAP_COPY, FILE_MAP_READ, FILE_MAP_WRITE, MEM_COMMIT, MEM_RELEASE,
    MEM_RESERVE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFileEx, PAGE_READONLY, PAGE_READWRITE, PAGE_WRITECOPY,
    PrefetchVirtualMemory, UnmapViewOfFile, VIRTUAL_ALLOCATION_TYPE, VirtualAlloc, VirtualFree,
    WIN32_MEMORY_RANGE_ENTRY,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::handle::{is_among, own};
use super::out_of_memory;
use crate::os::mapping::{Backing, GRAIN};
use crate::os::saturate;

/// A view, and then private memory. Either may be empty.
pub struct Region {
    start: NonNull<u8>,
    view_len: usize,
    len: usize,
}

// SAFETY: it only owns the addresses. Whoever uses the bytes answers for that.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    /// It is shorter than `len` if its file is.
    pub fn new(backing: Backing<'_>, len: usize, _may_grow: bool) -> io::Result<Region> {
        let len = whole_grains(len)?;
        let (file, protection, access) = match backing {
            Backing::Zeros => {
                return Ok(Region { start: allocate(ptr::null(), len, MEM_COMMIT)?, view_len: 0, len });
            }
            Backing::Readable(file) => (file, PAGE_READONLY, FILE_MAP_READ),
            Backing::Writable(file) => (file, PAGE_READWRITE, FILE_MAP_WRITE),
        };
        // Another process may cut the file until there is a section.
        loop {
            let (before, section) = (file.metadata()?.len(), section(file, protection)?);
            let len = len.min(saturate(before));
            match view(&section, access, ptr::null(), len) {
                Err(_) if file.metadata()?.len() != before => {}
                start => return Ok(Region { start: start?, view_len: len, len }),
            }
        }
    }

    /// Windows has no call that maps a file again without a handle.
    pub fn duplicate(
        _: &[std::sync::atomic::AtomicU64],
        _len: usize,
        _is_writable: bool,
    ) -> io::Result<Region> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// `len` bytes of private memory, of which the first `shown` start as a file's. Those are whole grains.
    pub fn private_copy(file: &File, shown: usize, len: usize) -> io::Result<Region> {
        const TRIES: usize = 16;
        let len = whole_grains(len)?;
        if shown == 0 {
            return Region::new(Backing::Zeros, len, false);
        }
        let section = section(file, PAGE_WRITECOPY)?;
        // A view cannot go into a reservation, so another thread may take the place once that is released.
        let place = || {
            let free = Region { start: allocate(ptr::null(), len, 0)?, view_len: 0, len }.start.as_ptr();
            let mut region =
                Region { start: view(&section, FILE_MAP_COPY, free, shown)?, view_len: shown, len: shown };
            if len > shown {
                allocate(free.wrapping_add(shown), len - shown, MEM_COMMIT)?;
                region.len = len;
            }
            Ok(region)
        };
        let is_final = |placed: &io::Result<Region>| !matches!(placed, Err(error) if is_among(error, &[ERROR_INVALID_ADDRESS]));
        std::iter::repeat_with(place).take(TRIES).find(is_final).unwrap_or_else(|| Err(out_of_memory()))
    }

    /// All of a private copy is writable from the start.
    pub fn make_writable(&self, _: std::ops::Range<usize>) -> io::Result<()> {
        Ok(())
    }

    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn extend(&self, _: Backing<'_>, len: usize) -> bool {
        len <= self.len
    }

    /// The system takes no such advice for a view.
    pub fn expect_random_reads(&self) {}

    /// A view of a file cannot have them.
    pub fn prefer_huge_pages(&self, _is_preferred: bool) {}

    /// It has no call that maps many pages at once.
    pub fn populate(&self, _offset: usize, _len: usize) {}

    pub fn read_ahead(&self, offset: usize, len: usize) {
        let start = self.start.as_ptr().wrapping_add(offset).cast();
        let range = WIN32_MEMORY_RANGE_ENTRY { VirtualAddress: start, NumberOfBytes: len };
        // SAFETY: it is a hint, which changes no byte.
        unsafe { PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0) };
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: these addresses are the region's own, and whoever borrowed from them kept it alive.
        unsafe {
            if self.view_len > 0 {
                UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start.as_ptr().cast() });
            }
            if self.len > self.view_len {
                VirtualFree(self.start.add(self.view_len).as_ptr().cast(), 0, MEM_RELEASE);
            }
        }
    }
}

fn whole_grains(len: usize) -> io::Result<usize> {
    len.max(1).checked_next_multiple_of(GRAIN).ok_or_else(out_of_memory)
}

fn allocate(at: *const u8, len: usize, commit: VIRTUAL_ALLOCATION_TYPE) -> io::Result<NonNull<u8>> {
    // SAFETY: reserving fails rather than replace anything.
    let start = unsafe { VirtualAlloc(at.cast(), len, MEM_RESERVE | commit, PAGE_READWRITE) };
    NonNull::new(start.cast()).ok_or_else(io::Error::last_os_error)
}

/// It is as long as the file is now. Its views keep it alive.
fn section(file: &File, protection: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes an open handle, and returns a new one or null.
    unsafe { own(CreateFileMappingW(file.as_raw_handle(), ptr::null(), protection, 0, 0, ptr::null())) }
}

fn view(section: &OwnedHandle, access: FILE_MAP, at: *const u8, len: usize) -> io::Result<NonNull<u8>> {
    // SAFETY: the call fails rather than replace anything.
    let start = unsafe { MapViewOfFileEx(section.as_raw_handle(), access, 0, 0, len, at.cast()) };
    NonNull::new(start.Value.cast()).ok_or_else(io::Error::last_os_error)
}
