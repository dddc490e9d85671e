//! Which link each page of a restore was last written for, in about four bytes a page.

use std::collections::HashMap;

use crate::collections::sort_by_number;
use crate::page::{Link, PageNo};

/// Memory follows the pages that were written, and not the page numbers that a file claims.
const CHUNK: u64 = 128;
const UNWRITTEN: u32 = 0;
/// A page of an overflow value, after its first.
const CONTINUED: u32 = 1;

#[derive(Default)]
pub struct Placed(HashMap<u64, Box<[u32; CHUNK as usize]>>);

fn tags(link: &Link, pages: u64) -> impl Iterator<Item = (u64, u32)> + use<> {
    let tags = [link.fingerprint().max(CONTINUED + 1)].into_iter().chain(std::iter::repeat(CONTINUED));
    (link.page().0..link.page().0 + pages).zip(tags)
}

impl Placed {
    fn set(&mut self, page: u64, tag: u32) {
        let chunk = self.0.entry(page / CHUNK).or_insert_with(|| Box::new([UNWRITTEN; CHUNK as usize]));
        chunk[(page % CHUNK) as usize] = tag;
    }

    pub fn add(&mut self, link: &Link, pages: u64) {
        tags(link, pages).for_each(|(page, tag)| self.set(page, tag));
    }

    pub fn holds(&self, link: &Link, pages: u64) -> bool {
        tags(link, pages).all(|(page, tag)| {
            self.0.get(&(page / CHUNK)).is_some_and(|chunk| chunk[(page % CHUNK) as usize] == tag)
        })
    }

    /// Gives `false` if it did not hold them.
    pub fn remove(&mut self, link: &Link, pages: u64) -> bool {
        let held = self.holds(link, pages);
        tags(link, pages).take_while(|_| held).for_each(|(page, _)| self.set(page, UNWRITTEN));
        held
    }

    /// Ascending.
    pub fn pages(&self) -> impl Iterator<Item = PageNo> {
        let mut chunks = Vec::from_iter(&self.0);
        sort_by_number(&mut chunks, |(chunk, _)| **chunk);
        let tagged = chunks.into_iter().flat_map(|(chunk, tags)| (chunk * CHUNK..).zip(tags.iter()));
        tagged.filter(|(_, tag)| **tag != UNWRITTEN).map(|(page, _)| PageNo(page))
    }
}
