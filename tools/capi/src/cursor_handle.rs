//! The handle that a caller gets for a write cursor, in place of a pointer.
//!
//! A write cursor ends with its transaction. Some programs never close it, and others close it afterwards, when
//! another thread may have opened the next. A real pointer would leak for the first kind and dangle for the second.
//! So the caller gets a number that passes for a pointer: an index into a process-wide array of slots, and a count of
//! that slot's uses, by which a stale handle is recognised.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use mdbx_store::raw::ForkSafeMutex;

use crate::abi::MDB_dbi;
use crate::code::{Code, INVALID_ARGUMENT, Result};
use crate::write::{CursorId, WriteState};

/// No pointer to a read cursor has the lowest bit. The highest keeps a collector from taking it for its own memory.
const TAKEN: usize = 1 | 1 << (usize::BITS - 1);
const MAX_SLOTS: usize = 1 << 22;
/// The slot's number lies below this bit, and the count of its uses from there up.
const ONE_USE: usize = MAX_SLOTS << 1;
/// The slots of the first block. Each further one has as many as all before it.
const BLOCK: usize = 256;

/// A cursor of a write transaction, which keeps its place. Both are live while its handle is valid.
#[derive(Clone, Copy)]
pub struct WriteCursor {
    /// The `Txn` that it was opened in.
    pub txn: *mut c_void,
    /// What that shares with the other levels. It spares each call two loads.
    pub writing: *mut WriteState<'static>,
    pub dbi: MDB_dbi,
    pub id: CursorId,
}

struct Slot {
    /// The last handle, which loses the bits of [`TAKEN`] when it ends.
    handle: AtomicUsize,
    txn: AtomicPtr<c_void>,
    writing: AtomicPtr<WriteState<'static>>,
    dbi: AtomicU32,
    id: AtomicUsize,
}

impl Slot {
    const fn new() -> Slot {
        Slot {
            handle: AtomicUsize::new(0),
            txn: AtomicPtr::new(ptr::null_mut()),
            writing: AtomicPtr::new(ptr::null_mut()),
            dbi: AtomicU32::new(0),
            id: AtomicUsize::new(0),
        }
    }

    /// Returns `None` past the end of the table.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn at(number: usize) -> Option<&'static Slot> {
        FIRST.get(number).or_else(|| {
            let block = FURTHER.get((number / BLOCK).ilog2() as usize)?.get()?;
            Some(&block[number - block.len()])
        })
    }
}

/// The table grows to the most write cursors that were ever open at once, and takes a lock only for that.
static FIRST: [Slot; BLOCK] = [const { Slot::new() }; BLOCK];
static FURTHER: [OnceLock<Box<[Slot]>>; (MAX_SLOTS / BLOCK).ilog2() as usize] =
    [const { OnceLock::new() }; _];
/// No slot before this one is free, unless threads have raced.
static FIRST_FREE: AtomicUsize = AtomicUsize::new(0);

/// Doubles a table of `len` slots.
#[cold]
fn grow(len: usize) -> Result {
    // A child that was forked in the middle of it would wait for ever.
    static GROWING: ForkSafeMutex<()> = ForkSafeMutex::new(());
    let _growing = GROWING.lock();
    let block = FURTHER.get((len / BLOCK).ilog2() as usize).ok_or(Code(libc::ENOMEM))?;
    block.get_or_init(|| std::iter::repeat_with(Slot::new).take(len).collect());
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CursorHandle(usize);

impl CursorHandle {
    /// Returns `None` for a read cursor, and for null.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of<C>(cursor: *mut C) -> Option<CursorHandle> {
        (cursor.addr() & 1 != 0).then_some(CursorHandle(cursor.addr()))
    }

    pub fn as_pointer<C>(self) -> *mut C {
        ptr::without_provenance_mut(self.0)
    }

    pub fn allocate(cursor: WriteCursor) -> Result<CursorHandle> {
        let mut start = FIRST_FREE.load(Relaxed);
        loop {
            let mut number = start;
            while let Some(slot) = Slot::at(number) {
                let last = slot.handle.load(Relaxed);
                let handle = last.wrapping_add(ONE_USE) | number << 1 | TAKEN;
                if last & TAKEN == 0 && slot.handle.compare_exchange(last, handle, Acquire, Relaxed).is_ok() {
                    slot.txn.store(cursor.txn, Relaxed);
                    slot.writing.store(cursor.writing, Relaxed);
                    slot.dbi.store(cursor.dbi, Relaxed);
                    slot.id.store(cursor.id.0, Relaxed);
                    FIRST_FREE.store(number + 1, Relaxed);
                    return Ok(CursorHandle(handle));
                }
                number += 1;
            }
            // The table grows only after a search of all its slots.
            start = if start > 0 { 0 } else { grow(number).map(|()| number)? };
        }
    }

    #[inline]
    fn number(self) -> usize {
        (self.0 % ONE_USE) >> 1
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn slot(self) -> Result<&'static Slot> {
        Slot::at(self.number()).filter(|slot| slot.handle.load(Relaxed) == self.0).ok_or(INVALID_ARGUMENT)
    }

    /// Fails once the cursor has ended.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cursor(self) -> Result<WriteCursor> {
        let Slot { txn, writing, dbi, id, .. } = self.slot()?;
        let dbi: MDB_dbi = dbi.load(Relaxed);
        Ok(WriteCursor {
            txn: txn.load(Relaxed),
            writing: writing.load(Relaxed),
            dbi,
            id: CursorId(id.load(Relaxed)),
        })
    }

    /// Ends it, unless it has ended already.
    pub fn release(self) -> Option<WriteCursor> {
        let cursor = self.cursor().ok()?;
        self.slot().ok()?.handle.store(self.0 & !TAKEN, Release);
        FIRST_FREE.store(self.number().min(FIRST_FREE.load(Relaxed)), Relaxed);
        Some(cursor)
    }
}
