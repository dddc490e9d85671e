//! The log on disk.

use std::ops::Range;
use std::sync::Arc;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Env, Result, TableDef, Txn, WriteTxn};
use openraft::RaftTypeConfig;
use openraft::entry::RaftEntry;
use openraft::type_config::alias::LogIdOf;
use serde::de::DeserializeOwned;

use super::StoredEntry;
use super::tail::Tail;
use crate::encoding::{decode, encode, invalid};

const ENTRIES: TableDef<u64, Bytes> = TableDef::new("entries");
const MARKS: TableDef<Str, Bytes> = TableDef::new("marks");

const FORMAT: &str = "format";
const VOTE: &str = "vote";
const COMMITTED: &str = "committed";
const PURGED: &str = "purged";
/// Holds `Tail::sole_member`.
const SOLE_MEMBER: &str = "sole member";
/// Is present if the state was known to be empty, or to be a declared seed, when the log was created.
const KNOWN_ORIGIN: &str = "known origin";

/// The layout of a node's directory.
const VERSION: u32 = 1;

/// A change to the log, with its items encoded.
pub enum Change {
    Append { first: u64, entries: Vec<Arc<[u8]>>, ends_sole_membership: bool },
    Truncate { from: u64 },
    Purge { through: u64, id: Vec<u8> },
    Vote(Vec<u8>),
    Committed(Vec<u8>),
}

impl Change {
    pub fn write(&self, txn: &mut WriteTxn) -> Result<()> {
        match self {
            Change::Append { first, entries, ends_sole_membership } => {
                if *ends_sole_membership {
                    txn.table_mut(MARKS)?.delete(SOLE_MEMBER)?;
                }
                let mut table = txn.table_mut(ENTRIES)?;
                entries.iter().zip(*first..).try_for_each(|(entry, index)| table.append(index, entry))
            }
            Change::Truncate { from } => txn.table_mut(ENTRIES)?.delete_range(*from..).map(drop),
            Change::Purge { through, id } => {
                txn.table_mut(ENTRIES)?.delete_range(..=*through)?;
                txn.table_mut(MARKS)?.put(PURGED, id)
            }
            Change::Vote(vote) => txn.table_mut(MARKS)?.put(VOTE, vote),
            Change::Committed(id) => txn.table_mut(MARKS)?.put(COMMITTED, id),
        }
    }
}

/// Tells a log from a new database, and refuses anything else.
pub fn exist(env: &Env) -> Result<bool> {
    let txn = env.read()?;
    let problem = match mark::<u32>(&txn, FORMAT)? {
        Some(VERSION) => return Ok(true),
        None if txn.id() == 0 => return Ok(false),
        None => "the database is not a Raft log".into(),
        Some(version) => format!("the Raft log has format {version}, and this build reads {VERSION}"),
    };
    Err(invalid(format!("{}: {problem}", env.data_path().display())).into())
}

pub fn create(env: &Env) -> Result<()> {
    let mut txn = env.write()?;
    txn.table_mut(ENTRIES)?;
    txn.table_mut(MARKS)?.put(FORMAT, &encode(&VERSION)?)?;
    txn.table_mut(MARKS)?.put(KNOWN_ORIGIN, &encode(&())?)?;
    txn.commit()
}

/// Records that the state of the node `id` is a seed, which stands for the entry `first`.
pub fn record_seed<C: RaftTypeConfig>(env: &Env, id: &C::NodeId, first: &LogIdOf<C>) -> Result<()> {
    let mut txn = env.write()?;
    Change::Purge { through: first.index(), id: encode(first)? }.write(&mut txn)?;
    txn.table_mut(MARKS)?.put(SOLE_MEMBER, &encode(id)?)?;
    txn.commit()
}

/// Returns whether the node has voted or holds an entry.
pub fn has_history(txn: &Txn) -> Result<bool> {
    Ok(txn.table(MARKS)?.get(VOTE)?.is_some() || txn.table(ENTRIES)?.first()?.is_some())
}

/// Returns `false` if the state may have begun with data that no entry wrote, and that nothing records.
pub fn has_known_origin(txn: &Txn) -> Result<bool> {
    Ok(mark::<()>(txn, KNOWN_ORIGIN)?.is_some())
}

/// Returns the id of entry 0, if the log holds that entry.
pub fn first_id<C: RaftTypeConfig<Entry: StoredEntry>>(txn: &Txn) -> Result<Option<LogIdOf<C>>> {
    txn.table(ENTRIES)?.get(0)?.map(|bytes| Ok(decode_entry::<C>(0, bytes)?.log_id())).transpose()
}

fn mark<T: DeserializeOwned>(txn: &Txn, key: &str) -> Result<Option<T>> {
    let bytes = txn.try_table(MARKS)?.map(|marks| marks.get(key)).transpose()?.flatten();
    bytes.map(|bytes| decode(bytes, format_args!("the log's mark `{key}`"))).transpose()
}

pub fn decode_entry<C: RaftTypeConfig<Entry: StoredEntry>>(index: u64, bytes: &[u8]) -> Result<C::Entry> {
    C::Entry::from_bytes(bytes)
        .map_err(|error| invalid(format!("log entry {index} cannot be decoded: {error}")).into())
}

pub fn read_tail<C: RaftTypeConfig<Entry: StoredEntry>>(txn: &Txn) -> Result<Tail<C>> {
    let entries = txn.table(ENTRIES)?;
    let last = entries.last()?.map(|(index, bytes)| decode_entry::<C>(index, bytes)).transpose()?;
    let held = entries.first()?.map(|(index, _)| index).zip(last.map(|entry| entry.log_id()));
    let mut tail = Tail::new(mark(txn, PURGED)?, held);
    tail.vote = mark(txn, VOTE)?;
    tail.committed = mark(txn, COMMITTED)?.flatten();
    tail.sole_member = mark(txn, SOLE_MEMBER)?;
    Ok(tail)
}

/// The entries in `range`, all of which must be there.
pub fn entries(txn: &Txn, range: Range<u64>) -> Result<impl Iterator<Item = Result<(u64, &[u8])>>> {
    let mut stored = txn.table(ENTRIES)?.range(range.clone())?;
    Ok(range.map(move |index| {
        let entry = stored.next().transpose()?.filter(|(found, _)| *found == index);
        entry.ok_or_else(|| invalid(format!("log entry {index} is missing")).into())
    }))
}
