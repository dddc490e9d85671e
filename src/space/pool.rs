//! The usable extents that a transaction has in memory: sorted, coalesced, and few enough to search in a row.

use super::extent::{Extent, coalesce, freed_twice};
use crate::error::Result;
use crate::page::PageNo;

/// Up to this many extents are added one by one, and more by sorting.
const FEW: usize = 8;

#[derive(Default)]
pub struct Pool {
    extents: Vec<Extent>,
    /// No extent is longer. It spares the search for a length that there is not.
    longest: u64,
    /// Covers every edge that may touch an extent of the index.
    unjoined: Vec<Extent>,
}

impl Pool {
    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// The extents that start below a page.
    fn below(&self, limit: PageNo) -> &[Extent] {
        &self.extents[..self.extents.partition_point(|extent| extent.start < limit)]
    }

    /// The pages in the extents of at most `len` pages that start below `limit`.
    pub fn pages_in_up_to(&self, len: u64, limit: PageNo) -> u64 {
        self.below(limit).iter().map(|extent| extent.len).filter(|&own| own <= len).sum()
    }

    /// Gives the number of pages that were added.
    pub fn add(&mut self, extents: impl IntoIterator<Item = Extent>) -> Result<u64> {
        if self.unjoined.len() > 2 * self.extents.len() + 64 {
            self.unjoined.clone_from(&self.extents);
        }
        let first = self.unjoined.len();
        self.unjoined.extend(extents);
        let new = first..self.unjoined.len();
        let pages = self.unjoined[new.clone()].iter().map(|extent| extent.len).sum();
        if new.len() <= FEW {
            new.into_iter().try_for_each(|index| self.insert(self.unjoined[index]))?;
        } else {
            self.extents.extend_from_slice(&self.unjoined[new]);
            coalesce(&mut self.extents)?;
            self.longest = u64::MAX;
        }
        Ok(pages)
    }

    fn insert(&mut self, mut extent: Extent) -> Result<()> {
        debug_assert!(extent.len > 0);
        let index = self.place_of(extent)?;
        let joins_next = self.extents.get(index).is_some_and(|next| next.start == extent.end());
        extent.len += if joins_next { self.extents[index].len } else { 0 };
        match self.extents[..index].last_mut().filter(|before| before.end() == extent.start) {
            Some(before) => {
                before.len += extent.len;
                extent = *before;
                if joins_next {
                    self.extents.remove(index);
                }
            }
            None if joins_next => self.extents[index] = extent,
            None => self.extents.insert(index, extent),
        }
        self.longest = self.longest.max(extent.len);
        Ok(())
    }

    /// Where an extent belongs. Fails if the pool has any of its pages.
    pub fn place_of(&self, extent: Extent) -> Result<usize> {
        let index = self.extents.partition_point(|own| own.end() <= extent.start);
        match self.extents.get(index).filter(|next| next.start < extent.end()) {
            Some(next) => Err(freed_twice(next.start.max(extent.start))),
            None => Ok(index),
        }
    }

    /// Takes the first pages of the extent that starts at a page.
    pub fn take_front(&mut self, start: PageNo, len: u64) -> Extent {
        let index = self.below(start).len();
        debug_assert!(self.extents[index].start == start && self.extents[index].len >= len);
        let taken = self.extents[index].take_front(len);
        if self.extents[index].len == 0 {
            self.extents.remove(index);
        }
        taken
    }

    /// The shortest extent of at least `len` pages that starts below `limit`, the lowest if there are several.
    pub fn tightest(&mut self, len: u64, limit: PageNo) -> Option<Extent> {
        if len > self.longest {
            return None;
        }
        let mut best = None::<Extent>;
        for extent in self.below(limit).iter().filter(|extent| extent.len >= len) {
            best = best.filter(|best| best.len <= extent.len).or(Some(*extent));
            if extent.len == len {
                break;
            }
        }
        if best.is_none() && limit == PageNo::LIMIT {
            self.longest = len - 1;
        }
        best
    }

    pub fn longest(&self) -> Option<Extent> {
        self.extents.iter().copied().max_by_key(|extent| extent.len)
    }

    /// Gives up to this many pages to `take`, from the shortest extents that start below `limit`.
    pub fn take_shortest(&mut self, mut pages: u64, limit: PageNo, mut take: impl FnMut(Extent)) {
        if pages == 1 {
            return self.tightest(1, limit).into_iter().for_each(|own| take(self.take_front(own.start, 1)));
        }
        while pages > 0
            && let Some(shortest) = self.below(limit).iter().map(|extent| extent.len).min()
        {
            self.extents.retain_mut(|extent| {
                if extent.len == shortest && pages > 0 && extent.start < limit {
                    let taken = extent.take_front(pages.min(shortest));
                    pages -= taken.len;
                    take(taken);
                }
                extent.len > 0
            });
        }
    }

    pub fn starting_at(&self, start: PageNo) -> Option<Extent> {
        self.extents.get(self.below(start).len()).copied().filter(|extent| extent.start == start)
    }

    pub fn ending_at(&self, end: PageNo) -> Option<Extent> {
        self.below(end).last().copied().filter(|extent| extent.end() == end)
    }

    /// Gives an extent that was added since the pool's edges were last compared with the index.
    pub fn next_unjoined(&mut self) -> Option<Extent> {
        self.unjoined.pop()
    }

    /// Forgets the pages from this page on.
    pub fn cut_at(&mut self, page: PageNo) {
        self.extents.truncate(self.below(page).len());
        if let Some(last) = self.extents.last_mut() {
            last.len = last.len.min(page.0 - last.start.0);
        }
    }

    /// Takes out all but `keep` extents, and gives them in order. The shortest stay, which single pages take
    /// next, and a few of the longest, which pages that go together need.
    pub fn shed(&mut self, keep: usize) -> Vec<Extent> {
        debug_assert!(self.extents.len() > keep);
        self.extents.sort_by_key(|extent| extent.len);
        let mut shed = Vec::from_iter(self.extents.drain(keep - keep / 4..self.extents.len() - keep / 4));
        self.extents.sort_unstable();
        shed.sort_unstable();
        shed
    }

    /// Gives back the memory of a large transaction.
    pub fn shrink_to(&mut self, extents: usize) {
        if self.unjoined.len() > extents {
            self.unjoined.clone_from(&self.extents);
        }
        self.extents.shrink_to(extents);
        self.unjoined.shrink_to(extents);
    }
}
