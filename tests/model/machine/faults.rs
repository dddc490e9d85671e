//! Making the nth call through a seam fail: of the disk, the allocator, a comparator or a codec.
//!
//! A comparator and an allocator have no state of their own, so all state belongs to the calling thread.
//! Calls count only inside [`guard`], which leaves the comparisons with the model alone.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::{fmt, ptr};

use mdbx_store::codec::{Codec, Scratch};
use mdbx_store::{Disk, Error, ErrorKind, Result, SystemDisk};

use super::program::{Fault, Seam};

/// The end of the meta pages. A failure there poisons the whole environment, which `tests/durability` covers.
const METAS_END: u64 = 16 << 10;
/// `ERROR_DISK_FULL`, or `ENOSPC`.
const DISK_FULL: i32 = if cfg!(windows) { 112 } else { 28 };

/// What a thread is to suffer, and what it has suffered.
#[derive(Clone, Copy)]
pub struct Ordeal {
    fault: Option<Fault>,
    /// The calls since the fault was set or last struck.
    calls: u16,
    is_guarded: bool,
    /// The seam that failed last.
    pub last: Option<Seam>,
    pub failures: u64,
    pub quota_refusals: u64,
}

impl Ordeal {
    const NONE: Ordeal =
        Ordeal { fault: None, calls: 0, is_guarded: false, last: None, failures: 0, quota_refusals: 0 };

    pub fn current() -> Ordeal {
        ORDEAL.get()
    }

    pub fn reset() {
        ORDEAL.set(Ordeal::NONE);
    }

    /// Does `work` on a new thread as if on the one that this ordeal came from.
    pub fn continued<T>(self, work: impl FnOnce() -> T) -> (T, Ordeal) {
        ORDEAL.set(Ordeal { failures: 0, quota_refusals: 0, ..self });
        (work(), ORDEAL.get())
    }

    /// Adds what a [`continued`](Self::continued) ordeal came to, to that of the calling thread.
    pub fn join(self) {
        update(|own| {
            own.failures += self.failures;
            own.quota_refusals += self.quota_refusals;
            if self.failures > 0 {
                (own.fault, own.calls, own.last) = (self.fault, self.calls, self.last);
            }
        });
    }
}

thread_local!(static ORDEAL: Cell<Ordeal> = const { Cell::new(Ordeal::NONE) });

fn update<T>(change: impl FnOnce(&mut Ordeal) -> T) -> T {
    let mut ordeal = ORDEAL.get();
    let result = change(&mut ordeal);
    ORDEAL.set(ordeal);
    result
}

/// Replaces the fault that is waiting, if any.
pub fn set(fault: Fault) {
    update(|ordeal| (ordeal.fault, ordeal.calls) = (Some(fault), 0));
}

/// Counts a call, and tells whether it is to fail.
fn strikes(seam: Seam) -> bool {
    update(|ordeal| {
        let Some(fault) = ordeal.fault.filter(|fault| ordeal.is_guarded && fault.seam == seam) else {
            return false;
        };
        if ordeal.calls < fault.after {
            ordeal.calls += 1;
            return false;
        }
        ordeal.fault = fault.repeats.checked_sub(1).map(|repeats| Fault { repeats, ..fault });
        (ordeal.calls, ordeal.last) = (0, Some(seam));
        ordeal.failures += 1;
        true
    })
}

/// The error of a failing codec, and the payload of a panic.
#[derive(Debug)]
struct Injected;

impl fmt::Display for Injected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an injected failure")
    }
}

impl std::error::Error for Injected {}

/// Makes one call of the library, which a fault may strike. An injected panic comes back as a codec's error.
pub fn guard<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = update(|ordeal| {
        ordeal.is_guarded = true;
        ordeal.failures
    });
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    update(|ordeal| ordeal.is_guarded = false);
    let result = result.unwrap_or_else(|cause| match cause.downcast::<Injected>() {
        Ok(injected) => Err(Error::codec(*injected)),
        Err(other) => panic::resume_unwind(other),
    });
    let error = result.as_ref().err();
    let struck = Ordeal::current().last.filter(|_| Ordeal::current().failures > before);
    match struck {
        // The engine may do without a write or a buffer, such as when it shrinks the file.
        Some(Seam::Disk | Seam::Memory) => {}
        Some(seam) => assert!(error.is_some_and(is_injected), "a failure of {seam:?} gave {error:?}"),
        None => assert!(!error.is_some_and(is_io), "nothing failed, yet: {error:?}"),
    }
    if error.is_some_and(is_quota) {
        update(|ordeal| ordeal.quota_refusals += 1);
    }
    result
}

/// Whether a codec or a comparator was made to fail, which must change nothing.
pub fn is_injected(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Codec(cause) if cause.is::<Injected>())
}

pub fn is_quota(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::QuotaExceeded { .. })
}

/// Whether the disk or the allocator failed, which must poison the transaction.
pub fn is_io(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io { .. })
}

pub fn is_poisoned(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::TxnPoisoned)
}

#[track_caller]
pub fn assert_poisoned<T>(result: Result<T>) {
    let error = result.err();
    assert!(error.as_ref().is_some_and(is_poisoned), "a poisoned transaction gave {error:?}");
}

/// The custom order of [`Sort::Descending`](super::program::Sort::Descending).
pub fn descending(a: &[u8], b: &[u8]) -> Ordering {
    if strikes(Seam::Comparator) {
        // This skips the panic hook, which would print, or stop a fuzzer.
        panic::resume_unwind(Box::new(Injected));
    }
    b.cmp(a)
}

/// A codec for bytes as they are.
pub enum Frail {}

impl Frail {
    fn pass(bytes: &[u8]) -> Result<&[u8]> {
        if strikes(Seam::CodecPanic) {
            panic::resume_unwind(Box::new(Injected));
        }
        if strikes(Seam::CodecError) { Err(Error::codec(Injected)) } else { Ok(bytes) }
    }
}

impl Codec for Frail {
    type In<'a> = &'a [u8];
    type Out<'a> = &'a [u8];

    fn encode<'a>(item: &'a &[u8], _: &'a mut Scratch) -> Result<&'a [u8]> {
        Frail::pass(item)
    }

    fn decode(bytes: &[u8]) -> Result<&[u8]> {
        Frail::pass(bytes)
    }
}

/// A disk that may run out of room, and that never syncs, since nothing here loses power.
#[derive(Debug)]
pub struct FrailDisk;

impl Disk for FrailDisk {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if offset >= METAS_END && strikes(Seam::Disk) {
            // What a failed write leaves behind is unknown.
            SystemDisk.write(file, offset, &[IoSlice::new(&[0xee; 512][..parts[0].len().min(512)])])?;
            return Err(io::ErrorKind::StorageFull.into());
        }
        SystemDisk.write(file, offset, parts)
    }

    /// A record that may have been written in part would poison the whole environment too.
    fn write_record(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        if strikes(Seam::Disk) {
            return Err(io::Error::from_raw_os_error(DISK_FULL));
        }
        SystemDisk.write_record(file, offset, bytes)
    }

    fn allocate(&self, file: &File, range: Range<u64>) -> io::Result<bool> {
        if strikes(Seam::Disk) {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            SystemDisk.allocate(file, range)
        }
    }

    fn deallocate(&self, file: &File, range: Range<u64>) {
        SystemDisk.deallocate(file, range);
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        if strikes(Seam::Disk) {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            SystemDisk.set_len(file, len)
        }
    }

    fn sync(&self, _: &File) -> io::Result<()> {
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

struct FrailAllocator;

#[global_allocator]
static ALLOCATOR: FrailAllocator = FrailAllocator;

// SAFETY: every call goes to the system's allocator as it is, or fails. Counting allocates nothing.
unsafe impl GlobalAlloc for FrailAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    /// Only the engine's page buffers ask for whole zeroed pages at this alignment.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.align() == 64 && layout.size().is_multiple_of(4096) && strikes(Seam::Memory) {
            return ptr::null_mut();
        }
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.realloc(start, layout, size) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}
