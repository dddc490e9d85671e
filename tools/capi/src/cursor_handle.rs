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
use crate::code::{Code, INVALID_ARGUMENT, Result, require};
use crate::write::{CursorId, WriteState};

/// No pointer to a read cursor has the lowest bit. The highest keeps a collector from taking it for its own memory.
const TAKEN: usize = 1 | 1 << (usize::BITS - 1);
const MAX_SLOTS: usize = 1 << 22;
/// The slot's number lies below this bit, and the count of its uses from there up.
const ONE_USE: usize = MAX_SLOTS << 1;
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

/// The table grows to the most write cursors that were ever open at once, and takes a lock only for that.
struct Block {
    slots: [Slot; BLOCK],
    next: OnceLock<Box<Block>>,
}

static FIRST: Block = Block::new();

impl Block {
    const fn new() -> Block {
        let slots = [const {
            Slot {
                handle: AtomicUsize::new(0),
                txn: AtomicPtr::new(ptr::null_mut()),
                writing: AtomicPtr::new(ptr::null_mut()),
                dbi: AtomicU32::new(0),
                id: AtomicUsize::new(0),
            }
        }; BLOCK];
        Block { slots, next: OnceLock::new() }
    }

    /// A child that was forked in the middle of it would wait for ever.
    #[cold]
    fn add_next(&self) -> &Block {
        static ADDING: ForkSafeMutex<()> = ForkSafeMutex::new(());
        let _adding = ADDING.lock();
        self.next.get_or_init(|| Box::new(Block::new()))
    }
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

    /// The search starts at the cursor's id, since the transaction's other cursors hold about that many slots.
    pub fn allocate(cursor: WriteCursor) -> Result<CursorHandle> {
        let mut block = &FIRST;
        for first in (0..MAX_SLOTS).step_by(BLOCK) {
            for (number, slot) in (first..).zip(&block.slots).skip(cursor.id.0.saturating_sub(first)) {
                let last = slot.handle.load(Relaxed);
                let handle = last.wrapping_add(ONE_USE) | number << 1 | TAKEN;
                if last & TAKEN == 0 && slot.handle.compare_exchange(last, handle, Acquire, Relaxed).is_ok() {
                    slot.txn.store(cursor.txn, Relaxed);
                    slot.writing.store(cursor.writing, Relaxed);
                    slot.dbi.store(cursor.dbi, Relaxed);
                    slot.id.store(cursor.id.0, Relaxed);
                    return Ok(CursorHandle(handle));
                }
            }
            block = block.next.get().map_or_else(|| block.add_next(), Box::as_ref);
        }
        Err(Code(libc::ENOMEM))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn slot(self) -> Result<&'static Slot> {
        let (mut block, mut number) = (&FIRST, (self.0 % ONE_USE) >> 1);
        while number >= BLOCK {
            (block, number) = (block.next.get().ok_or(INVALID_ARGUMENT)?, number - BLOCK);
        }
        let slot = &block.slots[number];
        require(slot.handle.load(Relaxed) == self.0, INVALID_ARGUMENT).map(|()| slot)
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
        Some(cursor)
    }
}
