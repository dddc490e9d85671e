//! Filling one new leaf with entries that come in order, for bulk loads, copies and merges.

use std::ops::Range;

use super::cells::CellsMut;
use super::key_heads::key_head;
use super::leaf_edit::{frame, set_key_field};
use super::order::{is_equal, shared_len};
use super::{DuplicateBlock, Entry, Fill, Leaf, LeafSizer, Shape};

/// A cell, as ranges of the packer's bytes. A duplicate block's values lie together, so they are stored with one copy.
struct Held {
    key: Range<usize>,
    values: Range<usize>,
    /// Of the packer's ends.
    entries: Range<usize>,
    /// It holds an overflow value, or the duplicate block's lengths vary.
    marked: bool,
}

/// Makes the same bytes as [`LeafMut::write`](super::LeafMut::write), of entries that it copies.
pub struct LeafPacker {
    shape: Shape,
    page_len: usize,
    fill: Fill,
    sizer: LeafSizer,
    bytes: Vec<u8>,
    cells: Vec<Held>,
    /// For each entry, where its value ends among those of its cell.
    ends: Vec<u16>,
    last_len: usize,
}

impl LeafPacker {
    pub fn new(shape: Shape, page_len: usize) -> LeafPacker {
        let (bytes, cells, ends) = Default::default();
        LeafPacker {
            shape,
            page_len,
            fill: Fill::FULL,
            sizer: LeafSizer::new(shape),
            bytes,
            cells,
            ends,
            last_len: 0,
        }
    }

    pub fn with_fill(self, fill: Fill) -> LeafPacker {
        LeafPacker { fill, ..self }
    }

    pub fn entries(&self) -> u64 {
        self.ends.len() as u64
    }

    pub fn has_overflow(&self) -> bool {
        !self.shape.multi && self.cells.iter().any(|cell| cell.marked)
    }

    /// The key and value last added. An overflow value shows as its link.
    pub fn last(&self) -> Option<(&[u8], &[u8])> {
        let cell = self.cells.last()?;
        Some((&self.bytes[cell.key.clone()], &self.bytes[cell.values.end - self.last_len..cell.values.end]))
    }

    /// Returns `false` if the entry does not fit. The leaf must then be [taken](Self::take).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn add(&mut self, Entry { key, value, overflow }: Entry<'_>) -> bool {
        let is_its_cell = |cell: &Held| is_equal(&self.bytes[cell.key.clone()], key);
        let same_key = self.shape.multi && self.cells.last().is_some_and(is_its_cell);
        let used = self.sizer.add(key.len(), value.len(), same_key);
        if !self.fill.admits(used, value.len() + if same_key { 0 } else { key.len() }, self.page_len) {
            return false;
        }
        if !same_key {
            self.open_cell(key, overflow);
        }
        self.bytes.extend_from_slice(value);
        let cell = self.cells.last_mut().expect("a cell is open");
        cell.marked |= same_key && DuplicateBlock::varies(self.last_len, value.len());
        (cell.values.end, cell.entries.end) = (self.bytes.len(), self.ends.len() + 1);
        self.ends.push((cell.values.end - cell.values.start) as u16);
        self.last_len = value.len();
        true
    }

    /// Follows an [`add`](Self::add) that succeeded, with further duplicates of that length which lie together. Takes
    /// some from the front, if that is quick, and returns their number.
    #[inline]
    pub fn add_alike(&mut self, values: &[u8]) -> usize {
        let (cell, width) = (self.cells.last_mut().expect("a cell is open"), self.last_len);
        if cell.marked || width == 0 {
            return 0;
        }
        let (before, more) = (
            cell.values.len(),
            self.sizer.add_alike(cell.key.len(), values.len() / width, self.fill.of(self.page_len)),
        );
        self.bytes.extend_from_slice(&values[..more * width]);
        self.ends.extend((1..more + 1).map(|nth| (before + nth * width) as u16));
        (cell.values.end, cell.entries.end) = (self.bytes.len(), self.ends.len());
        more
    }

    /// Adds all entries of a leaf with duplicates, and copies each packed block whole. Returns `None` if they do not
    /// fit, or the leaf is malformed.
    pub fn add_blocks(&mut self, leaf: &Leaf<'_>) -> Option<()> {
        debug_assert!(self.shape.multi);
        self.bytes.reserve(self.page_len.saturating_sub(self.bytes.len()));
        for index in 0..leaf.len() {
            let cell = leaf.cell(index)?;
            let (block, mut place) = (cell.duplicates()?, 0);
            while place < block.len() {
                self.add(Entry { key: cell.key, value: block.get(place)?, overflow: false }).then_some(())?;
                place += 1;
                if let Some((width, values)) = block.packed() {
                    place += self.add_alike(values.get(place * width..block.len() * width)?);
                }
            }
        }
        Some(())
    }

    #[inline]
    fn open_cell(&mut self, key: &[u8], marked: bool) {
        let (start, first) = (self.bytes.len(), self.ends.len());
        self.bytes.extend_from_slice(key);
        let end = self.bytes.len();
        self.cells.push(Held { key: start..end, values: end..end, entries: first..first, marked });
    }

    /// Writes the leaf, which has an entry, and starts the next.
    pub fn take(&mut self, page: &mut [u8]) {
        let (shape, key_of) = (self.shape, |cell: &Held| &self.bytes[cell.key.clone()]);
        let (first, last) = (&self.cells[0], &self.cells[self.cells.len() - 1]);
        let prefix_len = shared_len(key_of(first), key_of(last), shape.reversed);
        let mut cells = CellsMut::format(page, 0, self.cells.len(), prefix_len);
        for (index, cell) in self.cells.iter().enumerate() {
            let (key, values) = (key_of(cell), &self.bytes[cell.values.clone()]);
            let len = match shape.multi {
                true => DuplicateBlock::encoded_len(cell.entries.len(), values.len(), cell.marked),
                false => values.len(),
            };
            let room =
                cells.fill(index, key_head(key, prefix_len, shape.reversed), shape.cell_len(key.len(), len));
            let (front, trailer) = frame(room, shape, key, len).split_at_mut(values.len());
            front.copy_from_slice(values);
            if shape.multi {
                DuplicateBlock::encode_trailer(trailer, &self.ends[cell.entries.clone()]);
            }
            set_key_field(&mut cells, index, key.len(), cell.marked);
        }
        self.sizer = LeafSizer::new(shape);
        self.bytes.clear();
        self.cells.clear();
        self.ends.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::page::LeafMut;

    proptest! {
        #[test]
        fn its_leaves_are_those_that_are_written_whole(
            mut pairs in vec((vec(0..2u8, 0..4), prop_oneof![0..3usize, Just(8), 0..300usize], any::<bool>()), 1..200),
            multi: bool,
            reversed: bool,
            align_mask in prop_oneof![Just(0), Just(7)],
        ) {
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            let (shape, filler) = (Shape { multi, reversed, align_mask, ..Shape::default() }, [7; 300]);
            let entries = pairs.iter().map(|(key, len, overflow)| Entry { key, value: &filler[..*len], overflow: *overflow && !multi });
            let (entries, mut packer) = (Vec::from_iter(entries), LeafPacker::new(shape, 4096));
            let (mut rest, mut packed, mut written) = (&entries[..], [1; 4096], [2; 4096]);
            while !rest.is_empty() {
                let (leaf, later) = rest.split_at(rest.iter().take_while(|entry| packer.add(**entry)).count());
                prop_assert_eq!(packer.last(), leaf.last().map(|entry| (entry.key, entry.value)));
                prop_assert_eq!(packer.entries(), leaf.len() as u64);
                prop_assert_eq!(packer.has_overflow(), leaf.iter().any(|entry| entry.overflow));
                packer.take(&mut packed);
                LeafMut::write(&mut written, shape, leaf);
                prop_assert_eq!(packed, written);
                if multi {
                    prop_assert!(packer.add_blocks(&Leaf::new(&written, shape).unwrap()).is_some());
                    prop_assert_eq!(packer.entries(), leaf.len() as u64);
                    packer.take(&mut packed);
                    prop_assert_eq!(packed, written);
                }
                rest = later;
            }
        }

        #[test]
        fn duplicates_that_come_together_make_the_same_leaves_as_one_by_one(
            blocks in vec((0..3u8, prop_oneof![1..3usize, Just(8), 1..300usize], 1..700usize), 1..8),
            align_mask in prop_oneof![Just(0), Just(7)],
        ) {
            let (shape, filler) = (Shape { multi: true, align_mask, ..Shape::default() }, Vec::from_iter((0..=250).cycle().take(300 * 700)));
            let leaves = |together: bool| {
                let (mut packer, mut leaves, mut key) = (LeafPacker::new(shape, 4096), Vec::new(), 0);
                let mut take = |packer: &mut LeafPacker| {
                    let (entries, mut page) = (packer.entries(), vec![0; 4096]);
                    packer.take(&mut page);
                    leaves.push((entries, page));
                };
                for &(step, width, count) in &blocks {
                    key += step;
                    let mut rest = &filler[..width * count];
                    while let Some((value, later)) = rest.split_at_checked(width) {
                        match packer.add(Entry { key: &[key], value, overflow: false }) {
                            true if together => rest = &later[width * packer.add_alike(later)..],
                            true => rest = later,
                            false => take(&mut packer),
                        }
                    }
                }
                take(&mut packer);
                leaves
            };
            prop_assert!(leaves(true) == leaves(false));
        }
    }
}
