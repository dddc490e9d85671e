//! The replicated application. This is all the storage code that a user writes.

use std::fmt;

use mdbx_store::{Result, TableDef, Txn, WriteTxn, codec::Str};
use mdbx_store_raft::Proposal;
use serde::{Deserialize, Serialize};

openraft::declare_raft_types!(pub Types: D = Proposal<Put>, R = u32);

pub type Raft = openraft::Raft<Types, mdbx_store_raft::StateMachine<Types>>;

/// Each key has the number of times that it was written, and its value.
const RECORDS: TableDef<u64, (u32, Str)> = TableDef::new("records");

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Put {
    pub key: u64,
    pub value: String,
}

impl fmt::Display for Put {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "put {}", self.key)
    }
}

pub fn apply(txn: &mut WriteTxn, put: Put) -> Result<u32> {
    let mut records = txn.table_mut(RECORDS)?;
    let times = records.get(put.key)?.map_or(0, |(times, _)| times) + 1;
    records.put(put.key, (times, &put.value))?;
    Ok(times)
}

pub type Records = std::collections::BTreeMap<u64, (u32, String)>;

pub fn records(txn: &Txn) -> Result<Records> {
    let Some(table) = txn.try_table(RECORDS)? else { return Ok(Records::new()) };
    table.iter()?.map(|record| record.map(|(key, (times, value))| (key, (times, value.into())))).collect()
}
