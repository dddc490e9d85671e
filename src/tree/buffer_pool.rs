//! Spare page buffers, kept so that a small commit allocates nothing.
//!
//! The pool never blocks. A thread of a split transaction that finds it locked uses the global allocator instead.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

#[cfg(feature = "unstable")]
use super::LentBuffers;
use super::WriteBudget;
use crate::error::Result;
use crate::os::{Buffer, HUGE_PAGE};
use crate::page::PageSize;

/// A transaction that holds more bytes than these takes its further pages from slabs. Their huge pages make its searches quicker.
const WITHOUT_SLABS: u64 = 32 << 20;
const SLAB: u64 = 2 * HUGE_PAGE;

pub struct BufferPool {
    size: PageSize,
    /// Buffers of one page each.
    spare: Mutex<Vec<Buffer>>,
    /// Whether [`trim`](Self::trim) may have something to free.
    is_overfull: AtomicBool,
    /// The bytes of the slabs that were made since the last trim.
    slab_bytes: AtomicU64,
    /// The buffer in which adjacent pages are put together for one write.
    stage: Mutex<Buffer>,
    /// In use only during [`keeping_lent`](Self::keeping_lent), which sets `has_lent`.
    #[cfg(feature = "unstable")]
    lent: Mutex<LentBuffers>,
    #[cfg(feature = "unstable")]
    has_lent: AtomicBool,
}

impl BufferPool {
    pub(super) fn new(size: PageSize) -> BufferPool {
        BufferPool {
            size,
            spare: Mutex::default(),
            is_overfull: AtomicBool::new(false),
            slab_bytes: AtomicU64::new(0),
            stage: Mutex::new(Buffer::EMPTY),
            #[cfg(feature = "unstable")]
            lent: Mutex::default(),
            #[cfg(feature = "unstable")]
            has_lent: AtomicBool::new(false),
        }
    }

    /// Returns a buffer of whole pages. A single page may hold old content; a longer buffer is zero.
    #[inline]
    pub(super) fn take(&self, pages: u64, budget: &WriteBudget) -> Result<Buffer> {
        let spare = if pages == 1 { self.spare.try_lock() } else { None };
        let spare =
            spare.and_then(|mut spare| spare.pop().or_else(|| self.take_from_new_slab(&mut spare, budget)));
        Ok(spare.map_or_else(|| Buffer::zeroed(self.size.span(pages) as usize), Ok)?)
    }

    /// One buffer keeps its whole slab, so slabs are made only as far as the dirty pages fill them.
    #[cold]
    fn take_from_new_slab(&self, spare: &mut Vec<Buffer>, budget: &WriteBudget) -> Option<Buffer> {
        if budget.dirty_bytes() >= WITHOUT_SLABS + self.slab_bytes.load(Relaxed) {
            self.slab_bytes.fetch_add(SLAB, Relaxed);
            self.is_overfull.store(true, Relaxed);
            spare.extend(Buffer::from_slab(self.size.bytes(), self.size.pages_in(SLAB) as usize).ok()?);
        }
        spare.pop()
    }

    /// Keeps the buffers of one page and frees the others. Bytes beyond `limit` stay only until the next trim.
    #[inline]
    pub(super) fn put(&self, buffers: impl Iterator<Item = Buffer>, limit: u64) {
        let Some(mut spare) = self.spare.try_lock() else { return buffers.for_each(drop) };
        spare.extend(buffers.filter(|buffer| buffer.len() == self.size.bytes()));
        if spare.len() as u64 > self.size.pages_in(limit) {
            self.is_overfull.store(true, Relaxed);
        }
    }

    /// Frees the spare buffers beyond `limit` bytes, and the slabs.
    #[inline]
    pub(super) fn trim(&self, limit: u64) {
        if self.is_overfull.load(Relaxed)
            && let Some(mut spare) = self.spare.try_lock()
        {
            spare.retain(|buffer| !buffer.is_from_slab());
            self.slab_bytes.store(0, Relaxed);
            spare.truncate(self.size.pages_in(limit) as usize);
            self.is_overfull.store(false, Relaxed);
        }
    }

    #[cfg(test)]
    pub(super) fn spare_count(&self) -> usize {
        self.spare.lock().len()
    }

    /// Returns the staging buffer, or an empty buffer if there is none to be had.
    #[inline]
    pub fn take_stage(&self) -> Buffer {
        self.stage.try_lock().map(|mut stage| std::mem::take(&mut *stage)).unwrap_or_default()
    }

    #[inline]
    pub fn keep_stage(&self, stage: Buffer) {
        if let Some(mut kept) = self.stage.try_lock() {
            *kept = stage;
        }
    }
}

#[cfg(feature = "unstable")]
impl BufferPool {
    /// Runs `work`. Each buffer that it gives up is offered to `lent` before the pool may reuse it.
    pub fn keeping_lent<T>(&self, lent: &mut LentBuffers, work: impl FnOnce() -> T) -> T {
        *self.lent.lock() = std::mem::take(lent);
        self.has_lent.store(true, Relaxed);
        let done = work();
        self.has_lent.store(false, Relaxed);
        *lent = std::mem::take(&mut *self.lent.lock());
        done
    }

    /// Returns the buffer, unless a caller still has a pointer into it.
    #[inline]
    pub(super) fn unless_lent(&self, buffer: Buffer) -> Option<Buffer> {
        if self.has_lent.load(Relaxed) { self.lent.lock().offer(buffer) } else { Some(buffer) }
    }
}
