//! Free pages that have no blocks, as in a restored file. Writing one fails on a full disk, while other free pages would
//! still serve. So once the disk is nearly full, transactions pass over them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::error::Result;
use crate::os::{self, DataFile, Facts};
use crate::page::{PageNo, PageSize};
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
    include_meta_pages: AtomicBool,
    until_recheck: AtomicU64,
}

impl Holes {
    pub fn note_refusal(&self) {
        self.is_sparse.store(true, Relaxed);
        self.was_refused.store(true, Relaxed);
        self.until_recheck.store(RECHECK_EVERY, Relaxed);
    }

    /// Comes as a transaction begins. Returns the pages below `end` that it should avoid, or `None` if it may place its pages
    /// as usual. A file without holes costs no system call.
    #[inline]
    pub fn to_avoid(&self, file: &DataFile, size: PageSize, end: PageNo) -> Option<Vec<Extent>> {
        let left = self.until_recheck.load(Relaxed);
        self.until_recheck.store(left.checked_sub(1).unwrap_or(RECHECK_EVERY), Relaxed);
        // This is only advice, so a failure to find out is no reason to fail the transaction.
        if left == 0 || self.is_sparse.load(Relaxed) {
            self.look(file, size, end, left == 0).ok()?
        } else {
            None
        }
    }

    #[cold]
    fn look(
        &self,
        file: &DataFile,
        size: PageSize,
        end: PageNo,
        is_recheck: bool,
    ) -> Result<Option<Vec<Extent>>> {
        self.include_meta_pages.store(false, Relaxed);
        if is_recheck {
            self.is_sparse.store(Facts::of(file.as_file())?.allocated < size.offset(end), Relaxed);
            self.was_refused.store(false, Relaxed);
        }
        let is_full =
            || self.was_refused.load(Relaxed) || file.free_bytes().is_some_and(|free| free < NEARLY_FULL);
        if !self.is_sparse.load(Relaxed) || !is_full() {
            return Ok(None);
        }
        let mut holes = list(file, size)?;
        holes.retain(|hole| hole.start < end);
        self.is_sparse.store(!holes.is_empty(), Relaxed);
        self.include_meta_pages
            .store(holes.first().is_some_and(|hole| hole.start < size.first_page()), Relaxed);
        Ok((!holes.is_empty()).then_some(holes))
    }

    /// Whether the running transaction has found holes among the meta pages, as a sparse copy makes of the blank ones.
    #[inline]
    pub fn include_meta_pages(&self) -> bool {
        self.include_meta_pages.load(Relaxed)
    }
}

/// The pages that lack blocks, wholly or in part, in ascending order.
pub fn list(file: &DataFile, size: PageSize) -> Result<Vec<Extent>> {
    let mut holes = Vec::<Extent>::new();
    for hole in os::holes(file.as_file(), u64::MAX)? {
        let after = holes.last().map_or(0, |last| last.end().0);
        let (start, end) = (after.max(hole.start / size.span(1)), size.pages_for(hole.end));
        holes.extend((start < end).then(|| Extent { start: PageNo(start), len: end - start }));
    }
    Ok(holes)
}
