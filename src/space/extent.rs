//! Runs of adjacent pages, and sorted lists of them.

use crate::page::{PageNo, put_varint, take_varint};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub start: PageNo,
    pub len: u64,
}

impl Extent {
    #[inline]
    pub fn end(self) -> PageNo {
        self.start.plus(self.len)
    }

    /// Splits off the first `len` pages.
    #[inline]
    pub fn take_front(&mut self, len: u64) -> Extent {
        let front = Extent { start: self.start, len };
        *self = Extent { start: front.end(), len: self.len - len };
        front
    }
}

/// Sorts a list and joins the extents that touch.
pub fn coalesce(extents: &mut Vec<Extent>) {
    // A stable sort merges the sorted stretches that these lists are made of.
    extents.sort_by_key(|extent| extent.start);
    extents.dedup_by(|next, kept| {
        let touches = next.start <= kept.end();
        if touches {
            kept.len = kept.end().max(next.end()).0 - kept.start.0;
        }
        touches
    });
}

/// Appends a sorted list: its length, then the gap before and the length of each extent.
pub fn encode(extents: &[Extent], out: &mut Vec<u8>) {
    put_varint(out, extents.len() as u64);
    let mut end = 0;
    for extent in extents {
        put_varint(out, extent.start.0 - end);
        put_varint(out, extent.len);
        end = extent.end().0;
    }
}

/// Reads a list whose pages must lie in `pages`.
pub fn decode(bytes: &mut &[u8], pages: &std::ops::Range<PageNo>) -> Option<Vec<Extent>> {
    let count = take_varint(bytes)?;
    let mut extents = Vec::with_capacity((count as usize).min(bytes.len()) + 8);
    let mut end = PageNo(0);
    for _ in 0..count {
        let extent = Extent { start: end.plus(take_varint(bytes)?), len: take_varint(bytes)? };
        end = extent.end();
        extents.push(Some(extent).filter(|extent| lies_in(*extent, pages))?);
    }
    Some(extents)
}

pub fn lies_in(extent: Extent, pages: &std::ops::Range<PageNo>) -> bool {
    extent.len > 0 && pages.start <= extent.start && extent.end() <= pages.end
}
