//! What differs between two versions of a tree.
//!
//! Both are read side by side. Unlike a cursor, which always rests in a leaf, each side stops in front of a
//! link, so that two equal links are passed over without reading the page that they lead to. Sides that have
//! fallen out of step meet again at the end of the first leaf that they share.

use std::cmp::Ordering;

use super::pages::malformed;
use super::{Orders, Pair, Tree};
use crate::error::{Error, Result};
use crate::page::{Branch, Cell, Comparator, Leaf, Link, PageNo};

pub enum Difference<'t> {
    Added(Pair<'t>),
    Removed(Pair<'t>),
    /// Only in a table without duplicates.
    Changed {
        key: &'t [u8],
        old: &'t [u8],
        new: &'t [u8],
    },
}

impl<'t> Difference<'t> {
    pub fn key(&self) -> &'t [u8] {
        let (Difference::Added((key, _)) | Difference::Removed((key, _)) | Difference::Changed { key, .. }) =
            self;
        key
    }
}

#[derive(Clone)]
pub struct Diff<'t> {
    old: Side<'t>,
    new: Side<'t>,
    orders: Orders,
    /// Both trees are pinned in one file, where equal links lead to the same bytes (invariant 1).
    shares_pages: bool,
}

/// What is left to read of one tree.
#[derive(Clone)]
struct Side<'t> {
    tree: Tree<'t>,
    is_root_left: bool,
    /// The open branches from the root down, each with its next child.
    branches: Vec<(Branch<'t>, usize)>,
    leaf: Leaf<'t>,
    leaf_page: PageNo,
    /// The next cell of the leaf, and the next duplicate in it.
    index: usize,
    place: usize,
    pages_read: u64,
}

/// What comes next on one side.
#[derive(Clone, Copy)]
enum Front<'t> {
    Subtree {
        link: Link,
        level: usize,
    },
    /// A duplicate stands as the payload of its key's cell.
    Entry(Cell<'t>),
    End,
}

impl<'t> Diff<'t> {
    /// The trees are stored ones, of one kind and order unless one is empty.
    pub fn new(old: Tree<'t>, new: Tree<'t>, shares_pages: bool) -> Diff<'t> {
        debug_assert!(old.dirty_pages.is_empty() && new.dirty_pages.is_empty());
        debug_assert!(old.shape.multi == new.shape.multi || old.len() == 0 || new.len() == 0);
        Diff { orders: new.orders, old: Side::new(old), new: Side::new(new), shares_pages }
    }

    /// The branches and leaves that have been opened.
    #[cfg(feature = "unstable")]
    pub fn pages_read(&self) -> u64 {
        self.old.pages_read + self.new.pages_read
    }

    /// Leaves nothing to read.
    pub fn end(&mut self) {
        for side in [&mut self.old, &mut self.new] {
            (side.is_root_left, side.leaf) = (false, Leaf::empty());
            side.branches.clear();
        }
    }

    pub fn next(&mut self) -> Result<Option<Difference<'t>>> {
        loop {
            match (self.old.front()?, self.new.front()?) {
                (Front::Subtree { link: old, level }, Front::Subtree { link: new, level: new_level }) => {
                    if self.shares_pages && old == new {
                        self.old.pass_subtree();
                        self.new.pass_subtree();
                    } else if level > new_level {
                        self.old.open(old, level)?;
                    } else {
                        // The old side follows once it is the higher one, or faces an entry.
                        self.new.open(new, new_level)?;
                    }
                }
                (Front::Subtree { link, level }, _) => self.old.open(link, level)?,
                (_, Front::Subtree { link, level }) => self.new.open(link, level)?,
                (Front::Entry(old), Front::Entry(new)) => {
                    if let Some(difference) = self.compare(old, new)? {
                        return Ok(Some(difference));
                    }
                }
                (Front::Entry(old), Front::End) => return Ok(Some(Difference::Removed(self.old.take(old)?))),
                (Front::End, Front::Entry(new)) => return Ok(Some(Difference::Added(self.new.take(new)?))),
                (Front::End, Front::End) => return Ok(None),
            }
        }
    }

    /// Takes the lower of two entries, or both if they have the same place in the order.
    fn compare(&mut self, old: Cell<'t>, new: Cell<'t>) -> Result<Option<Difference<'t>>> {
        let mut ordering = old_first(self.orders.keys, old.key, new.key);
        if ordering.is_eq() && self.new.tree.shape.multi {
            ordering = old_first(self.orders.values, old.payload, new.payload);
        }
        // The payload of a marked cell is the link to an overflow value.
        let is_same =
            old.marked == new.marked && old.payload == new.payload && (self.shares_pages || !old.marked);
        Ok(match ordering {
            Ordering::Less => Some(Difference::Removed(self.old.take(old)?)),
            Ordering::Greater => Some(Difference::Added(self.new.take(new)?)),
            Ordering::Equal if is_same => {
                self.old.place += 1;
                self.new.place += 1;
                None
            }
            Ordering::Equal => {
                let ((key, old), (_, new)) = (self.old.take(old)?, self.new.take(new)?);
                (old != new).then_some(Difference::Changed { key, old, new })
            }
        })
    }
}

/// Bytes that differ but that a custom order deems equal were removed and then added.
fn old_first(order: Comparator, old: &[u8], new: &[u8]) -> Ordering {
    if old == new { Ordering::Equal } else { order.compare(old, new).then(Ordering::Less) }
}

impl<'t> Side<'t> {
    fn new(tree: Tree<'t>) -> Side<'t> {
        Side {
            tree,
            is_root_left: tree.depth > 0,
            branches: Vec::new(),
            leaf: Leaf::empty(),
            leaf_page: PageNo::default(),
            index: 0,
            place: 0,
            pages_read: 0,
        }
    }

    fn front(&mut self) -> Result<Front<'t>> {
        while self.index < self.leaf.len() {
            let damage = || malformed(self.leaf_page);
            let cell = self.leaf.cell(self.index).ok_or_else(damage)?;
            if self.tree.shape.multi {
                let block = cell.duplicates().ok_or_else(damage)?;
                if self.place < block.len() {
                    let payload = block.get(self.place).ok_or_else(damage)?;
                    return Ok(Front::Entry(Cell { key: cell.key, payload, marked: false }));
                }
            } else if self.place == 0 {
                return Ok(Front::Entry(cell));
            }
            (self.index, self.place) = (self.index + 1, 0);
        }
        while let Some((branch, child)) = self.branches.last() {
            match branch.link(*child) {
                Some(link) => {
                    return Ok(Front::Subtree { link, level: self.tree.depth() - 1 - self.branches.len() });
                }
                None => self.branches.pop(),
            };
        }
        Ok(match self.is_root_left {
            true => Front::Subtree { link: self.tree.root, level: self.tree.depth() - 1 },
            false => Front::End,
        })
    }

    fn pass_subtree(&mut self) {
        match self.branches.last_mut() {
            Some((_, child)) => *child += 1,
            None => self.is_root_left = false,
        }
    }

    /// Enters the subtree at the front.
    fn open(&mut self, link: Link, level: usize) -> Result<()> {
        self.tree.pages.begin_access()?;
        self.pages_read += 1;
        if self.pages_read > self.tree.pages.end().0 {
            return Err(Error::damaged(link.page().0, "it is linked more than once"));
        }
        self.pass_subtree();
        if level == 0 {
            (self.leaf, self.leaf_page, self.index, self.place) = (self.tree.leaf(&link)?, link.page(), 0, 0);
        } else {
            self.branches.push((self.tree.branch(&link, level)?, 0));
        }
        Ok(())
    }

    /// Passes the entry at the front, and reads its value.
    fn take(&mut self, cell: Cell<'t>) -> Result<Pair<'t>> {
        self.place += 1;
        Ok((cell.key, self.tree.value_of(cell, self.leaf_page)?))
    }
}
