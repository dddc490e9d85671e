//! [`Tree`], a read-only view of one version of a tree, and point lookups in it.

use super::dirty_pages::DirtyPage;
use super::pages::malformed;
use super::path::Purpose;
use super::{Cursor, Hit, Pages, Path, Point};
use crate::error::{Error, Result};
use crate::os::saturate;
use crate::page::{
    Branch, Cell, Comparator, Leaf, Link, PageNo, Shape, TableRecord, TreeRecord, prefetch_page,
};

/// A tree with more entries is taken to be larger than a core's own cache.
const CACHED_ENTRIES: u64 = 10_000;

/// The branches of a shorter file are taken to stay in that cache.
const CACHED_BRANCHES: PageNo = PageNo(20_000);

/// More dirty pages are taken to have left that cache.
const CACHED_DIRTY_PAGES: usize = 4096;

/// The orders of a tree's keys and of its duplicates.
#[derive(Clone, Copy)]
pub struct Orders {
    pub keys: Comparator,
    pub values: Comparator,
}

impl Orders {
    pub const BYTES: Orders = Orders { keys: Comparator::Bytes, values: Comparator::Bytes };
}

/// One version of a tree: stored pages and, in a write transaction, dirty pages.
#[derive(Clone, Copy)]
pub struct Tree<'t> {
    pub(super) pages: &'t Pages,
    pub(super) dirty_pages: &'t [DirtyPage],
    pub(super) root: Link,
    pub(super) depth: u8,
    pub(super) shape: Shape,
    pub(super) orders: Orders,
}

impl<'t> Tree<'t> {
    #[inline]
    pub fn stored(pages: &'t Pages, record: &TreeRecord, shape: Shape, orders: Orders) -> Tree<'t> {
        Tree { pages, dirty_pages: &[], root: record.root, depth: record.depth, shape, orders }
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

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn is_cached(&self) -> bool {
        self.len() <= CACHED_ENTRIES
    }

    #[inline]
    pub(super) fn has_cached_branches(&self) -> bool {
        self.pages.end() < CACHED_BRANCHES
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

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn dirty_page(&self, index: usize) -> Result<&'t [u8]> {
        self.dirty_pages
            .get(index)
            .map(|dirty_page| &*dirty_page.bytes)
            .ok_or_else(|| Error::damaged(index as u64, "a link to it has no birth"))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn load(&self, link: &Link, prefetch: impl FnOnce(&[u8])) -> Result<&'t [u8]> {
        match link.dirty_index() {
            None => self.pages.page(link, prefetch),
            Some(index) => {
                let page = self.dirty_page(index)?;
                prefetch(page);
                Ok(page)
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn branch(&self, link: &Link, level: usize) -> Result<Branch<'t>> {
        Branch::new(self.load(link, |_| ())?, level, self.shape).ok_or_else(|| malformed(link.page()))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn leaf(&self, link: &Link) -> Result<Leaf<'t>> {
        Leaf::new(self.load(link, |_| ())?, self.shape).ok_or_else(|| malformed(link.page()))
    }

    /// Starts loading what a search will read. The highest levels stay in the cache.
    ///
    /// In a tree that does not fit the cache, loading most of a page at once is quicker than waiting for its
    /// key heads and then again for the one link or cell that they point to.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn prefetch_branch(&self, page: &[u8], level: usize) {
        match level {
            _ if self.has_cached_branches() => {}
            1 if self.len() > CACHED_ENTRIES * 100 => Branch::prefetch_deeply(page),
            1 | 2 => Branch::prefetch(page),
            _ => {}
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn prefetch_leaf(&self, page: &[u8]) {
        if self.is_cached() { Leaf::prefetch(page) } else { Leaf::prefetch_deeply(page) }
    }

    /// See [`Pages::page_to_copy`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn page_for(&self, purpose: Purpose, link: &Link, level: usize) -> Result<&'t [u8]> {
        match purpose {
            Purpose::Position => self.load(link, |_| ()),
            Purpose::Overwrite if link.dirty_index().is_none() => self.pages.page_to_copy(
                link,
                #[cfg_attr(not(debug_assertions), inline(always))]
                |page| {
                    if level < 2 && !self.is_cached() {
                        prefetch_page(page)
                    } else {
                        self.prefetch_page(page, level)
                    }
                },
            ),
            // An insert moves half of its leaf.
            Purpose::Overwrite if level < 2 && self.dirty_pages.len() > CACHED_DIRTY_PAGES => {
                self.load(link, if level == 0 { prefetch_page } else { Branch::prefetch_deeply })
            }
            Purpose::Search | Purpose::Overwrite => self.load(
                link,
                #[cfg_attr(not(debug_assertions), inline(always))]
                |page| self.prefetch_page(page, level),
            ),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn prefetch_page(&self, page: &[u8], level: usize) {
        if level == 0 { self.prefetch_leaf(page) } else { self.prefetch_branch(page, level) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn overflow(&self, link: &Link) -> Result<&'t [u8]> {
        Tree::overflow_in(self.pages, self.dirty_pages, *link)
    }

    /// It takes no tree, so that a caller's copy of one can stay in registers.
    fn overflow_in(pages: &'t Pages, dirty_pages: &'t [DirtyPage], link: Link) -> Result<&'t [u8]> {
        let Some(index) = link.dirty_index() else { return pages.overflow(&link) };
        let bytes =
            dirty_pages.get(index).and_then(|dirty_page| dirty_page.bytes.get(..saturate(link.count())));
        bytes.ok_or_else(|| malformed(link.page()))
    }

    /// The value of a cell in a table without duplicates. `leaf` is the cell's page.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn value_of(&self, cell: Cell<'t>, leaf: PageNo) -> Result<&'t [u8]> {
        if !cell.marked {
            return Ok(cell.payload);
        }
        self.overflow(&cell.overflow().ok_or_else(|| malformed(leaf))?)
    }

    /// The value of `key`, or its first duplicate.
    pub fn get(&self, key: &[u8]) -> Result<Option<&'t [u8]>> {
        match self.is_plain() {
            true => self.as_plain().value_under(key),
            false => self.get_in_any_tree(key),
        }
    }

    #[inline(never)]
    fn get_in_any_tree(&self, key: &[u8]) -> Result<Option<&'t [u8]>> {
        match self.shape.multi {
            true => Ok(self.first_duplicate(key)?.map(|(_, value)| value)),
            false => self.value_under(key),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn value_under(&self, key: &[u8]) -> Result<Option<&'t [u8]>> {
        match self.descend_to_cell(key)? {
            Some((cell, leaf)) => self.value_of(cell, leaf).map(Some),
            None => Ok(None),
        }
    }

    /// Like `get`, but it reads no overflow value.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        if self.shape.multi {
            Ok(self.first_duplicate(key)?.is_some())
        } else {
            Ok(self.find(key)?.is_some())
        }
    }

    /// The key as it is stored, and its first value, in a table with duplicates.
    pub fn first_duplicate(&self, key: &[u8]) -> Result<Option<(&'t [u8], &'t [u8])>> {
        let mut path = Path::default();
        if self.seek(&mut path, Point::before(key))? == Hit::Entry {
            return self.entry_near(&path);
        }
        // The key's first duplicates may have been deleted from this leaf, and the rest be in the next.
        if self.depth == 0 || path.index(0) < self.leaf_at(&path)?.len() {
            return Ok(None);
        }
        let mut cursor: Cursor<'t> = Cursor::new(*self);
        if cursor.seek_exact(Point::before(key))? { cursor.pair() } else { Ok(None) }
    }

    /// The cell of `key` in a table without duplicates, and its leaf.
    pub fn find(&self, key: &[u8]) -> Result<Option<(Cell<'t>, PageNo)>> {
        self.specialised(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |tree| tree.descend_to_cell(key),
        )
    }

    /// Runs `work` in one of two copies. The compiler knows the commonest kind of tree in one, and drops the
    /// code for all others from it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn specialised<T>(&self, work: impl FnOnce(&Tree<'t>) -> T) -> T {
        if self.is_plain() { work(&self.as_plain()) } else { work(self) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn as_plain(&self) -> Tree<'t> {
        let shape = Shape { whole_keys: self.shape.whole_keys, ..Shape::default() };
        Tree { shape, orders: Orders::BYTES, ..*self }
    }

    /// Whether keys are unique and in byte order, and values are not aligned.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn is_plain(&self) -> bool {
        let Shape { multi, reversed, align_mask, .. } = self.shape;
        matches!(self.orders.keys, Comparator::Bytes) && !multi && !reversed && align_mask == 0
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn descend_to_cell(&self, key: &[u8]) -> Result<Option<(Cell<'t>, PageNo)>> {
        let order = self.orders.keys;
        self.pages.begin_access()?;
        if self.depth == 0 {
            return Ok(None);
        }
        let mut link = self.root;
        for level in (1..self.depth()).rev() {
            let page = self.load(
                &link,
                #[cfg_attr(not(debug_assertions), inline(always))]
                |page| self.prefetch_branch(page, level),
            )?;
            let branch = Branch::new(page, level, Shape::default()).ok_or_else(|| malformed(link.page()))?;
            let branch = branch.in_shape(self.shape);
            let child = branch.search(key, order, |_| false).and_then(|index| branch.link(index));
            link = child.ok_or_else(|| malformed(link.page()))?;
        }
        let page = self.load(
            &link,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |page| self.prefetch_leaf(page),
        )?;
        let Some(leaf) = Leaf::new(page, self.shape) else { return Err(malformed(link.page())) };
        match leaf.find(leaf.first_candidate(key, order), key, order) {
            Some(Some(cell)) => Ok(Some((cell, link.page()))),
            Some(None) => Ok(None),
            None => Err(malformed(link.page())),
        }
    }
}
