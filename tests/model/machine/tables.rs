//! The set of tables: creating, renaming, removing and comparing them.

use std::sync::Arc;

use mdbx_store::{ErrorKind, Result, Txn, WriteTxn};

use super::faults::{self, guard};
use super::handles::{Def, NAMES, Writer};
use super::model::Model;
use super::program::{Query, TABLES};
use super::{ballast, queries};

/// The tables that exist. Versions share those that have not changed.
pub type Tables = [Option<Arc<Model>>; TABLES];

/// What each name starts as, when a table is created under it.
pub struct Blanks(pub [Arc<Model>; TABLES]);

impl Blanks {
    /// Opens or creates a table for writing. `None` if the quota leaves no room to create it.
    pub fn open<'t, 'm>(
        &self,
        table: usize,
        model: &'m mut Option<Arc<Model>>,
        open: impl FnOnce(Def) -> Result<Writer<'t>>,
    ) -> Result<Option<(Writer<'t>, &'m mut Model)>> {
        let blank = &self.0[table];
        match guard(|| open(Def::new(table, model.as_ref().unwrap_or(blank).shape))) {
            Err(error) if model.is_none() && faults::is_quota(&error) => Ok(None),
            result => Ok(Some((result?, Arc::make_mut(model.get_or_insert_with(|| blank.clone()))))),
        }
    }

    pub fn query(&self, txn: &Txn, tables: &Tables, table: usize, query: &Query) -> Result<()> {
        let Some(model) = &tables[table] else {
            let missing = Def::new(table, self.0[table].shape).read(txn).err();
            assert!(matches!(missing.as_ref().map(|error| error.kind()), Some(ErrorKind::TableNotFound)));
            return Ok(());
        };
        queries::ask(Def::new(table, model.shape).read(txn)?, model, query)
    }
}

pub fn compare(txn: &Txn, tables: &Tables) -> Result<()> {
    let names: Vec<_> =
        NAMES.iter().zip(tables).filter_map(|(name, model)| model.as_ref().and(*name)).collect();
    let mut found = txn.table_names()?;
    found.retain(|name| *name != ballast::NAME);
    assert_eq!(found, names);
    for (table, model) in tables.iter().enumerate() {
        if let Some(model) = model {
            queries::compare_all(Def::new(table, model.shape).read(txn)?, model)?;
        }
    }
    Ok(())
}

pub fn rename(txn: &mut WriteTxn, tables: &mut Tables, from: usize, to: usize) -> Result<()> {
    let (Some(from_name), Some(to_name)) = (NAMES[from], NAMES[to]) else { return Ok(()) };
    let result = guard(|| txn.rename_table(from_name, to_name));
    match (result.as_ref().map_err(|error| error.kind()), tables[from].is_some(), tables[to].is_some()) {
        (Ok(()), true, false) => tables.swap(from, to),
        (Err(ErrorKind::TableNotFound), false, _) | (Err(ErrorKind::TableExists), true, true) => {}
        (Err(ErrorKind::Io { .. }), ..) => return result,
        _ => panic!("renaming {from} to {to} gave {result:?}"),
    }
    Ok(())
}

pub fn remove(txn: &mut WriteTxn, tables: &mut Tables, table: usize) -> Result<()> {
    if let Some(name) = NAMES[table] {
        assert_eq!(guard(|| txn.remove_table(name))?, tables[table].take().is_some());
    }
    Ok(())
}
