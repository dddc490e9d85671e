//! Huge pages: having the system cache a data file in units of 2 MiB, each of which takes one page-table entry.
//!
//! Random reads of a large file are about a third faster so. Linux sizes a unit as it first caches that part of the file,
//! by a write or by a page fault. Rewriting one page of a huge unit takes nearly twice as long, and a fault that misses the
//! cache reads two whole units. So they are only for a large file that fits in memory, and never for its meta pages.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::platform::{spare_memory, writes_units_in_part};

pub const HUGE_PAGE: u64 = 2 << 20;
/// The processor keeps the page-table entries of a smaller file at hand.
pub const LEAST_FOR_HUGE_PAGES: u64 = 64 << 20;

/// Whether a file of this length should be cached in huge pages, given so much memory. Half of that is left for all else.
pub fn suits_huge_pages(len: u64, memory: u64) -> bool {
    len > LEAST_FOR_HUGE_PAGES && len <= memory / 2 && writes_units_in_part()
}

/// Decides when a map asks for huge pages. That pays only for a process that goes on to read much of the file.
#[derive(Default)]
pub struct HugeAdvice {
    /// The file's length, or 0 if that does not suit huge pages.
    len: AtomicU64,
    reads: AtomicU64,
    /// The period in which the memory was last looked at, plus one.
    judged_in: AtomicU32,
}

impl HugeAdvice {
    /// `len` is the file's length if it suits huge pages.
    pub fn set_len(&self, len: Option<u64>) {
        self.len.store(len.unwrap_or(0), Relaxed);
    }

    /// Has the next read decide anew, as a part that was added to the map needs.
    pub fn forget_decision(&self) {
        self.judged_in.store(0, Relaxed);
    }

    /// Counts a read that may have missed the cache. Once in each period of a few seconds, it returns whether to ask for huge pages.
    #[inline]
    pub fn count_read(&self, period: u32) -> Option<bool> {
        let len = self.len.load(Relaxed);
        (len > 0 && self.judged_in.load(Relaxed) != period + 1).then(|| self.decide(len, period))?
    }

    /// Each read before the advice may leave a unit in small pages, so it comes after an eighth of the units at the latest.
    #[cold]
    fn decide(&self, len: u64, period: u32) -> Option<bool> {
        let is_heavy_reader = self.reads.fetch_add(1, Relaxed) >= (len / HUGE_PAGE / 8).max(16);
        (is_heavy_reader && self.judged_in.swap(period + 1, Relaxed) != period + 1)
            .then(|| spare_memory() >= len)
    }
}
