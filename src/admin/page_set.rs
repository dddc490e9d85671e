//! A set of page numbers.

use crate::page::PageNo;

pub struct PageSet {
    bits: Vec<u64>,
    end: u64,
}

impl PageSet {
    /// An empty set that can hold the pages below `end`.
    pub fn new(end: PageNo) -> PageSet {
        PageSet { bits: vec![0; end.0.div_ceil(64) as usize], end: end.0 }
    }

    pub fn contains(&self, page: PageNo) -> bool {
        page.0 < self.end && self.bits[(page.0 / 64) as usize] >> (page.0 % 64) & 1 != 0
    }

    /// Adds those of the pages that it can hold, and returns the first that it had already.
    pub fn add(&mut self, start: PageNo, pages: u64) -> Option<PageNo> {
        let mut twice = None;
        for page in start.0..start.0.saturating_add(pages).min(self.end) {
            twice = twice.or(self.contains(PageNo(page)).then_some(PageNo(page)));
            self.bits[(page / 64) as usize] |= 1 << (page % 64);
        }
        twice
    }
}
