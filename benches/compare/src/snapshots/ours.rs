//! mdbx-store's named snapshots.

use std::path::Path;

use anyhow::Result;
use mdbx_store::codec::Bytes;
use mdbx_store::{Env, TableDef};

use super::History;
use crate::records::Packed;

const RECORDS: TableDef<'static, Bytes, Bytes> = TableDef::new("records");

pub struct Ours(Env);

impl History for Ours {
    fn create(dir: &Path) -> Result<Ours> {
        Ok(Ours(Env::open(dir)?))
    }

    fn put(&mut self, pairs: &Packed, key_len: usize, keep: Option<u64>, give_up: Option<u64>) -> Result<()> {
        let mut txn = self.0.write()?;
        keep.map(|number| txn.create_snapshot(&number.to_string())).transpose()?;
        give_up.map(|number| txn.delete_snapshot(&number.to_string())).transpose()?;
        let mut table = txn.table_mut(RECORDS)?;
        pairs.split(key_len).try_for_each(|(key, value)| table.put(key, value))?;
        Ok(txn.commit()?)
    }

    fn roll_back(&mut self, number: u64) -> Result<()> {
        Ok(self.0.batch(|txn| txn.restore_snapshot(&number.to_string()))?)
    }

    fn scan(&self, mut see: impl FnMut(&[u8])) -> Result<()> {
        Ok(self.0.read()?.table(RECORDS)?.iter()?.try_for_each(|entry| entry.map(|(_, value)| see(value)))?)
    }
}
