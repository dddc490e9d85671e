//! The state of a read transaction. It caches each table that it has found, so a get is only the search of a tree.
//!
//! What it returns as `'static` really lasts until it is [reset](ReadState::reset). Whoever keeps such a borrow keeps
//! the [`Generation`] with it, and compares that before each use.

use std::ptr::NonNull;
use std::sync::Arc;

use mdbx_store::Txn;
use mdbx_store::raw::{Binding, Comparators, Reader, Table};

use crate::abi::{MDB_INTEGERKEY, MDB_dbi};
use crate::code::{BAD_TXN, INVALID_ARGUMENT, NOT_FOUND, Result, require};
use crate::env::{Database, EnvState};
use crate::handles::{Cache, FREELIST, Handle, MAIN, Owner};
use crate::listing::{self, VirtualEntry};
use crate::lmdb_cursor::LmdbCursor;
use crate::read_cursors::{Generation, ReadCursors};
use crate::table::{self, TableProperties};
use crate::write::{SharedWriter, writer_of};

pub struct ReadState {
    source: Source,
    /// Borrowed from the source. `None` after a reset.
    txn: Option<&'static Txn>,
    pub id: u64,
    pub generation: Generation,
    pub cursors: ReadCursors,
    tables: Cache<(Table<'static>, TableProperties)>,
    names: Option<Vec<VirtualEntry>>,
    free_pages: Option<Vec<VirtualEntry>>,
}

enum Source {
    /// A box of its own, so that borrowing this mutably does not end the borrows of it.
    Snapshot(NonNull<Reader>),
    /// A write transaction, which resets this before it changes again.
    Parent(Arc<SharedWriter>),
    /// The environment has been closed.
    Closed,
}

impl ReadState {
    pub fn new(env: &EnvState) -> Result<ReadState> {
        let reader = NonNull::from(Box::leak(Box::new(Reader::new(&env.database()?.engine)?)));
        let mut reading = ReadState::of(Source::Snapshot(reader), Owner::new(None));
        reading.admit(env).map(|()| reading)
    }

    /// It must be listed among its parent's readers before that goes on.
    pub fn nested(shared_writer: Arc<SharedWriter>, parent: Owner) -> ReadState {
        // SAFETY: a parent does not change while it lists a reader, and resets one that it takes off the list.
        let txn = unsafe { &*std::ptr::from_ref(writer_of(&shared_writer).txn()) };
        let mut reading = ReadState::of(Source::Parent(shared_writer), Owner::new(Some(parent)));
        (reading.txn, reading.id) = (Some(txn), txn.id());
        reading
    }

    fn of(source: Source, owner: Owner) -> ReadState {
        let (generation, tables) = (Generation::default(), Cache::new(owner));
        ReadState {
            source,
            txn: None,
            id: 0,
            generation,
            cursors: ReadCursors::default(),
            tables,
            names: None,
            free_pages: None,
        }
    }

    #[inline]
    pub fn parent(&self) -> Option<&SharedWriter> {
        if let Source::Parent(shared_writer) = &self.source { Some(shared_writer) } else { None }
    }

    #[inline]
    fn reader(&self) -> Result<&'static Reader> {
        let Source::Snapshot(reader) = self.source else { return Err(INVALID_ARGUMENT) };
        // SAFETY: the box lives as long as `self`, and is changed only after the generation has changed.
        Ok(unsafe { reader.as_ref() })
    }

    pub fn owner(&self) -> Owner {
        self.tables.owner
    }

    #[inline]
    pub fn txn(&self) -> Result<&'static Txn> {
        self.txn.ok_or(BAD_TXN)
    }

    #[inline]
    pub fn reset(&mut self) {
        self.generation.resets += 1;
        self.txn = None;
        if let Source::Snapshot(reader) = &mut self.source {
            // SAFETY: the generation has changed, and the cached tables are not used while the snapshot is released.
            unsafe { reader.as_mut() }.release();
        }
    }

    /// Lets go of all that belongs to the environment.
    pub fn close(&mut self) {
        self.generation.resets += 1;
        self.txn = None;
        self.forget_snapshot();
        if let Source::Snapshot(reader) = std::mem::replace(&mut self.source, Source::Closed) {
            // SAFETY: `new` leaked the box, and nothing uses it after this.
            drop(unsafe { Box::from_raw(reader.as_ptr()) });
        }
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        matches!(self.source, Source::Closed)
    }

    /// Follows a reset.
    #[inline]
    pub fn renew(&mut self, env: &EnvState) -> Result {
        let Source::Snapshot(mut reader) = self.source else { return Err(INVALID_ARGUMENT) };
        // SAFETY: the reset ended all borrows but the cached tables, which go if the snapshot changes.
        let reader = unsafe { reader.as_mut() };
        match (!reader.is_outdated()).then(|| reader.renew()) {
            Some(Ok(false)) => {}
            Some(Ok(true)) => self.forget_snapshot(),
            Some(Err(error)) if !reader.is_outdated() => return Err(error.into()),
            // A writer may outdate it between the look and the renewal.
            None | Some(Err(_)) => {
                self.forget_snapshot();
                *reader = Reader::new(&env.database()?.engine)?;
            }
        }
        self.admit(env)
    }

    #[inline]
    fn admit(&mut self, env: &EnvState) -> Result {
        let reader = self.reader()?;
        self.txn = reader.txn();
        self.id = self.txn()?.id();
        env.map_size.check(self.id, reader.quota_and_use()).inspect_err(|_| self.reset())
    }

    fn forget_snapshot(&mut self) {
        self.tables.unresolve();
        (self.names, self.free_pages) = (None, None);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn table(&mut self, database: &Database, dbi: MDB_dbi) -> Result<&(Table<'static>, TableProperties)> {
        let txn = self.txn()?;
        let resolve =
            |handle: &Handle| table::resolve(txn, handle).map(|(table, _, properties)| (table, properties));
        self.tables.get(&database.handles, dbi, resolve).map(|(_, table)| &*table)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&mut self, database: &Database, dbi: MDB_dbi, key: &[u8]) -> Result<&[u8]> {
        let (table, properties) = self.table(database, dbi)?;
        properties.check_search(key)?;
        table.get(key)?.map_or_else(|| self.get_listed(database, dbi, key), Ok)
    }

    /// A table that it has found before, and that is searched without a comparator.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn plain_table(&self, database: &Database, dbi: MDB_dbi) -> Option<&Table<'static>> {
        let (table, properties) = self.txn.and(self.tables.peek(&database.handles, dbi))?;
        (!properties.has_comparator && !properties.lacks_key_order).then_some(table)
    }

    /// Follows a search that has missed among the table's own entries.
    #[inline(never)]
    pub fn get_listed(&mut self, database: &Database, dbi: MDB_dbi, key: &[u8]) -> Result<&'static [u8]> {
        require(dbi == MAIN && table::exists(self.txn()?, key)?, NOT_FOUND)?;
        require(self.table(database, MAIN)?.1.lists_tables, NOT_FOUND)?;
        listing::value_of(self.names(database)?, key)
    }

    fn names(&mut self, database: &Database) -> Result<&'static [VirtualEntry]> {
        if self.names.is_none() {
            self.names = Some(listing::tables(self.txn()?, self.table(database, MAIN)?.0)?);
        }
        Ok(lend(&self.names))
    }

    pub fn free_pages(&mut self) -> Result<&'static [VirtualEntry]> {
        if self.free_pages.is_none() {
            // A write transaction's are not known before it commits.
            let Ok(reader) = self.reader() else { return Ok(&[]) };
            self.free_pages = Some(listing::free_pages(&reader.freelist().ok_or(BAD_TXN)??));
        }
        Ok(lend(&self.free_pages))
    }

    /// Makes the cursors that are open take up a new comparator.
    pub fn reorder(&mut self, database: &Database) -> Result {
        self.generation.orders += 1;
        let (main, _) = *self.table(database, MAIN)?;
        self.names.iter_mut().for_each(|names| listing::sort(names, main));
        Ok(())
    }

    pub fn lmdb_cursor(&mut self, database: &Database, dbi: MDB_dbi) -> Result<LmdbCursor<'static>> {
        self.merged(database, dbi)
            .map(|(table, properties, listed)| LmdbCursor::new(table, listed, properties))
    }

    /// A table, and the entries that show among its own.
    #[inline]
    pub fn merged(
        &mut self,
        database: &Database,
        dbi: MDB_dbi,
    ) -> Result<(Table<'static>, TableProperties, &'static [VirtualEntry])> {
        Ok(if dbi == FREELIST {
            let by_commit = Binding::new(table::layout_of(MDB_INTEGERKEY), Comparators::default());
            (Table::catalog(self.txn()?)?.emptied(&by_commit), TableProperties::default(), self.free_pages()?)
        } else {
            let (table, properties) = *self.table(database, dbi)?;
            (table, properties, if properties.lists_tables { self.names(database)? } else { &[] })
        })
    }
}

fn lend(listed: &Option<Vec<VirtualEntry>>) -> &'static [VirtualEntry] {
    // SAFETY: a list is dropped or sorted only after the generation has changed.
    unsafe { &*std::ptr::from_ref(listed.as_deref().unwrap_or_default()) }
}

impl Drop for ReadState {
    fn drop(&mut self) {
        self.close();
    }
}
