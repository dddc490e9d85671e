//! The pages that a nested transaction has allocated, which its abort gives back.

use std::collections::BTreeMap;

use super::Extent;
use crate::page::PageNo;

/// Adjacent pages share an entry, so a bulk load takes next to no memory here.
pub struct Allocated {
    /// From the start of each extent to its end.
    ends: BTreeMap<PageNo, PageNo>,
    /// The file's end when the transaction began.
    pub old_end: PageNo,
}

impl Allocated {
    pub fn new(old_end: PageNo) -> Allocated {
        Allocated { ends: BTreeMap::new(), old_end }
    }

    #[inline(never)]
    pub fn add(&mut self, extent: Extent) {
        let end = self.ends.remove(&extent.end()).unwrap_or(extent.end());
        let before = self.ends.range_mut(..extent.end()).next_back().map(|(_, end)| end);
        debug_assert!(before.as_ref().is_none_or(|end| **end <= extent.start), "allocated twice");
        match before.filter(|end| **end == extent.start) {
            Some(before) => *before = end,
            None => _ = self.ends.insert(extent.start, end),
        }
    }

    /// Takes out an extent that was allocated as a whole, and returns whether it was here.
    pub fn remove(&mut self, extent: Extent) -> bool {
        let around = self.ends.range(..=extent.start).next_back();
        let Some((&start, &end)) = around.filter(|(_, end)| extent.end() <= **end) else { return false };
        self.ends.remove(&start);
        self.ends
            .extend([(start, extent.start), (extent.end(), end)].into_iter().filter(|(from, to)| from < to));
        true
    }

    pub fn absorb(&mut self, mut child: Allocated) {
        if self.ends.len() < child.ends.len() {
            std::mem::swap(&mut self.ends, &mut child.ends);
        }
        child.into_extents().for_each(|extent| self.add(extent));
    }

    pub fn into_extents(self) -> impl Iterator<Item = Extent> {
        self.ends.into_iter().map(|(start, end)| Extent { start, len: end.0 - start.0 })
    }
}
