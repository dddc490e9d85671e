//! What differs between two snapshots.

use std::sync::Arc;

use mdbx_store::{Change, ErrorKind, ReadTxn, Result};

use super::ballast;
use super::handles::{ByKind, Def, NAMES, either};
use super::model::{Data, Model};
use super::program::{Kind, Shape, Sort};
use super::tables::{Blanks, Tables};

pub type Version<'v> = (&'v ReadTxn, &'v Tables);

pub fn compare(
    (older, old_tables): Version<'_>,
    (newer, new_tables): Version<'_>,
    blanks: &Blanks,
) -> Result<()> {
    let listed = newer.table_changes_since(older)?;
    let listed = listed.iter().map(|change| match change {
        Change::Added(name, _) => (name, '+'),
        Change::Removed(name, _) => (name, '-'),
        Change::Changed { key, .. } => (key, '~'),
    });
    let listed: Vec<_> =
        listed.map(|(name, mark)| (name.as_ref().and_then(|name| name.as_str()), mark)).collect();
    let mut expected_tables = Vec::new();

    for (table, (old, new)) in old_tables.iter().zip(new_tables).enumerate() {
        let filled = |model: &Option<Arc<Model>>| model.clone().filter(|model| model.len() > 0);
        let blank = &blanks.0[table];
        let (before, after) = (filled(old), filled(new));
        let shape = after.as_ref().or(before.as_ref()).unwrap_or(blank).shape;
        let (before, after) = (before.as_ref().unwrap_or(blank), after.as_ref().unwrap_or(blank));
        let is_comparable =
            before.len() == 0 || after.len() == 0 || order(before.shape) == order(after.shape);
        let expected = is_comparable
            .then(|| if Arc::ptr_eq(before, after) { Vec::new() } else { after.changes_since(before) });

        match either!(Def::new(table, shape), def => newer.changes_since(older, def)) {
            Ok(changes) => {
                let found = changes.map(|change| change.map(owned)).collect::<Result<Vec<_>>>()?;
                assert_eq!(
                    Some(found),
                    expected,
                    "table {table} from commit {} to {}",
                    older.id(),
                    newer.id()
                );
            }
            // Only a rename puts a table with other options under a name.
            Err(error) if matches!(error.kind(), ErrorKind::TableMismatch(_)) => {
                assert!(before.len() > 0 && after.len() > 0 && before.shape != after.shape, "{error}");
            }
            Err(error) => return Err(error),
        }

        let options = |txn: &ReadTxn| {
            let info =
                NAMES[table].map_or_else(|| txn.main_table_info(), |name| txn.table_info(name)).unwrap();
            let orders = (info.key_order(), info.value_order());
            (info.is_multi(), orders, info.is_fixed_width(), info.align(), info.has_whole_separators())
        };
        let mark = match (old, new) {
            (None, None) => continue,
            (None, Some(_)) => '+',
            (Some(_), None) => '-',
            _ if expected.is_some_and(|changes| changes.is_empty()) && options(older) == options(newer) => {
                continue;
            }
            _ => '~',
        };
        expected_tables.push((NAMES[table], mark));
    }
    assert_eq!(
        Vec::from_iter(listed.into_iter().filter(|(name, _)| *name != Some(ballast::NAME))),
        expected_tables
    );
    Ok(())
}

/// The orders of keys and of duplicates, as they are stored.
fn order(shape: Shape) -> (Sort, Option<Sort>) {
    let stored = |sort| if sort == Sort::Integer32 { Sort::Integer64 } else { sort };
    match shape.kind {
        Kind::Unique => (stored(shape.key_order), None),
        Kind::Multi { value_order, .. } => (stored(shape.key_order), Some(stored(value_order))),
    }
}

fn owned(change: Change<&[u8], &[u8]>) -> Change<Data, Data> {
    match change {
        Change::Added(key, value) => Change::Added(key.into(), value.into()),
        Change::Removed(key, value) => Change::Removed(key.into(), value.into()),
        Change::Changed { key, old, new } => {
            Change::Changed { key: key.into(), old: old.into(), new: new.into() }
        }
    }
}
