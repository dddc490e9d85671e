//! Inserting, replacing and removing values of a duplicate block in place, whatever their lengths.

use std::ops::Range;

use super::DuplicateBlock;
use super::bytes::set_u16;

/// How to replace some values of a block by one or none. The result is packed whenever it can be.
pub(super) struct Splice<'v> {
    places: Range<usize>,
    value: Option<&'v [u8]>,
    /// The bytes of the values that go.
    bytes: Range<usize>,
    old: Form,
    new: Form,
}

#[derive(Clone, Copy)]
struct Form {
    count: usize,
    /// The bytes of all values.
    total: usize,
    varied: bool,
}

impl Form {
    fn encoded_len(self) -> usize {
        DuplicateBlock::encoded_len(self.count, self.total, self.varied)
    }

    /// Where the end of the value at `place` is stored, in a varied block.
    fn end_at(self, place: usize) -> usize {
        self.total + 2 * place
    }
}

impl<'v> Splice<'v> {
    /// At least one value must be left.
    pub fn plan(block: DuplicateBlock<'_>, places: Range<usize>, value: Option<&'v [u8]>) -> Splice<'v> {
        let old =
            Form { count: block.len(), total: block.offset(block.len()), varied: block.packed().is_none() };
        let bytes = block.offset(places.start)..block.offset(places.end);
        let count = old.count - places.len() + usize::from(value.is_some());
        let total = old.total - bytes.len() + value.map_or(0, <[u8]>::len);
        debug_assert!(count > 0, "a block is never empty");
        let kept = (0..places.start).chain(places.end..old.count);
        let mut lengths =
            value.map(<[u8]>::len).into_iter().chain(kept.map(|i| block.offset(i + 1) - block.offset(i)));
        let varied = count > 1
            && (!total.is_multiple_of(count)
                || lengths.any(|len| DuplicateBlock::varies(total / count, len)));
        Splice { places, value, bytes, old, new: Form { count, total, varied } }
    }

    /// The length of the changed block.
    pub fn encoded_len(&self) -> usize {
        self.new.encoded_len()
    }

    /// Whether the changed block is varied.
    pub fn is_varied(&self) -> bool {
        self.new.varied
    }

    /// Changes the block at the start of `room`, which is long enough for it both before and after.
    pub fn apply(&self, room: &mut [u8]) {
        let (Splice { places, bytes, old, new, .. }, value) = (self, self.value.unwrap_or_default());
        let (value_end, next) = (bytes.start + value.len(), places.start + usize::from(self.value.is_some()));
        if old.varied && new.varied {
            // The later values and the earlier ends are neighbours, and move as one.
            let middle = (bytes.end..old.end_at(places.start), value_end);
            let later_ends = (old.end_at(places.end)..old.end_at(old.count), new.end_at(next));
            for (from, to) in if new.total > old.total { [later_ends, middle] } else { [middle, later_ends] }
            {
                room.copy_within(from, to);
            }
            let shift = new.total.wrapping_sub(old.total) as u16;
            for end in room[new.end_at(next)..new.end_at(new.count)].as_chunks_mut().0 {
                *end = u16::from_le_bytes(*end).wrapping_add(shift).to_le_bytes();
            }
        } else {
            room.copy_within(bytes.end..old.total, value_end);
        }
        if new.varied && !old.varied {
            let width = old.total / old.count;
            (0..places.start).for_each(|i| set_u16(room, new.end_at(i), (i + 1) * width));
            (next..new.count).for_each(|i| set_u16(room, new.end_at(i), value_end + (i + 1 - next) * width));
        }
        if new.varied && self.value.is_some() {
            set_u16(room, new.end_at(places.start), value_end);
        }
        room[bytes.start..value_end].copy_from_slice(value);
        set_u16(room, new.encoded_len() - 2, new.count);
    }
}

#[cfg(test)]
mod tests {
    use crate::page::{Entry, LeafMut, LeafSizer, Shape};

    /// A leaf with this block between two others, or `None` if `size` bytes cannot hold them. The first is padded by the
    /// size of the smallest page.
    fn leaf(shape: Shape, size: usize, block: &[Vec<u8>]) -> Option<Vec<u8>> {
        let neighbour = vec![9; usize::from(shape.align_mask) + 1];
        let (padded, size) = (vec![9; 4096 + neighbour.len()], 4096 + size);
        let entry = |key, value| Entry { key, value, overflow: false };
        let mut entries = vec![entry(b"a", &padded)];
        entries.extend(block.iter().map(|value| entry(b"bb", value)));
        entries.push(entry(b"c", &neighbour));
        let mut sizer = LeafSizer::new(shape);
        let sizes = entries
            .iter()
            .enumerate()
            .map(|(i, e)| sizer.add(e.key.len(), e.value.len(), (2..=block.len()).contains(&i)));
        sizes.max().filter(|&used| used <= size)?;
        let mut page = vec![0; size];
        LeafMut::write(&mut page, shape, &entries);
        Some(page)
    }

    /// Every block of up to four values of three lengths, and every change to it, with room and without.
    #[test]
    fn a_splice_gives_the_bytes_of_a_leaf_written_anew_or_changes_nothing() {
        let (mut done, mut refused) = (0, 0);
        for unit in [1, 2, 8] {
            let shape = Shape { multi: true, align_mask: unit as u8 - 1, ..Shape::default() };
            let value = |tag: usize, size: usize| {
                Vec::from_iter((0..[0, 1, 5][size] * unit).map(|i| (tag * 40 + i) as u8))
            };
            for (count, code) in
                (1..=4).flat_map(|count| (0..3usize.pow(count)).map(move |code| (count, code)))
            {
                let block = Vec::from_iter((0..count).map(|i| value(i as usize, code / 3usize.pow(i) % 3)));
                let tight = (0..).step_by(unit).find(|&size| leaf(shape, size, &block).is_some()).unwrap();
                let places = (0..=block.len()).flat_map(|end| (0..=end).map(move |start| start..end));
                for (places, size) in places
                    .flat_map(|places| [tight, tight + 2 * unit, 512].map(|size| (places.clone(), size)))
                {
                    for new in [None, Some(value(5, 0)), Some(value(5, 1)), Some(value(5, 2))] {
                        let mut changed = block.clone();
                        changed.splice(places.clone(), new.clone());
                        if changed.is_empty() {
                            continue;
                        }
                        let before = leaf(shape, size, &block).unwrap();
                        let (mut page, expected) = (before.clone(), leaf(shape, size, &changed));
                        let fitted =
                            LeafMut::new(&mut page, shape).splice_block(1, places.clone(), new.as_deref());
                        assert_eq!(fitted, expected.is_some(), "{block:?}, {places:?}, {new:?}");
                        assert_eq!(page, expected.unwrap_or(before), "{block:?}, {places:?}, {new:?}");
                        *if fitted { &mut done } else { &mut refused } += 1;
                    }
                }
            }
        }
        assert!(done > 1000 && refused > 1000, "{done} and {refused}");
    }
}
