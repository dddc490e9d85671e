//! The tables that a write transaction has used, by `MDB_dbi`.
//!
//! Every mutable use of the engine's writer goes through here and changes a generation number. A cursor compares
//! that number to find out whether its borrows of a table still hold.

use std::collections::BTreeSet;
use std::sync::Arc;

use mdbx_store::raw::{Binding, Editor, Table, TableId, Writer};

use super::shared_writer::SharedWriter;
use crate::abi::MDB_dbi;
use crate::code::Result;
use crate::env::Database;
use crate::handles::{Cache, Handle, MAIN, Owner};
use crate::listing::{self, VirtualEntry};
use crate::table::{self, TableProperties};

/// A handle as this transaction has resolved it.
pub struct Bound {
    /// Known from the first change on.
    id: Option<TableId>,
    pub properties: TableProperties,
    /// The table's layout does not yet say all that writing through this handle implies.
    pub is_unsettled: bool,
}

pub struct OpenTables<'e> {
    pub database: &'e Database,
    pub shared_writer: Arc<SharedWriter>,
    bound: Cache<Bound>,
    names: Option<Vec<VirtualEntry>>,
    /// Every name and record that has been listed. The caller may hold pointers to them when `names` is made anew.
    lent: BTreeSet<Arc<[u8]>>,
    /// There may be named tables. If not, the main table has only its own entries.
    pub has_names: bool,
    /// Changes whenever the writer or the names may change.
    generation: u64,
}

impl<'e> OpenTables<'e> {
    pub fn new(database: &'e Database) -> OpenTables<'e> {
        OpenTables {
            database,
            shared_writer: Arc::default(),
            bound: Cache::new(Owner::new(None)),
            names: None,
            lent: BTreeSet::new(),
            has_names: false,
            generation: 0,
        }
    }

    pub fn owner(&self) -> Owner {
        self.bound.owner
    }

    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    #[inline]
    pub fn writer(&self) -> &Writer {
        writer_of(&self.shared_writer)
    }

    /// No read transaction is nested in it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn place(&mut self) -> &mut Option<Writer> {
        debug_assert!(!self.shared_writer.has_readers());
        self.generation += 1;
        // SAFETY: only this and the readers borrow it, and the new generation has ended all that this has lent.
        unsafe { &mut *self.shared_writer.writer.get() }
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
        unsafe { &*self.shared_writer.writer.get() }.is_some()
    }

    pub fn forget_names(&mut self) {
        self.generation += 1;
        self.names = None;
    }

    /// Follows a change to any table's layout or existence.
    pub fn forget(&mut self) {
        self.bound.unresolve();
        self.forget_names();
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn parts(&mut self, dbi: MDB_dbi) -> Result<(&Handle, &mut Bound, &SharedWriter)> {
        let (handle, bound) = self.bound.get(&self.database.handles, dbi, |handle| {
            let (table, layout, properties) = table::resolve(writer_of(&self.shared_writer).txn(), handle)?;
            // The main table is not created here, so it gets its whole separators with its first entry.
            let is_unsettled = table::settled(layout, handle.comparators) != layout
                || handle.name.is_none() && table.is_empty() && !layout.whole_separators;
            Ok(Bound { id: None, properties, is_unsettled })
        })?;
        Ok((handle, bound, &self.shared_writer))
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
        let (handle, _, shared_writer) = self.parts(dbi)?;
        // The layout is looked up again, since it is too large to keep for each of many handles.
        let (_, layout) =
            Table::open(writer_of(shared_writer).txn(), handle.name.as_deref(), handle.comparators)?;
        let (name, binding) = (handle.name.clone(), Binding::new(layout, handle.comparators));
        let id = self.writer_mut().open(name.as_deref(), &binding)?;
        self.parts(dbi)?.1.id = Some(id);
        Ok(id)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn edit(&mut self, dbi: MDB_dbi) -> Result<Editor<'_>> {
        self.id(dbi).map(|id| self.writer_mut().edit(id))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn read(&mut self, dbi: MDB_dbi) -> Result<(Table<'_>, TableProperties)> {
        let (handle, bound, shared_writer) = self.parts(dbi)?;
        let writer = writer_of(shared_writer);
        let table = match bound.id {
            Some(id) => writer.read(id)?,
            None => Table::open(writer.txn(), handle.name.as_deref(), handle.comparators)?.0,
        };
        Ok((table, bound.properties))
    }

    /// A table, and the entries that show among its own. They really last until the generation changes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lend(
        &mut self,
        dbi: MDB_dbi,
    ) -> Result<(Table<'static>, &'static [VirtualEntry], TableProperties)> {
        let (table, properties) = self.read(dbi)?;
        // SAFETY: the writer is changed only through methods that change the generation.
        let table = unsafe { std::mem::transmute::<Table<'_>, Table<'static>>(table) };
        if !(properties.lists_tables && self.has_names) {
            return Ok((table, &[], properties));
        }
        let names = match &self.names {
            Some(names) => names,
            None => self.list_names(table)?,
        };
        // SAFETY: so are the names.
        Ok((table, unsafe { &*std::ptr::from_ref(names.as_slice()) }, properties))
    }

    #[cold]
    fn list_names(&mut self, main: Table<'_>) -> Result<&Vec<VirtualEntry>> {
        let mut names = listing::tables(self.writer().txn(), main)?;
        for bytes in names.iter_mut().flat_map(|VirtualEntry { key, value }| [key, value]) {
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
        Ok(table::exists(self.writer().txn(), key)? && self.bound(MAIN)?.properties.lists_tables)
    }
}

/// The borrow must end before the writer is next changed.
#[inline]
pub fn writer_of(shared_writer: &SharedWriter) -> &Writer {
    // SAFETY: it is changed only through an exclusive borrow of its tables, and while it has no readers.
    unsafe { &*shared_writer.writer.get() }.as_ref().expect("a transaction is running")
}
