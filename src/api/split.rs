//! Several tables of one write transaction at once.

use std::fmt;

use super::context::Context;
use super::{Kind, Table, TableDef, TableMut};
use crate::error::Result;
use crate::txn::Claims;

/// Lends the tables of a write transaction; see [`WriteTxn::split`](crate::WriteTxn::split).
///
/// A table goes to any number of readers or to one writer. A claim that conflicts with an earlier one of
/// this split fails with [`ErrorKind::TableClaimed`](crate::ErrorKind::TableClaimed). What is lent may go to
/// scoped threads.
pub struct Split<'t>(pub(super) Claims<'t>);

impl<'t> Split<'t> {
    /// Claims a table for reading.
    pub fn table<K, V, M: Kind>(&mut self, def: TableDef<'_, K, V, M>) -> Result<Table<'t, K, V, M>> {
        let path = self.0.path();
        Context { path, name: def.name }.run(|| Table::open(&self.0.read(def.name)?, &def.wanted()?, path))
    }

    /// Claims a table for changing, and creates it if it does not exist.
    pub fn table_mut<K, V, M: Kind>(&mut self, def: TableDef<'_, K, V, M>) -> Result<TableMut<'t, K, V, M>> {
        Context { path: self.0.path(), name: def.name }
            .run(|| self.0.write(def.name, &def.wanted()?).map(TableMut::new))
    }
}

impl fmt::Debug for Split<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Split").finish_non_exhaustive()
    }
}
