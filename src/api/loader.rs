//! Loading many entries that come in any order.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::codec::Codec;
use super::context::{Context, purpose_of_values, storable_pair};
use super::def::Types;
use super::{Kind, TableDef, Txn, Unique, WriteTxn};
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::error::{ErrorKind, Result};
use crate::page::Layout;
use crate::sort::Repeats;
use crate::txn::{Name, Unsorted, Wanted, Writer};

/// Takes entries in any order, sorts them, and stores all of them or none. It comes from [`Txn::loader`].
///
/// For many scattered keys that is several times quicker than [`put`](crate::TableMut::put). An empty table gets full pages,
/// each written once. A table that has entries gets the new ones in one ascending pass.
///
/// A database's loaders share half of its [write budget](crate::Options::write_budget). What does not fit waits in a private file
/// in the database's directory, and the loader then keeps a descriptor open. The file has no name, so not even a kill leaves it behind.
///
/// A loader borrows nothing, so it can be fed from a table, or beside other loaders. Dropping it discards its entries.
///
/// ```
/// # use mdbx_store::{Repeats, TableDef, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// const BORN: TableDef<Str, u64> = TableDef::new("born");
///
/// let mut txn = env.write()?;
/// let mut loader = txn.loader(BORN)?.repeats(Repeats::KeepFirst);
/// for (name, year) in [("Grace", 1906), ("Ada", 1815), ("Grace", 0)] {
///     loader.put(name, year)?;
/// }
/// assert_eq!(loader.finish(&mut txn)?, 2);
/// assert_eq!(txn.table(BORN)?.last()?, Some(("Grace", 1906)));
/// txn.commit()?;
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[must_use = "a loader stores nothing until it is finished"]
pub struct Loader<K, V, M = Unique> {
    target: Target,
    entries: Unsorted,
    types: Types<K, V, M>,
}

/// The table that a loader fills, and how.
struct Target {
    path: PathBuf,
    name: Option<Box<[u8]>>,
    wanted: Wanted,
    repeats: Repeats,
}

impl Txn {
    /// Begins a load of entries in any order into a table, which need not exist yet.
    ///
    /// This transaction only supplies the table's stored options. It may be a read transaction, and may end at once, so other
    /// writers need not wait while the loader is fed.
    pub fn loader<K, V, M: Kind>(&self, def: TableDef<'_, K, V, M>) -> Result<Loader<K, V, M>> {
        let (target, entries) = self.context(def.name).run(|| self.begin_load(def.name, def.wanted()?))?;
        Ok(Loader { target, entries, types: PhantomData })
    }

    fn begin_load(&self, name: Name<'_>, wanted: Wanted) -> Result<(Target, Unsorted)> {
        let layout = match self.find(name) {
            Ok(found) if name.is_none() && found.tree.len() == 0 => {
                wanted.for_empty_main(&found.record.layout)
            }
            Ok(found) => wanted.check(&found.record.layout).map(|()| found.record.layout)?,
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound) => wanted.layout,
            Err(error) => return Err(error),
        };
        let (orders, missing) = wanted.orders(&layout);
        Wanted::require(&missing)?;
        let (path, name) = (self.connection().path().to_owned(), name.map(Box::from));
        let entries = Unsorted::new(self.connection(), layout, orders);
        Ok((Target { path, name, wanted, repeats: Repeats::default() }, entries))
    }
}

impl<K: Codec, V: Codec, M> Loader<K, V, M> {
    /// Adds an entry. After an error or a panic the loader is as it was, and can go on.
    #[inline]
    pub fn put(&mut self, key: K::In<'_>, value: V::In<'_>) -> Result<()> {
        let purpose = purpose_of_values(self.entries.layout());
        storable_pair::<K, V, _>(&key, &value, purpose, |key, value| self.entries.push(key, value))
            .map_err(|error| self.target.context().label(error))
    }
}

impl<K, V, M> Loader<K, V, M> {
    /// Chooses what becomes of a key that repeats. By default its last value stays.
    pub fn repeats(mut self, repeats: Repeats) -> Self {
        self.target.repeats = repeats;
        self
    }

    /// Stores the entries in `txn`, creating the table if need be. Returns by how many entries the table grew.
    ///
    /// After an error or a panic the table is as it was, and the transaction is usable. A comparator that is no total order
    /// gives [`ErrorKind::OutOfOrder`] or a panic, if that is noticed.
    pub fn finish(self, txn: &mut WriteTxn<'_>) -> Result<u64> {
        self.finish_with_progress(txn, |_| ControlFlow::Continue(()))
    }

    /// Like [`finish`](Self::finish), and calls `report` now and then, and at the end. If `report` breaks, the load fails
    /// with [`ErrorKind::Cancelled`].
    pub fn finish_with_progress(
        self,
        txn: &mut WriteTxn<'_>,
        mut report: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<u64> {
        self.target.context().run(|| self.target.load(self.entries, txn, &mut report))
    }
}

impl Target {
    fn context(&self) -> Context<'_> {
        Context { path: &self.path, name: self.name.as_deref() }
    }

    fn load(
        &self,
        entries: Unsorted,
        txn: &mut WriteTxn<'_>,
        report: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<u64> {
        let mut nested = txn.nested_by(Writer::begin_nested_unflushed)?;
        let mut editor = nested.writer().edit(self.name.as_deref(), &self.wanted)?;
        let (layout, before) = (*editor.layout(), editor.len());
        if layout
            != (Layout {
                whole_separators: layout.whole_separators,
                codecs: layout.codecs,
                ..*entries.layout()
            })
        {
            let problem = "its options are not those that it had when the loader was made";
            return Err(ErrorKind::TableMismatch(problem.into()).into());
        }
        let (entries, is_cancelled) = (entries.sort()?, Cell::new(false));
        let go_on = || if is_cancelled.get() { Err(ErrorKind::Cancelled.into()) } else { Ok(()) };
        let mut report = |progress| is_cancelled.set(report(progress).is_break());
        let mut meter = Meter::new(entries.work(), &mut report);
        editor.load(entries, self.repeats, &mut |bytes| {
            meter.pass(bytes);
            go_on()
        })?;
        meter.finish();
        go_on()?;
        let added = editor.len() - before;
        nested.commit().map(|()| added)
    }
}

impl<K, V, M> fmt::Debug for Loader<K, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("name", &self.target.name.as_deref().map(String::from_utf8_lossy))
            .field("len", &self.entries.len())
            .field("repeats", &self.target.repeats)
            .finish()
    }
}
