//! Reading LMDB's files, to inspect, dump or import them.

use std::cell::RefCell;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use super::dump_lmdb::dump_lmdb;
use super::format::{Slot, Snapshot, Tree};
use super::named_orders::NamedOrders;
use super::{entries, import};
use crate::admin::{Destination, FreeGroup, Freelist, TreeStats};
use crate::api::{CopyOptions, StoredOrder, TableName};
use crate::dump::table_options::layout_of_flags;
use crate::dump::{DumpOptions, Report};
use crate::error::{Error, Result};
use crate::os::{FileAccess, SystemDisk};
use crate::page::{CommitId, Link, OrderName, PageNo, TreeRecord};
use crate::store::Location;

/// An LMDB database of data version 1 (LMDB 0.9), 2 or 3 (LMDB 1.0), 32- or 64-bit, little-endian.
///
/// Neither it nor its lock file is ever written, so it may be in use. But no reader slot protects what is
/// read: a call fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) if two commits pass while it works.
/// [`dump`](Self::dump) and the imports read the newest commit, and try again where they can. The other calls
/// describe the commit that was newest when it was opened.
///
/// ```no_run
/// use mdbx_store::{CopyOptions, LmdbFile};
///
/// let report = LmdbFile::open("old-lmdb")?.import_to("app.db", CopyOptions::new())?;
/// for warning in report.warnings() {
///     eprintln!("{warning}");
/// }
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[derive(Debug)]
pub struct LmdbFile(Snapshot, NamedOrders);

impl LmdbFile {
    /// Opens a directory that holds `data.mdb`, or a data file.
    ///
    /// Fails with [`ErrorKind::NotADatabase`](crate::ErrorKind::NotADatabase) if it is not LMDB's, and with
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported) if it is encrypted, big-endian or libmdbx's.
    pub fn open(path: impl AsRef<Path>) -> Result<LmdbFile> {
        Snapshot::open(path.as_ref()).map(|snapshot| LmdbFile(snapshot, Default::default()))
    }

    /// Makes an import record that a table's keys are in the [custom order](crate::Order::custom) of this name.
    /// `None` is the main table.
    ///
    /// LMDB records no comparator, and entries that happen to be in byte order too do not show one. The import
    /// fails if there is no such table.
    pub fn name_key_order(&mut self, table: Option<&[u8]>, order: &str) -> Result<()> {
        OrderName::new(order).map(|order| self.1.entry(table).keys = order)
    }

    /// The same for a table's duplicates. The import fails if it is not a table of sorted duplicates.
    pub fn name_value_order(&mut self, table: Option<&[u8]>, order: &str) -> Result<()> {
        OrderName::new(order).map(|order| self.1.entry(table).values = order)
    }

    /// Converts it into a new, packed database at `path`, which appears only when it is complete and synced.
    ///
    /// A table in a custom order keeps it. Unless that was [named](Self::name_key_order), it gets the name `lmdb`,
    /// with a warning.
    pub fn import_to(&self, path: impl AsRef<Path>, options: CopyOptions<'_>) -> Result<Report> {
        let (fill, options) = (options.leaf_fill()?, RefCell::new(options));
        let location = options.borrow().location(path.as_ref())?;
        let source = Location::new(self.0.path(), false)?.data;
        let access = FileAccess::for_copy(options.borrow().file_mode, &source, &location.data);
        let access = access.map_err(|error| Error::from(error).at(&source))?;
        let destination = || Destination::Path {
            location: location.clone(),
            access: access.clone(),
            disk: Arc::new(SystemDisk),
        };
        import::import_to_path(self.0.path(), &self.1, fill, destination, &mut |progress| {
            options.borrow_mut().report(progress)
        })
    }

    /// Like [`import_to`](Self::import_to), but writes the data file to a stream. It reads the source twice.
    pub fn import_to_writer(&self, mut writer: impl Write, mut options: CopyOptions<'_>) -> Result<Report> {
        import::import_to_stream(self.0.path(), &self.1, options.leaf_fill()?, &mut writer, &mut |progress| {
            options.report(progress)
        })
    }

    /// Writes what `mdb_dump` would. See [`ReadTxn::dump`](crate::ReadTxn::dump).
    pub fn dump(&self, mut writer: impl Write, options: DumpOptions<'_>) -> Result<Report> {
        options.run(|plan, progress| dump_lmdb(self.0.path(), &mut writer, plan, progress))
    }

    /// Names the data version, word size, byte order and page size, for people.
    pub fn variant(&self) -> String {
        self.0.meta.describe()
    }

    /// The bytes of a page.
    pub fn page_size(&self) -> usize {
        self.0.meta.page_size
    }

    /// The pages up to the last one that is used or free.
    pub fn pages(&self) -> u64 {
        self.0.meta.last_page.saturating_add(1)
    }

    /// The id of the last transaction.
    pub fn commit_id(&self) -> u64 {
        self.0.meta.txn
    }

    /// The bytes of the data file.
    pub fn file_size(&self) -> u64 {
        self.0.file_len
    }

    /// The map size that LMDB would open it with.
    pub fn map_size(&self) -> u64 {
        self.0.map_size()
    }

    /// The address that it asks to be mapped at, if it was made with `MDB_FIXEDMAP`.
    pub fn map_address(&self) -> Option<u64> {
        Some(self.0.meta.map_address).filter(|&address| address != 0)
    }

    /// The size of the reader table.
    pub fn reader_slots(&self) -> usize {
        self.0.lock_file.capacity() as usize
    }

    /// The reader slots that have been used since it was opened, a free one as `None`. Empty if nobody has it open.
    ///
    /// Do not call this in a process that has the database open through LMDB. It opens and closes the lock
    /// file, which releases that process's POSIX locks.
    pub fn readers(&self) -> Result<Vec<Option<LmdbReader>>> {
        Ok(self.0.lock_file.readers()?.into_iter().map(|slot| slot.map(LmdbReader)).collect())
    }

    /// The main table. Its entries include one for each named table.
    pub fn main_table(&self) -> Result<LmdbTable<'_>> {
        self.read(|| Ok(LmdbTable { file: self, tree: self.0.meta.main }))
    }

    /// The named tables, in LMDB's order. This reads all branches and leaves of the main table.
    pub fn tables(&self) -> Result<Vec<(TableName, LmdbTable<'_>)>> {
        let tables = self.read(|| self.0.tables(Err))?.into_iter();
        Ok(tables
            .map(|table| (TableName(table.name.into()), LmdbTable { file: self, tree: table.tree }))
            .collect())
    }

    /// The free list, with a group for each of its records.
    pub fn freelist(&self) -> Result<Freelist> {
        let mut groups = Vec::new();
        self.read(|| self.0.free_list(|txn, runs| groups.push(FreeGroup::new(CommitId(txn), runs))))?;
        Ok(Freelist::new(stats_of(&self.0.meta.free), groups))
    }

    fn read<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.confirmed(|| self.0.require_sound_metas().and_then(|()| read()))
    }
}

/// One table of an [`LmdbFile`].
#[derive(Clone, Copy, Debug)]
pub struct LmdbTable<'f> {
    file: &'f LmdbFile,
    tree: Tree,
}

impl LmdbTable<'_> {
    /// What its record says. Before 0.9.36, LMDB leaves the pages of trees of duplicates out of it.
    pub fn stats(&self) -> TreeStats {
        stats_of(&self.tree)
    }

    /// Whether it has sorted duplicates.
    pub fn is_multi(&self) -> bool {
        layout_of_flags(self.tree.flags).multi
    }

    /// The order of keys that its flags state. LMDB does not record a comparator, so the keys may be in another.
    pub fn key_order(&self) -> StoredOrder {
        StoredOrder::new(layout_of_flags(self.tree.flags).key_order, OrderName::default())
    }

    /// Calls `visit` with each key and value in stored order, until it breaks. The records of named tables are left out.
    ///
    /// `visit` sees only entries that are confirmed to be of this commit. If a writer overtakes the reading, this fails with
    /// [`ErrorKind::Busy`](crate::ErrorKind::Busy).
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>) -> Result<()> {
        entries::for_each(&self.file.0, &self.tree, &mut visit)
    }

    /// Reads all of it, to find how much room it takes.
    pub fn measure(&self) -> Result<LmdbSize> {
        let snapshot = &self.file.0;
        let tally =
            self.file.read(|| snapshot.walker().walk(&self.tree, &mut |_: &[u8], _: &[u8]| Ok(())))?;
        let bytes = tally.pages.saturating_mul(snapshot.meta.page_size as u64);
        Ok(LmdbSize { bytes, used_bytes: tally.used_bytes })
    }
}

/// The room that an [`LmdbTable`] takes.
#[derive(Clone, Copy, Debug)]
pub struct LmdbSize {
    bytes: u64,
    used_bytes: u64,
}

impl LmdbSize {
    /// The bytes of all its pages, those of trees of duplicates included.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Those of them that are not padding.
    pub fn used_bytes(&self) -> u64 {
        self.used_bytes
    }
}

fn stats_of(tree: &Tree) -> TreeStats {
    // Of the root's link, statistics show only the count.
    let count = tree.entries.min(Link::MAX_COUNT);
    TreeStats(TreeRecord {
        root: Link::stored(PageNo(0), CommitId(1), count, false, 0),
        depth: tree.depth.min(u8::MAX.into()) as u8,
        branch_pages: tree.branch_pages,
        leaf_pages: tree.leaf_pages,
        overflow_pages: tree.overflow_pages,
    })
}

/// An occupied slot of LMDB's reader table.
#[derive(Clone, Copy, Debug)]
pub struct LmdbReader(Slot);

impl LmdbReader {
    /// The process that holds the slot.
    pub fn pid(&self) -> u32 {
        self.0.pid
    }

    /// The thread that holds the slot.
    pub fn thread(&self) -> u64 {
        self.0.thread
    }

    /// The transaction that it reads, or `None` between transactions.
    pub fn commit_id(&self) -> Option<u64> {
        self.0.txn
    }
}
