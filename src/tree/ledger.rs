//! What the trees of one write transaction share: spare buffers, and the counts of memory and quota used.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{ErrorKind, Result};
use crate::os::{Buffer, Mutex};
use crate::page::PageSize;

/// The most bytes of spare buffers to keep between transactions.
const KEPT: usize = 32 << 20;

pub struct Ledger {
    size: PageSize,
    budget: u64,
    spare: Mutex<Vec<Buffer>>,
    draft_bytes: AtomicU64,
    /// In bytes. `u64::MAX` if there is none.
    quota: AtomicU64,
    /// The pages in all trees as the transaction sees them, and the meta slots.
    used_pages: AtomicU64,
}

impl Ledger {
    pub fn new(size: PageSize, budget: usize) -> Ledger {
        let (quota, zero) = (AtomicU64::new(u64::MAX), AtomicU64::default);
        Ledger {
            size,
            budget: budget as u64,
            spare: Mutex::default(),
            draft_bytes: zero(),
            quota,
            used_pages: zero(),
        }
    }

    /// A buffer of whole pages for a new draft. One page may hold old content; more are zero.
    #[inline]
    pub fn buffer(&self, pages: u64) -> Result<Buffer> {
        let spare = if pages == 1 { self.spare.lock().pop() } else { None };
        let buffer = spare.map_or_else(|| Buffer::zeroed(self.size.span(pages) as usize), Ok)?;
        self.draft_bytes.fetch_add(buffer.len() as u64, Relaxed);
        Ok(buffer)
    }

    #[inline]
    pub fn recycle(&self, buffers: impl IntoIterator<Item = Buffer>) {
        let (mut spare, mut bytes) = (self.spare.lock(), 0);
        for buffer in buffers {
            bytes += buffer.len() as u64;
            if buffer.len() == self.size.bytes() {
                spare.push(buffer);
            }
        }
        let before = self.draft_bytes.fetch_sub(bytes, Relaxed);
        debug_assert!(before >= bytes);
    }

    /// Starts the counts of a new transaction.
    pub fn open(&self, used_pages: u64, quota: Option<u64>) {
        self.draft_bytes.store(0, Relaxed);
        self.set_used_pages(used_pages);
        self.set_quota(quota);
    }

    /// Gives most spare buffers back to the allocator.
    pub fn trim(&self) {
        self.spare.lock().truncate(KEPT.min(self.budget as usize) / self.size.bytes());
    }

    pub fn page_size(&self) -> PageSize {
        self.size
    }

    #[inline]
    pub fn budget(&self) -> u64 {
        self.budget
    }

    #[inline]
    pub fn draft_bytes(&self) -> u64 {
        self.draft_bytes.load(Relaxed)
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
