//! A tree as a reader sees it, and point lookups.

use super::drafts::Draft;
use super::pages::malformed;
use super::{Cursor, Pages, Point};
use crate::error::{Error, Result};
use crate::page::{Branch, Cell, Comparator, Leaf, Link, Shape, TreeRecord};

/// The orders of a tree's keys and of its duplicates.
#[derive(Clone, Copy)]
pub struct Orders {
    pub keys: Comparator,
    pub values: Comparator,
}

impl Orders {
    pub const BYTES: Orders = Orders { keys: Comparator::Bytes, values: Comparator::Bytes };
}

/// One version of a tree: stored pages and, in a write transaction, drafts.
#[derive(Clone, Copy)]
pub struct Tree<'t> {
    pub(super) pages: &'t Pages,
    pub(super) drafts: &'t [Draft],
    pub(super) root: Link,
    pub(super) depth: u8,
    pub(super) shape: Shape,
    pub(super) orders: Orders,
}

impl<'t> Tree<'t> {
    #[inline]
    pub fn stored(pages: &'t Pages, record: &TreeRecord, shape: Shape, orders: Orders) -> Tree<'t> {
        Tree { pages, drafts: &[], root: record.root, depth: record.depth, shape, orders }
    }

    /// One of the engine's own trees: unique keys in byte order.
    #[inline]
    pub fn plain(pages: &'t Pages, record: &TreeRecord) -> Tree<'t> {
        Tree::stored(pages, record, Shape::default(), Orders::BYTES)
    }

    #[inline]
    pub fn with_orders(self, orders: Orders) -> Tree<'t> {
        Tree { orders, ..self }
    }

    #[cfg(feature = "unstable")]
    pub fn pages(&self) -> &'t Pages {
        self.pages
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.root.count()
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    pub fn orders(&self) -> Orders {
        self.orders
    }

    #[inline]
    pub(super) fn depth(&self) -> usize {
        self.depth.into()
    }

    #[inline(always)]
    pub(super) fn draft(&self, index: usize) -> Result<&'t [u8]> {
        self.drafts
            .get(index)
            .map(|draft| &*draft.bytes)
            .ok_or_else(|| Error::damaged(index as u64, "a link to it has no birth"))
    }

    #[inline(always)]
    fn load(&self, link: &Link, prefetch: impl FnOnce(&[u8])) -> Result<&'t [u8]> {
        match link.draft_index() {
            None => self.pages.page(link, prefetch),
            Some(index) => self.draft(index).inspect(|page| prefetch(page)),
        }
    }

    #[inline(always)]
    pub(super) fn branch(&self, link: &Link, level: usize) -> Result<Branch<'t>> {
        // Higher levels are few pages, and stay in the cache.
        let page = self.load(link, |page| {
            if level == 1 {
                Branch::prefetch(page)
            }
        })?;
        Branch::new(page, level, self.shape).ok_or_else(|| malformed(link.page()))
    }

    #[inline(always)]
    pub(super) fn leaf(&self, link: &Link) -> Result<Leaf<'t>> {
        Leaf::new(self.load(link, Leaf::prefetch)?, self.shape).ok_or_else(|| malformed(link.page()))
    }

    pub(super) fn large(&self, link: &Link) -> Result<&'t [u8]> {
        match link.draft_index() {
            None => self.pages.large(link),
            Some(index) => {
                self.draft(index)?.get(..link.count() as usize).ok_or_else(|| malformed(link.page()))
            }
        }
    }

    /// The value of a cell in a table without duplicates. `leaf` is the link that led to the cell.
    #[inline(always)]
    pub fn value_of(&self, cell: Cell<'t>, leaf: &Link) -> Result<&'t [u8]> {
        if !cell.marked {
            return Ok(cell.payload);
        }
        self.large(&cell.large().ok_or_else(|| malformed(leaf.page()))?)
    }

    /// The value of `key`, or its first duplicate.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<&'t [u8]>> {
        if self.shape.multi {
            return Ok(self.first_duplicate(key)?.map(|(_, value)| value));
        }
        self.find(key)?.map(|(cell, leaf)| self.value_of(cell, &leaf)).transpose()
    }

    /// Like `get`, but it reads no large value.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        if self.shape.multi {
            Ok(self.first_duplicate(key)?.is_some())
        } else {
            Ok(self.find(key)?.is_some())
        }
    }

    /// The key as it is stored, and its first value.
    pub fn first_duplicate(&self, key: &[u8]) -> Result<Option<(&'t [u8], &'t [u8])>> {
        let mut cursor: Cursor<'t> = Cursor::new(*self);
        if cursor.seek_exact(Point::before(key))? { cursor.pair() } else { Ok(None) }
    }

    /// The cell of `key` in a table without duplicates, and the link to its leaf.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<Option<(Cell<'t>, Link)>> {
        match self.orders.keys {
            // Naming the common case lets the compiler drop the other orders from its copy of the descent.
            Comparator::Bytes if !self.shape.whole_keys && self.shape.align_mask == 0 => {
                Tree { shape: Shape::default(), ..*self }.descend_to_cell(key, Comparator::Bytes)
            }
            order => self.descend_to_cell(key, order),
        }
    }

    #[inline(always)]
    fn descend_to_cell(&self, key: &[u8], order: Comparator) -> Result<Option<(Cell<'t>, Link)>> {
        self.pages.check_process()?;
        if self.depth == 0 {
            return Ok(None);
        }
        let mut link = self.root;
        for level in (1..self.depth()).rev() {
            let branch = self.branch(&link, level)?;
            let child = branch.search(key, order, |_| false).and_then(|index| branch.link(index));
            link = child.ok_or_else(|| malformed(link.page()))?;
        }
        let leaf = self.leaf(&link)?;
        let cell =
            leaf.find_among(leaf.candidates(key, order), key, order).and_then(|(index, found)| match found {
                true => leaf.cell(index).map(Some),
                false => Some(None),
            });
        Ok(cell.ok_or_else(|| malformed(link.page()))?.map(|cell| (cell, link)))
    }
}
