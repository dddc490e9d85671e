//! Reading and searching a leaf.

use std::ops::Range;

use super::cells::Cells;
use super::key_heads::key_head;
use super::order::{is_equal, leading, shared_len};
use super::{Comparator, DuplicateBlock, Link, PageSize, Shape, prefetch, prefetch_ends, prefetch_thinly};

/// A cell pointer is the cell's end, then the key's length with [`MARK`] as its top bit.
pub(super) const CELL_POINTER: usize = 4;
/// The bytes that the header, key heads and cell pointers of a typical leaf take.
const FRONT: usize = 320;
/// Marks an overflow value, or in a table with duplicates a varied block.
pub(super) const MARK: usize = 0x8000;

/// A key and what is stored under it.
#[derive(Clone, Copy)]
pub struct Cell<'p> {
    pub key: &'p [u8],
    /// A value, a link to an overflow value, or a duplicate block.
    pub payload: &'p [u8],
    pub marked: bool,
}

impl<'p> Cell<'p> {
    /// The link of a marked cell in a table without duplicates.
    #[inline]
    pub fn overflow(&self) -> Option<Link> {
        self.payload.try_into().ok().map(Link::from_bytes)
    }

    /// Starts loading the key, and both ends of what follows it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(&self) {
        prefetch_ends(self.key);
        prefetch_ends(&self.payload[self.payload.len().min(48)..]);
    }

    #[inline]
    pub fn duplicates(&self) -> Option<DuplicateBlock<'p>> {
        DuplicateBlock::new(self.payload, self.marked)
    }
}

#[derive(Clone, Copy)]
pub struct Leaf<'p> {
    pub(super) cells: Cells<'p, CELL_POINTER>,
    pub(super) shape: Shape,
}

impl<'p> Leaf<'p> {
    /// Stands in where a cursor is on no leaf.
    pub fn empty() -> Leaf<'static> {
        Leaf { cells: Cells::<CELL_POINTER>::EMPTY, shape: Shape::default() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p [u8], shape: Shape) -> Option<Leaf<'p>> {
        Some(Leaf { cells: Cells::new(page, 0)?, shape })
    }

    /// Starts loading the key heads and cell pointers of a typical leaf.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(page: &[u8]) {
        page.first_chunk::<FRONT>().inspect(|start| prefetch(*start));
    }

    /// Starts loading the cell that the key heads will point to as well.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch_deeply(page: &[u8]) {
        Leaf::prefetch(page);
        prefetch_thinly(page, FRONT);
    }

    /// The bytes from the start of this leaf to the start of another page.
    #[inline]
    pub fn distance_to(&self, page: &[u8]) -> isize {
        page.as_ptr().addr().wrapping_sub(self.cells.page().as_ptr().addr()) as isize
    }

    /// The number of cells.
    #[inline]
    pub fn len(&self) -> usize {
        self.cells.cell_pointers().len()
    }

    #[inline]
    pub fn used(&self) -> usize {
        self.cells.used()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cell(&self, index: usize) -> Option<Cell<'p>> {
        let field = key_field(self.cells.cell_pointers().get(index)?);
        let (key, mut payload) = self.cells.cell(index)?.split_at_checked(field & !MARK)?;
        if self.shape.align_mask != 0 {
            let end = payload.len().checked_sub(usize::from(*payload.last()?))?;
            payload = payload.get(self.shape.round_up(key.len()) - key.len()..end)?;
        }
        Some(Cell { key, payload, marked: field & MARK != 0 })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self, index: usize) -> Option<&'p [u8]> {
        self.cells.cell(index)?.get(..key_field(self.cells.cell_pointers().get(index)?) & !MARK)
    }

    /// The entries in these cells, counting each duplicate.
    pub fn entries_in(&self, mut cells: Range<usize>) -> Option<u64> {
        if !self.shape.multi {
            return Some(cells.len() as u64);
        }
        if self.shape.align_mask == 0 {
            // Without padding, a block's count ends its cell.
            return self.cells.sum_of_trailers(cells);
        }
        cells.try_fold(0, |sum, i| Some(sum + DuplicateBlock::count_in(self.cell(i)?.payload)? as u64))
    }

    /// The cells that hold overflow values, with their links.
    pub fn overflow_values(self) -> impl Iterator<Item = (usize, Option<Link>)> {
        self.overflow_values_in(0..self.len())
    }

    #[inline]
    pub fn overflow_values_in(self, cells: Range<usize>) -> impl Iterator<Item = (usize, Option<Link>)> {
        let cell_pointers = self.cells.cell_pointers_in(if self.shape.multi { 0..0 } else { cells });
        let marked = cell_pointers.filter(|(_, cell_pointer)| key_field(cell_pointer) & MARK != 0);
        marked.map(move |(i, _)| (i, self.cell(i).and_then(|cell| cell.overflow())))
    }

    /// The first cell that could hold `key`, judging by the key heads alone, and whether any could.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn first_candidate(&self, key: &[u8], order: Comparator) -> (usize, bool) {
        if order.is_custom() { (0, true) } else { self.cells.key_heads::<0>().search(self.key_head_of(key)) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn key_head_of(&self, key: &[u8]) -> u32 {
        key_head(key, self.cells.prefix_len(), self.shape.reversed)
    }

    /// The cell of the first candidate, if the key heads leave no other. It does not read the cell.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sole_candidate(&self, (first, is_any): (usize, bool), order: Comparator) -> Option<Cell<'p>> {
        let is_sole =
            is_any && !order.is_custom() && self.cells.key_head(first) != self.cells.key_head(first + 1);
        if is_sole { self.cell(first) } else { None }
    }

    /// Starts loading the first few of these cells.
    #[inline]
    pub fn prefetch_cells(&self, cells: Range<usize>) {
        let bytes = self.cells.cells(cells).unwrap_or_default();
        prefetch(&bytes[bytes.len().saturating_sub(1280)..]);
    }

    /// The cell of `key`, if it is there, given its [`first_candidate`](Self::first_candidate).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn find(
        &self,
        (first, is_any): (usize, bool),
        key: &[u8],
        order: Comparator,
    ) -> Option<Option<Cell<'p>>> {
        if !is_any {
            return Some(None);
        }
        let cell = self.cell(first)?;
        if !order.is_custom() && is_equal(cell.key, key) {
            return Some(Some(cell));
        }
        match self.find_among_ties(first, key, order)? {
            (index, true) => self.cell(index).map(Some),
            (_, false) => Some(None),
        }
    }

    /// Searches the candidates from the first on. The position is exact only if `key` has the page's prefix.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find_among_ties(&self, mut start: usize, key: &[u8], order: Comparator) -> Option<(usize, bool)> {
        let mut end = match order.is_custom() {
            true => self.len(),
            false => self.cells.key_heads::<0>().end_of_ties(start, self.key_head_of(key)),
        };
        while start < end {
            let middle = start + (end - start) / 2;
            match order.compare(key, self.key(middle)?) {
                std::cmp::Ordering::Equal => return Some((middle, true)),
                std::cmp::Ordering::Greater => start = middle + 1,
                std::cmp::Ordering::Less => end = middle,
            }
        }
        Some((start, false))
    }

    /// The first cell whose key is not below `key`, and whether it is equal.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn search(&self, key: &[u8], order: Comparator) -> Option<(usize, bool)> {
        let (index, found) = match self.first_candidate(key, order) {
            (first, true) if !order.is_custom() && is_equal(self.key(first)?, key) => (first, true),
            (first, true) => self.find_among_ties(first, key, order)?,
            none => none,
        };
        let prefix_len = self.cells.prefix_len();
        if found || prefix_len == 0 || order.is_custom() {
            return Some((index, found));
        }
        // Key heads say nothing about a key that lacks the page's prefix. It lies before or after every cell.
        let near = self.key(index.min(self.len() - 1))?;
        if shared_len(key, near, self.shape.reversed) >= prefix_len {
            return Some((index, false));
        }
        Some((if order.compare(key, near).is_lt() { 0 } else { self.len() }, false))
    }

    /// The cell that holds the entry at `rank` within this leaf, and the entry's place in its duplicate block.
    pub fn locate(&self, mut rank: u64) -> Option<(usize, usize)> {
        if !self.shape.multi {
            return (rank < self.len() as u64).then_some((rank as usize, 0));
        }
        for index in 0..self.len() {
            match rank.checked_sub(self.entries_in(index..index + 1)?) {
                Some(rest) => rank = rest,
                None => return Some((index, rank as usize)),
            }
        }
        None
    }

    /// Whether the page is safe to edit.
    pub fn validate(&self, size: PageSize) -> bool {
        let sound = |cell: Cell<'_>| match size.max_key().checked_sub(cell.key.len()) {
            None => false,
            Some(room) if self.shape.multi => cell.duplicates().is_some_and(|block| block.is_sound(room)),
            Some(_) if cell.marked => cell.overflow().is_some_and(|link| link.dirty_index().is_none()),
            Some(_) => !size.is_overflow(cell.key.len(), cell.payload.len()),
        };
        let exact = |i, cell: Cell<'_>| {
            self.cells.cell(i).map(<[u8]>::len)
                == Some(self.shape.cell_len(cell.key.len(), cell.payload.len()))
        };
        self.cells.is_sound()
            && (0..self.len()).all(|i| self.cell(i).is_some_and(|cell| sound(cell) && exact(i, cell)))
    }

    /// Whether its free bytes are zero, as in every leaf that was stored.
    pub fn is_tidy(&self) -> bool {
        self.cells.is_tidy()
    }

    /// Whether every key has the page's prefix and the key head that is stored for it.
    pub fn key_heads_match(&self) -> bool {
        let (len, reversed) = (self.cells.prefix_len(), self.shape.reversed);
        let prefix = self.key(0).map(|key| leading(key, len, reversed)).filter(|prefix| prefix.len() == len);
        (0..self.len()).all(|i| {
            self.key(i).is_some_and(|key| {
                prefix == Some(leading(key, len, reversed))
                    && self.cells.key_head(i) == Some(key_head(key, len, reversed))
            })
        })
    }
}

#[inline]
fn key_field(cell_pointer: &[u8; CELL_POINTER]) -> usize {
    (u32::from_le_bytes(*cell_pointer) >> 16) as usize
}
