//! A write transaction, outermost or nested.

use std::fmt;
use std::ops::Deref;

use super::txn::State;
use super::{Kind, Split, TableDef, TableMut, Txn};
use crate::error::Result;
use crate::store::Durability;
use crate::txn::{Claims, Writer};

/// The one transaction that may change the database. Dropping it aborts it.
///
/// It may move between threads. The lifetime is `'static` for one that an [`Env`](crate::Env) began, and
/// borrows the parent for a [`nested`](Self::nested) one; a function takes either as `&mut WriteTxn`.
///
/// **Do not hold one across an `.await`.** Tasks that then call [`Env::write`](crate::Env::write) block their
/// threads, and once they have blocked them all, the holder never runs again. Use
/// [`Env::batch_async`](crate::Env::batch_async).
///
/// ```
/// # use mdbx_store::{Result, TableDef, WriteTxn, codec::Str};
/// # let dir = tempfile::tempdir()?;
/// # let env = mdbx_store::Env::open(&dir)?;
/// # const USERS: TableDef<u64, Str> = TableDef::new("users");
/// fn register(txn: &mut WriteTxn, id: u64, name: &str) -> Result<bool> {
///     txn.table_mut(USERS)?.insert(id, name)
/// }
///
/// let mut txn = env.write()?;
/// assert!(register(&mut txn, 7, "Ada")?);
/// assert!(!register(&mut txn, 7, "Grace")?);
/// txn.commit()?;
/// # Ok::<(), mdbx_store::Error>(())
/// ```
#[must_use = "a write transaction that is dropped is aborted"]
pub struct WriteTxn<'p>(Holder<'p>);

enum Holder<'p> {
    Outermost(Txn),
    Nested(Nested<'p>),
}

struct Nested<'p> {
    txn: &'p mut Txn,
    depth: usize,
}

impl Drop for Nested<'_> {
    fn drop(&mut self) {
        writer_at(self.txn, self.depth - 1);
    }
}

/// Aborts whatever is nested deeper than `depth`: it was dropped, or forgotten.
#[inline]
fn writer_at(txn: &mut Txn, depth: usize) -> &mut Writer {
    let State::Write(writer) = &mut txn.0 else { unreachable!("a WriteTxn is made from a writer") };
    while writer.depth() > depth {
        writer.abort_nested();
    }
    writer
}

impl WriteTxn<'static> {
    #[inline]
    pub(super) fn new(mut writer: Writer) -> WriteTxn<'static> {
        writer.allow_closing_tables();
        WriteTxn(Holder::Outermost(Txn(State::Write(writer))))
    }
}

impl WriteTxn<'_> {
    #[inline]
    fn parts(&mut self) -> (&mut Txn, usize) {
        match &mut self.0 {
            Holder::Outermost(txn) => (txn, 0),
            Holder::Nested(nested) => (nested.txn, nested.depth),
        }
    }

    #[inline]
    pub(crate) fn writer(&mut self) -> &mut Writer {
        let (txn, depth) = self.parts();
        writer_at(txn, depth)
    }

    /// Opens a table for changing, and creates it if it does not exist.
    #[inline]
    pub fn table_mut<K, V, M: Kind>(&mut self, def: TableDef<'_, K, V, M>) -> Result<TableMut<'_, K, V, M>> {
        let wanted = def.wanted().map_err(|error| self.context(def.name).label(error))?;
        self.writer().edit(def.name, &wanted).map(TableMut::new)
    }

    /// Removes a table with all its entries, and tells whether it existed.
    pub fn remove_table(&mut self, name: impl AsRef<[u8]>) -> Result<bool> {
        let name = name.as_ref();
        self.writer().remove_table(name).map_err(|error| self.context(Some(name)).label(error))
    }

    /// Gives a table a name that is not in use.
    pub fn rename_table(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        let from = from.as_ref();
        self.writer().rename_table(from, to.as_ref()).map_err(|error| self.context(Some(from)).label(error))
    }

    /// Lends several tables at once, to this thread or to others.
    ///
    /// ```
    /// # use mdbx_store::{Multi, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// const BY_NAME: TableDef<Str, u64, Multi> = TableDef::new("by name");
    ///
    /// let mut txn = env.write()?;
    /// txn.table_mut(USERS)?.put(7, "Ada")?;
    ///
    /// let mut split = txn.split();
    /// let (users, mut by_name) = (split.table(USERS)?, split.table_mut(BY_NAME)?);
    /// for user in users.iter()? {
    ///     let (id, name) = user?;
    ///     by_name.put(name, id)?;
    /// }
    /// assert_eq!(txn.table(BY_NAME)?.get("Ada")?, Some(7));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn split(&mut self) -> Split<'_> {
        Split(Claims::new(self.writer()))
    }

    /// Begins a transaction inside this one. Its commit hands its changes to this one, and its abort undoes
    /// only them.
    ///
    /// One that is leaked is aborted when this one next writes or commits. Until then, reads show its changes.
    ///
    /// ```
    /// # use mdbx_store::{TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// let mut txn = env.write()?;
    /// txn.table_mut(USERS)?.put(7, "Ada")?;
    ///
    /// let mut attempt = txn.nested()?;
    /// attempt.table_mut(USERS)?.clear()?;
    /// attempt.abort();
    /// assert_eq!(txn.table(USERS)?.len(), 1);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn nested(&mut self) -> Result<WriteTxn<'_>> {
        self.nested_by(Writer::begin_nested)
    }

    pub(super) fn nested_by(&mut self, begin: fn(&mut Writer) -> Result<()>) -> Result<WriteTxn<'_>> {
        begin(self.writer()).map_err(|error| self.context(None).label(error))?;
        let (txn, depth) = self.parts();
        Ok(WriteTxn(Holder::Nested(Nested { txn, depth: depth + 1 })))
    }

    /// Chooses what this commit survives. A nested transaction can only ask that the outermost one be synced.
    pub fn set_durability(&mut self, durability: Durability) {
        if matches!(self.0, Holder::Outermost(_)) || durability == Durability::Synced {
            self.writer().set_durability(durability);
        }
    }

    /// Limits the bytes in all of the database's pages that hold data, or lifts the limit. It is stored.
    ///
    /// A write that needs more fails with [`ErrorKind::QuotaExceeded`](crate::ErrorKind::QuotaExceeded) and
    /// changes nothing; deletes always work. The file can be larger than the quota by the pages that
    /// snapshots hold and that the running transaction replaces.
    pub fn set_quota(&mut self, quota: Option<u64>) -> Result<()> {
        self.writer().set_quota(quota).map_err(|error| self.context(None).label(error))
    }

    /// Makes the changes visible to new readers, and durable as chosen. If it fails, none of them are, unless
    /// a sync failed: then the database shows all or none when it is reopened.
    pub fn commit(mut self) -> Result<()> {
        let writer = self.writer();
        if writer.depth() > 0 {
            return writer.commit_nested().map_err(|error| self.context(None).label(error));
        }
        self.into_writer().commit()
    }

    /// The writer of an outermost transaction.
    #[inline]
    pub(super) fn into_writer(mut self) -> Writer {
        self.writer();
        let Holder::Outermost(txn) = self.0 else { unreachable!("a nested transaction has a depth") };
        txn.into_writer()
    }

    /// Undoes the changes, as dropping does.
    pub fn abort(self) {}
}

impl Deref for WriteTxn<'_> {
    type Target = Txn;

    #[inline]
    fn deref(&self) -> &Txn {
        match &self.0 {
            Holder::Outermost(txn) => txn,
            Holder::Nested(nested) => nested.txn,
        }
    }
}

impl fmt::Debug for WriteTxn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteTxn").field(&**self).finish()
    }
}
