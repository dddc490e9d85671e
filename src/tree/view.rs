//! A tree as a reader sees it, and point lookups.

use super::drafts::Draft;
use super::pages::malformed;
use super::{Cursor, Pages, Point};
use crate::error::{Error, Result};
use crate::os::saturate;
use crate::page::{Branch, Cell, Comparator, Leaf, Link, PageNo, Shape, TableRecord, TreeRecord};

/// A tree with more entries is taken to be larger than a core's own cache.
const CACHED_ENTRIES: u64 = 10_000;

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

    /// A stored table, fit to scan and to walk. A search needs [`with_orders`](Self::with_orders) first.
    #[inline]
    pub fn table(pages: &'t Pages, record: &TableRecord) -> Tree<'t> {
        Tree::stored(pages, &record.tree, record.layout.shape(), Orders::BYTES)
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
    fn load(&self, link: &Link) -> Result<&'t [u8]> {
        match link.draft_index() {
            None => self.pages.page(link),
            Some(index) => self.draft(index),
        }
    }

    #[inline(always)]
    pub(super) fn branch(&self, link: &Link, level: usize) -> Result<Branch<'t>> {
        Branch::new(self.load(link)?, level, self.shape).ok_or_else(|| malformed(link.page()))
    }

    #[inline(always)]
    pub(super) fn leaf(&self, link: &Link) -> Result<Leaf<'t>> {
        Leaf::new(self.load(link)?, self.shape).ok_or_else(|| malformed(link.page()))
    }

    /// Starts loading what a search will read of the page at `level`. Higher levels stay in the cache.
    ///
    /// In a tree that does not fit the cache, loading most of a page at once is quicker than waiting for its
    /// leads and then again for the one link or cell that they point to.
    #[inline(always)]
    pub(super) fn prefetch_for_search(&self, link: &Link, level: usize) {
        if let Some(draft) = link.draft_index().and_then(|index| self.drafts.get(index)) {
            if level == 0 { Leaf::prefetch(&draft.bytes) } else { Branch::prefetch(&draft.bytes) }
        } else if level <= 1 || level == 2 && self.len() > CACHED_ENTRIES * 100 {
            self.pages.prefetch(
                link,
                #[inline(always)]
                |page| match level {
                    0 if self.len() > CACHED_ENTRIES => Leaf::prefetch_deeply(page),
                    1 if self.len() > CACHED_ENTRIES * 100 => Branch::prefetch_deeply(page),
                    0 => Leaf::prefetch(page),
                    _ => Branch::prefetch(page),
                },
            );
        }
    }

    pub(super) fn large(&self, link: &Link) -> Result<&'t [u8]> {
        match link.draft_index() {
            None => self.pages.large(link),
            Some(index) => {
                self.draft(index)?.get(..saturate(link.count())).ok_or_else(|| malformed(link.page()))
            }
        }
    }

    /// The value of a cell in a table without duplicates. `leaf` is the cell's page.
    #[inline(always)]
    pub fn value_of(&self, cell: Cell<'t>, leaf: PageNo) -> Result<&'t [u8]> {
        if !cell.marked {
            return Ok(cell.payload);
        }
        self.large(&cell.large().ok_or_else(|| malformed(leaf))?)
    }

    /// The value of `key`, or its first duplicate.
    pub fn get(&self, key: &[u8]) -> Result<Option<&'t [u8]>> {
        if self.shape.multi {
            return Ok(self.first_duplicate(key)?.map(|(_, value)| value));
        }
        self.specialised(
            #[inline(always)]
            |tree| match tree.descend_to_cell(key)? {
                Some((cell, leaf)) => self.value_of(cell, leaf).map(Some),
                None => Ok(None),
            },
        )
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

    /// The cell of `key` in a table without duplicates, and its leaf.
    pub fn find(&self, key: &[u8]) -> Result<Option<(Cell<'t>, PageNo)>> {
        self.specialised(
            #[inline(always)]
            |tree| tree.descend_to_cell(key),
        )
    }

    /// Runs `work` in one of two copies. The compiler knows the commonest kind of tree in one, and drops the
    /// code for all others from it.
    #[inline(always)]
    pub(super) fn specialised<T>(&self, work: impl FnOnce(&Tree<'t>) -> T) -> T {
        if self.is_plain() {
            work(&Tree {
                shape: Shape { whole_keys: self.shape.whole_keys, ..Shape::default() },
                orders: Orders::BYTES,
                ..*self
            })
        } else {
            work(self)
        }
    }

    /// Whether keys are unique and in byte order, and values are not aligned.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        let Shape { multi, reversed, align_mask, .. } = self.shape;
        matches!(self.orders.keys, Comparator::Bytes) && !multi && !reversed && align_mask == 0
    }

    #[inline(always)]
    fn descend_to_cell(&self, key: &[u8]) -> Result<Option<(Cell<'t>, PageNo)>> {
        let order = self.orders.keys;
        self.pages.check_process()?;
        if self.depth == 0 {
            return Ok(None);
        }
        let mut link = self.root;
        for level in (1..self.depth()).rev() {
            let branch = self.branch(&link, level)?;
            let child = branch.search(key, order, |_| false).and_then(|index| branch.link(index));
            link = child.ok_or_else(|| malformed(link.page()))?;
            self.prefetch_for_search(&link, level - 1);
        }
        let leaf = self.leaf(&link)?;
        let cell = leaf.find(leaf.candidates(key, order), key, order);
        Ok(cell.ok_or_else(|| malformed(link.page()))?.map(|cell| (cell, link.page())))
    }
}
