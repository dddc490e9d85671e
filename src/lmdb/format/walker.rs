//! The one walk over LMDB's trees. It enters no page twice, so it ends on any input.

use super::lmdb_meta::{Meta, Tree};
use super::lmdb_page::{Kind, Page, Payload, overflow_pages};
use super::storage::Window;
use crate::dump::flags::TableFlags;
use crate::error::{Error, Result};

/// LMDB's own cursors go no deeper.
const MAX_DEPTH: u16 = 32;

/// Receives a tree's content in stored order.
pub(crate) trait Visitor {
    /// Whether to read overflow values and duplicates, and to call [`Visitor::entry`] at all.
    fn wants_entries(&self) -> bool {
        true
    }

    /// One pair. A key repeats for each of its duplicates.
    fn entry(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// The record of a named table, with its key in the main tree and its raw bytes.
    fn table(&mut self, _key: &[u8], _tree: Tree, _record: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Something is unreadable. Returning `Ok` skips it and carries on.
    fn damage(&mut self, error: Error) -> Result<()> {
        Err(error)
    }
}

impl<F: FnMut(&[u8], &[u8]) -> Result<()>> Visitor for F {
    fn entry(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self(key, value)
    }
}

/// What one walk met, trees of duplicates included.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub pages: u64,
    /// The bytes of those pages that are not free.
    pub used_bytes: u64,
    entries: u64,
    damaged: bool,
}

/// The tree that a page belongs to.
#[derive(Clone, Copy)]
enum Owner<'a> {
    Table(&'a Tree),
    Duplicates { key: &'a [u8], item_size: usize },
}

/// Walks any number of a snapshot's trees, each at most once.
pub(crate) struct Walker<'a> {
    meta: &'a Meta,
    window: Window<'a>,
    file_len: u64,
    /// A bit for each page that has been entered.
    seen: Vec<u64>,
    tally: Tally,
}

/// Returns the value, or reports the damage and leaves the function.
macro_rules! or_skip {
    ($walker:ident, $visitor:ident, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return $walker.report(error, $visitor),
        }
    };
}

impl<'a> Walker<'a> {
    pub(super) fn new(meta: &'a Meta, window: Window<'a>, file_len: u64) -> Walker<'a> {
        Walker { meta, window, file_len, seen: Vec::new(), tally: Tally::default() }
    }

    pub fn walk(&mut self, tree: &Tree, visitor: &mut dyn Visitor) -> Result<Tally> {
        self.tally = Tally::default();
        self.tree(tree, Owner::Table(tree), visitor)?;
        Ok(self.tally)
    }

    fn tree(&mut self, tree: &Tree, owner: Owner<'_>, visitor: &mut dyn Visitor) -> Result<()> {
        let before = self.tally.entries;
        if let Some(root) = tree.root {
            if !(1..=MAX_DEPTH).contains(&tree.depth) {
                let problem = format!("a tree's depth is given as {}", tree.depth);
                return self.report(Error::damaged(tree.holder, problem), visitor);
            }
            self.subtree(root, tree.holder, tree.depth, owner, visitor)?;
        }
        let found = self.tally.entries - before;
        let counted = visitor.wants_entries() || !tree.flags.has(TableFlags::DUP_SORT);
        if counted && !self.tally.damaged && found != tree.entries {
            let problem = format!("a tree should have {} entries, but has {found}", tree.entries);
            return self.report(Error::damaged(tree.holder, problem), visitor);
        }
        Ok(())
    }

    fn subtree(
        &mut self,
        number: u64,
        parent: u64,
        height: u16,
        owner: Owner<'_>,
        visitor: &mut dyn Visitor,
    ) -> Result<()> {
        let bytes =
            or_skip!(self, visitor, self.enter(number, parent, self.meta.page_size).map(<[u8]>::to_vec));
        let page = or_skip!(self, visitor, Page::decode(self.meta.layout, &bytes, number));
        if (page.kind == Kind::Branch) != (height > 1) {
            return self.report(Error::damaged(number, "it is at the wrong level of its tree"), visitor);
        }
        let item_size = if let Owner::Duplicates { item_size, .. } = owner { item_size } else { 0 };
        self.tally.pages += 1;
        self.tally.used_bytes += page.used_bytes(item_size) as u64;
        match (page.kind, owner) {
            (Kind::Branch, _) => (0..page.count).try_for_each(|index| {
                let child = or_skip!(self, visitor, page.child(index));
                self.subtree(child, number, height - 1, owner, visitor)
            }),
            (_, Owner::Duplicates { key, .. }) => self.duplicates(&page, key, item_size, visitor),
            (Kind::Leaf, Owner::Table(tree)) => {
                (0..page.count).try_for_each(|index| self.leaf_entry(&page, index, tree, visitor))
            }
            (Kind::Packed, Owner::Table(_)) => {
                let problem = "it holds keys without values, as when MDB_DUPFIXED is set without MDB_DUPSORT";
                self.report(Error::damaged(number, problem), visitor)
            }
        }
    }

    fn leaf_entry(
        &mut self,
        page: &Page<'_>,
        index: usize,
        tree: &Tree,
        visitor: &mut dyn Visitor,
    ) -> Result<()> {
        let (key, payload) = or_skip!(self, visitor, page.entry(index));
        let multi = tree.flags.has(TableFlags::DUP_SORT);
        match payload {
            Payload::Table(table, record) if !multi && *tree == self.meta.main => {
                visitor.table(key, table, record)?;
            }
            Payload::Value(_) | Payload::Overflow { .. } if !visitor.wants_entries() => {}
            Payload::Value(value) => visitor.entry(key, value)?,
            Payload::Overflow { first_page, len } if !multi => {
                let value = or_skip!(self, visitor, self.overflow(first_page, page.number, len));
                visitor.entry(key, value)?;
            }
            Payload::SubPage(bytes) if multi => {
                let sub_page = or_skip!(self, visitor, Page::decode(self.meta.layout, bytes, page.number));
                return self.duplicates(&sub_page, key, sub_page.item_size, visitor);
            }
            Payload::SubTree(sub_tree) if multi => {
                let owner = Owner::Duplicates { key, item_size: sub_tree.item_size as usize };
                return self.tree(&sub_tree, owner, visitor);
            }
            _ => {
                let problem = format!("entry {index} is of a kind that its table cannot hold");
                return self.report(Error::damaged(page.number, problem), visitor);
            }
        }
        self.tally.entries += 1;
        Ok(())
    }

    fn duplicates(
        &mut self,
        page: &Page<'_>,
        key: &[u8],
        size: usize,
        visitor: &mut dyn Visitor,
    ) -> Result<()> {
        for index in 0..page.count {
            let value = or_skip!(self, visitor, page.duplicate(index, size));
            self.tally.entries += 1;
            if visitor.wants_entries() {
                visitor.entry(key, value)?;
            }
        }
        Ok(())
    }

    fn overflow(&mut self, first: u64, parent: u64, len: usize) -> Result<&[u8]> {
        let (layout, page_size) = (self.meta.layout, self.meta.page_size as u64);
        let total = layout.header() as u64 + len as u64;
        let needed = total.div_ceil(page_size);
        // A run that was reused for a shorter value is longer than it needs to be.
        let pages = overflow_pages(layout, self.enter(first, parent, layout.header())?)
            .filter(|&pages| pages >= needed && pages - 1 <= self.meta.last_page - first)
            .ok_or_else(|| Error::damaged(first, format!("it does not begin a value of {len} bytes")))?;
        if first * page_size + total > self.file_len {
            return Err(Error::damaged(
                first,
                "its value runs past the end of the file, which was cut short",
            ));
        }
        (first + 1..first + needed).try_for_each(|number| self.mark(number))?;
        self.tally.pages += pages;
        self.tally.used_bytes += total;
        self.read(first, layout.header(), len)
    }

    /// Claims page `number`, which `parent` points to, and reads its first `len` bytes.
    fn enter(&mut self, number: u64, parent: u64, len: usize) -> Result<&[u8]> {
        let (layout, last) = (self.meta.layout, self.meta.last_page);
        if !(2..=last).contains(&number) {
            return Err(Error::damaged(
                parent,
                format!("it points to page {number}, outside pages 2 to {last}"),
            ));
        }
        if number.saturating_mul(self.meta.page_size as u64).saturating_add(len as u64) > self.file_len {
            return Err(Error::damaged(number, "it lies past the end of the file, which was cut short"));
        }
        self.mark(number)?;
        let bytes = self.read(number, 0, len)?;
        match layout.word_at(bytes, 0) {
            Some(own) if own != number => Err(Error::damaged(number, format!("it calls itself page {own}"))),
            _ => Ok(bytes),
        }
    }

    fn read(&mut self, number: u64, skip: usize, len: usize) -> Result<&[u8]> {
        self.window
            .read(number * self.meta.page_size as u64 + skip as u64, len)
            .map_err(|error| Error::damaged(number, format!("it cannot be read: {error}")))
    }

    fn mark(&mut self, number: u64) -> Result<()> {
        let (word, bit) = ((number / 64) as usize, 1 << (number % 64));
        if word >= self.seen.len() {
            self.seen.resize(word + 1, 0);
        }
        if self.seen[word] & bit != 0 {
            return Err(Error::damaged(number, "it is used twice"));
        }
        self.seen[word] |= bit;
        Ok(())
    }

    fn report(&mut self, error: Error, visitor: &mut dyn Visitor) -> Result<()> {
        self.tally.damaged = true;
        visitor.damage(error)
    }
}
