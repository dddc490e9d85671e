//! A write transaction: opening, creating, renaming and removing its tables, and the transactions nested in it.

use std::sync::Arc;

use super::catalog::{self, check_name};
use super::open_table::{Listing, OpenTable};
use super::shared::Shared;
use super::state::{Savepoint, Unshared, WriterState};
use super::{Editor, Found, Name, Wanted, WriterCache, table_closing};
use crate::error::{Error, ErrorKind, Field, Result};
use crate::page::{CommitId, Layout, Meta, TableRecord};
use crate::store::{Connection, Durability, WriteGuard};
use crate::tree::Tree;
use crate::wal::{Room, Worth};

/// The most transactions that can be open inside one.
pub const MAX_NESTING: usize = 1 << 20;

/// A writer state keeps the memory of its deepest nesting. After a deeper one than this, the state is dropped and not cached.
const KEPT_NESTING: usize = 64;

/// A write transaction. Its parts are boxed, since it is moved several times as it begins and ends.
pub struct Writer {
    pub(super) own: Box<Unshared>,
    cache: Arc<WriterCache>,
    pub(super) shared: Shared,
    may_close_tables: bool,
}

impl Writer {
    /// Begins a replay on `base`, which need not be the head.
    pub(super) fn at(guard: WriteGuard, base: Meta) -> Result<Writer> {
        let cache = WriterCache::new(guard.connection().clone());
        let state = cache.state_at(&guard, base)?;
        Ok(Writer::new(cache, state, Room::new(Worth::NONE), guard))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn new(cache: Arc<WriterCache>, state: WriterState, room: Room, guard: WriteGuard) -> Writer {
        let WriterState { mut own, space, pages } = state;
        own.durability = guard.config().durability;
        let shared = Shared::new(own.base.id.next(), pages, space, room, guard);
        Writer { own, cache, shared, may_close_tables: false }
    }

    /// Ends a transaction that has become the tip, and leaves its state in the writer cache.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn keep_for_next(self) -> WriteGuard {
        let Writer { own, cache, shared, .. } = self;
        let (space, pages, guard) = shared.into_parts();
        let state = WriterState { own, space, pages };
        if state.own.savepoints.capacity() <= KEPT_NESTING {
            cache.keep_state(state, &guard)
        } else {
            drop(state)
        }
        guard
    }

    /// Ends a transaction, and keeps only the writer lock.
    pub(super) fn into_guard(self) -> WriteGuard {
        self.shared.guard
    }

    pub fn id(&self) -> CommitId {
        self.shared.id
    }

    pub fn connection(&self) -> &Arc<Connection> {
        self.shared.guard.connection()
    }

    pub fn set_durability(&mut self, durability: Durability) {
        self.own.durability = durability;
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn resources(&self) -> &crate::tree::WriteResources {
        self.connection().resources()
    }

    pub fn quota(&self) -> Option<u64> {
        self.connection().resources().quota.limit()
    }

    pub fn set_quota(&mut self, quota: Option<u64>) -> Result<()> {
        self.shared.check().map(|()| self.connection().resources().quota.set_limit(quota))
    }

    /// Returns the catalog. Its names are current, but the records of open tables may be outdated.
    pub fn catalog(&self) -> Result<Tree<'_>> {
        self.shared.check().map(|()| self.own.catalog.view())
    }

    #[inline]
    pub fn find(&self, name: Name<'_>) -> Result<Found<'_>> {
        self.shared.check()?;
        let Some(name) = name else { return Ok(self.own.tables.get(0).found()) };
        match self.own.tables.number_of(name) {
            Some(number) => Ok(self.own.tables.get(number).found()),
            None => catalog::find(self.own.catalog.view(), &self.shared.pages, name)?
                .ok_or_else(|| ErrorKind::TableNotFound.into()),
        }
    }

    /// Flushes all tables if their dirty pages are over the budget.
    #[inline]
    pub fn prepare(&mut self) -> Result<()> {
        self.shared.check()?;
        let mut all = self.own.tables.all();
        let is_due = all.is_over_budget(&self.shared) && self.shared.flushes_unasked;
        if is_due { all.flush(None, &self.shared) } else { Ok(()) }
    }

    /// Sets whether changes and nested transactions begin with an early flush when one is due.
    #[cfg(feature = "unstable")]
    #[inline]
    pub fn set_flushes_unasked(&mut self, flushes_unasked: bool) {
        self.shared.flushes_unasked = flushes_unasked;
    }

    #[cfg(feature = "unstable")]
    pub fn is_flush_due(&mut self) -> bool {
        self.own.tables.all().is_over_budget(&self.shared)
    }

    /// Flushes all tables.
    #[cfg(feature = "unstable")]
    pub fn flush(&mut self) -> Result<()> {
        self.shared.check()?;
        self.own.tables.all().flush(None, &self.shared)
    }

    /// Makes the running transaction refuse all but an abort.
    #[cfg(feature = "unstable")]
    pub fn poison(&mut self) {
        let _: Result<()> = self.shared.change(|| Err(ErrorKind::TxnPoisoned.into()));
    }

    #[inline]
    fn open(&mut self, name: Name<'_>, create: Option<&Layout>) -> Result<usize> {
        self.prepare()?;
        let Some(name) = name else { return Ok(0) };
        match self.own.tables.number_of(name) {
            Some(index) => Ok(index),
            None => self.open_another(name, create),
        }
    }

    /// Lets the transaction close tables. The caller must keep no table's number from one call to the next.
    #[inline]
    pub fn allow_closing_tables(&mut self) {
        self.may_close_tables = true;
    }

    #[inline]
    pub(super) fn close_tables_if_due(&mut self) -> Result<()> {
        if self.may_close_tables {
            table_closing::close_if_due(&mut self.own, &mut self.shared)
        } else {
            Ok(())
        }
    }

    fn open_another(&mut self, name: &[u8], create: Option<&Layout>) -> Result<usize> {
        self.close_tables_if_due()?;
        let table = OpenTable::open(&self.shared, &mut self.own.catalog, name, create)?;
        let number = self.own.tables.add(table);
        self.own.tables.count_in(self.shared.guard.resources());
        Ok(number)
    }

    /// Opens a table for changing, and creates it if need be.
    #[inline]
    pub fn edit(&mut self, name: Name<'_>, wanted: &Wanted) -> Result<Editor<'_>> {
        let opened = self.open(name, Some(&wanted.layout));
        let editor = opened.and_then(|number| {
            let (table, others) = self.own.tables.lend(number);
            Editor::new(table, Some(others), &self.shared, wanted)
        });
        editor.map_err(|error| error.in_table(name).at(self.shared.connection().path()))
    }

    /// Like `edit`, but returns a number that finds the table again until a nested transaction aborts.
    #[cfg(feature = "unstable")]
    pub fn number(&mut self, name: Name<'_>, wanted: &Wanted) -> Result<usize> {
        self.edit(name, wanted)?;
        // Calling `open` again could flush a second time, and the caller allows for only one flush.
        Ok(name.map_or(0, |name| self.own.tables.number_of(name).expect("it has just been opened")))
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn edit_numbered(&mut self, number: usize) -> Editor<'_> {
        let (table, others) = self.own.tables.lend(number);
        Editor::resume(table, others, &self.shared)
    }

    /// [`Editor::try_push`] without an editor. It adds no dirty page, so it needs no flush first.
    #[cfg(feature = "unstable")]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_push_numbered(
        &mut self,
        number: usize,
        position: Option<&mut crate::tree::Position>,
        key: &[u8],
        value: &[u8],
    ) -> Option<()> {
        self.shared.check().ok()?;
        let table = self.own.tables.already_lent(number)?;
        let depth = table.tree().record().depth;
        let path = table.try_push(&self.shared, key, value)?;
        if let Some(position) = position {
            position.go_to(path, depth);
        }
        Some(())
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn read_numbered(&self, number: usize) -> Result<Tree<'_>> {
        self.shared.check().map(|()| self.own.tables.get(number).tree().view())
    }

    pub(super) fn open_existing(&mut self, name: &[u8]) -> Result<Option<usize>> {
        match self.open(Some(name), None) {
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn remove_table(&mut self, name: &[u8]) -> Result<bool> {
        let Some(index) = self.open_existing(name)? else { return Ok(false) };
        let (table, _) = self.own.tables.lend(index);
        table.changed_entries += table.tree().record().entries();
        table.change(&self.shared, |tree| tree.clear().and_then(|()| self.own.catalog.remove(name)))?;
        self.own.tables.relist(index, Listing::Removed);
        Ok(true)
    }

    pub fn rename_table(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        check_name(to)?;
        let index = self.open(Some(from), None)?;
        if self.own.catalog.view().contains(to)? {
            return Err(Error::from(ErrorKind::TableExists).in_table(Some(to)));
        }
        let layout = catalog::storable(to, &self.own.tables.get(index).status.layout);
        let placeholder = TableRecord::empty(layout).to_bytes();
        self.shared
            .change(|| self.own.catalog.put(to, &placeholder).and_then(|()| self.own.catalog.remove(from)))?;
        self.own.tables.relist(index, Listing::Named(to.into()));
        self.own.tables.lend(index).0.relabel(layout);
        Ok(())
    }

    /// The number of nested transactions that are open.
    #[inline]
    pub fn depth(&self) -> usize {
        self.own.savepoints.len()
    }

    pub fn begin_nested(&mut self) -> Result<()> {
        self.nest(self.shared.flushes_unasked)
    }

    /// Begins without an early flush, whose failure would poison the parent. The child must flush its own dirty pages before it
    /// commits if they are many, or a series of such children would outgrow the budget.
    pub fn begin_nested_unflushed(&mut self) -> Result<()> {
        self.nest(false)
    }

    fn nest(&mut self, may_flush: bool) -> Result<()> {
        Error::check_size(Field::Nesting, self.depth() + 1, MAX_NESTING)?;
        self.shared.check()?;
        self.close_tables_if_due()?;
        let mut all = self.own.tables.all();
        if may_flush && all.is_too_full_to_nest(&self.shared) {
            all.flush(None, &self.shared)?;
        }
        let (resources, space) = (self.shared.guard.resources(), self.shared.space.get_mut());
        let used_pages = resources.quota.used_pages().wrapping_sub(space.own_pages());
        let (quota, snapshot_changes) = (resources.quota.limit(), self.own.snapshot_changes.len());
        self.own.savepoints.push(Savepoint { used_pages, quota, snapshot_changes });
        self.own.tables.begin_nested(resources.budget.dirty_bytes());
        self.own.catalog.begin_nested();
        space.begin_nested();
        Ok(())
    }

    /// Aborts the nested transaction instead if it is poisoned.
    pub fn commit_nested(&mut self) -> Result<()> {
        self.shared.check().inspect_err(|_| self.abort_nested())?;
        self.own.savepoints.pop().expect("a nested transaction is open");
        self.own.tables.commit_nested();
        self.own.catalog.commit_nested();
        self.shared.space.get_mut().commit_nested();
        Ok(())
    }

    pub fn abort_nested(&mut self) {
        let Some(savepoint) = self.own.savepoints.pop().filter(|_| !self.connection().is_inherited()) else {
            return;
        };
        self.own.tables.abort_nested();
        self.own.catalog.abort_nested();
        self.own.snapshot_changes.truncate(savepoint.snapshot_changes);
        self.shared.abort_nested();
        let (resources, space) = (self.shared.guard.resources(), self.shared.space.get_mut());
        self.own.tables.count_in(resources);
        resources.quota.set_used_pages(savepoint.used_pages.wrapping_add(space.own_pages()));
        resources.quota.set_limit(savepoint.quota);
    }
}

/// For a caller that keeps the numbers of tables between calls, and so must choose when they are closed.
#[cfg(feature = "unstable")]
impl Writer {
    /// Makes room to open one more table, or fails with an `OutOfMemory` I/O error.
    pub fn reserve_table(&mut self) -> Result<()> {
        Ok(self.own.tables.try_reserve()?)
    }

    /// Whether so many tables are open that some could be closed.
    pub fn has_closable_tables(&mut self) -> bool {
        self.own.tables.closable_bytes() > 0
    }

    /// Closes tables if they take too much of the budget. Returns `true` if it did, and their numbers are void.
    pub fn close_idle_tables(&mut self) -> Result<bool> {
        let had_closable = self.has_closable_tables();
        table_closing::close_if_due(&mut self.own, &mut self.shared)?;
        Ok(had_closable && !self.has_closable_tables())
    }
}
