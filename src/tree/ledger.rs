//! What the trees of one write transaction share: spare buffers, and the counts of memory and quota used.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{ErrorKind, Result};
use crate::os::Buffer;
use crate::page::{CommitId, Link, PageNo, PageSize};

/// The most bytes of spare buffers to keep between transactions.
const KEPT: u64 = 32 << 20;

const KEPT_ROOTS: usize = 8;

pub struct Ledger {
    size: PageSize,
    budget: u64,
    /// The locks are only tried. A thread of a split that finds one taken goes to the allocator.
    spare: Mutex<Vec<Buffer>>,
    /// The buffers that the last commits wrote their roots from, with the pages and births that those got.
    roots: Mutex<Vec<(PageNo, CommitId, Buffer)>>,
    /// An empty list, kept for its room.
    list: Mutex<Vec<Buffer>>,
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
            roots: Mutex::default(),
            list: Mutex::default(),
            draft_bytes: zero(),
            quota,
            used_pages: zero(),
        }
    }

    /// A buffer of whole pages for a new draft. One page may hold old content; more are zero.
    #[inline]
    pub fn buffer(&self, pages: u64) -> Result<Buffer> {
        let spare = if pages == 1 { self.spare.try_lock().and_then(|mut spare| spare.pop()) } else { None };
        let buffer = spare.map_or_else(|| Buffer::zeroed(self.size.span(pages) as usize), Ok)?;
        self.draft_bytes.fetch_add(buffer.len() as u64, Relaxed);
        Ok(buffer)
    }

    #[inline]
    pub fn recycle(&self, buffers: impl IntoIterator<Item = Buffer>) {
        let (mut spare, mut bytes) = (self.spare.try_lock(), 0);
        for buffer in buffers {
            bytes += buffer.len() as u64;
            if buffer.len() == self.size.bytes()
                && let Some(spare) = &mut spare
            {
                spare.push(buffer);
            }
        }
        let before = self.draft_bytes.fetch_sub(bytes, Relaxed);
        debug_assert!(before >= bytes);
    }

    /// Like [`recycle`](Self::recycle), for a root that a commit has written. The next is likely to change it again.
    #[inline]
    pub fn keep_root(&self, page: PageNo, birth: CommitId, buffer: Buffer) {
        self.draft_bytes.fetch_sub(buffer.len() as u64, Relaxed);
        if let Some(mut roots) = self.roots.try_lock() {
            if roots.len() >= KEPT_ROOTS
                && let Some(mut spare) = self.spare.try_lock()
            {
                spare.push(roots.remove(0).2);
            }
            roots.push((page, birth, buffer));
        }
    }

    /// A buffer for a new draft that holds a stored root already.
    #[inline]
    pub fn take_root(&self, link: &Link) -> Option<Buffer> {
        let mut roots = self.roots.try_lock()?;
        let index =
            roots.iter().position(|(page, birth, _)| (*page, *birth) == (link.page(), link.birth()))?;
        let (.., buffer) = roots.swap_remove(index);
        self.draft_bytes.fetch_add(buffer.len() as u64, Relaxed);
        Some(buffer)
    }

    /// Comes before any transaction that does not follow a commit of this opener's. That one may have failed, and
    /// its id have been used again.
    pub fn forget_roots(&self) {
        self.roots.try_lock().expect("only the writer takes it").clear();
    }

    /// An empty list for buffers, which as a rule has room already.
    #[inline]
    pub fn take_list(&self) -> Vec<Buffer> {
        self.list.try_lock().map(|mut list| std::mem::take(&mut *list)).unwrap_or_default()
    }

    #[inline]
    pub fn keep_list(&self, list: Vec<Buffer>) {
        debug_assert!(list.is_empty());
        if let Some(mut kept) = self.list.try_lock() {
            *kept = list;
        }
    }

    /// Starts the counts of a new transaction.
    #[inline]
    pub fn open(&self, used_pages: u64, quota: Option<u64>) {
        self.draft_bytes.store(0, Relaxed);
        self.set_used_pages(used_pages);
        self.set_quota(quota);
    }

    /// Gives most spare buffers back to the allocator.
    #[inline]
    pub fn trim(&self) {
        if let Some(mut spare) = self.spare.try_lock() {
            spare.truncate(self.size.pages_in(KEPT.min(self.budget)) as usize);
        }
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
