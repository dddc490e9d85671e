//! redb's persistent savepoints.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::History;
use crate::records::Packed;

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");

pub struct Redb {
    database: Database,
    /// redb's id for each number.
    ids: HashMap<u64, u64>,
}

impl History for Redb {
    fn create(dir: &Path) -> Result<Redb> {
        Ok(Redb { database: Database::create(dir.join("data.redb"))?, ids: HashMap::new() })
    }

    fn put(&mut self, pairs: &Packed, key_len: usize, keep: Option<u64>, give_up: Option<u64>) -> Result<()> {
        let txn = self.database.begin_write()?;
        if let Some(number) = keep {
            self.ids.insert(number, txn.persistent_savepoint()?);
        }
        give_up.map(|number| txn.delete_persistent_savepoint(self.ids[&number])).transpose()?;
        let mut table = txn.open_table(RECORDS)?;
        pairs.split(key_len).try_for_each(|(key, value)| table.insert(key, value).map(drop))?;
        drop(table);
        Ok(txn.commit()?)
    }

    fn roll_back(&mut self, number: u64) -> Result<()> {
        let mut txn = self.database.begin_write()?;
        txn.restore_savepoint(&txn.get_persistent_savepoint(self.ids[&number])?)?;
        Ok(txn.commit()?)
    }

    fn scan(&self, mut see: impl FnMut(&[u8])) -> Result<()> {
        let table = self.database.begin_read()?.open_table(RECORDS)?;
        Ok(table.iter()?.try_for_each(|entry| entry.map(|(_, value)| see(value.value())))?)
    }
}
