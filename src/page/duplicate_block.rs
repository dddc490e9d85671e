//! A duplicate block: the sorted values of one key within one leaf, stored as the payload of that key's cell.
//!
//! The values come first and their count last. In a *packed* block they all have one length. In a *varied* block, the
//! offset at which each value ends stands between the values and the count. A key with more values than fit one leaf
//! has a block in each of several leaves.

use std::ops::Range;

use super::Comparator;
use super::bytes::{set_u16, u16_at};
use super::cells::partition;

#[derive(Clone, Copy, Default)]
pub struct DuplicateBlock<'p> {
    values: &'p [u8],
    /// Empty in a packed block.
    ends: &'p [[u8; 2]],
    count: usize,
    width: usize,
}

impl<'p> DuplicateBlock<'p> {
    #[inline]
    pub(super) fn new(payload: &'p [u8], varied: bool) -> Option<DuplicateBlock<'p>> {
        let (body, count) = payload.split_last_chunk()?;
        let count = usize::from(u16::from_le_bytes(*count));
        if varied {
            let (values, ends) = body.split_at_checked(body.len().checked_sub(2 * count)?)?;
            return (count > 0).then_some(DuplicateBlock {
                values,
                ends: ends.as_chunks().0,
                count,
                width: 0,
            });
        }
        let width = (body.len() as u32).checked_div(count as u32)? as usize;
        // More empty values than one would let a damaged count stand for entries that take no room.
        (width > 0 || count == 1).then_some(DuplicateBlock { values: body, ends: &[], count, width })
    }

    /// Whether a value of this length keeps a block that starts with one of `width` from being packed.
    #[inline]
    pub(super) fn varies(width: usize, len: usize) -> bool {
        len != width || len == 0
    }

    /// The bytes of a block of `count` values that are `total` bytes together.
    #[inline]
    pub(super) fn encoded_len(count: usize, total: usize, varied: bool) -> usize {
        total + 2 + if varied { 2 * count } else { 0 }
    }

    /// Fills `out`, which has the block's encoded length.
    pub(super) fn encode<'v>(out: &mut [u8], values: impl ExactSizeIterator<Item = &'v [u8]>, varied: bool) {
        let (count_at, count) = (out.len() - 2, values.len());
        let mut end = 0;
        for (i, value) in values.enumerate() {
            out[end..end + value.len()].copy_from_slice(value);
            end += value.len();
            if varied {
                set_u16(out, count_at - 2 * (count - i), end);
            }
        }
        set_u16(out, count_at, count);
    }

    /// Fills what follows a block's values, given where each ends. `out` has room for the ends only if they vary.
    pub(super) fn encode_trailer(out: &mut [u8], ends: &[u16]) {
        let (count, stored) = out.as_chunks_mut().0.split_last_mut().expect("a block has a count");
        stored.iter_mut().zip(ends).for_each(|(stored, end)| *stored = end.to_le_bytes());
        *count = (ends.len() as u16).to_le_bytes();
    }

    /// Reads only the count.
    #[inline]
    pub(super) fn count_in(payload: &[u8]) -> Option<usize> {
        u16_at(payload, payload.len().wrapping_sub(2))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// The values' common length and all their bytes, if the block is packed.
    #[inline]
    pub fn packed(&self) -> Option<(usize, &'p [u8])> {
        self.ends.is_empty().then_some((self.width, self.values))
    }

    /// The offset of the value at `index`, which may be one past the last.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn offset(&self, index: usize) -> usize {
        self.ends.get(index.wrapping_sub(1)).map_or(index * self.width, |end| u16::from_le_bytes(*end).into())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self, index: usize) -> Option<&'p [u8]> {
        if index >= self.count {
            return None;
        }
        self.values.get(self.offset(index)..self.offset(index + 1))
    }

    /// The first position whose value is not below `value`, and whether it is equal.
    #[inline]
    pub fn search(&self, value: &[u8], order: Comparator) -> Option<(usize, bool)> {
        // Most duplicates arrive in ascending order.
        let last = self.count - 1;
        if order.compare(value, self.get(last)?).is_gt() {
            return Some((self.count, false));
        }
        let index = partition(0..last, |i| Some(order.compare(value, self.get(i)?).is_gt()))?;
        Some((index, order.compare(value, self.get(index)?).is_eq()))
    }

    /// Whether the values cover their bytes exactly, and none is longer than `max`.
    pub(super) fn is_sound(&self, max: usize) -> bool {
        let fits = |Range { start, end }| start <= end && end - start <= max;
        self.offset(self.count) == self.values.len()
            && self.width <= max
            && (0..self.ends.len()).all(|i| fits(self.offset(i)..self.offset(i + 1)))
    }
}
