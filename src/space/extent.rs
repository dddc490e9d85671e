//! Extents of adjacent pages, and sorted lists of them.

use crate::error::{Error, Result};
use crate::page::{PageNo, put_varint, take_varint};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub start: PageNo,
    pub len: u64,
}

impl Extent {
    /// Shorter extents are *fragments*, which single pages may use up freely. Longer ones are kept whole while fragments last.
    pub(super) const LONG: u64 = 16;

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

/// The error for a page that would be handed out twice. Only a damaged file or a fault of ours leads to it.
#[cold]
pub fn freed_twice(page: PageNo) -> Error {
    Error::damaged(page.0, "it is freed twice, or is both free and in use")
}

/// Adds an extent to a list, as part of the last one if it follows that.
#[inline]
pub fn append(extents: &mut Vec<Extent>, extent: Extent) {
    match extents.last_mut() {
        Some(last) if last.end() == extent.start => last.len += extent.len,
        _ => extents.push(extent),
    }
}

/// Sorts a list and joins the extents that touch. Fails if two overlap.
pub fn coalesce(extents: &mut Vec<Extent>) -> Result<()> {
    if extents.is_sorted_by(|extent, next| extent.end() < next.start) {
        return Ok(());
    }
    // A stable sort merges the sorted stretches that these lists are made of.
    extents.sort_by_key(|extent| extent.start);
    let mut shared = None;
    extents.dedup_by(|next, kept| {
        shared = shared.or((next.start < kept.end()).then_some(next.start));
        let touches = next.start == kept.end();
        kept.len += if touches { next.len } else { 0 };
        touches
    });
    shared.map_or(Ok(()), |page| Err(freed_twice(page)))
}

/// Appends a sorted list: its length, then the gap before and the length of each extent.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn encode(extents: &[Extent], out: &mut Vec<u8>) {
    put_varint(out, extents.len() as u64);
    let mut end = 0;
    for extent in extents {
        match (extent.start.0 - end, extent.len) {
            (gap @ ..0x80, len @ ..0x80) => out.extend_from_slice(&[gap as u8, len as u8]),
            (gap @ ..0x4000, len @ ..0x80) => {
                out.extend_from_slice(&[gap as u8 | 0x80, (gap >> 7) as u8, len as u8])
            }
            (gap, len) => [gap, len].into_iter().for_each(|number| put_varint(out, number)),
        }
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
