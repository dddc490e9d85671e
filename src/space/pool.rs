//! The available extents that a transaction has in memory: sorted, coalesced, and few enough to search in a row.

use std::ops::{Deref, DerefMut};

use super::extent::{Extent, coalesce, freed_twice};
use crate::collections::sort_by_number;
use crate::error::Result;
use crate::page::PageNo;

/// Up to this many extents are added one by one, and more by sorting.
const FEW: usize = 8;

#[derive(Default)]
pub struct Pool {
    extents: Tracked,
    /// An upper bound on the extents' lengths, which saves searching for a longer one.
    longest: u64,
    /// The extents that were added since the pool was last compared with the index. Only their edges may touch one there.
    unjoined: Vec<Extent>,
}

/// A version number of a pool. It changes whenever the pool's extents may have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct State(u64);

/// A list of extents whose [`State`] changes with each mutable borrow.
#[derive(Default)]
struct Tracked(Vec<Extent>, State);

impl Deref for Tracked {
    type Target = Vec<Extent>;

    #[inline]
    fn deref(&self) -> &Vec<Extent> {
        &self.0
    }
}

impl DerefMut for Tracked {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<Extent> {
        self.1.0 += 1;
        &mut self.0
    }
}

impl Pool {
    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    #[inline]
    pub fn state(&self) -> State {
        self.extents.1
    }

    /// The extents that start below a page.
    #[inline]
    fn below(&self, limit: PageNo) -> &[Extent] {
        if limit == PageNo::LIMIT {
            return &self.extents;
        }
        &self.extents[..self.extents.partition_point(|extent| extent.start < limit)]
    }

    /// The pages in the extents of at most `len` pages that start below `limit`.
    pub fn pages_in_up_to(&self, len: u64, limit: PageNo) -> u64 {
        self.below(limit).iter().map(|extent| extent.len).filter(|&own| own <= len).sum()
    }

    /// Returns the number of pages that were added.
    pub fn add(&mut self, extents: impl IntoIterator<Item = Extent>) -> Result<u64> {
        let first = self.trim_unjoined();
        self.unjoined.extend(extents);
        self.add_unjoined(first)
    }

    pub fn add_all(&mut self, extents: &[Extent]) -> Result<u64> {
        let first = self.trim_unjoined();
        self.unjoined.extend_from_slice(extents);
        self.add_unjoined(first)
    }

    /// Returns the length that is left.
    #[inline]
    fn trim_unjoined(&mut self) -> usize {
        if self.unjoined.len() > 2 * self.extents.len() + 64 {
            self.unjoined.clone_from(&self.extents);
        }
        self.unjoined.len()
    }

    fn add_unjoined(&mut self, first: usize) -> Result<u64> {
        let (new, mut pages) = (first..self.unjoined.len(), 0);
        if new.len() <= FEW {
            for index in new {
                pages += self.unjoined[index].len;
                self.insert(self.unjoined[index])?;
            }
            return Ok(pages);
        }
        self.extents.extend_from_slice(&self.unjoined[first..]);
        coalesce(&mut self.extents)?;
        self.longest = u64::MAX;
        Ok(self.unjoined[first..].iter().map(|extent| extent.len).sum())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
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
    #[inline]
    pub fn place_of(&self, extent: Extent) -> Result<usize> {
        let index = self.extents.partition_point(|own| own.start < extent.end());
        match self.extents[..index].last().filter(|before| before.end() > extent.start) {
            Some(before) => Err(freed_twice(before.start.max(extent.start))),
            None => Ok(index),
        }
    }

    /// Takes the first pages of the extent that starts at a page.
    pub fn take_front(&mut self, start: PageNo, len: u64) -> Extent {
        let index = self.below(start).len();
        debug_assert!(self.extents[index].start == start && self.extents[index].len >= len);
        self.take_at(index, len)
    }

    #[inline]
    fn take_at(&mut self, index: usize, len: u64) -> Extent {
        let taken = self.extents[index].take_front(len);
        if self.extents[index].len == 0 {
            self.extents.remove(index);
        }
        taken
    }

    /// The shortest extent of at least `len` pages that starts below `limit`, the lowest if there are several.
    #[inline]
    pub fn best_fit(&mut self, len: u64, limit: PageNo) -> Option<Extent> {
        if len > self.longest {
            None
        } else {
            self.place_of_best_fit(len, limit).map(|index| self.extents[index])
        }
    }

    fn place_of_best_fit(&mut self, len: u64, limit: PageNo) -> Option<usize> {
        let (mut best, mut least_spare) = (None, PageNo::LIMIT.0);
        for (index, extent) in self.below(limit).iter().enumerate() {
            // For an extent that is too short, the subtraction wraps around to a huge number.
            let spare = extent.len.wrapping_sub(len);
            if spare < least_spare {
                (best, least_spare) = (Some(index), spare);
                if spare == 0 {
                    break;
                }
            }
        }
        if best.is_none() && limit == PageNo::LIMIT {
            self.longest = self.longest.min(len - 1);
        }
        best
    }

    pub fn longest(&self) -> Option<Extent> {
        self.extents.iter().copied().max_by_key(|extent| extent.len)
    }

    /// Passes up to this many pages to `take`, from the shortest extents that start below `limit`.
    pub fn take_shortest(&mut self, mut pages: u64, limit: PageNo, mut take: impl FnMut(Extent)) {
        if pages <= FEW as u64 {
            while pages > 0
                && let Some(index) = self.place_of_best_fit(1, limit)
            {
                let taken = self.take_at(index, pages.min(self.extents[index].len));
                pages -= taken.len;
                take(taken);
            }
            return;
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

    /// Passes up to this many pages to `take`, from the fragments at the top of the pool and then from its highest extents.
    #[inline]
    pub fn take_last(&mut self, mut pages: u64, mut take: impl FnMut(Extent)) {
        while pages > 0 && !self.extents.is_empty() {
            let last = self.extents.len() - 1;
            let index = self.extents.iter().rposition(|extent| extent.len < Extent::LONG).unwrap_or(last);
            let taken = self.take_at(index, pages.min(self.extents[index].len));
            pages -= taken.len;
            take(taken);
        }
    }

    pub fn starting_at(&self, start: PageNo) -> Option<Extent> {
        self.extents.get(self.below(start).len()).copied().filter(|extent| extent.start == start)
    }

    pub fn ending_at(&self, end: PageNo) -> Option<Extent> {
        self.below(end).last().copied().filter(|extent| extent.end() == end)
    }

    /// Returns an extent that was added since the pool's edges were last compared with the index.
    pub fn next_unjoined(&mut self) -> Option<Extent> {
        self.unjoined.pop()
    }

    /// Forgets the pages from this page on.
    pub fn cut_at(&mut self, page: PageNo) {
        let kept = self.below(page).len();
        self.extents.truncate(kept);
        if let Some(last) = self.extents.last_mut() {
            last.len = last.len.min(page.0 - last.start.0);
        }
    }

    /// Takes out all but `keep` extents, and returns them in order. The shortest stay, which single pages take
    /// next, and a few of the longest, which pages that go together need.
    pub fn spill(&mut self, keep: usize) -> Vec<Extent> {
        debug_assert!(self.extents.len() > keep);
        sort_by_number(&mut self.extents, |extent| extent.len);
        let middle = keep - keep / 4..self.extents.len() - keep / 4;
        let mut spill = Vec::from_iter(self.extents.drain(middle));
        self.extents.sort_unstable();
        spill.sort_unstable();
        spill
    }

    /// Gives back the memory of a large transaction.
    #[inline]
    pub fn shrink_to(&mut self, extents: usize) {
        if self.unjoined.len() > extents {
            self.unjoined.clone_from(&self.extents);
        }
        if self.extents.capacity() > extents {
            self.extents.shrink_to(extents);
        }
        self.unjoined.shrink_to(extents);
    }
}
