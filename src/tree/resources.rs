//! What all trees of a connection draw on while they are changed: page buffers, memory, and room in the file.
//!
//! The tables of a split transaction are changed on several threads, so each part works through a shared reference.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{BufferPool, Quota, WriteBudget};
use crate::error::Result;
use crate::os::Buffer;
use crate::page::PageSize;

/// The most bytes of spare buffers to keep between transactions.
const MAX_SPARE_BYTES: u64 = 32 << 20;

/// A connection has one, and each of its write transactions uses it in turn.
pub struct WriteResources {
    pub buffers: BufferPool,
    pub budget: WriteBudget,
    pub quota: Quota,
    /// The pages of the overflow values that the running transaction has made.
    pub new_overflow_pages: AtomicU64,
}

impl WriteResources {
    /// Without a `budget`, one is derived from the memory that the process may use.
    pub fn new(size: PageSize, budget: Option<usize>) -> WriteResources {
        WriteResources {
            buffers: BufferPool::new(size),
            budget: WriteBudget::new(budget.map(|bytes| bytes as u64)),
            quota: Quota::new(size),
            new_overflow_pages: AtomicU64::new(0),
        }
    }

    /// Starts the counts of a new transaction.
    #[inline]
    pub fn begin_transaction(&self, used_pages: u64, quota: Option<u64>) {
        self.budget.begin_transaction();
        self.quota.set_used_pages(used_pages);
        self.quota.set_limit(quota);
        self.new_overflow_pages.store(0, Relaxed);
    }

    /// Returns a buffer for a new dirty page, and counts it against the budget. See [`BufferPool::take`].
    #[inline]
    pub fn buffer(&self, pages: u64) -> Result<Buffer> {
        let buffer = self.buffers.take(pages, &self.budget)?;
        self.budget.count_growth(buffer.len() as u64);
        Ok(buffer)
    }

    /// Takes back the buffers of dirty pages that were flushed or dropped, and stops counting them.
    #[inline]
    pub fn recycle(&self, buffers: impl IntoIterator<Item = Buffer>) {
        let mut bytes = 0;
        let buffers = buffers.into_iter().inspect(|buffer| bytes += buffer.len() as u64);
        #[cfg(feature = "unstable")]
        let buffers = buffers.filter_map(|buffer| self.buffers.unless_lent(buffer));
        self.add_spare(buffers);
        self.budget.count_dirty(-(bytes as i64));
    }

    /// Gives the pool buffers that the budget does not count.
    #[inline]
    pub fn add_spare(&self, buffers: impl Iterator<Item = Buffer>) {
        self.buffers.put(buffers, self.spare_limit());
    }

    /// Frees the spare buffers that are too many to keep until the next transaction.
    #[inline]
    pub fn trim(&self) {
        self.buffers.trim(self.spare_limit());
    }

    #[inline]
    fn spare_limit(&self) -> u64 {
        MAX_SPARE_BYTES.min(self.budget.limit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_transaction_uses_slabs_and_none_outlasts_it() {
        let resources = WriteResources::new(PageSize::DEFAULT, Some(1 << 30));
        let mut buffers = Vec::from_iter((0..10_000).map(|_| resources.buffer(1).unwrap()));
        assert_eq!(buffers.iter().position(Buffer::is_from_slab), Some(8192));
        buffers.iter_mut().zip(0..).for_each(|(buffer, index)| buffer.fill((index % 251) as u8));
        assert!(buffers.iter().zip(0..).all(|(buffer, index)| **buffer == [(index % 251) as u8; 4096]));
        resources.recycle(buffers.into_iter().rev());
        resources.trim();
        assert!((0..8192).all(|_| !resources.buffer(1).unwrap().is_from_slab()));
    }

    #[test]
    fn a_trim_leaves_a_budget_of_spare_buffers() {
        let resources = WriteResources::new(PageSize::DEFAULT, Some(4 * 4096));
        for _ in 0..2 {
            resources.recycle(Vec::from_iter((0..10).map(|_| resources.buffer(1).unwrap())));
            resources.trim();
            assert_eq!((resources.buffers.spare_count(), resources.budget.dirty_bytes()), (4, 0));
        }
    }
}
