//! Free pages that have no blocks, as in a restored file. Writing one fails on a full disk, while other free pages
//! would still serve. So once the disk is nearly full, transactions pass over them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::Store;
use crate::error::Result;
use crate::os::{self, Facts};
use crate::page::PageNo;
use crate::space::Extent;

/// A disk with fewer free bytes counts as nearly full.
const NEARLY_FULL: u64 = 4 << 20;
/// Whether the file has holes is asked once in this many transactions.
const RECHECK_EVERY: u64 = 4096;

/// What a connection knows of the file's holes. It changes only under the writer lock.
#[derive(Default)]
pub struct Holes {
    is_sparse: AtomicBool,
    /// A write has failed for want of room. A user's quota can cause that while the filesystem shows plenty.
    was_refused: AtomicBool,
    turns_until_recheck: AtomicU64,
}

impl Holes {
    pub fn note_refusal(&self) {
        self.is_sparse.store(true, Relaxed);
        self.was_refused.store(true, Relaxed);
        self.turns_until_recheck.store(RECHECK_EVERY, Relaxed);
    }
}

impl Store {
    /// Returns the pages that the next transaction should avoid, or `None` if it may place its pages as usual. A file
    /// without holes costs no system call. The caller holds the writer lock.
    #[inline]
    pub(crate) fn holes_to_avoid(&self, end: PageNo) -> Option<Vec<Extent>> {
        let turns = self.holes.turns_until_recheck.load(Relaxed);
        self.holes.turns_until_recheck.store(turns.checked_sub(1).unwrap_or(RECHECK_EVERY), Relaxed);
        // This is only advice, so a failure to find out is no reason to fail the transaction.
        if turns == 0 || self.holes.is_sparse.load(Relaxed) {
            self.look_for_holes(end, turns == 0).ok()?
        } else {
            None
        }
    }

    #[cold]
    fn look_for_holes(&self, end: PageNo, is_recheck: bool) -> Result<Option<Vec<Extent>>> {
        let Holes { is_sparse, was_refused, .. } = &self.holes;
        if is_recheck {
            is_sparse
                .store(Facts::of(self.file.as_file())?.allocated < self.page_size().offset(end), Relaxed);
            was_refused.store(false, Relaxed);
        }
        let is_full =
            || was_refused.load(Relaxed) || self.file.free_bytes().is_some_and(|free| free < NEARLY_FULL);
        if self.config.read_only || !is_sparse.load(Relaxed) || !is_full() {
            return Ok(None);
        }
        let mut holes = self.holes()?;
        holes.retain(|hole| hole.start < end);
        is_sparse.store(!holes.is_empty(), Relaxed);
        Ok((!holes.is_empty()).then_some(holes))
    }

    /// The pages that lack blocks, wholly or in part, in ascending order.
    pub fn holes(&self) -> Result<Vec<Extent>> {
        let (size, mut holes) = (self.page_size(), Vec::<Extent>::new());
        for hole in os::holes(self.file.as_file())? {
            let after = holes.last().map_or(0, |last| last.end().0);
            let (start, end) = (after.max(hole.start / size.span(1)), size.pages_for(hole.end));
            holes.extend((start < end).then(|| Extent { start: PageNo(start), len: end - start }));
        }
        Ok(holes)
    }
}
