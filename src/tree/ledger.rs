//! What the trees of one write transaction share: spare buffers, and the counts of memory and quota used.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::allowance::Allowance;
use crate::error::{ErrorKind, Result};
use crate::os::Buffer;
use crate::page::PageSize;

/// The most bytes of spare buffers to keep between transactions.
const KEPT: u64 = 32 << 20;

pub struct Ledger {
    size: PageSize,
    budget: Allowance,
    /// The locks are only tried. A thread of a split that finds one taken goes to the allocator.
    spare: Mutex<Vec<Buffer>>,
    /// There may be more of those than are kept between transactions.
    is_overfull: AtomicBool,
    /// Where adjacent pages are put together for one write.
    stage: Mutex<Buffer>,
    /// Is offered the buffers of dirty pages before they are reused, during [`sparing`](Self::sparing).
    #[cfg(feature = "unstable")]
    spared: Mutex<super::Spared>,
    #[cfg(feature = "unstable")]
    is_sparing: AtomicBool,
    /// All that counts against the budget: the dirty pages, and the state of open tables beyond the first few.
    dirty_bytes: AtomicU64,
    /// In bytes. `u64::MAX` if there is none.
    quota: AtomicU64,
    /// The pages in all trees as the transaction sees them, and the meta pages.
    used_pages: AtomicU64,
}

impl Ledger {
    /// Without a `budget`, one is derived from the memory that the process may use.
    pub fn new(size: PageSize, budget: Option<usize>) -> Ledger {
        let (quota, zero) = (AtomicU64::new(u64::MAX), AtomicU64::default);
        Ledger {
            size,
            budget: Allowance::new(budget.map(|bytes| bytes as u64)),
            spare: Mutex::default(),
            is_overfull: AtomicBool::new(false),
            stage: Mutex::new(Buffer::EMPTY),
            #[cfg(feature = "unstable")]
            spared: Mutex::default(),
            #[cfg(feature = "unstable")]
            is_sparing: AtomicBool::new(false),
            dirty_bytes: zero(),
            quota,
            used_pages: zero(),
        }
    }

    /// A buffer of whole pages for a new dirty page. One page may hold old content; more are zero.
    #[inline]
    pub fn buffer(&self, pages: u64) -> Result<Buffer> {
        let spare = if pages == 1 { self.spare.try_lock().and_then(|mut spare| spare.pop()) } else { None };
        let buffer = spare.map_or_else(|| Buffer::zeroed(self.size.span(pages) as usize), Ok)?;
        self.count_growth(buffer.len() as u64);
        Ok(buffer)
    }

    /// Counts newly allocated bytes against the budget.
    #[inline]
    pub fn count_growth(&self, bytes: u64) {
        self.budget.note_growth(self.dirty_bytes.fetch_add(bytes, Relaxed) + bytes);
    }

    /// Takes the buffers of dirty pages that are gone.
    #[inline]
    pub fn recycle(&self, buffers: impl IntoIterator<Item = Buffer>) {
        let mut bytes = 0;
        let buffers = buffers.into_iter().inspect(|buffer| bytes += buffer.len() as u64);
        #[cfg(feature = "unstable")]
        let buffers = buffers.filter_map(|buffer| match self.is_sparing.load(Relaxed) {
            true => self.spared.lock().offer(buffer),
            false => Some(buffer),
        });
        self.add_spare(buffers);
        self.count_dirty(-(bytes as i64));
    }

    /// Runs `work`, and offers `spared` the buffers of the dirty pages that it gives up.
    #[cfg(feature = "unstable")]
    pub fn sparing<T>(&self, spared: &mut super::Spared, work: impl FnOnce() -> T) -> T {
        *self.spared.lock() = std::mem::take(spared);
        self.is_sparing.store(true, Relaxed);
        let done = work();
        self.is_sparing.store(false, Relaxed);
        *spared = std::mem::take(&mut *self.spared.lock());
        done
    }

    /// Takes buffers that do not count as dirty pages.
    #[inline]
    pub fn add_spare(&self, buffers: impl Iterator<Item = Buffer>) {
        let Some(mut spare) = self.spare.try_lock() else { return buffers.for_each(drop) };
        spare.extend(buffers.filter(|buffer| buffer.len() == self.size.bytes()));
        if spare.len() > self.most_spare() {
            self.is_overfull.store(true, Relaxed);
        }
    }

    /// Counts bytes that have become dirty pages, or ceased to be, in buffers that a tree keeps.
    #[inline]
    pub fn count_dirty(&self, bytes: i64) {
        let before = self.dirty_bytes.fetch_add(bytes as u64, Relaxed);
        debug_assert!(before.checked_add_signed(bytes).is_some());
    }

    /// It may be empty.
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

    /// Starts the counts of a new transaction.
    #[inline]
    pub fn open(&self, used_pages: u64, quota: Option<u64>) {
        self.dirty_bytes.store(0, Relaxed);
        self.budget.begin_transaction();
        self.set_used_pages(used_pages);
        self.set_quota(quota);
    }

    /// Gives most spare buffers back to the allocator.
    #[inline]
    pub fn trim(&self) {
        if self.is_overfull.load(Relaxed)
            && let Some(mut spare) = self.spare.try_lock()
        {
            spare.truncate(self.most_spare());
            self.is_overfull.store(false, Relaxed);
        }
    }

    #[inline]
    fn most_spare(&self) -> usize {
        self.size.pages_in(KEPT.min(self.budget())) as usize
    }

    pub fn page_size(&self) -> PageSize {
        self.size
    }

    #[inline]
    pub fn budget(&self) -> u64 {
        self.budget.bytes()
    }

    #[inline]
    pub fn dirty_bytes(&self) -> u64 {
        self.dirty_bytes.load(Relaxed)
    }

    pub fn quota(&self) -> Option<u64> {
        Some(self.quota.load(Relaxed)).filter(|&quota| quota != u64::MAX)
    }

    pub fn set_quota(&self, quota: Option<u64>) {
        self.quota.store(quota.unwrap_or(u64::MAX), Relaxed);
    }

    pub fn used_pages(&self) -> u64 {
        self.used_pages.load(Relaxed)
    }

    pub fn set_used_pages(&self, pages: u64) {
        self.used_pages.store(pages, Relaxed);
    }

    #[inline]
    pub fn charge(&self, pages: i64) {
        self.used_pages.fetch_add(pages as u64, Relaxed);
    }

    /// Whether `pages` more would be within the quota.
    #[inline]
    pub fn has_room(&self, pages: u64) -> bool {
        let quota = self.quota.load(Relaxed);
        quota == u64::MAX || self.size.span(self.used_pages().wrapping_add(pages)) <= quota
    }

    /// Fails if `pages` more would not be within the quota. What adds no page is never refused.
    #[inline]
    pub fn check_quota(&self, pages: u64) -> Result<()> {
        if pages == 0 || self.has_room(pages) {
            return Ok(());
        }
        Err(ErrorKind::QuotaExceeded { quota: self.quota.load(Relaxed) }.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trim_leaves_a_budget_of_spare_buffers() {
        let ledger = Ledger::new(PageSize::DEFAULT, Some(4 * 4096));
        for _ in 0..2 {
            ledger.recycle(Vec::from_iter((0..10).map(|_| ledger.buffer(1).unwrap())));
            ledger.trim();
            assert_eq!((ledger.spare.lock().len(), ledger.dirty_bytes()), (4, 0));
        }
    }
}
