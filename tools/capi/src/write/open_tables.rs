//! The tables of a write transaction, by handle.

use mdbx_store::raw::{Binding, Editor, Table, TableId, Writer};

use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::env::Database;
use crate::handles::{Cache, Handle, MAIN, Owner};
use crate::listing::{self, Listed};
use crate::table::{self, Traits};

/// A handle as this transaction has resolved it.
pub struct Bound {
    binding: Binding,
    /// Known from the first change on.
    id: Option<TableId>,
    pub traits: Traits,
    /// The table's layout does not yet say all that writing through this handle implies.
    pub is_unsettled: bool,
}

/// It stays at one address while anything that it has [lent](Self::lend) is in use.
pub struct OpenTables<'e> {
    pub database: &'e Database,
    writer: Writer,
    bound: Cache<Bound>,
    names: Option<Vec<Listed>>,
    /// Moves whenever the writer or the names may change.
    stamp: u64,
}

impl<'e> OpenTables<'e> {
    pub fn new(database: &'e Database, writer: Writer) -> OpenTables<'e> {
        OpenTables { database, writer, bound: Cache::new(), names: None, stamp: 0 }
    }

    pub fn owner(&self) -> Owner {
        self.bound.owner
    }

    #[inline]
    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    #[inline]
    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    pub fn writer_mut(&mut self) -> &mut Writer {
        self.stamp += 1;
        &mut self.writer
    }

    pub fn into_writer(self) -> Writer {
        self.writer
    }

    pub fn forget_names(&mut self) {
        self.stamp += 1;
        self.names = None;
    }

    /// Follows a change to any table's layout or existence.
    pub fn forget(&mut self) {
        self.bound.unresolve();
        self.forget_names();
    }

    #[inline(always)]
    fn parts(&mut self, dbi: MDB_dbi) -> Result<(&Handle, &mut Bound, &mut Writer)> {
        let (handle, bound) = self.bound.get(&self.database.handles, dbi, |handle| {
            let (table, layout, traits) = table::resolve(self.writer.txn(), handle)?;
            // The main table is not created here, so it gets its whole separators with its first entry.
            let is_unsettled = super::tables::settled(layout, handle.comparators) != layout
                || handle.name.is_none() && table.is_empty() && !layout.whole_separators;
            Ok(Bound { binding: Binding::new(layout, handle.comparators), id: None, traits, is_unsettled })
        })?;
        Ok((handle, bound, &mut self.writer))
    }

    #[inline]
    pub fn bound(&mut self, dbi: MDB_dbi) -> Result<&Bound> {
        self.parts(dbi).map(|(_, bound, _)| &*bound)
    }

    #[inline]
    pub fn edit(&mut self, dbi: MDB_dbi) -> Result<Editor<'_>> {
        self.stamp += 1;
        let (handle, bound, writer) = self.parts(dbi)?;
        let id = match bound.id {
            Some(id) => id,
            None => *bound.id.insert(writer.open(handle.name.as_deref(), &bound.binding)?),
        };
        Ok(writer.edit(id))
    }

    #[inline(always)]
    pub fn read(&mut self, dbi: MDB_dbi) -> Result<(Table<'_>, Traits)> {
        let (handle, bound, writer) = self.parts(dbi)?;
        let table = match bound.id {
            Some(id) => writer.read(id)?,
            None => Table::open(writer.txn(), handle.name.as_deref(), handle.comparators)?.0,
        };
        Ok((table, bound.traits))
    }

    /// A table, and the entries that show among its own. They really last until the stamp moves.
    #[inline(always)]
    pub fn lend(&mut self, dbi: MDB_dbi) -> Result<(Table<'static>, &'static [Listed], Traits)> {
        let (table, traits) = self.read(dbi)?;
        // SAFETY: the writer is changed only through methods that move the stamp.
        let table = unsafe { std::mem::transmute::<Table<'_>, Table<'static>>(table) };
        if !traits.lists_tables {
            return Ok((table, &[], traits));
        }
        let names = match &self.names {
            Some(names) => names,
            None => self.names.insert(listing::tables(self.writer.txn(), table)?),
        };
        // SAFETY: so are the names.
        Ok((table, unsafe { &*std::ptr::from_ref(names.as_slice()) }, traits))
    }

    /// Whether `key` shows in this table as the name of another.
    #[inline]
    pub fn is_name(&mut self, dbi: MDB_dbi, key: &[u8]) -> Result<bool> {
        Ok(dbi == MAIN && table::exists(self.writer.txn(), key)? && self.bound(MAIN)?.traits.lists_tables)
    }
}
