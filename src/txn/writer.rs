//! The state of a write transaction and of those nested in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::catalog::{self, check_name};
use super::claims::Chain;
use super::output::Output;
use super::table::{Listing, OpenTable, Status};
use super::tables::Tables;
use super::workspace::Workspace;
use super::{Desk, Editor, Found, Name, Wanted};
use crate::error::{Error, ErrorKind, Field, Result};
use crate::page::{CommitId, Layout, Meta, TableRecord};
use crate::space::Space;
use crate::store::{Durability, Store, Turn, Wait};
use crate::tree::{Pages, Tree, TreeMut};

/// The most transactions that can be open inside one.
pub const MAX_NESTING: usize = 1 << 20;

/// What the tables of a transaction share, perhaps across threads.
pub struct Shared {
    pub(super) id: CommitId,
    /// Those of the commit that the transaction began at.
    pub(super) pages: Pages,
    pub(super) space: Mutex<Box<Space>>,
    poisoned: AtomicBool,
    /// Last, so that all drafts are gone when the next writer starts.
    pub(super) turn: Turn,
}

impl Shared {
    #[inline]
    pub(super) fn store(&self) -> &Store {
        &self.turn
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.pages.check_process()?;
        if self.poisoned.load(Relaxed) { Err(ErrorKind::TxnPoisoned.into()) } else { Ok(()) }
    }

    /// Runs a change. If it panics, or fails for any reason but the quota, it poisons the transaction.
    #[inline]
    pub(super) fn change<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Poison<'s>(&'s AtomicBool);
        impl Drop for Poison<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let poison = Poison(&self.poisoned);
        let result = change();
        if result.as_ref().err().is_none_or(|error| matches!(error.kind(), ErrorKind::QuotaExceeded { .. })) {
            std::mem::forget(poison);
        }
        result
    }

    pub(super) fn flush(&self, tree: &mut TreeMut) -> Result<()> {
        self.change(|| Output::new(&self.turn, &mut self.space.lock()).flush_early(tree))
    }

    fn open_tree(&self, record: &TableRecord) -> TreeMut {
        TreeMut::new(
            self.pages.clone(),
            self.store().ledger().clone(),
            record.tree,
            record.layout.shape(),
            self.id,
        )
    }

    /// Opens a named table, or creates it if there is a layout to do so with.
    pub(super) fn open_table(
        &self,
        catalog: &mut TreeMut,
        name: &[u8],
        create: Option<&Layout>,
    ) -> Result<OpenTable> {
        let (record, changed) = match (catalog::find(catalog.view(), &self.pages, name)?, create) {
            (Some(found), _) => (found.record, false),
            (None, Some(layout)) => {
                let record = TableRecord::empty(*layout);
                self.change(|| catalog.put(name, &record.to_bytes()))?;
                (record, true)
            }
            (None, None) => return Err(ErrorKind::TableNotFound.into()),
        };
        let status = Status { listing: Listing::Named(name.into()), layout: record.layout, changed };
        Ok(OpenTable::new(status, self.open_tree(&record)))
    }
}

struct Savepoint {
    tables: usize,
    used_pages: u64,
    quota: Option<u64>,
}

pub struct Writer {
    pub(super) base: Box<Meta>,
    pub(super) durability: Durability,
    pub(super) tables: Tables,
    /// Tables that a split opened. They join `tables` at the next change.
    pub(super) chain: Chain,
    pub(super) catalog: Box<TreeMut>,
    savepoints: Vec<Savepoint>,
    desk: Arc<Desk>,
    pub(super) shared: Shared,
}

impl Writer {
    /// Gives `None` if the wait for the writer lock ran out.
    pub fn begin(desk: &Arc<Desk>, wait: Wait) -> Result<Option<Writer>> {
        let Some(mut turn) = Turn::take(&desk.store, wait)? else { return Ok(None) };
        let (Workspace { base, tables, catalog, space }, pages) = desk.take_workspace(&mut turn)?;
        let (id, space, poisoned) = (base.id.next(), Mutex::new(space), AtomicBool::new(false));
        Ok(Some(Writer {
            base,
            durability: turn.config().durability,
            tables,
            chain: Chain::default(),
            catalog,
            savepoints: Vec::new(),
            desk: desk.clone(),
            shared: Shared { id, pages, space, poisoned, turn },
        }))
    }

    /// Ends a transaction that has become the head.
    pub(super) fn hand_on(self) {
        let Writer { base, tables, catalog, desk, shared: Shared { space, turn, .. }, .. } = self;
        desk.keep_workspace(Workspace { base, tables, catalog, space: space.into_inner() });
        drop(turn);
    }

    /// Ends a transaction, and keeps only its turn.
    pub(super) fn into_turn(self) -> Turn {
        self.shared.turn
    }

    pub fn id(&self) -> CommitId {
        self.shared.id
    }

    pub fn store(&self) -> &Arc<Store> {
        self.shared.turn.store()
    }

    pub fn set_durability(&mut self, durability: Durability) {
        self.durability = durability;
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn ledger(&self) -> &crate::tree::Ledger {
        self.store().ledger()
    }

    pub fn quota(&self) -> Option<u64> {
        self.store().ledger().quota()
    }

    pub fn set_quota(&mut self, quota: Option<u64>) -> Result<()> {
        self.shared.check().map(|()| self.store().ledger().set_quota(quota))
    }

    /// Its keys are current. Its values may not be.
    pub fn catalog(&self) -> Result<Tree<'_>> {
        self.shared.check().map(|()| self.catalog.view())
    }

    #[inline]
    pub fn find(&self, name: Name<'_>) -> Result<Found<'_>> {
        self.shared.check()?;
        let Some(name) = name else { return Ok(self.tables[0].found()) };
        let listed = self.tables.number_of(name).map(|index| &self.tables[index]);
        match listed.or_else(|| self.chain.iter().find(|table| table.name() == Some(name))) {
            Some(table) => Ok(table.found()),
            None => catalog::find(self.catalog.view(), &self.shared.pages, name)?
                .ok_or_else(|| ErrorKind::TableNotFound.into()),
        }
    }

    #[inline]
    pub(super) fn gather(&mut self) {
        while let Some(table) = self.chain.pop() {
            self.tables.add(table);
        }
    }

    /// Comes before every change. Flushes all tables if drafts take more than `1 / share` of the budget.
    #[inline]
    pub fn prepare(&mut self, share: u64) -> Result<()> {
        self.shared.check()?;
        self.gather();
        let ledger = self.shared.store().ledger();
        if ledger.draft_bytes() > ledger.budget() / share {
            for table in self.tables.iter_mut() {
                Editor::flush(table, &self.shared)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self, name: Name<'_>, create: Option<&Layout>) -> Result<usize> {
        self.prepare(1)?;
        let Some(name) = name else { return Ok(0) };
        match self.tables.number_of(name) {
            Some(index) => Ok(index),
            None => {
                self.shared.open_table(&mut self.catalog, name, create).map(|table| self.tables.add(table))
            }
        }
    }

    /// Opens a table for changing, and creates it if need be.
    #[inline]
    pub fn edit(&mut self, name: Name<'_>, wanted: &Wanted) -> Result<Editor<'_>> {
        let opened = self.open(name, Some(&wanted.layout));
        let editor = opened.and_then(|index| Editor::new(&mut self.tables[index], &self.shared, wanted));
        editor.map_err(|error| error.in_table(name).at(self.shared.store().path()))
    }

    /// Like `edit`, but gives a number that finds the table again until a nested transaction aborts.
    #[cfg(feature = "unstable")]
    pub fn number(&mut self, name: Name<'_>, wanted: &Wanted) -> Result<usize> {
        self.edit(name, wanted)?;
        self.open(name, None)
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn edit_numbered(&mut self, number: usize) -> Editor<'_> {
        Editor::resume(&mut self.tables[number], &self.shared)
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn read_numbered(&self, number: usize) -> Result<Tree<'_>> {
        self.shared.check().map(|()| self.tables[number].tree.view())
    }

    fn open_existing(&mut self, name: &[u8]) -> Result<Option<usize>> {
        match self.open(Some(name), None) {
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn remove_table(&mut self, name: &[u8]) -> Result<bool> {
        let Some(index) = self.open_existing(name)? else { return Ok(false) };
        let table = &mut self.tables[index];
        self.shared.change(|| table.tree.clear().and_then(|()| self.catalog.remove(name)))?;
        self.tables.relist(index, Listing::Removed);
        Ok(true)
    }

    pub fn rename_table(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        check_name(to)?;
        let index = self.open(Some(from), None)?;
        if self.catalog.view().contains(to)? {
            return Err(Error::from(ErrorKind::TableExists).in_table(Some(to)));
        }
        let placeholder = TableRecord::empty(self.tables[index].status.layout).to_bytes();
        self.shared.change(|| self.catalog.put(to, &placeholder).and_then(|()| self.catalog.remove(from)))?;
        self.tables.relist(index, Listing::Named(to.into()));
        Ok(())
    }

    /// The number of nested transactions that are open.
    #[inline]
    pub fn depth(&self) -> usize {
        self.savepoints.len()
    }

    pub fn begin_nested(&mut self) -> Result<()> {
        Error::check_size(Field::Nesting, self.depth() + 1, MAX_NESTING)?;
        // The child cannot flush its parent's drafts, so it is left at least half of the budget.
        self.prepare(2)?;
        let ledger = self.shared.store().ledger();
        self.savepoints.push(Savepoint {
            tables: self.tables.len(),
            used_pages: ledger.used_pages(),
            quota: ledger.quota(),
        });
        self.tables.iter_mut().for_each(OpenTable::begin_nested);
        self.catalog.begin_nested();
        self.shared.space.get_mut().begin_nested();
        Ok(())
    }

    /// Aborts the nested transaction instead if it is poisoned.
    pub fn commit_nested(&mut self) -> Result<()> {
        self.shared.check().inspect_err(|_| self.abort_nested())?;
        self.gather();
        self.savepoints.pop();
        self.tables.iter_mut().for_each(OpenTable::commit_nested);
        self.catalog.commit_nested();
        self.shared.space.get_mut().commit_nested();
        Ok(())
    }

    pub fn abort_nested(&mut self) {
        let Some(savepoint) = self.savepoints.pop().filter(|_| !self.store().is_inherited()) else { return };
        self.gather();
        self.tables.abort_nested(savepoint.tables);
        self.catalog.abort_nested();
        let space = self.shared.space.get_mut();
        space.abort_nested();
        // The freelist tree is not rolled back, so a failure inside it is the parent's too.
        *self.shared.poisoned.get_mut() = space.is_broken();
        self.shared.store().ledger().set_used_pages(savepoint.used_pages);
        self.shared.store().ledger().set_quota(savepoint.quota);
    }
}
