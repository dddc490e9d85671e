//! The plan: free pages that are set aside, in order, for the next allocations of one page each.

use super::Extent;
use crate::page::PageNo;

#[derive(Default)]
pub struct Plan {
    /// In the order of their use. Those before `first` are used up.
    extents: Vec<Extent>,
    first: usize,
    pages: u64,
}

/// A position in a plan, which stands for the extents that are added after it. Taking a page from the plan invalidates it.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Plan {
    #[inline]
    pub fn pages(&self) -> u64 {
        self.pages
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark(self.extents.len())
    }

    #[inline]
    pub fn push(&mut self, extent: Extent) {
        debug_assert!(extent.len > 0);
        self.extents.push(extent);
        self.pages += extent.len;
    }

    #[inline]
    pub fn sort_from(&mut self, Mark(index): Mark) {
        if !self.extents[index..].is_sorted() {
            self.extents[index..].sort_unstable();
        }
    }

    /// Removes and returns the first `pages` pages after a mark.
    pub fn take_from(&mut self, Mark(index): Mark, mut pages: u64) -> Vec<Extent> {
        self.pages -= pages;
        let mut taken = Vec::new();
        for extent in &mut self.extents[index..] {
            if pages > 0 {
                taken.push(extent.take_front(pages.min(extent.len)));
                pages -= taken[taken.len() - 1].len;
            }
        }
        self.extents.extract_if(index.., |extent| extent.len == 0).for_each(drop);
        taken
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Extent> {
        self.pages = 0;
        self.extents.drain(..).skip(std::mem::take(&mut self.first))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn next(&mut self) -> PageNo {
        let front = &mut self.extents[self.first];
        let page = front.take_front(1).start;
        self.first += usize::from(front.len == 0);
        self.pages -= 1;
        if self.pages == 0 {
            self.extents.clear();
            self.first = 0;
        }
        page
    }

    /// Gives back the memory of a large transaction.
    #[inline]
    pub fn shrink_to(&mut self, extents: usize) {
        self.extents.shrink_to(extents);
    }
}
