//! What differs between two snapshots.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::sync::Arc;

use super::codec::Codec;
use super::context::{Context, decoded_at};
use super::def::Types;
use super::{Kind, ReadTxn, Table, TableDef, TableInfo, TableName};
use crate::collections::sort_by;
use crate::error::{ErrorKind, Result};
use crate::page::TableRecord;
use crate::tree::{Diff, Difference, Tree};
use crate::txn::{Found, Name};

/// One difference between an older snapshot and a newer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change<K, V> {
    /// A key and a value that only the newer one has.
    Added(K, V),
    /// A key and a value that only the older one has.
    Removed(K, V),
    /// A key that has another value. Duplicates are only ever added and removed.
    Changed {
        /// The key.
        key: K,
        /// Its value in the older snapshot.
        old: V,
        /// Its value in the newer snapshot.
        new: V,
    },
}

impl ReadTxn {
    /// What differs in a table between `older` and this snapshot, in the table's order.
    ///
    /// Pages that both snapshots share are not read, so the cost follows the change and not the table. What was
    /// changed and changed back does not appear. A table that one of them lacks counts as empty there.
    ///
    /// `older` may in fact be newer. It may also be of another database, such as a copy that is to be brought up
    /// to date; then both tables are read in full.
    ///
    /// A custom order must be supplied. If the table was removed and made again, of another kind or in another
    /// order, this fails with [`ErrorKind::TableMismatch`].
    ///
    /// ```
    /// # use mdbx_store::{Change, Result, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// env.batch(|txn| txn.table_mut(USERS)?.put(1, "Ada"))?;
    /// let before = env.read()?;
    /// env.batch(|txn| txn.table_mut(USERS)?.put(1, "Lady Ada"))?;
    /// env.batch(|txn| txn.table_mut(USERS)?.put(2, "Grace"))?;
    ///
    /// let after = env.read()?;
    /// assert_eq!(
    ///     after.changes_since(&before, USERS)?.collect::<Result<Vec<_>>>()?,
    ///     [Change::Changed { key: 1, old: "Ada", new: "Lady Ada" }, Change::Added(2, "Grace")],
    /// );
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn changes_since<'t, K: Codec, V: Codec, M: Kind>(
        &'t self,
        older: &'t ReadTxn,
        def: TableDef<'_, K, V, M>,
    ) -> Result<Changes<'t, K, V>> {
        let (old, new) = (older.filled(def.name)?, self.filled(def.name)?);
        let name = new.as_ref().or(old.as_ref()).and_then(|found| found.name);
        let context = self.context(name);
        context.run(|| {
            if let (Some(old), Some(new)) = (&old, &new) {
                require_same_order(&old.record, &new.record)?;
            }
            let (old, new) = (older.ordered(old, def)?, self.ordered(new, def)?);
            Ok(Changes { diff: Diff::new(old, new, self.shares_pages(older)?), context, types: PhantomData })
        })
    }

    /// The tables that differ between `older` and this snapshot, in their entries or their options, in the
    /// order of their names. The main table's name is `None`. A renamed table is removed and added.
    ///
    /// What [`changes_since`](Self::changes_since) says of cost and of other databases holds here too.
    ///
    /// ```
    /// # use mdbx_store::{Change, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// let before = env.read()?;
    /// env.batch(|txn| txn.table_mut(USERS)?.put(1, "Ada"))?;
    ///
    /// let tables = env.read()?.table_changes_since(&before)?;
    /// assert!(matches!(&tables[..], [Change::Added(Some(name), _)] if *name == "users"));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn table_changes_since(&self, older: &ReadTxn) -> Result<Vec<Change<Option<TableName>, TableInfo>>> {
        let shares_pages = self.context(None).run(|| self.shares_pages(older))?;
        let mut names = vec![None];
        if shares_pages {
            let mut records = Diff::new(older.snapshot().catalog(), self.snapshot().catalog(), true);
            while let Some(record) = self.context(None).run(|| records.next())? {
                names.push(Some(TableName(record.key().into())));
            }
        } else {
            names.extend(older.table_names()?.into_iter().chain(self.table_names()?).map(Some));
        }
        sort_by(&mut names, Ord::cmp);
        names.dedup();
        let mut changes = Vec::new();
        for key in names {
            let name = key.as_ref().map(TableName::as_bytes);
            match (older.found(name)?, self.found(name)?) {
                (Some(old), Some(new)) => {
                    if self.context(name).run(|| differ(&old, &new, shares_pages))? {
                        changes.push(Change::Changed {
                            key,
                            old: TableInfo(old.record),
                            new: TableInfo(new.record),
                        });
                    }
                }
                (Some(old), None) => changes.push(Change::Removed(key, TableInfo(old.record))),
                (None, new) => changes.extend(new.map(|new| Change::Added(key, TableInfo(new.record)))),
            }
        }
        Ok(changes)
    }

    fn found(&self, name: Name<'_>) -> Result<Option<Found<'_>>> {
        match self.context(name).run(|| self.find(name)) {
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The table, if it exists and has entries.
    fn filled(&self, name: Name<'_>) -> Result<Option<Found<'_>>> {
        Ok(self.found(name)?.filter(|found| found.tree.len() > 0))
    }

    /// The tree of such a table with the orders of `def`, or else an empty one.
    fn ordered<'t, K, V, M: Kind>(
        &'t self,
        found: Option<Found<'t>>,
        def: TableDef<'_, K, V, M>,
    ) -> Result<Tree<'t>> {
        let Some(found) = found else {
            return Ok(Tree::table(self.snapshot().pages(), &TableRecord::default()));
        };
        let view = Table::<K, V, M>::open(&found, &def.wanted()?, self.connection().path())?.view;
        view.search(|| Ok(view.tree))
    }

    /// Whether both are of one file. An equal link in a copy, which has the same identity and may have gone its
    /// own way, proves no more than its checksum does.
    fn shares_pages(&self, other: &ReadTxn) -> Result<bool> {
        let (ours, theirs) = (self.connection(), other.connection());
        Ok(Arc::ptr_eq(ours, theirs) || ours.file().is_same_as(theirs.file())?)
    }
}

fn differ(old: &Found<'_>, new: &Found<'_>, shares_pages: bool) -> Result<bool> {
    // Up to the first difference no comparator is called, so any will do to find out whether there is one.
    Ok(old.record.layout != new.record.layout
        || old.tree.len() != new.tree.len()
        || Diff::new(old.tree, new.tree, shares_pages).next()?.is_some())
}

fn require_same_order(old: &TableRecord, new: &TableRecord) -> Result<()> {
    let order = |record: &TableRecord| {
        let info = TableInfo(*record);
        (info.is_multi(), info.key_order(), info.value_order())
    };
    if order(old) != order(new) {
        let problem = "it is of another kind or in another order in the older snapshot";
        return Err(ErrorKind::TableMismatch(problem.into()).into());
    }
    Ok(())
}

/// What differs in a table between two snapshots; see [`ReadTxn::changes_since`]. It ends after an error
/// from the file.
#[must_use]
pub struct Changes<'t, K, V> {
    diff: Diff<'t>,
    context: Context<'t>,
    types: Types<K, V, ()>,
}

impl<K, V> Changes<'_, K, V> {
    /// The branches and leaves of both snapshots that have been read so far.
    #[cfg(feature = "unstable")]
    pub fn pages_read(&self) -> u64 {
        self.diff.pages_read()
    }
}

impl<'t, K: Codec, V: Codec> Iterator for Changes<'t, K, V> {
    type Item = Result<Change<K::Out<'t>, V::Out<'t>>>;

    fn next(&mut self) -> Option<Self::Item> {
        let difference = self.diff.next().inspect_err(|_| self.diff.end()).transpose()?;
        Some(self.context.run(|| {
            let (key, value) = (|key| decoded_at::<K>(key, key), decoded_at::<V>);
            Ok(match difference? {
                Difference::Added((at, new)) => Change::Added(key(at)?, value(at, new)?),
                Difference::Removed((at, old)) => Change::Removed(key(at)?, value(at, old)?),
                Difference::Changed { key: at, old, new } => {
                    Change::Changed { key: key(at)?, old: value(at, old)?, new: value(at, new)? }
                }
            })
        }))
    }
}

impl<K: Codec, V: Codec> FusedIterator for Changes<'_, K, V> {}

impl<K, V> Clone for Changes<'_, K, V> {
    fn clone(&self) -> Self {
        Changes { diff: self.diff.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for Changes<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}
