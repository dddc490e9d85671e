//! The free extents that a transaction has in memory: sorted, coalesced, and few enough to search in a row.

use super::extent::{Extent, coalesce};
use crate::page::PageNo;

pub struct Pool {
    extents: Vec<Extent>,
    pages: u64,
}

impl Pool {
    pub fn new(extents: Vec<Extent>) -> Pool {
        let mut pool = Pool { extents, pages: 0 };
        pool.tidy();
        pool
    }

    fn tidy(&mut self) {
        coalesce(&mut self.extents);
        self.pages = self.extents.iter().map(|extent| extent.len).sum();
    }

    pub fn shrink_to(&mut self, extents: usize) {
        self.extents.shrink_to(extents);
    }

    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    pub fn pages(&self) -> u64 {
        self.pages
    }

    pub fn add(&mut self, extents: impl IntoIterator<Item = Extent>) {
        let before = self.extents.len();
        self.extents.extend(extents.into_iter().filter(|extent| extent.len > 0));
        if self.extents.len() > before {
            self.tidy();
        }
    }

    fn take_from(&mut self, index: usize, len: u64) -> Extent {
        let taken = self.extents[index].take_front(len);
        if self.extents[index].len == 0 {
            self.extents.remove(index);
        }
        self.pages -= len;
        taken
    }

    /// The lowest run of this length. Preferring low pages lets the tail of the file become free.
    pub fn take_run(&mut self, len: u64) -> Option<Extent> {
        let index = self.extents.iter().position(|extent| extent.len >= len)?;
        Some(self.take_from(index, len))
    }

    /// The shortest extent that has a run of this length gives it, the highest if several do.
    pub fn take_tightest(&mut self, len: u64) -> Option<Extent> {
        let fitting =
            self.extents.iter().enumerate().rev().filter(|(_, extent)| len > 0 && extent.len >= len);
        let (index, _) = fitting.min_by_key(|(_, extent)| extent.len)?;
        Some(self.take_from(index, len))
    }

    /// Moves the lowest pages to `out`, up to this many, and gives their number.
    pub fn take_lowest(&mut self, pages: u64, out: &mut impl Extend<Extent>) -> u64 {
        let mut left = pages;
        let whole = self
            .extents
            .iter()
            .take_while(|extent| left.checked_sub(extent.len).map(|rest| left = rest).is_some())
            .count();
        out.extend(self.extents.drain(..whole));
        self.pages -= pages - left;
        if left > 0 && !self.extents.is_empty() {
            out.extend([self.take_from(0, std::mem::take(&mut left))]);
        }
        pages - left
    }

    pub fn ending_at(&self, end: PageNo) -> Option<Extent> {
        self.extents.binary_search_by_key(&end, |extent| extent.end()).ok().map(|index| self.extents[index])
    }

    /// Forgets the extents from this page on.
    pub fn cut_at(&mut self, page: PageNo) {
        let kept = self.extents.partition_point(|extent| extent.start < page);
        self.pages -= self.extents.drain(kept..).map(|extent| extent.len).sum::<u64>();
    }

    /// Takes out all but the `keep` longest extents, and gives them in order.
    pub fn shed(&mut self, keep: usize) -> Vec<Extent> {
        if self.extents.len() <= keep {
            return Vec::new();
        }
        self.extents.select_nth_unstable_by_key(keep, |extent| (std::cmp::Reverse(extent.len), extent.start));
        let mut shed = self.extents.split_off(keep);
        self.extents.sort_unstable();
        shed.sort_unstable();
        self.pages -= shed.iter().map(|extent| extent.len).sum::<u64>();
        shed
    }
}
