//! Writing a leaf, and changing one in place.
//!
//! A leaf's header also records where the latest inserts went. That [`Trend`] tells a split where to cut.

use std::ops::Range;

use super::bytes::{copy_short, set_u16, u16_at};
use super::cells::{CellsMut, HEADER, KEY_HEAD};
use super::duplicate_block_edit::Splice;
use super::key_heads::key_head;
use super::leaf::{CELL_POINTER, MARK};
use super::order::{common_prefix, has_prefix, shared_len};
use super::{DuplicateBlock, Leaf, Link, Shape};

const STREAK_AT: usize = 1;
const LAST_INSERT_AT: usize = 6;
/// In place of a streak: ascending inserts have filled the leaf and moved on.
const SETTLED: i8 = i8::MIN;
/// In place of the last insert's cell: the leaf was made from leaves that took scattered inserts.
const SCATTERED_BEFORE: usize = u16::MAX as usize;

/// One key and one value, as a leaf stores them.
#[derive(Clone, Copy)]
pub struct Entry<'e> {
    pub key: &'e [u8],
    /// The link's bytes, for an overflow value.
    pub value: &'e [u8],
    pub overflow: bool,
}

impl<'p> Leaf<'p> {
    /// Whether the leaf is unlikely to change again soon; see [`LeafMut::mark_settled`].
    pub fn is_settled(&self) -> bool {
        self.cells.page().get(STREAK_AT) == Some(&(SETTLED as u8))
    }

    /// Whether the latest inserts came in no order, to this leaf or to those that it was made from.
    pub fn is_scattered(&self) -> bool {
        let page = self.cells.page();
        page.get(STREAK_AT).is_some_and(|&streak| (-1..=1).contains(&(streak as i8)))
            && u16_at(page, LAST_INSERT_AT).is_some_and(|last| last != 0)
    }

    /// Appends every entry, each duplicate on its own.
    pub fn unpack(&self, out: &mut Vec<Entry<'p>>) -> Option<()> {
        for index in 0..self.len() {
            let cell = self.cell(index)?;
            if !self.shape.multi {
                out.push(Entry { key: cell.key, value: cell.payload, overflow: cell.marked });
                continue;
            }
            let block = cell.duplicates()?;
            for place in 0..block.len() {
                out.push(Entry { key: cell.key, value: block.get(place)?, overflow: false });
            }
        }
        Some(())
    }
}

/// Adds up the bytes that neighbouring entries take in one leaf, given in either direction.
#[derive(Clone, Copy)]
pub struct LeafSizer {
    shape: Shape,
    /// The header and all cells before the open one.
    closed: usize,
    open: usize,
    count: usize,
    total: usize,
    width: usize,
    varied: bool,
}

impl LeafSizer {
    pub fn new(shape: Shape) -> LeafSizer {
        LeafSizer { shape, closed: HEADER, open: 0, count: 0, total: 0, width: 0, varied: false }
    }

    /// Returns the bytes used so far. `same_key` says that the entry continues the last one's duplicate block.
    #[inline]
    pub fn add(&mut self, key_len: usize, value_len: usize, same_key: bool) -> usize {
        if same_key && self.count > 0 {
            self.varied |= DuplicateBlock::varies(self.width, value_len);
        } else {
            *self =
                LeafSizer { closed: self.closed + self.open, width: value_len, ..LeafSizer::new(self.shape) };
        }
        self.count += 1;
        self.total += value_len;
        let payload = if self.shape.multi {
            DuplicateBlock::encoded_len(self.count, self.total, self.varied)
        } else {
            value_len
        };
        self.open = KEY_HEAD + CELL_POINTER + self.shape.cell_len(key_len, payload);
        self.closed + self.open
    }

    /// Adds up to `most` values to a packed block, as far as they are sure to fit a page, and returns their number.
    #[inline]
    pub(super) fn add_alike(&mut self, key_len: usize, most: usize, page_len: usize) -> usize {
        debug_assert!(self.count > 0 && self.width > 0 && !self.varied);
        let room = page_len.saturating_sub(self.closed + self.open + usize::from(self.shape.align_mask));
        let more = most.min(room / self.width);
        if let Some(others) = more.checked_sub(1) {
            (self.count, self.total) = (self.count + others, self.total + others * self.width);
            let used = self.add(key_len, self.width, true);
            debug_assert!(used <= page_len);
        }
        more
    }
}

/// Where a new entry goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    NewCell,
    BlockStart,
    InBlock,
    BlockEnd,
}

/// The order in which a leaf's latest entries arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    Ascending,
    Descending,
    Scattered,
}

/// Each change either succeeds, or finds no room and leaves the entries as they were.
pub struct LeafMut<'p> {
    cells: CellsMut<'p, CELL_POINTER>,
    shape: Shape,
}

impl<'p> LeafMut<'p> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p mut [u8], shape: Shape) -> LeafMut<'p> {
        LeafMut { cells: CellsMut::new(page), shape }
    }

    /// Writes a whole leaf. The entries must fit, as a [`LeafSizer`] tells.
    pub fn write(page: &'p mut [u8], shape: Shape, entries: &[Entry<'_>]) -> LeafMut<'p> {
        let groups = || entries.chunk_by(|a, b| shape.multi && a.same_key(b));
        let ends = entries.first().zip(entries.last());
        let prefix_len = ends.map_or(0, |(first, last)| shared_len(first.key, last.key, shape.reversed));
        let count = if shape.multi { groups().count() } else { entries.len() };
        let mut cells = CellsMut::format(page, 0, count, prefix_len);
        for (index, group) in groups().enumerate() {
            let Entry { key, value, overflow } = group[0];
            let varied =
                group[1..].iter().any(|entry| DuplicateBlock::varies(value.len(), entry.value.len()));
            let total = group.iter().map(|entry| entry.value.len()).sum();
            let len =
                if shape.multi { DuplicateBlock::encoded_len(group.len(), total, varied) } else { total };
            let cell =
                cells.fill(index, key_head(key, prefix_len, shape.reversed), shape.cell_len(key.len(), len));
            let payload = frame(cell, shape, key, len);
            if shape.multi {
                DuplicateBlock::encode(payload, group.iter().map(|entry| entry.value), varied);
            } else {
                payload.copy_from_slice(value);
            }
            set_key_field(&mut cells, index, key.len(), overflow || varied);
        }
        LeafMut { cells, shape }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn view(&self) -> Leaf<'_> {
        Leaf { cells: self.cells.view(), shape: self.shape }
    }

    /// Adds a cell that holds one entry.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn insert(&mut self, index: usize, entry: Entry<'_>) -> bool {
        let (shape, Entry { key, value, overflow }) = (self.shape, entry);
        let payload_len =
            if shape.multi { DuplicateBlock::encoded_len(1, value.len(), false) } else { value.len() };
        let len = shape.cell_len(key.len(), payload_len);
        if self.cells.room() < KEY_HEAD + CELL_POINTER + len {
            return false;
        }
        let prefix_len = self.admit_to_prefix(index, key);
        let cell = self.cells.insert(index, key_head(key, prefix_len, shape.reversed), len);
        let payload = frame(cell, shape, key, payload_len);
        if shape.multi {
            DuplicateBlock::encode(payload, std::iter::once(value), false);
        } else {
            payload.copy_from_slice(value);
        }
        set_key_field(&mut self.cells, index, key.len(), overflow);
        true
    }

    /// Adds a cell to a leaf of a plain tree, if its key is above all others and there is room. Returns its index.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Option<usize> {
        let leaf = self.view();
        let (index, prefix_len, len) = (leaf.len(), leaf.cells.prefix_len(), key.len() + value.len());
        if self.cells.room() < KEY_HEAD + CELL_POINTER + len {
            return None;
        }
        // The key heads tell as a rule, and do not wait for the last push to be stored as its key would.
        let mut own = key_head(key, prefix_len, false);
        if !has_prefix(key, leaf.key(0)?.get(..prefix_len)?, false)
            || own <= leaf.cells.key_head(index - 1)?
        {
            own = self.admit_if_last(key)?;
        }
        let (cell_pointer, cell) = self.cells.push(own, len);
        set_u16(cell_pointer, 2, key.len());
        let (front, back) = cell.split_at_mut(key.len());
        copy_short(front, key);
        back.copy_from_slice(value);
        Some(index)
    }

    /// If a key is above all others, shortens the page's prefix to suit it, and returns its key head.
    #[inline(never)]
    fn admit_if_last(&mut self, key: &[u8]) -> Option<u32> {
        let leaf = self.view();
        let (last, prefix_len) = (leaf.key(leaf.len() - 1)?, leaf.cells.prefix_len());
        let shared = common_prefix(key, last);
        if key.get(shared) <= last.get(shared) {
            return None;
        }
        if shared < prefix_len {
            self.shorten_prefix(shared);
        }
        Some(key_head(key, shared.min(prefix_len), false))
    }

    /// Shortens the page's prefix if `key` lacks it, which only a key at either end can. Returns its length.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn admit_to_prefix(&mut self, index: usize, key: &[u8]) -> usize {
        let (leaf, reversed) = (self.view(), self.shape.reversed);
        let (count, old) = (leaf.len(), leaf.cells.prefix_len());
        if index != 0 && index != count {
            return old;
        }
        let shared = shared_len(key, leaf.key(0).unwrap_or_default(), reversed);
        if shared < old {
            self.shorten_prefix(shared);
        }
        shared.min(old)
    }

    /// The bytes that the prefix loses are the same in every key, and push those of each key head back.
    #[inline(never)]
    fn shorten_prefix(&mut self, len: usize) {
        let leaf = self.view();
        let bits = 8 * (leaf.cells.prefix_len() - len).min(KEY_HEAD) as u32;
        let lost = key_head(leaf.key(0).unwrap_or_default(), len, self.shape.reversed)
            & !u32::MAX.unbounded_shr(bits);
        self.cells.set_prefix_len(len);
        for key_head in self.cells.key_heads_mut() {
            *key_head = (lost | u32::from_le_bytes(*key_head).unbounded_shr(bits)).to_le_bytes();
        }
    }

    /// Replaces the payload of a cell and keeps its key.
    #[inline]
    pub fn replace(&mut self, index: usize, payload: &[u8], marked: bool) -> bool {
        let leaf = self.view();
        let Some(cell) = leaf.cell(index) else { return false };
        let (key_len, start) = (cell.key.len(), leaf.distance_to(cell.payload) as usize);
        if cell.payload.len() == payload.len() && cell.marked == marked {
            let page = self.cells.page_mut();
            page[start..start + payload.len()].copy_from_slice(payload);
            return true;
        }
        let (old, new) =
            (self.shape.cell_len(key_len, cell.payload.len()), self.shape.cell_len(key_len, payload.len()));
        if new > old + self.cells.room() {
            return false;
        }
        let start = self.shape.round_up(key_len);
        let room = self.cells.splice(index, start..old, new - start);
        pad(room, payload.len()).copy_from_slice(payload);
        set_key_field(&mut self.cells, index, key_len, marked);
        true
    }

    /// The bytes of a cell's value, to fill in place.
    pub fn value_mut(page: &'p mut [u8], shape: Shape, index: usize) -> Option<&'p mut [u8]> {
        let payload = Leaf::new(page, shape)?.cell(index)?.payload;
        let start = payload.as_ptr().addr() - page.as_ptr().addr();
        let range = start..start + payload.len();
        page.get_mut(range)
    }

    pub fn set_overflow(&mut self, index: usize, link: Link) {
        let replaced = self.replace(index, &link.to_bytes(), true);
        debug_assert!(replaced);
    }

    pub fn remove(&mut self, cells: Range<usize>) {
        self.cells.remove(cells);
    }

    /// Replaces the values at `places` in a cell's duplicate block by `value`, if any. At least one value must be left.
    #[inline]
    pub fn splice_block(&mut self, index: usize, places: Range<usize>, value: Option<&[u8]>) -> bool {
        let Some(cell) = self.view().cell(index) else { return false };
        let Some(block) = cell.duplicates() else { return false };
        let stays_packed = |width| width > 0 && value.is_none_or(|value| value.len() == width);
        // Duplicates of an aligned table are whole multiples of the alignment, so its padding stays as it is.
        if block
            .packed()
            .is_some_and(|(width, _)| stays_packed(width) && width & usize::from(self.shape.align_mask) == 0)
        {
            let count = block.len() - places.len() + usize::from(value.is_some());
            let (start, value) = (self.shape.round_up(cell.key.len()), value.unwrap_or_default());
            let old = start + block.offset(places.start)..start + block.offset(places.end);
            let count_at = start + cell.payload.len() - 2 - old.len() + value.len();
            if value.len() > old.len() + self.cells.room() {
                return false;
            }
            self.cells.splice(index, old, value.len()).copy_from_slice(value);
            set_u16(self.cells.cell_mut(index), count_at, count);
            return true;
        }
        self.reshape_block(index, cell.key.len(), &Splice::plan(block, places, value))
    }

    /// The general case of [`splice_block`](Self::splice_block): the cell grows before the change, or shrinks after it.
    #[inline(never)]
    fn reshape_block(&mut self, index: usize, key_len: usize, splice: &Splice<'_>) -> bool {
        let (old, new) =
            (self.cells.cell_mut(index).len(), self.shape.cell_len(key_len, splice.encoded_len()));
        if new > old + self.cells.room() {
            return false;
        }
        self.cells.splice(index, old..old, new.saturating_sub(old));
        let start = self.shape.round_up(key_len);
        let room = &mut self.cells.cell_mut(index)[start..];
        splice.apply(room);
        pad(&mut room[..new - start], splice.encoded_len());
        self.cells.splice(index, new..old.max(new), 0);
        set_key_field(&mut self.cells, index, key_len, splice.is_varied());
        true
    }

    /// Records that an entry is arriving at cell `index`, and tells how the latest ones did.
    #[inline]
    pub fn note_arrival(&mut self, index: usize, arrival: Arrival) -> Trend {
        let header = self.cells.header_mut();
        let (streak, last) = (header[STREAK_AT] as i8, u16_at(header, LAST_INSERT_AT).unwrap_or(0));
        let streak = match (arrival, index.wrapping_sub(last)) {
            (Arrival::NewCell, 1) | (Arrival::BlockEnd, 0) => streak.max(0).saturating_add(1),
            (Arrival::NewCell | Arrival::BlockStart, 0) => streak.clamp(SETTLED + 2, 0) - 1,
            _ => 0,
        };
        header[STREAK_AT] = streak as u8;
        set_u16(header, LAST_INSERT_AT, index);
        match streak {
            2.. => Trend::Ascending,
            ..=-2 => Trend::Descending,
            _ => Trend::Scattered,
        }
    }

    /// Records that ascending inserts have filled the leaf and moved on.
    pub fn mark_settled(&mut self) {
        self.cells.header_mut()[STREAK_AT] = SETTLED as u8;
    }

    /// Makes a new leaf [scattered](Leaf::is_scattered), unless it has had an insert of its own.
    pub fn inherit_scattering(&mut self) {
        let header = self.cells.header_mut();
        if u16_at(header, LAST_INSERT_AT) == Some(0) {
            set_u16(header, LAST_INSERT_AT, SCATTERED_BEFORE);
        }
    }

    /// Carries the trend over to the page that a split gave the latest entry, at cell `index`.
    pub fn resume(&mut self, index: usize, trend: Trend) {
        let header = self.cells.header_mut();
        header[STREAK_AT] = match trend {
            Trend::Ascending => 2,
            Trend::Descending => -2i8 as u8,
            Trend::Scattered => 0,
        };
        set_u16(header, LAST_INSERT_AT, index);
    }
}

impl Entry<'_> {
    #[inline]
    pub fn same_key(&self, other: &Entry<'_>) -> bool {
        std::ptr::eq(self.key, other.key) || self.key == other.key
    }
}

/// Writes a cell's key and padding, and returns the room for its payload.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn frame<'c>(cell: &'c mut [u8], shape: Shape, key: &[u8], payload_len: usize) -> &'c mut [u8] {
    let (front, back) = cell.split_at_mut(shape.round_up(key.len()));
    front[..key.len()].copy_from_slice(key);
    if shape.align_mask != 0 {
        front[key.len()..].fill(0);
    }
    pad(back, payload_len)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn pad(room: &mut [u8], payload_len: usize) -> &mut [u8] {
    let (payload, padding) = room.split_at_mut(payload_len);
    let len = padding.len();
    if let Some((last, zeros)) = padding.split_last_mut() {
        zeros.fill(0);
        *last = len as u8;
    }
    payload
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn set_key_field(
    cells: &mut CellsMut<'_, CELL_POINTER>,
    index: usize,
    key_len: usize,
    marked: bool,
) {
    set_u16(cells.cell_pointer_mut(index), 2, key_len | if marked { MARK } else { 0 });
}
