//! A small application, and short ways to call its storage.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use futures_util::{TryStreamExt, stream};
use mdbx_store::codec::Str;
use mdbx_store::{Env, Options, TableDef, Txn, WriteTxn};
use mdbx_store_raft::{LogStore, Proposal, SnapshotData, StateMachine};
use openraft::storage::{IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotOf, VoteOf};
use openraft::{EntryPayload, Vote};
use serde::{Deserialize, Serialize};

openraft::declare_raft_types!(pub Types: D = Proposal<Command>, R = u32);

pub type Log = LogStore<Types>;
pub type Machine = StateMachine<Types>;
pub type Entry = EntryOf<Types>;
pub type Snapshot = SnapshotOf<Types, SnapshotData>;
pub type Outcome<T = ()> = anyhow::Result<T>;

/// Its tag can be read back only from a format that describes itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Command {
    Count { key: u64, text: String },
    Fail,
    Panic,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a command")
    }
}

pub const COUNTS: TableDef<u64, (u32, Str)> = TableDef::new("counts");

pub fn run(txn: &mut WriteTxn, command: Command) -> anyhow::Result<u32> {
    let mut counts = txn.table_mut(COUNTS)?;
    let Command::Count { key, text } = command else {
        counts.clear()?;
        assert_ne!(command, Command::Panic, "the function panics");
        anyhow::bail!("the function fails");
    };
    let count = counts.get(key)?.map_or(0, |(count, _)| count) + 1;
    counts.put(key, (count, &text))?;
    Ok(count)
}

pub fn counts(txn: &Txn) -> Outcome<BTreeMap<u64, u32>> {
    let Some(table) = txn.try_table(COUNTS)? else { return Ok(BTreeMap::new()) };
    Ok(table.iter()?.map(|entry| entry.map(|(key, (count, _))| (key, count))).collect::<Result<_, _>>()?)
}

/// The counts after the entries below `end` have each been applied once.
pub fn once_each(end: u64) -> BTreeMap<u64, u32> {
    (0..end).map(|key| (key, 1)).collect()
}

pub async fn open(dir: impl AsRef<Path>) -> io::Result<(Log, Machine)> {
    mdbx_store_raft::open(dir, run).await
}

pub async fn open_with(dir: impl AsRef<Path>, log: Options, state: Options) -> io::Result<(Log, Machine)> {
    mdbx_store_raft::open_with(dir, log, state, run).await
}

/// The state's database, behind the machine's back.
pub fn state_env(dir: impl AsRef<Path>) -> Outcome<Env> {
    Ok(Env::open(dir.as_ref().join("state"))?)
}

pub fn id(term: u64, index: u64) -> LogIdOf<Types> {
    openraft::testing::log_id::<Types>(term, 0, index)
}

pub fn vote(term: u64) -> VoteOf<Types> {
    Vote::new_committed(term, 0)
}

pub fn propose(command: Command) -> Proposal<Command> {
    Proposal::new(command).unwrap()
}

pub fn entry(term: u64, index: u64, command: Command) -> Entry {
    Entry { log_id: id(term, index), payload: EntryPayload::Normal(propose(command)) }
}

/// Entries that each count their own index, and store `size` bytes.
pub fn sized(term: u64, indexes: std::ops::Range<u64>, size: usize) -> Vec<Entry> {
    indexes.map(|key| entry(term, key, Command::Count { key, text: "x".repeat(size) })).collect()
}

pub fn entries(term: u64, indexes: std::ops::Range<u64>) -> Vec<Entry> {
    sized(term, indexes, 20)
}

pub type Flush = tokio::sync::oneshot::Receiver<io::Result<()>>;

/// Appends, and gives the report of the flush without waiting for it.
pub async fn submit(log: &mut Log, entries: Vec<Entry>) -> io::Result<Flush> {
    let (sender, flush) = tokio::sync::oneshot::channel();
    let (signal, signalled) = <Types as openraft::type_config::TypeConfigExt>::oneshot();
    tokio::spawn(async move { sender.send(signalled.await.expect("every flush is reported")) });
    log.append(entries, IOFlushed::signal(signal)).await.map(|()| flush)
}

pub async fn append(log: &mut Log, entries: Vec<Entry>) -> Outcome {
    Ok(submit(log, entries).await?.await??)
}

pub async fn apply(machine: &mut Machine, entries: Vec<Entry>) -> io::Result<()> {
    machine.apply(stream::iter(entries.into_iter().map(|entry| Ok((entry, None))))).await
}

pub async fn snapshot(machine: &mut Machine) -> Outcome<Snapshot> {
    Ok(machine.get_current_snapshot().await?.expect("something was applied"))
}

pub async fn stream_bytes(snapshot: Snapshot) -> io::Result<Vec<u8>> {
    mdbx_store_raft::send::<Types>(vote(9), snapshot).try_concat().await
}

pub async fn receive(machine: &Machine, bytes: &[u8]) -> io::Result<Snapshot> {
    let pieces = bytes.chunks(1000).map(|piece| io::Result::Ok(piece.to_vec()));
    Ok(machine.state().receive(stream::iter(pieces)).await?.1)
}

pub async fn install(machine: &mut Machine, snapshot: Snapshot) -> io::Result<()> {
    machine.install_snapshot(&snapshot.meta, snapshot.snapshot).await
}

pub async fn transfer(from: &mut Machine, to: &mut Machine) -> Outcome {
    let stream = mdbx_store_raft::send::<Types>(vote(9), snapshot(from).await?);
    let (_, received) = to.state().receive(stream).await?;
    Ok(install(to, received).await?)
}

#[track_caller]
pub fn assert_fails<T, E: fmt::Display>(result: Result<T, E>, cause: &str) {
    let Err(error) = result else { panic!("it succeeded, but should fail with `{cause}`") };
    assert!(error.to_string().contains(cause), "`{error}` does not say `{cause}`");
}
