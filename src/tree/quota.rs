//! The database's size quota, and the running count of pages that a write transaction checks against it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{ErrorKind, Result};
use crate::page::PageSize;

const UNLIMITED: u64 = u64::MAX;

pub struct Quota {
    size: PageSize,
    /// In bytes.
    limit: AtomicU64,
    /// The pages in all trees as the transaction sees them, and the meta pages.
    used_pages: AtomicU64,
}

impl Quota {
    pub(super) fn new(size: PageSize) -> Quota {
        Quota { size, limit: UNLIMITED.into(), used_pages: 0.into() }
    }

    /// Returns the quota in bytes, if one is set.
    pub fn limit(&self) -> Option<u64> {
        Some(self.limit.load(Relaxed)).filter(|&limit| limit != UNLIMITED)
    }

    pub fn set_limit(&self, limit: Option<u64>) {
        self.limit.store(limit.unwrap_or(UNLIMITED), Relaxed);
    }

    pub fn used_pages(&self) -> u64 {
        self.used_pages.load(Relaxed)
    }

    pub fn set_used_pages(&self, pages: u64) {
        self.used_pages.store(pages, Relaxed);
    }

    /// Counts pages that a tree has gained, or lost if `pages` is negative.
    #[inline]
    pub fn charge(&self, pages: i64) {
        self.used_pages.fetch_add(pages as u64, Relaxed);
    }

    /// Whether `pages` more would be within the quota.
    #[inline]
    pub fn has_room(&self, pages: u64) -> bool {
        let limit = self.limit.load(Relaxed);
        limit == UNLIMITED || self.size.span(self.used_pages().wrapping_add(pages)) <= limit
    }

    /// Fails if `pages` more would not be within the quota. A change that adds no page is never refused.
    #[inline]
    pub fn check(&self, pages: u64) -> Result<()> {
        if pages == 0 || self.has_room(pages) {
            return Ok(());
        }
        Err(ErrorKind::QuotaExceeded { quota: self.limit.load(Relaxed) }.into())
    }
}
