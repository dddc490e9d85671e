//! Named snapshots: creating, deleting, restoring and listing them.

use std::collections::BTreeMap;

use mdbx_store::{ErrorKind, Result, Txn, WriteTxn};

use super::faults::{self, guard};
use super::tables::{self, Tables};

/// The named snapshots that exist, each with its commit and its tables.
#[derive(Clone, Default)]
pub struct Named(BTreeMap<String, (u64, Tables)>);

fn names(first: u8, count: u8) -> impl Iterator<Item = String> {
    (first..first.saturating_add(count)).map(|number| "n".repeat(usize::from(number) + 1))
}

impl Named {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number wraps around.
    pub fn pick(&self, number: usize) -> Option<(&str, &Tables)> {
        self.0.iter().nth(number % self.0.len().max(1)).map(|(name, (_, tables))| (&**name, tables))
    }

    /// One snapshot of each commit that has any.
    pub fn distinct(&self) -> impl Iterator<Item = (&str, &Tables)> {
        BTreeMap::from_iter(self.0.iter().map(|(name, (id, tables))| (id, (&**name, tables)))).into_values()
    }

    /// `committed` are the tables of the last commit.
    pub fn create(&mut self, txn: &mut WriteTxn, committed: &Tables, first: u8, count: u8) -> Result<()> {
        for name in names(first, count) {
            match guard(|| txn.create_snapshot(&name)) {
                Err(error) if matches!(error.kind(), ErrorKind::SnapshotExists { .. }) => {
                    assert!(self.0.contains_key(&name));
                }
                created => {
                    assert_eq!(created?.commit_id(), txn.id() - 1);
                    assert!(self.0.insert(name, (txn.id() - 1, committed.clone())).is_none());
                }
            }
        }
        Ok(())
    }

    pub fn delete(&mut self, txn: &mut WriteTxn, first: u8, count: u8) -> Result<()> {
        for name in names(first, count) {
            assert_eq!(guard(|| txn.delete_snapshot(&name))?, self.0.remove(&name).is_some());
        }
        Ok(())
    }

    /// Returns whether the tables are now the snapshot's. After a failure that does not poison, they must be as they were.
    pub fn restore(&self, txn: &mut WriteTxn, tables: &mut Tables, number: u8) -> Result<bool> {
        let Some((name, restored)) = self.pick(number.into()) else {
            let error = txn.restore_snapshot("n").unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::SnapshotNotFound { .. }), "{error}");
            return Ok(false);
        };
        match guard(|| txn.restore_snapshot(name)) {
            Ok(()) => {
                tables.clone_from(restored);
                tables::compare(txn, tables).map(|()| true)
            }
            Err(error) if faults::is_quota(&error) => tables::compare(txn, tables).map(|()| false),
            Err(error) if faults::is_io(&error) => match tables::compare(txn, tables) {
                Err(later) if faults::is_poisoned(&later) => Err(error),
                compared => compared.map(|()| false),
            },
            Err(error) => Err(error),
        }
    }

    pub fn compare(&self, txn: &Txn) -> Result<()> {
        let listed = txn.snapshots()?;
        assert!(listed.is_sorted_by_key(|snapshot| snapshot.commit_id()));
        let mut found = Vec::from_iter(listed.iter().map(|snapshot| (snapshot.name(), snapshot.commit_id())));
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(self.0.iter().map(|(name, (id, _))| (&**name, *id))));
        Ok(())
    }
}
