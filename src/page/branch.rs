//! Branches: links to children, and the separators between them.
//!
//! Child `i` holds the entries from separator `i` up to separator `i + 1`. Child 0 has no separator. Its
//! cell holds the prefix that the others omit, or nothing where separators are whole.

use std::cmp::Ordering;
use std::ops::Range;

use super::bytes::{set_u16, u16_at};
use super::cells::{Cells, CellsMut, HEADER, KEY_HEAD, partition};
use super::key_heads::key_head;
use super::order::{compare_bytes, has_prefix, leading, shared_len};
use super::{Comparator, Link, PageSize, Shape, common_prefix, prefetch, prefetch_thinly};

/// A cell pointer is the cell's end, then the link.
const CELL_POINTER: usize = 2 + Link::LEN;
/// The bytes that the header and key heads of a typical branch take.
const FRONT: usize = 576;
/// In a table with duplicates a cell starts with its key's length, whose top bit says that a value follows.
const HAS_VALUE: usize = 0x8000;

/// Where a link lies in a branch and in its copies, until a child is added or removed.
#[derive(Clone, Copy, Default)]
pub struct Spot(usize);

impl Spot {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn set(self, page: &mut [u8], link: Link) {
        link.write(page[self.0..].first_chunk_mut().expect("the page has the link"));
    }
}

/// A point between entries: a key and, among the duplicates of that key, a value. No value is lowest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Separator<'s> {
    /// The key is these two parts joined.
    pub prefix: &'s [u8],
    pub rest: &'s [u8],
    pub value: Option<&'s [u8]>,
}

impl<'s> Separator<'s> {
    /// The shortest separator that is above the entry `left` and not above `right`. It compares no keys.
    pub fn between(shape: Shape, left: (&[u8], &[u8]), right: (&'s [u8], &'s [u8])) -> Separator<'s> {
        let shorten = |left, right: &'s [u8], whole: bool| {
            if whole { right } else { leading(right, common_prefix(left, right) + 1, false) }
        };
        if shape.multi && left.0 == right.0 {
            return Separator {
                prefix: &[],
                rest: right.0,
                value: Some(shorten(left.1, right.1, shape.whole_values)),
            };
        }
        Separator { prefix: &[], rest: shorten(left.0, right.0, shape.whole_keys), value: None }
    }
}

/// A link with the separator before it, apart from any page.
#[derive(Clone, Debug, Default)]
pub struct Child {
    /// The separator's key, then its value.
    bytes: Vec<u8>,
    key_len: usize,
    has_value: bool,
    pub link: Link,
}

impl Child {
    pub fn new(separator: Separator<'_>, link: Link) -> Child {
        let Separator { prefix, rest, value } = separator;
        let bytes = [prefix, rest, value.unwrap_or_default()].concat();
        Child { bytes, key_len: prefix.len() + rest.len(), has_value: value.is_some(), link }
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_len]
    }

    fn cell_len(&self, shape: Shape, omitted: usize) -> usize {
        self.bytes.len() - omitted + if shape.multi { 2 } else { 0 }
    }

    fn write_cell(&self, cell: &mut [u8], shape: Shape, omitted: usize) {
        if shape.multi {
            set_u16(cell, 0, (self.key_len - omitted) | if self.has_value { HAS_VALUE } else { 0 });
        }
        cell[if shape.multi { 2 } else { 0 }..].copy_from_slice(&self.bytes[omitted..]);
    }
}

#[derive(Clone, Copy)]
pub struct Branch<'p> {
    cells: Cells<'p, CELL_POINTER>,
    shape: Shape,
}

impl<'p> Branch<'p> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p [u8], level: usize, shape: Shape) -> Option<Branch<'p>> {
        Some(Branch { cells: Cells::new(page, level)?, shape })
    }

    /// For a search, which makes the branch in the default shape first. Inside an `Option`, the compiler would forget what it
    /// knows of the real one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn in_shape(self, shape: Shape) -> Branch<'p> {
        Branch { shape, ..self }
    }

    /// Starts loading the key heads and the prefix of a typical branch.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(page: &[u8]) {
        page.first_chunk::<FRONT>().inspect(|start| prefetch(*start));
        page.last_chunk::<1>().inspect(|end| prefetch(*end));
    }

    /// Starts loading the link that the key heads will point to as well.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch_deeply(page: &[u8]) {
        Branch::prefetch(page);
        prefetch_thinly(page, FRONT);
    }

    /// The number of children.
    #[inline]
    pub fn len(&self) -> usize {
        self.cells.cell_pointers().len()
    }

    pub fn used(&self) -> usize {
        self.cells.used()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn link(&self, index: usize) -> Option<Link> {
        self.cells.cell_pointers().get(index).map(link_of)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn link_and_spot(&self, index: usize) -> Option<(Link, Spot)> {
        Some((
            self.link(index)?,
            Spot(HEADER + KEY_HEAD * self.len() + CELL_POINTER * (index + 1) - Link::LEN),
        ))
    }

    #[inline]
    pub fn links(&self) -> impl DoubleEndedIterator<Item = Link> + ExactSizeIterator + use<'p> {
        self.cells.cell_pointers().iter().map(link_of)
    }

    /// Those of these children that there are, with their links.
    #[inline]
    pub fn links_in(self, children: Range<usize>) -> impl Iterator<Item = (usize, Link)> {
        self.cells.cell_pointers_in(children).map(|(index, cell_pointer)| (index, link_of(cell_pointer)))
    }

    /// The bytes of a link. It does not read them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn stored_link(&self, index: usize) -> Option<&'p [u8; Link::LEN]> {
        self.cells.cell_pointers().get(index)?.last_chunk()
    }

    /// The entries below these children.
    #[inline]
    pub fn entries_in(&self, children: Range<usize>) -> Option<u64> {
        Some(
            self.cells
                .cell_pointers()
                .get(children)?
                .iter()
                .map(|cell_pointer| link_of(cell_pointer).count())
                .sum(),
        )
    }

    /// The child that holds the entry at `rank` of this branch's `total`, the rank within it, and its count.
    pub fn locate(&self, rank: u64, total: u64) -> Option<(usize, u64, u64)> {
        let mut counts = self.links().map(|link| link.count()).enumerate();
        if rank < total / 2 {
            let mut end = 0;
            return counts.find_map(|(index, count)| {
                end += count;
                (rank < end).then(|| (index, rank + count - end, count))
            });
        }
        let mut start = total;
        counts.rev().find_map(|(index, count)| {
            start = start.saturating_sub(count);
            (start <= rank).then(|| (index, rank - start, count))
        })
    }

    /// The separator before child `index`, which is not 0.
    #[inline]
    pub fn separator(&self, index: usize) -> Option<Separator<'p>> {
        let (rest, value) = self.stored(index)?;
        Some(Separator { prefix: self.cells.cell(0)?, rest, value })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn stored(&self, index: usize) -> Option<(&'p [u8], Option<&'p [u8]>)> {
        let cell = self.cells.cell(index)?;
        if !self.shape.multi {
            return Some((cell, None));
        }
        let field = u16_at(cell, 0)?;
        let (key, value) = cell[2..].split_at_checked(field & !HAS_VALUE)?;
        Some((key, (field & HAS_VALUE != 0).then_some(value)))
    }

    /// The bytes that every separator starts with.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn prefix(&self) -> Option<&'p [u8]> {
        if !self.shape.whole_keys || self.len() == 1 {
            return self.cells.cell(0);
        }
        Some(leading(self.stored(1)?.0, self.cells.prefix_len(), self.shape.reversed))
    }

    /// The child in which a point lies. `reaches` tells whether the point is at or above a separator that
    /// has the same key and this value.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn search(&self, key: &[u8], order: Comparator, reaches: impl Fn(&[u8]) -> bool) -> Option<usize> {
        let (mut candidates, mut rest) = (1..self.len(), key);
        if !order.is_custom() {
            let (prefix, reversed) = (self.prefix()?, self.shape.reversed);
            if !has_prefix(key, prefix, reversed) {
                return Some(if order.compare(key, prefix).is_lt() { 0 } else { self.len() - 1 });
            }
            // The first child has no key head, so the key heads below count the children that are passed.
            let (key_heads, key_head) = (self.cells.key_heads::<1>(), key_head(key, prefix.len(), reversed));
            let (below, is_tie) = key_heads.search(key_head);
            if !is_tie {
                return Some(below);
            }
            candidates = 1 + below..1 + key_heads.end_of_ties(below, key_head);
            if !self.shape.whole_keys {
                rest = &key[prefix.len()..];
            }
        }
        let above = partition(
            candidates,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |index| {
                let (stored, value) = self.stored(index)?;
                let ordering = match self.shape.whole_keys {
                    true => order.compare(rest, stored),
                    // The key heads are equal, and they cover so short a separator. This saves loading it.
                    false if stored.len() <= KEY_HEAD => rest.len().cmp(&stored.len()),
                    false => compare_bytes(rest, stored),
                };
                Some(match ordering {
                    Ordering::Equal => value.is_none_or(&reaches),
                    other => other.is_gt(),
                })
            },
        )?;
        Some(above - 1)
    }

    /// Appends every child. The first gets the separator `before`.
    pub fn unpack(&self, before: Separator<'_>, out: &mut Vec<Child>) -> Option<()> {
        out.reserve(self.len() + 1);
        for (index, link) in self.links().enumerate() {
            out.push(Child::new(if index == 0 { before } else { self.separator(index)? }, link));
        }
        Some(())
    }

    /// Whether the page is safe to edit.
    pub fn validate(&self, size: PageSize) -> bool {
        let Some(prefix) = self.cells.cell(0) else { return false };
        let fits = |(key, value): (&[u8], Option<&[u8]>)| {
            prefix.len() + key.len() + value.map_or(0, <[u8]>::len) <= size.max_key()
        };
        self.cells.is_sound()
            && self.len() > 1
            && prefix.len() == if self.shape.whole_keys { 0 } else { self.cells.prefix_len() }
            && self.links().all(|link| link.dirty_index().is_none() && link.count() > 0)
            && (1..self.len()).all(|index| self.stored(index).is_some_and(fits))
    }

    /// Whether every separator has the page's prefix and the key head that is stored for it.
    pub fn key_heads_match(&self) -> bool {
        let (whole, reversed) = (self.shape.whole_keys, self.shape.reversed);
        let skip = if whole { self.cells.prefix_len() } else { 0 };
        (1..self.len()).all(|index| {
            self.stored(index).is_some_and(|(key, _)| {
                (!whole || key.len() >= skip && self.prefix() == Some(leading(key, skip, reversed)))
                    && self.cells.key_head(index) == Some(key_head(key, skip, reversed))
            })
        })
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn link_of(cell_pointer: &[u8; CELL_POINTER]) -> Link {
    let [_, _, link @ ..] = cell_pointer;
    Link::from_bytes(link)
}

/// Adds up the bytes of a branch from its separators, given in any order.
#[derive(Clone)]
pub struct BranchSizer {
    shape: Shape,
    /// What the separators so far have in common.
    prefix: Vec<u8>,
    separators: usize,
    cells: usize,
}

impl BranchSizer {
    pub fn new(shape: Shape) -> BranchSizer {
        BranchSizer { shape, prefix: Vec::new(), separators: 0, cells: 0 }
    }

    /// Returns the bytes used so far, with the first child, which has no separator.
    pub fn add(&mut self, child: &Child) -> usize {
        if self.separators == 0 {
            self.prefix = child.key().to_vec();
        }
        self.prefix.truncate(if self.shape.whole_keys {
            0
        } else {
            common_prefix(&self.prefix, child.key())
        });
        self.separators += 1;
        self.cells += child.cell_len(self.shape, 0);
        HEADER + (KEY_HEAD + CELL_POINTER) * (self.separators + 1) + self.cells
            - self.prefix.len() * (self.separators - 1)
    }
}

pub struct BranchMut<'p> {
    cells: CellsMut<'p, CELL_POINTER>,
    shape: Shape,
}

impl<'p> BranchMut<'p> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(page: &'p mut [u8], shape: Shape) -> BranchMut<'p> {
        BranchMut { cells: CellsMut::new(page), shape }
    }

    /// Writes a whole branch. The children must fit, as a [`BranchSizer`] tells.
    pub fn write(page: &mut [u8], level: usize, shape: Shape, children: &[Child]) {
        let sample = children.get(1).map_or(&[][..], Child::key);
        let shared = children[1..].iter().map(|child| shared_len(sample, child.key(), shape.reversed));
        let prefix_len = shared.min().unwrap_or(0);
        let omitted = if shape.whole_keys { 0 } else { prefix_len };
        let mut cells = CellsMut::<CELL_POINTER>::format(page, level, children.len(), prefix_len);
        for (index, child) in children.iter().enumerate() {
            if index == 0 {
                cells.fill(0, 0, omitted).copy_from_slice(&sample[..omitted]);
            } else {
                let key_head = key_head(child.key(), prefix_len, shape.reversed);
                child.write_cell(cells.fill(index, key_head, child.cell_len(shape, omitted)), shape, omitted);
            }
            cells.cell_pointer_mut(index)[2..].copy_from_slice(&child.link.to_bytes());
        }
    }

    #[inline]
    pub fn view(&self) -> Branch<'_> {
        Branch { cells: self.cells.view(), shape: self.shape }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn update_link(&mut self, index: usize, change: impl FnOnce(&mut Link)) {
        if let Some(bytes) = self.cells.cell_pointer_mut(index).last_chunk_mut() {
            let mut link = Link::from_bytes(bytes);
            change(&mut link);
            link.write(bytes);
        }
    }

    /// Adds one to the count in the link of the last child, which has this index. It need not read the header.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn count_one_more(page: &mut [u8], last: usize) {
        debug_assert_eq!(BranchMut::new(page, Shape::default()).view().len(), last + 1);
        let end = HEADER + (KEY_HEAD + CELL_POINTER) * (last + 1);
        Link::count_one_more(page[..end].last_chunk_mut().expect("a cell pointer ends with a link"));
    }

    /// Adds a child after the first, unless that needs more room or a shorter prefix.
    pub fn insert(&mut self, index: usize, child: &Child) -> bool {
        let (branch, shape) = (self.view(), self.shape);
        let prefix_len = branch.cells.prefix_len();
        let omitted = if shape.whole_keys { 0 } else { prefix_len };
        if branch.prefix().is_none_or(|prefix| shared_len(child.key(), prefix, shape.reversed) < prefix_len)
            || self.cells.room() < KEY_HEAD + CELL_POINTER + child.cell_len(shape, omitted)
        {
            return false;
        }
        let key_head = key_head(child.key(), prefix_len, shape.reversed);
        child.write_cell(self.cells.insert(index, key_head, child.cell_len(shape, omitted)), shape, omitted);
        self.update_link(index, |link| *link = child.link);
        true
    }

    /// Removes children, but never all of them.
    pub fn remove(&mut self, children: Range<usize>) {
        if children.start > 0 {
            return self.cells.remove(children);
        }
        let first = self.view().link(children.end).unwrap_or_default();
        self.update_link(0, |link| *link = first);
        self.cells.remove(1..children.end + 1);
    }
}
