//! A table that a write transaction has opened. Its tree changes only through this file.

use std::sync::Arc;

use super::catalog;
use super::lookup::{Found, Name};
use super::output::Output;
use super::shared::Shared;
use super::split_share::Share;
use crate::error::{ErrorKind, Result};
use crate::page::{Layout, TableRecord};
use crate::tree::{Orders, Pages, Path, Point, TreeMut, Value};
use crate::wal::{Change, Mark, RedoBuffer, TableChanges};

/// Under which name a table is listed.
#[derive(Clone)]
pub enum Listing {
    Main,
    Named(Arc<[u8]>),
    Removed,
}

/// The part of an open table that is not its tree.
#[derive(Clone)]
pub struct Status {
    pub listing: Listing,
    pub layout: Layout,
    pub changed: bool,
}

/// The catalog's record of an open table is outdated until the commit.
pub struct OpenTable {
    pub status: Status,
    tree: TreeMut,
    pub redo_buffer: RedoBuffer,
    /// How many entries the transaction has stored or removed.
    pub changed_entries: u64,
    /// The last entry went to the very end, so the next one is tried there first.
    pub ascending: bool,
    /// Whether the table is among those that an early flush visits.
    pub may_have_dirty_pages: bool,
    pub share: Share,
    /// The bytes of dirty pages that belong to enclosing transactions, or that the last early flush had to leave.
    unflushable: u64,
    /// For each nested transaction that may have changed the table: its depth, and what its abort restores.
    saved: Vec<(usize, Status, Mark, u64)>,
}

impl OpenTable {
    pub fn new(status: Status, tree: TreeMut) -> OpenTable {
        let mut redo_buffer = RedoBuffer::default();
        if status.changed {
            // The table has just been created, which a WAL record cannot express.
            redo_buffer.note_gap();
        }
        OpenTable {
            status,
            tree,
            redo_buffer,
            changed_entries: 0,
            ascending: true,
            may_have_dirty_pages: false,
            share: Share::default(),
            unflushable: 0,
            saved: Vec::new(),
        }
    }

    /// Opens a named table. If there is none, it is created with the layout `create`, if that is given.
    pub fn open(
        shared: &Shared,
        catalog: &mut TreeMut,
        name: &[u8],
        create: Option<&Layout>,
    ) -> Result<OpenTable> {
        let (record, changed) = match (catalog::find(catalog.view(), &shared.pages, name)?, create) {
            (Some(found), _) => (found.record, false),
            (None, Some(layout)) => {
                let (record, mut path) =
                    (TableRecord::empty(catalog::storable(name, layout)), Path::default());
                let (hit, bytes) = (catalog.view().seek(&mut path, Point::before(name))?, record.to_bytes());
                catalog.check_quota(&path, hit, name, Value::Bytes(&bytes))?;
                shared.change(|| catalog.put_at(&mut path, hit, name, Value::Bytes(&bytes)))?;
                (record, true)
            }
            (None, None) => return Err(ErrorKind::TableNotFound.into()),
        };
        let (resources, shape) = (shared.guard.resources().clone(), record.layout.shape());
        let status = Status { listing: Listing::Named(name.into()), layout: record.layout, changed };
        Ok(OpenTable::new(
            status,
            TreeMut::new(Pages::clone(&shared.pages), resources, record.tree, shape, shared.id),
        ))
    }

    #[inline]
    pub fn name(&self) -> Name<'_> {
        if let Listing::Named(name) = &self.status.listing { Some(name) } else { None }
    }

    #[inline]
    pub fn record(&self) -> TableRecord {
        TableRecord { tree: *self.tree.record(), layout: self.status.layout }
    }

    #[inline]
    pub fn found(&self) -> Found<'_> {
        Found { name: self.name(), record: self.record(), tree: self.tree.view() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn tree(&self) -> &TreeMut {
        &self.tree
    }

    /// Runs a change that no WAL record can express, so the commit will have none. See [`Shared::change`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn change<'t, T>(
        &'t mut self,
        shared: &Shared,
        change: impl FnOnce(&'t mut TreeMut) -> Result<T>,
    ) -> Result<T> {
        self.redo_buffer.note_gap();
        self.change_as_noted(shared, change)
    }

    /// Notes a change that is about to be made, for the WAL record. `describe` runs only if the commit can still be logged.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn note<'c>(
        &mut self,
        shared: &Shared,
        describe: impl FnOnce(&TreeMut) -> Result<Change<'c>>,
    ) -> Result<()> {
        if shared.room.is_left() {
            self.redo_buffer.note(&shared.room, &self.tree, describe(&self.tree)?);
        }
        Ok(())
    }

    /// Whether a replay could not find the place of a key, since it has no comparators.
    #[inline]
    pub fn is_logged_by_rank(&self) -> bool {
        let orders = self.tree.view().orders();
        orders.keys.is_custom() || orders.values.is_custom() || has_custom_order(&self.status.layout)
    }

    /// Notes that the value of a key will be filled in place.
    pub fn note_filled(&mut self, shared: &Shared, key: &[u8]) {
        self.redo_buffer.note_filled(&shared.room, &self.tree, key);
    }

    /// Returns all that the transaction did to the table, if a WAL record can express it.
    pub fn changes(&mut self, shared: &Shared) -> Result<Option<TableChanges<'_>>> {
        let name = if let Listing::Named(name) = &self.status.listing { Some(&**name) } else { None };
        let changes =
            self.redo_buffer.finish(&shared.room, &self.tree, has_custom_order(&self.status.layout))?;
        Ok(changes.map(|changes| TableChanges { name, entries: self.tree.record().entries(), changes }))
    }

    /// Runs a change that has been [noted](Self::note). If it fails, the abort that follows takes the note back.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn change_as_noted<'t, T>(
        &'t mut self,
        shared: &Shared,
        change: impl FnOnce(&'t mut TreeMut) -> Result<T>,
    ) -> Result<T> {
        debug_assert!(self.may_have_dirty_pages);
        self.status.changed = true;
        shared.change(|| change(&mut self.tree))
    }

    /// Appends an entry to the last leaf, if that is dirty and has room. Otherwise it returns `None`, and has done nothing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_push(&mut self, shared: &Shared, key: &[u8], value: &[u8]) -> Option<&Path> {
        self.ascending.then(|| self.tree.try_push(key, value))??;
        debug_assert!(self.status.changed, "the entry went to a dirty page");
        self.changed_entries += 1;
        if shared.room.is_left() {
            let change = match has_custom_order(&self.status.layout) {
                true => Change::Insert { rank: self.tree.record().entries() - 1, key, value },
                false => Change::Put { key, value },
            };
            self.redo_buffer.note(&shared.room, &self.tree, change);
        }
        self.tree.tail()
    }

    /// Lends the tree outside [`Shared::change`]. A commit needs no poison, since its failure ends the transaction.
    #[inline]
    pub fn tree_to_commit(&mut self) -> &mut TreeMut {
        debug_assert!(self.saved.is_empty() && self.status.changed);
        &mut self.tree
    }

    #[inline]
    pub fn set_orders(&mut self, orders: Orders) {
        self.tree.set_orders(orders);
    }

    #[inline]
    pub fn update_pages(&mut self, pages: &Pages) {
        self.tree.update_pages(pages);
    }

    /// Changes the layout. The table's pages must read the same under the new one.
    pub fn relabel(&mut self, layout: Layout) {
        (self.status.layout, self.status.changed) = (layout, true);
        self.redo_buffer.note_gap();
        self.tree.set_shape(layout.shape());
    }

    /// The bytes of dirty pages that a flush would store.
    pub fn flushable_bytes(&self) -> u64 {
        self.tree.dirty_bytes().saturating_sub(self.unflushable)
    }

    /// Writes the table's dirty pages to the file before the commit. The running transaction has been lent the table.
    pub fn flush(&mut self, shared: &Shared) -> Result<()> {
        shared
            .change(|| Output::new(&shared.guard, &mut shared.space.lock())?.flush_early(&mut self.tree))?;
        self.unflushable = self.tree.dirty_bytes();
        Ok(())
    }

    /// Leaves in the catalog all that the commit needs of a table that has been flushed.
    pub fn close_into(&mut self, catalog: &mut TreeMut) -> Result<()> {
        debug_assert_eq!(self.tree.dirty_bytes(), 0);
        catalog.inherit_retired(&mut self.tree);
        match self.name().filter(|_| self.status.changed) {
            Some(name) => catalog.put(name, &self.record().to_bytes()).map(drop),
            None => Ok(()),
        }
    }

    /// Keeps the table open for the next transaction, after this one has committed.
    #[inline]
    pub fn reset_after_commit(&mut self) {
        debug_assert!(self.tree.dirty_bytes() == 0 && !self.tree.has_retired());
        (self.status.changed, self.may_have_dirty_pages, self.unflushable) = (false, false, 0);
        self.changed_entries = 0;
        self.redo_buffer.clear();
        self.tree.reset_after_commit();
    }

    /// The depth of the innermost transaction that has been lent the table.
    #[inline]
    pub fn depth(&self) -> usize {
        self.saved.last().map_or(0, |(depth, ..)| *depth)
    }

    pub fn begin_nested(&mut self, depth: usize) {
        debug_assert!(depth > self.depth());
        self.saved.push((depth, self.status.clone(), self.redo_buffer.mark(), self.changed_entries));
        self.tree.begin_nested();
        self.unflushable = self.tree.dirty_bytes();
    }

    /// Hands the changes to the parent. Returns `true` if the parent is nested too, and had not been lent the table.
    pub fn commit_nested(&mut self) -> bool {
        let (depth, status, mark, changed_entries) =
            self.saved.pop().expect("a nested transaction has been lent the table");
        let is_new_to_parent = self.depth() < depth - 1;
        if is_new_to_parent {
            self.saved.push((depth - 1, status, mark, changed_entries));
        } else {
            self.tree.commit_nested();
            self.unflushable = 0;
        }
        is_new_to_parent
    }

    pub fn abort_nested(&mut self) {
        let mark;
        (_, self.status, mark, self.changed_entries) =
            self.saved.pop().expect("a nested transaction has been lent the table");
        self.redo_buffer.cut_back(mark);
        self.tree.abort_nested();
        self.unflushable = 0;
    }
}

fn has_custom_order(layout: &Layout) -> bool {
    layout.custom_key_order.is_set() || layout.custom_value_order.is_set()
}
