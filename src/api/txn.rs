//! What both kinds of transaction can do.

use std::fmt;
use std::sync::Arc;

use super::context::Context;
use super::{Kind, Table, TableDef, TableInfo, TableName};
use crate::error::{ErrorKind, Result};
use crate::store::Connection;
use crate::tree::Range;
use crate::txn::{Found, Name, Snapshot, Writer};

/// The reading side of a transaction. [`ReadTxn`](crate::ReadTxn) and [`WriteTxn`](crate::WriteTxn) both
/// dereference to it, so a function that only reads takes `&Txn`.
///
/// It is `Sync`: several threads may read one transaction at once, uncommitted changes included.
///
/// ```
/// # use mdbx_store::{Result, TableDef, Txn, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # const USERS: TableDef<u64, Str> = TableDef::new("users");
/// fn name(txn: &Txn, id: u64) -> Result<Option<&str>> {
///     txn.table(USERS)?.get(id)
/// }
///
/// let mut txn = env.write()?;
/// txn.table_mut(USERS)?.put(7, "Ada")?;
/// assert_eq!(name(&txn, 7)?, Some("Ada"));
/// txn.commit()?;
///
/// let txn = env.read()?;
/// assert_eq!(name(&txn, 7)?, Some("Ada"));
/// # Ok::<(), mdbx_store::Error>(())
/// ```
pub struct Txn(pub(super) State);

pub(super) enum State {
    Read(Box<Snapshot>),
    Write(Writer),
}

impl Txn {
    /// The commit that a reader sees, or that a writer will make. A new database is at 0.
    pub fn id(&self) -> u64 {
        match &self.0 {
            State::Read(snapshot) => snapshot.meta().id.0,
            State::Write(writer) => writer.id().0,
        }
    }

    #[inline]
    pub(super) fn connection(&self) -> &Arc<Connection> {
        match &self.0 {
            State::Read(snapshot) => snapshot.connection(),
            State::Write(writer) => writer.connection(),
        }
    }

    #[inline]
    pub(super) fn into_writer(self) -> Writer {
        let State::Write(writer) = self.0 else { unreachable!("only a writer commits") };
        writer
    }

    #[inline]
    pub(crate) fn context<'t>(&'t self, name: Name<'t>) -> Context<'t> {
        Context { path: self.connection().path(), name }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn find(&self, name: Name<'_>) -> Result<Found<'_>> {
        match &self.0 {
            State::Read(snapshot) => snapshot.find(name),
            State::Write(writer) => writer.find(name),
        }
    }

    /// Opens a table for reading. Fails with [`ErrorKind::TableNotFound`] if it does not exist.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn table<K, V, M: Kind>(&self, def: TableDef<'_, K, V, M>) -> Result<Table<'_, K, V, M>> {
        self.context(def.name).run(
            #[cfg_attr(not(debug_assertions), inline(always))]
            || Table::open(&self.find(def.name)?, &def.wanted()?, self.connection().path()),
        )
    }

    /// Opens a table for reading, or gives `None` if it does not exist.
    pub fn try_table<K, V, M: Kind>(&self, def: TableDef<'_, K, V, M>) -> Result<Option<Table<'_, K, V, M>>> {
        match self.table(def) {
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound) => Ok(None),
            result => result.map(Some),
        }
    }

    /// The names of all tables but the main one, in byte order.
    pub fn table_names(&self) -> Result<Vec<TableName>> {
        self.context(None).run(|| {
            let mut entries = Range::all(match &self.0 {
                State::Read(snapshot) => snapshot.catalog(),
                State::Write(writer) => writer.catalog()?,
            });
            std::iter::from_fn(|| entries.next().transpose())
                .map(|entry| Ok(TableName(entry?.0.into())))
                .collect()
        })
    }

    /// The options and the size of the table of this name.
    pub fn table_info(&self, name: impl AsRef<[u8]>) -> Result<TableInfo> {
        self.info(Some(name.as_ref()))
    }

    /// The options and the size of the main table.
    pub fn main_table_info(&self) -> Result<TableInfo> {
        self.info(None)
    }

    fn info(&self, name: Name<'_>) -> Result<TableInfo> {
        self.context(name).run(|| Ok(TableInfo(self.find(name)?.record)))
    }
}

impl fmt::Debug for Txn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Txn").field("path", &self.connection().path()).field("id", &self.id()).finish()
    }
}
