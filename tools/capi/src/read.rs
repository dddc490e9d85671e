//! A read transaction. It keeps each table that it has found, so a get is only the descent.
//!
//! What it gives out as `'static` really lasts until it is [reset](Reading::reset). Whoever keeps such a
//! borrow keeps the [`Stamp`] with it.

use std::ptr::NonNull;

use mdbx_store::Txn;
use mdbx_store::raw::{Binding, Comparators, Reader, Table};

use crate::abi::{MDB_INTEGERKEY, MDB_dbi};
use crate::code::{BAD_TXN, NOT_FOUND, Result};
use crate::env::{Database, Environment};
use crate::handles::{Cache, FREELIST, Handle, MAIN, Owner};
use crate::listing::{self, Listed};
use crate::table::{self, Traits};
use crate::walker::Walker;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Moves when borrows end.
    pub resets: u64,
    /// Moves when a comparator is set.
    pub orders: u64,
}

pub struct Reading {
    /// A box of its own, so that borrowing this mutably does not end the borrows of it.
    reader: NonNull<Reader>,
    pub id: u64,
    pub stamp: Stamp,
    tables: Cache<(Table<'static>, Traits)>,
    names: Option<Vec<Listed>>,
    free_pages: Option<Vec<Listed>>,
}

impl Reading {
    pub fn new(env: &Environment) -> Result<Reading> {
        let reader = NonNull::from(Box::leak(Box::new(Reader::new(&env.database()?.engine)?)));
        let mut reading = Reading {
            reader,
            id: 0,
            stamp: Stamp::default(),
            tables: Cache::new(),
            names: None,
            free_pages: None,
        };
        reading.admit(env).map(|()| reading)
    }

    #[inline]
    fn reader(&self) -> &'static Reader {
        // SAFETY: the box lives as long as `self`, and is changed only after the stamp has moved.
        unsafe { self.reader.as_ref() }
    }

    pub fn owner(&self) -> Owner {
        self.tables.owner
    }

    #[inline]
    pub fn txn(&self) -> Result<&'static Txn> {
        self.reader().txn().ok_or(BAD_TXN)
    }

    #[inline]
    pub fn reset(&mut self) {
        self.stamp.resets += 1;
        // SAFETY: the stamp has moved, and the cached tables are not used while the snapshot is released.
        unsafe { self.reader.as_mut() }.release();
    }

    /// Follows a reset.
    #[inline]
    pub fn renew(&mut self, env: &Environment) -> Result {
        // SAFETY: the reset ended all borrows but the cached tables, which go if the snapshot changes.
        let reader = unsafe { self.reader.as_mut() };
        if reader.is_inherited() {
            self.forget_snapshot();
            *reader = Reader::new(&env.database()?.engine)?;
        } else {
            reader.renew()?;
        }
        self.admit(env)
    }

    #[inline]
    fn admit(&mut self, env: &Environment) -> Result {
        let id = self.txn()?.id();
        if std::mem::replace(&mut self.id, id) != id {
            self.forget_snapshot();
        }
        env.map_size.check(id, self.reader().quota_and_use()).inspect_err(|_| self.reset())
    }

    fn forget_snapshot(&mut self) {
        self.tables.unresolve();
        (self.names, self.free_pages) = (None, None);
    }

    #[inline]
    pub fn table(&mut self, database: &Database, dbi: MDB_dbi) -> Result<&(Table<'static>, Traits)> {
        let txn = self.txn()?;
        let resolve = |handle: &Handle| table::resolve(txn, handle).map(|(table, _, traits)| (table, traits));
        self.tables.get(&database.handles, dbi, resolve).map(|(_, table)| &*table)
    }

    #[inline]
    pub fn get(&mut self, database: &Database, dbi: MDB_dbi, key: &[u8]) -> Result<&[u8]> {
        let (table, traits) = self.table(database, dbi)?;
        traits.check_search(key)?;
        match (table.get(key)?, traits.lists_tables) {
            (Some(value), _) => Ok(value),
            (None, true) if table::exists(self.txn()?, key)? => listing::value_of(self.names(database)?, key),
            (None, _) => Err(NOT_FOUND),
        }
    }

    fn names(&mut self, database: &Database) -> Result<&'static [Listed]> {
        if self.names.is_none() {
            self.names = Some(listing::tables(self.txn()?, self.table(database, MAIN)?.0)?);
        }
        Ok(lend(&self.names))
    }

    pub fn free_pages(&mut self) -> Result<&'static [Listed]> {
        if self.free_pages.is_none() {
            self.free_pages = Some(listing::free_pages(&self.reader().freelist().ok_or(BAD_TXN)??));
        }
        Ok(lend(&self.free_pages))
    }

    /// Makes the cursors that are open take up a new comparator.
    pub fn reorder(&mut self, database: &Database) -> Result {
        self.stamp.orders += 1;
        let (main, _) = *self.table(database, MAIN)?;
        self.names.iter_mut().for_each(|names| listing::sort(names, main));
        Ok(())
    }

    pub fn walker(&mut self, database: &Database, dbi: MDB_dbi) -> Result<Walker<'static>> {
        self.merged(database, dbi).map(|(table, traits, listed)| Walker::new(table, listed, traits))
    }

    /// A table, and the entries that show among its own.
    pub fn merged(
        &mut self,
        database: &Database,
        dbi: MDB_dbi,
    ) -> Result<(Table<'static>, Traits, &'static [Listed])> {
        Ok(if dbi == FREELIST {
            let by_commit = Binding::new(table::layout_of(MDB_INTEGERKEY), Comparators::default());
            (Table::catalog(self.txn()?)?.emptied(&by_commit), Traits::default(), self.free_pages()?)
        } else {
            let (table, traits) = *self.table(database, dbi)?;
            (table, traits, if traits.lists_tables { self.names(database)? } else { &[] })
        })
    }
}

fn lend(listed: &Option<Vec<Listed>>) -> &'static [Listed] {
    // SAFETY: a list is dropped or sorted only after the stamp has moved.
    unsafe { &*std::ptr::from_ref(listed.as_deref().unwrap_or_default()) }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.forget_snapshot();
        // SAFETY: `new` leaked the box, and nothing uses it after this.
        drop(unsafe { Box::from_raw(self.reader.as_ptr()) });
    }
}
