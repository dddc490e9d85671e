//! What leaves and branches share: a header, key heads and cell pointers at the front, and cells at the back.
//!
//! Cells lie in order from the end of the page towards the front, with no holes. A cell pointer of `S` bytes starts
//! with the total length of the cells up to and including its own. Free bytes are zero.

#![allow(unsafe_code)]

use std::ops::Range;

use super::bytes::{set_u16, u16_at};
use super::key_heads::KeyHeads;

pub const HEADER: usize = 8;
pub const KEY_HEAD: usize = 4;
const SMALLEST_PAGE: usize = 4096;
const COUNT_AT: usize = 2;
const PREFIX_LEN_AT: usize = 4;

/// The page has at least the smallest size, and holds the key heads and the cell pointers.
#[derive(Clone, Copy)]
pub struct Cells<'p, const S: usize> {
    page: &'p [u8],
    cell_pointers: &'p [[u8; S]],
}

impl<'p, const S: usize> Cells<'p, S> {
    pub const EMPTY: Cells<'static, S> = Cells { page: &[0; SMALLEST_PAGE], cell_pointers: &[] };

    /// Fails unless the page is of this level and has at least one cell.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p [u8], level: usize) -> Option<Self> {
        let count = u16_at(page.first_chunk::<SMALLEST_PAGE>()?, COUNT_AT)?;
        if usize::from(page[0]) != level || count == 0 || HEADER + (KEY_HEAD + S) * count > page.len() {
            return None;
        }
        // SAFETY: the page has room for that many key heads and cell pointers, and any bytes are a cell pointer.
        let cell_pointers =
            unsafe { std::slice::from_raw_parts(page.as_ptr().add(HEADER + KEY_HEAD * count).cast(), count) };
        Some(Cells { page, cell_pointers })
    }

    #[inline]
    pub fn page(&self) -> &'p [u8] {
        self.page
    }

    #[inline]
    pub fn cell_pointers(&self) -> &'p [[u8; S]] {
        self.cell_pointers
    }

    /// Those of these cell pointers that there are, with their positions.
    #[inline]
    pub fn cell_pointers_in(self, range: Range<usize>) -> impl Iterator<Item = (usize, &'p [u8; S])> {
        (range.start..).zip(
            self.cell_pointers.get(range.start..range.end.min(self.cell_pointers.len())).unwrap_or_default(),
        )
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefix_len(&self) -> usize {
        u16_at(self.page, PREFIX_LEN_AT).unwrap_or(0)
    }

    /// The bytes that the first `count` cells take.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cells_len(&self, count: usize) -> usize {
        self.cell_pointers.get(count.wrapping_sub(1)).map_or(0, end_of)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cell(&self, index: usize) -> Option<&'p [u8]> {
        let (len, end) = (self.page.len(), end_of(self.cell_pointers.get(index)?));
        self.page.get(len.wrapping_sub(end)..len.wrapping_sub(self.cells_len(index)))
    }

    /// The sum of the numbers in the last two bytes of these cells.
    #[inline]
    pub fn sum_of_trailers(&self, cells: Range<usize>) -> Option<u64> {
        let (mut start, mut sum) = (self.cells_len(cells.start), 0);
        for cell_pointer in self.cell_pointers.get(cells)? {
            sum += u16_at(self.page, self.page.len().checked_sub(start + 2)?)? as u64;
            start = end_of(cell_pointer);
        }
        Some(sum)
    }

    /// The bytes of these cells, the last one first.
    #[inline]
    pub fn cells(&self, cells: Range<usize>) -> Option<&'p [u8]> {
        let from_end = |count| self.page.len().wrapping_sub(self.cells_len(count));
        self.page.get(from_end(cells.end)..from_end(cells.start))
    }

    #[inline]
    pub fn used(&self) -> usize {
        HEADER + (KEY_HEAD + S) * self.cell_pointers.len() + self.cells_len(self.cell_pointers.len())
    }

    #[inline]
    pub fn key_head(&self, index: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.page.get(HEADER + KEY_HEAD * index..)?.first_chunk()?))
    }

    /// The key heads of the cells from `FIRST` on.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key_heads<const FIRST: usize>(&self) -> KeyHeads<'p> {
        const { assert!(FIRST <= 1 && S >= KEY_HEAD && SMALLEST_PAGE >= HEADER + 4 * KeyHeads::OVERSHOOT) };
        // SAFETY: a page has at least the smallest size, and its key heads take no more of it than its cell pointers.
        unsafe {
            let bytes = self.page.get_unchecked(HEADER + KEY_HEAD * FIRST..);
            KeyHeads::new(bytes, self.cell_pointers.len().saturating_sub(FIRST))
        }
    }

    /// Whether the cells follow one another and stay clear of the cell pointers.
    pub fn is_sound(&self) -> bool {
        self.used() <= self.page.len() && self.cell_pointers.is_sorted_by_key(end_of)
    }

    /// Whether all between the cell pointers and the cells is zero.
    pub fn is_tidy(&self) -> bool {
        let cells_start = self.page.len().saturating_sub(self.cells_len(self.cell_pointers.len()));
        let gap = self.page.get(HEADER + (KEY_HEAD + S) * self.cell_pointers.len()..cells_start);
        gap.is_some_and(|gap| gap.iter().all(|&byte| byte == 0))
    }
}

#[inline]
fn end_of<const S: usize>(cell_pointer: &[u8; S]) -> usize {
    u16::from_le_bytes([cell_pointer[0], cell_pointer[1]]).into()
}

/// Edits a sound page. The caller checks that there is room.
pub struct CellsMut<'p, const S: usize> {
    page: &'p mut [u8],
    count: usize,
}

impl<'p, const S: usize> CellsMut<'p, S> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p mut [u8]) -> Self {
        assert!(page.len() >= SMALLEST_PAGE);
        let count = u16_at(page, COUNT_AT).unwrap_or(0);
        CellsMut { page, count }
    }

    /// Starts a page of `count` cells, each of which [`fill`](Self::fill) must then give in order.
    pub fn format(page: &'p mut [u8], level: usize, count: usize, prefix_len: usize) -> Self {
        assert!(page.len() >= SMALLEST_PAGE);
        page.fill(0);
        page[0] = level as u8;
        set_u16(page, COUNT_AT, count);
        set_u16(page, PREFIX_LEN_AT, prefix_len);
        CellsMut { page, count }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fill(&mut self, index: usize, key_head: u32, len: usize) -> &mut [u8] {
        let end = self.cells_len(index) + len;
        self.set_key_head(index, key_head);
        set_u16(self.cell_pointer_mut(index), 0, end);
        self.cell_mut(index)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn view(&self) -> Cells<'_, S> {
        let cell_pointers =
            self.page[self.cell_pointer_at(0)..self.cell_pointer_at(self.count)].as_ptr().cast();
        // SAFETY: those are the bytes of that many cell pointers.
        let cell_pointers = unsafe { std::slice::from_raw_parts(cell_pointers, self.count) };
        Cells { page: self.page, cell_pointers }
    }

    #[inline]
    pub fn page_mut(&mut self) -> &mut [u8] {
        self.page
    }

    #[inline]
    pub fn header_mut(&mut self) -> &mut [u8] {
        &mut self.page[..HEADER]
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn room(&self) -> usize {
        self.page.len() - self.cell_pointer_at(self.count) - self.cells_len(self.count)
    }

    pub fn set_prefix_len(&mut self, len: usize) {
        set_u16(self.page, PREFIX_LEN_AT, len);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn set_key_head(&mut self, index: usize, key_head: u32) {
        self.page[HEADER + KEY_HEAD * index..][..KEY_HEAD].copy_from_slice(&key_head.to_le_bytes());
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cell_pointer_at(&self, index: usize) -> usize {
        HEADER + KEY_HEAD * self.count + S * index
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cell_pointer_mut(&mut self, index: usize) -> &mut [u8] {
        let at = self.cell_pointer_at(index);
        &mut self.page[at..at + S]
    }

    #[inline]
    pub fn key_heads_mut(&mut self) -> &mut [[u8; KEY_HEAD]] {
        self.page[HEADER..][..KEY_HEAD * self.count].as_chunks_mut().0
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cells_len(&self, count: usize) -> usize {
        if count == 0 { 0 } else { u16_at(self.page, self.cell_pointer_at(count - 1)).unwrap_or(0) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cell_mut(&mut self, index: usize) -> &mut [u8] {
        let (len, start, end) = (self.page.len(), self.cells_len(index + 1), self.cells_len(index));
        &mut self.page[len - start..len - end]
    }

    /// Adds a cell of `len` bytes for the caller to fill, with a cell pointer that is zero after its first field.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn insert(&mut self, index: usize, key_head: u32, len: usize) -> &mut [u8] {
        let before = self.cells_len(index);
        if index < self.count {
            self.move_cells(index, self.page.len() - before, len as isize);
        }
        let (split, end) = (self.cell_pointer_at(index), self.cell_pointer_at(self.count));
        if split < end {
            self.page.copy_within(split..end, split + KEY_HEAD + S);
        }
        let key_head_at = HEADER + KEY_HEAD * index;
        self.page.copy_within(key_head_at..split, key_head_at + KEY_HEAD);
        self.set_count(self.count + 1);
        self.cell_pointer_mut(index).fill(0);
        self.fill(index, key_head, len)
    }

    /// Like [`insert`](Self::insert) after all others. It returns the cell pointer too, of which it sets only the first field.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, key_head: u32, len: usize) -> (&mut [u8], &mut [u8]) {
        let (count, through, cell_pointers) =
            (self.count, self.cells_len(self.count) + len, self.cell_pointer_at(0));
        self.set_count(count + 1);
        let (front, cells) = self.page.split_at_mut(self.page.len() - through);
        let (moved, cell_pointer) =
            front[cell_pointers..][..KEY_HEAD + S * (count + 1)].split_at_mut(KEY_HEAD + S * count);
        let start = moved.as_mut_ptr();
        // SAFETY: both ranges lie in `moved`. Its own method would be a further call.
        unsafe { start.copy_to(start.add(KEY_HEAD), S * count) };
        moved[..KEY_HEAD].copy_from_slice(&key_head.to_le_bytes());
        set_u16(cell_pointer, 0, through);
        (cell_pointer, &mut cells[..len])
    }

    pub fn remove(&mut self, cells: Range<usize>) {
        let (before, through) = (self.cells_len(cells.start), self.cells_len(cells.end));
        self.move_cells(cells.end, self.page.len() - through, before as isize - through as isize);
        let (gap, rest, end) = (
            self.cell_pointer_at(cells.start),
            self.cell_pointer_at(cells.end),
            self.cell_pointer_at(self.count),
        );
        self.page.copy_within(HEADER + KEY_HEAD * cells.end..gap, HEADER + KEY_HEAD * cells.start);
        self.set_count(self.count - cells.len());
        let (to, new_end) = (self.cell_pointer_at(cells.start), self.cell_pointer_at(self.count));
        self.page.copy_within(rest..end, to);
        self.page[new_end..end].fill(0);
    }

    /// Replaces the bytes `old` of a cell by `len` bytes for the caller to fill.
    #[inline]
    pub fn splice(&mut self, index: usize, old: Range<usize>, len: usize) -> &mut [u8] {
        let start = self.page.len() - self.cells_len(index + 1);
        self.move_cells(index, start + old.start, len as isize - old.len() as isize);
        &mut self.page[start + old.end - len..start + old.end]
    }

    /// Moves all cell bytes below the offset `upto` towards the front by `by`, and adjusts the cell pointers from `first` on.
    #[inline]
    fn move_cells(&mut self, first: usize, upto: usize, by: isize) {
        if by == 0 {
            return;
        }
        let from = self.page.len() - self.cells_len(self.count);
        let to = from.wrapping_add_signed(-by);
        if from < upto {
            self.page.copy_within(from..upto, to);
        }
        if from < to {
            self.page[from..to].fill(0);
        }
        let cell_pointers = self.cell_pointer_at(first)..self.cell_pointer_at(self.count);
        for cell_pointer in self.page[cell_pointers].as_chunks_mut::<S>().0 {
            let end = (end_of(cell_pointer) as u16).wrapping_add(by as u16);
            cell_pointer[..2].copy_from_slice(&end.to_le_bytes());
        }
    }

    #[inline]
    fn set_count(&mut self, count: usize) {
        self.count = count;
        set_u16(self.page, COUNT_AT, count);
    }
}

/// The first index in `range` that `is_before` rejects. `None` from it ends the search.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn partition(range: Range<usize>, mut is_before: impl FnMut(usize) -> Option<bool>) -> Option<usize> {
    let Range { mut start, mut end } = range;
    while start < end {
        let middle = start + (end - start) / 2;
        if is_before(middle)? { start = middle + 1 } else { end = middle }
    }
    Some(start)
}
