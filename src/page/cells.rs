//! What leaves and branches share: a header, leads and locators at the front, and cells at the back.
//!
//! Cells lie in order from the end of the page towards the front, with no holes. A locator of `S` bytes starts
//! with the total length of the cells up to and including its own. Free bytes are zero.

#![allow(unsafe_code)]

use std::ops::Range;

use super::bytes::{set_u16, u16_at};
use super::leads::Leads;

pub const HEADER: usize = 8;
pub const LEAD: usize = 4;
const SMALLEST_PAGE: usize = 4096;
const COUNT_AT: usize = 2;
const PREFIX_LEN_AT: usize = 4;

/// The page has at least the smallest size, and holds the leads and the locators.
#[derive(Clone, Copy)]
pub struct Cells<'p, const S: usize> {
    page: &'p [u8],
    locators: &'p [[u8; S]],
}

impl<'p, const S: usize> Cells<'p, S> {
    pub const EMPTY: Cells<'static, S> = Cells { page: &[0; SMALLEST_PAGE], locators: &[] };

    /// Fails unless the page is of this level and has at least one cell.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p [u8], level: usize) -> Option<Self> {
        let count = u16_at(page.first_chunk::<SMALLEST_PAGE>()?, COUNT_AT)?;
        if usize::from(page[0]) != level || count == 0 || HEADER + (LEAD + S) * count > page.len() {
            return None;
        }
        // SAFETY: the page has room for that many leads and locators, and any bytes are a locator.
        let locators =
            unsafe { std::slice::from_raw_parts(page.as_ptr().add(HEADER + LEAD * count).cast(), count) };
        Some(Cells { page, locators })
    }

    #[inline]
    pub fn page(&self) -> &'p [u8] {
        self.page
    }

    #[inline]
    pub fn locators(&self) -> &'p [[u8; S]] {
        self.locators
    }

    /// Those of these locators that there are, with their positions.
    #[inline]
    pub fn locators_in(self, range: Range<usize>) -> impl Iterator<Item = (usize, &'p [u8; S])> {
        (range.start..)
            .zip(self.locators.get(range.start..range.end.min(self.locators.len())).unwrap_or_default())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefix_len(&self) -> usize {
        u16_at(self.page, PREFIX_LEN_AT).unwrap_or(0)
    }

    /// The bytes that the first `count` cells take.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cells_len(&self, count: usize) -> usize {
        self.locators.get(count.wrapping_sub(1)).map_or(0, end_of)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cell(&self, index: usize) -> Option<&'p [u8]> {
        let (len, end) = (self.page.len(), end_of(self.locators.get(index)?));
        self.page.get(len.wrapping_sub(end)..len.wrapping_sub(self.cells_len(index)))
    }

    /// The bytes of these cells, the last one first.
    #[inline]
    pub fn cells(&self, cells: Range<usize>) -> Option<&'p [u8]> {
        let from_end = |count| self.page.len().wrapping_sub(self.cells_len(count));
        self.page.get(from_end(cells.end)..from_end(cells.start))
    }

    #[inline]
    pub fn used(&self) -> usize {
        HEADER + (LEAD + S) * self.locators.len() + self.cells_len(self.locators.len())
    }

    #[inline]
    pub fn lead(&self, index: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.page.get(HEADER + LEAD * index..)?.first_chunk()?))
    }

    /// The leads of the cells from `FIRST` on.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn leads<const FIRST: usize>(&self) -> Leads<'p> {
        const { assert!(FIRST <= 1 && S >= LEAD && SMALLEST_PAGE >= HEADER + 4 * Leads::OVERSHOOT) };
        // SAFETY: a page has at least the smallest size, and its leads take no more of it than its locators.
        unsafe {
            let bytes = self.page.get_unchecked(HEADER + LEAD * FIRST..);
            Leads::new(bytes, self.locators.len().saturating_sub(FIRST))
        }
    }

    /// Whether the cells follow one another and stay clear of the locators.
    pub fn is_sound(&self) -> bool {
        self.used() <= self.page.len() && self.locators.is_sorted_by_key(end_of)
    }

    /// Whether all between the locators and the cells is zero.
    pub fn is_tidy(&self) -> bool {
        let cells_start = self.page.len().saturating_sub(self.cells_len(self.locators.len()));
        let gap = self.page.get(HEADER + (LEAD + S) * self.locators.len()..cells_start);
        gap.is_some_and(|gap| gap.iter().all(|&byte| byte == 0))
    }
}

#[inline]
fn end_of<const S: usize>(locator: &[u8; S]) -> usize {
    u16::from_le_bytes([locator[0], locator[1]]).into()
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
    pub fn fill(&mut self, index: usize, lead: u32, len: usize) -> &mut [u8] {
        let end = self.cells_len(index) + len;
        self.set_lead(index, lead);
        set_u16(self.locator_mut(index), 0, end);
        self.cell_mut(index)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn view(&self) -> Cells<'_, S> {
        let locators = self.page[self.locator_at(0)..self.locator_at(self.count)].as_ptr().cast();
        // SAFETY: those are the bytes of that many locators.
        Cells { page: self.page, locators: unsafe { std::slice::from_raw_parts(locators, self.count) } }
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
        self.page.len() - self.locator_at(self.count) - self.cells_len(self.count)
    }

    pub fn set_prefix_len(&mut self, len: usize) {
        set_u16(self.page, PREFIX_LEN_AT, len);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn set_lead(&mut self, index: usize, lead: u32) {
        self.page[HEADER + LEAD * index..][..LEAD].copy_from_slice(&lead.to_le_bytes());
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn locator_at(&self, index: usize) -> usize {
        HEADER + LEAD * self.count + S * index
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn locator_mut(&mut self, index: usize) -> &mut [u8] {
        let at = self.locator_at(index);
        &mut self.page[at..at + S]
    }

    #[inline]
    pub fn leads_mut(&mut self) -> &mut [[u8; LEAD]] {
        self.page[HEADER..][..LEAD * self.count].as_chunks_mut().0
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cells_len(&self, count: usize) -> usize {
        if count == 0 { 0 } else { u16_at(self.page, self.locator_at(count - 1)).unwrap_or(0) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn cell_mut(&mut self, index: usize) -> &mut [u8] {
        let (len, start, end) = (self.page.len(), self.cells_len(index + 1), self.cells_len(index));
        &mut self.page[len - start..len - end]
    }

    /// Adds a cell of `len` bytes for the caller to fill, with a locator that is zero after its first field.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn insert(&mut self, index: usize, lead: u32, len: usize) -> &mut [u8] {
        let before = self.cells_len(index);
        if index < self.count {
            self.move_cells(index, self.page.len() - before, len as isize);
        }
        let (split, end) = (self.locator_at(index), self.locator_at(self.count));
        if split < end {
            self.page.copy_within(split..end, split + LEAD + S);
        }
        let lead_at = HEADER + LEAD * index;
        self.page.copy_within(lead_at..split, lead_at + LEAD);
        self.set_count(self.count + 1);
        self.locator_mut(index).fill(0);
        self.fill(index, lead, len)
    }

    /// Like [`insert`](Self::insert) after all others. It gives the locator too, of which it sets only the first field.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, lead: u32, len: usize) -> (&mut [u8], &mut [u8]) {
        let (count, through, locators) = (self.count, self.cells_len(self.count) + len, self.locator_at(0));
        self.set_count(count + 1);
        let (front, cells) = self.page.split_at_mut(self.page.len() - through);
        let (moved, locator) = front[locators..][..LEAD + S * (count + 1)].split_at_mut(LEAD + S * count);
        let start = moved.as_mut_ptr();
        // SAFETY: both ranges lie in `moved`. Its own method would be a further call.
        unsafe { start.copy_to(start.add(LEAD), S * count) };
        moved[..LEAD].copy_from_slice(&lead.to_le_bytes());
        set_u16(locator, 0, through);
        (locator, &mut cells[..len])
    }

    pub fn remove(&mut self, cells: Range<usize>) {
        let (before, through) = (self.cells_len(cells.start), self.cells_len(cells.end));
        self.move_cells(cells.end, self.page.len() - through, before as isize - through as isize);
        let (gap, rest, end) =
            (self.locator_at(cells.start), self.locator_at(cells.end), self.locator_at(self.count));
        self.page.copy_within(HEADER + LEAD * cells.end..gap, HEADER + LEAD * cells.start);
        self.set_count(self.count - cells.len());
        let (to, new_end) = (self.locator_at(cells.start), self.locator_at(self.count));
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

    /// Moves all cell bytes below the offset `upto` towards the front by `by`, and adjusts the locators from `first` on.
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
        let locators = self.locator_at(first)..self.locator_at(self.count);
        for locator in self.page[locators].as_chunks_mut::<S>().0 {
            let end = (end_of(locator) as u16).wrapping_add(by as u16);
            locator[..2].copy_from_slice(&end.to_le_bytes());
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
