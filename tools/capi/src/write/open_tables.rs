//! The tables of a write transaction, by handle.

use std::collections::BTreeSet;
use std::sync::Arc;

use mdbx_store::raw::{Binding, Editor, Table, TableId, Writer};

use super::common::Common;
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

pub struct OpenTables<'e> {
    pub database: &'e Database,
    pub common: Arc<Common>,
    bound: Cache<Bound>,
    names: Option<Vec<Listed>>,
    /// Every name and record that has been listed. The caller may hold pointers to them when `names` is made anew.
    lent: BTreeSet<Arc<[u8]>>,
    /// There may be named tables. If not, the main table has only its own entries.
    pub has_names: bool,
    /// Moves whenever the writer or the names may change.
    stamp: u64,
}

impl<'e> OpenTables<'e> {
    pub fn new(database: &'e Database) -> OpenTables<'e> {
        OpenTables {
            database,
            common: Arc::default(),
            bound: Cache::new(Owner::new(None)),
            names: None,
            lent: BTreeSet::new(),
            has_names: false,
            stamp: 0,
        }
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
        writer_of(&self.common)
    }

    /// No read transaction is nested in it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn place(&mut self) -> &mut Option<Writer> {
        debug_assert!(!self.common.has_readers());
        self.stamp += 1;
        // SAFETY: only this and the readers borrow it, and the stamp has ended all that this has lent.
        unsafe { &mut *self.common.writer.get() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn writer_mut(&mut self) -> &mut Writer {
        self.place().as_mut().expect("a transaction is running")
    }

    pub fn begin(&mut self, writer: Writer) {
        self.has_names = !Table::catalog(writer.txn()).is_ok_and(|catalog| catalog.is_empty());
        *self.place() = Some(writer);
    }

    pub fn end(&mut self) -> Option<Writer> {
        self.forget();
        if !self.lent.is_empty() {
            self.lent.clear();
        }
        self.place().take()
    }

    pub fn is_running(&self) -> bool {
        // SAFETY: it is changed only through an exclusive borrow of `self`.
        unsafe { &*self.common.writer.get() }.is_some()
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

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn parts(&mut self, dbi: MDB_dbi) -> Result<(&Handle, &mut Bound, &Common)> {
        let (handle, bound) = self.bound.get(&self.database.handles, dbi, |handle| {
            let (table, layout, traits) = table::resolve(writer_of(&self.common).txn(), handle)?;
            // The main table is not created here, so it gets its whole separators with its first entry.
            let is_unsettled = table::settled(layout, handle.comparators) != layout
                || handle.name.is_none() && table.is_empty() && !layout.whole_separators;
            Ok(Bound { binding: Binding::new(layout, handle.comparators), id: None, traits, is_unsettled })
        })?;
        Ok((handle, bound, &self.common))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn bound(&mut self, dbi: MDB_dbi) -> Result<&Bound> {
        self.parts(dbi).map(|(_, bound, _)| &*bound)
    }

    /// Opens a table for changing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn id(&mut self, dbi: MDB_dbi) -> Result<TableId> {
        self.bound(dbi)?.id.map_or_else(|| self.open(dbi), Ok)
    }

    #[inline(never)]
    fn open(&mut self, dbi: MDB_dbi) -> Result<TableId> {
        let (handle, bound, _) = self.parts(dbi)?;
        let (name, binding) = (handle.name.clone(), bound.binding);
        let id = self.writer_mut().open(name.as_deref(), &binding)?;
        self.parts(dbi)?.1.id = Some(id);
        Ok(id)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn edit(&mut self, dbi: MDB_dbi) -> Result<Editor<'_>> {
        self.id(dbi).map(|id| self.writer_mut().edit(id))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn read(&mut self, dbi: MDB_dbi) -> Result<(Table<'_>, Traits)> {
        let (handle, bound, common) = self.parts(dbi)?;
        let writer = writer_of(common);
        let table = match bound.id {
            Some(id) => writer.read(id)?,
            None => Table::open(writer.txn(), handle.name.as_deref(), handle.comparators)?.0,
        };
        Ok((table, bound.traits))
    }

    /// A table, and the entries that show among its own. They really last until the stamp moves.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lend(&mut self, dbi: MDB_dbi) -> Result<(Table<'static>, &'static [Listed], Traits)> {
        let (table, traits) = self.read(dbi)?;
        // SAFETY: the writer is changed only through methods that move the stamp.
        let table = unsafe { std::mem::transmute::<Table<'_>, Table<'static>>(table) };
        if !(traits.lists_tables && self.has_names) {
            return Ok((table, &[], traits));
        }
        let names = match &self.names {
            Some(names) => names,
            None => self.list_names(table)?,
        };
        // SAFETY: so are the names.
        Ok((table, unsafe { &*std::ptr::from_ref(names.as_slice()) }, traits))
    }

    #[cold]
    fn list_names(&mut self, main: Table<'_>) -> Result<&Vec<Listed>> {
        let mut names = listing::tables(self.writer().txn(), main)?;
        for bytes in names.iter_mut().flat_map(|Listed { key, value }| [key, value]) {
            match self.lent.get(bytes) {
                Some(same) => *bytes = same.clone(),
                None => _ = self.lent.insert(bytes.clone()),
            }
        }
        Ok(self.names.insert(names))
    }

    /// Whether `key` shows in this table as the name of another.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_name(&mut self, dbi: MDB_dbi, key: &[u8]) -> Result<bool> {
        if dbi == MAIN && self.has_names { self.is_listed(key) } else { Ok(false) }
    }

    #[inline(never)]
    fn is_listed(&mut self, key: &[u8]) -> Result<bool> {
        Ok(table::exists(self.writer().txn(), key)? && self.bound(MAIN)?.traits.lists_tables)
    }
}

/// The borrow must end before the writer is next changed.
#[inline]
pub fn writer_of(common: &Common) -> &Writer {
    // SAFETY: it is changed only through an exclusive borrow of its tables, and while it has no readers.
    unsafe { &*common.writer.get() }.as_ref().expect("a transaction is running")
}
