//! A write transaction that changes where entries lie in the file, and never what they are.
//!
//! This is all that `crate::compaction` may do to a transaction's trees and free pages. It opens tables without their
//! comparators, and writes no WAL record.

use std::sync::Arc;

use super::output::Output;
use super::shared::Shared;
use super::state::Unshared;
use super::{Wanted, Writer, WriterCache};
use crate::error::{Error, Result};
use crate::page::{Link, Meta, PageNo};
use crate::space::Extent;
use crate::store::{Durability, Plan, Upkeep, Wait};
use crate::tree::{Cursor, PageRewrite, Path, Point, Tree, TreeMut};

/// One of a database's trees. A change to a tree is recorded in trees that come later in this list.
#[derive(Clone, PartialEq, Eq)]
pub enum TreeId {
    Main,
    Table(Box<[u8]>),
    Catalog,
    Freelist,
}

/// A tree that [`Relocator::open`] has opened.
#[derive(Clone, Copy)]
pub enum OpenTree {
    /// Holds the table's number in the transaction.
    Table(usize),
    Catalog,
    Freelist,
}

pub struct Relocator {
    writer: Writer,
    has_changed: bool,
    has_released_all: bool,
}

impl Relocator {
    /// Waits for the writer lock. No page of `avoided` will be written. It reclaims up to `releases` extents.
    pub fn begin(cache: &Arc<WriterCache>, avoided: &[Extent], releases: u64) -> Result<Relocator> {
        let mut writer = loop {
            if let Some(writer) = Writer::begin(cache, Wait::Forever)? {
                break writer;
            }
        };
        let Shared { guard, space, .. } = &mut writer.shared;
        guard.resizer().ask_to_pack_low(true);
        let has_released_all = space.get_mut().begin_packing(avoided, releases, guard)?;
        Ok(Relocator { writer, has_changed: false, has_released_all })
    }

    pub fn head(&self) -> &Meta {
        &self.writer.own.base
    }

    /// Counts the free pages below `limit`, up to `most`.
    pub fn available_below(&mut self, limit: PageNo, most: u64) -> Result<u64> {
        self.writer.shared.space.get_mut().available_below(limit, most)
    }

    /// Has the commit store what was reclaimed and give back a free tail. Returns whether no reclaimable extent is left.
    pub fn release(&mut self) -> Result<bool> {
        self.has_changed |= self.writer.shared.space.get_mut().has_tidied()?;
        Ok(self.has_released_all)
    }

    /// Returns the first free extent from `from` on. Pages of the file between the database's end and `file_end` count
    /// as free.
    pub fn next_available(&mut self, from: PageNo, file_end: PageNo) -> Result<Option<Extent>> {
        let space = self.writer.shared.space.get_mut();
        let start = from.max(space.end());
        let beyond_end = (start < file_end).then(|| Extent { start, len: file_end.0 - start.0 });
        Ok(space.next_available(from)?.or(beyond_end))
    }

    /// Returns `None` for a table that no longer exists. Opening a table may flush dirty pages, which invalidates
    /// every [`Path`] and [`PageRewrite`] found before.
    pub fn open(&mut self, tree: &TreeId) -> Result<Option<OpenTree>> {
        Ok(match tree {
            TreeId::Main => Some(OpenTree::Table(0)),
            TreeId::Table(name) => self.writer.open_existing(name)?.map(OpenTree::Table),
            TreeId::Catalog => Some(OpenTree::Catalog),
            TreeId::Freelist => Some(OpenTree::Freelist),
        })
    }

    /// Opens a tree if keys can be looked up in it: the catalog, or a table that has no custom order.
    pub fn searchable(&mut self, tree: &TreeId) -> Result<Option<Tree<'_>>> {
        Ok(match self.open(tree)? {
            Some(OpenTree::Table(number)) => {
                let table = self.writer.own.tables.get(number);
                let (orders, missing) = Wanted::default().orders(&table.status.layout);
                (!missing.is_set()).then(|| table.tree().view().with_orders(orders))
            }
            Some(OpenTree::Catalog) => Some(self.writer.own.catalog.view()),
            Some(OpenTree::Freelist) | None => None,
        })
    }

    pub fn tree(&mut self, tree: OpenTree) -> &TreeMut {
        match tree {
            OpenTree::Table(number) => self.writer.own.tables.get(number).tree(),
            OpenTree::Catalog => &self.writer.own.catalog,
            OpenTree::Freelist => self.writer.shared.space.get_mut().freelist_tree(),
        }
    }

    /// Returns the next tree in the order of [`TreeId`], in which named tables come in the order of their names.
    pub fn tree_after(&self, tree: &TreeId) -> Result<Option<TreeId>> {
        let from = match tree {
            TreeId::Main => Point::before(&[]),
            TreeId::Table(name) => Point::after(name),
            TreeId::Catalog => return Ok(Some(TreeId::Freelist)),
            TreeId::Freelist => return Ok(None),
        };
        let mut names = Cursor::new(self.writer.catalog()?);
        names.seek_gap(from)?;
        names.next()?;
        match (names.key(), tree) {
            (Some(next), TreeId::Table(name)) if next <= &**name => Err(names.malformed()),
            (next, _) => Ok(Some(next.map_or(TreeId::Catalog, |name| TreeId::Table(name.into())))),
        }
    }

    /// Makes a change that [`TreeMut::find_work`] has just found in `tree`.
    pub fn rewrite_pages(&mut self, tree: OpenTree, rewrite: PageRewrite) -> Result<()> {
        let (Unshared { tables, catalog, .. }, shared) = (&mut *self.writer.own, &mut self.writer.shared);
        self.has_changed = true;
        match tree {
            OpenTree::Table(number) => {
                tables.lend(number).0.change(shared, |tree| tree.rewrite_pages(rewrite))
            }
            OpenTree::Catalog => catalog.rewrite_pages(rewrite),
            OpenTree::Freelist => shared.space.get_mut().freelist_tree().rewrite_pages(rewrite),
        }
    }

    /// Moves the overflow value at `path` to lower pages, or with `anywhere` to any free pages. Returns its new first
    /// page, or `None` if it fits nowhere lower.
    pub fn move_value(
        &mut self,
        tree: OpenTree,
        path: Path,
        old: Link,
        anywhere: bool,
    ) -> Result<Option<PageNo>> {
        let OpenTree::Table(table) = tree else {
            return Err(Error::damaged(old.page().0, "only a table may link to an overflow value"));
        };
        let (tables, shared) = (&mut self.writer.own.tables, &mut self.writer.shared);
        let (bytes, mut space) = (old.count(), shared.space.lock());
        let pages = shared.guard.page_size().pages_for(bytes);
        let target = match anywhere {
            true => Some(space.allocate(pages, &shared.guard)?),
            false => space.allocate_below(pages, old.page())?,
        };
        let Some(target) = target else { return Ok(None) };
        tables.lend(table).0.change(shared, |tree| {
            tree.set_pages(
                Output::new(&shared.guard, &mut space)?
                    .write_at(target, shared.pages.overflow_to_copy(&old)?)?,
            );
            tree.relink(path, &old, Link::stored(target, tree.birth(), bytes, true, old.checksum()))
        })?;
        self.has_changed = true;
        Ok(Some(target))
    }

    /// Cuts the file towards the head's end, unless a pin is older than that end. Returns whether more may be left to cut.
    pub fn trim(&self) -> Result<bool> {
        self.writer.shared.guard.resizer().cut_a_slice()
    }

    /// See [`WriteGuard::erase_frames`](crate::store::WriteGuard::erase_frames).
    pub fn erase_frames(&self, most: u64) -> Result<bool> {
        self.writer.shared.guard.erase_frames(most)
    }

    /// Commits without a sync, if anything was done, and returns whether it did.
    pub fn finish(self, drops_wal: bool) -> Result<bool> {
        let Relocator { mut writer, has_changed, .. } = self;
        let upkeep = if drops_wal && writer.own.base.wal.is_some() { Upkeep::Drop } else { Upkeep::Keep };
        if !writer.change_snapshot_tree()? && !has_changed && upkeep == Upkeep::Keep {
            return Ok(false);
        }
        writer.connection().check_writable()?;
        let plan = Plan::paged(Durability::Deferred, upkeep);
        writer.write_pages(plan)?;
        writer.shared.guard.commit(&mut writer.own.base, plan, &mut Vec::new()).map(|()| true)
    }
}
