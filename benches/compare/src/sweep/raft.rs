//! The storage of `tools/raft`, beside the same entries in the same encoding on LMDB.
//!
//! LMDB is called on the runtime's own thread, which spares it the hand-over that a real store needs.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures_util::stream;
use heed::byteorder::BE;
use heed::types::{Bytes, Str, U64};
use heed::{Database, Env, EnvFlags, PutFlags};
use mdbx_store::{TableDef, WriteTxn, codec};
use mdbx_store_raft::{LogStore, Proposal, StateMachine};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::type_config::alias::EntryOf;
use openraft::{EntryPayload, RaftLogReader};
use tokio::runtime::{Builder, Runtime};

use super::clock::Clock;
use super::heed_api::open_env;
use super::shapes::scaled;
use super::{Contest, Side};

openraft::declare_raft_types!(Types: D = Proposal<String>, R = ());
openraft::declare_raft_types!(Plain: D = String, R = ());

const OPERATIONS: [&str; 3] = ["append", "read", "apply"];

/// A command is stored in the state under its first bytes.
const KEY_LEN: usize = 16;
const STATE: TableDef<codec::Str, codec::Str> = TableDef::new("state");

/// A log whose appends are synced, and a state whose commits are not.
trait Storage {
    type Entry;

    fn append(&mut self, first: u64, commands: &[String]) -> Result<()>;
    fn read(&mut self, indexes: Range<u64>) -> Result<Vec<Self::Entry>>;
    fn apply(&mut self, entries: Vec<Self::Entry>) -> Result<()>;
    fn get(&self, key: &str) -> Result<Option<String>>;
}

pub fn contests<'a>(scale: f64) -> Vec<Contest<'a>> {
    let contest = |(name, batch, len)| {
        Contest::new("raft", name, &OPERATIONS, move |side, dir, clock| {
            let mut rng = fastrand::Rng::with_seed(4);
            let command = |_| format!("{:016x}", rng.u64(..)).repeat(len / KEY_LEN);
            let commands: Vec<_> = (0..scaled(500, scale) * batch as u64).map(command).collect();
            match side {
                Side::Ours => run(Ours::open(dir)?, &commands, batch, clock),
                Side::Lmdb => run(Lmdb::open(dir)?, &commands, batch, clock),
            }
        })
    };
    [("single", 1, 96), ("batches", 100, 96), ("large", 1, 64 << 10)].map(contest).into()
}

fn run(mut storage: impl Storage, commands: &[String], batch: usize, clock: &mut Clock) -> Result<()> {
    let (count, firsts) = (commands.len(), (0..commands.len() as u64).step_by(batch));
    clock.time("append", count, || {
        firsts.clone().zip(commands.chunks(batch)).try_for_each(|(first, batch)| storage.append(first, batch))
    })?;
    let batches: Vec<_> = clock
        .time("read", count, || firsts.map(|first| storage.read(first..first + batch as u64)).collect())?;
    clock.time("apply", count, || batches.into_iter().try_for_each(|batch| storage.apply(batch)))?;
    for command in commands {
        ensure!(storage.get(&command[..KEY_LEN])?.as_ref() == Some(command), "a command was not applied");
    }
    Ok(())
}

struct Ours {
    log: LogStore<Types>,
    machine: StateMachine<Types>,
    runtime: Runtime,
}

impl Ours {
    fn open(dir: &Path) -> Result<Ours> {
        let runtime = Builder::new_current_thread().build()?;
        let apply =
            |txn: &mut WriteTxn, command: String| txn.table_mut(STATE)?.put(&command[..KEY_LEN], &command);
        let (log, machine) = runtime.block_on(mdbx_store_raft::open::<Types, _>(dir, apply))?;
        Ok(Ours { log, machine, runtime })
    }
}

impl Storage for Ours {
    type Entry = EntryOf<Types>;

    fn append(&mut self, first: u64, commands: &[String]) -> Result<()> {
        let entry = |(index, command): (u64, &String)| {
            let payload = EntryPayload::Normal(Proposal::new(command.clone())?);
            Ok(Self::Entry { log_id: openraft::testing::log_id::<Types>(1, 1, index), payload })
        };
        let entries = (first..).zip(commands).map(entry).collect::<Result<Vec<_>>>()?;
        Ok(self.runtime.block_on(self.log.blocking_append(entries))?)
    }

    fn read(&mut self, indexes: Range<u64>) -> Result<Vec<Self::Entry>> {
        Ok(self
            .runtime
            .block_on(async { self.log.get_log_reader().await.try_get_log_entries(indexes).await })?)
    }

    fn apply(&mut self, entries: Vec<Self::Entry>) -> Result<()> {
        let entries = stream::iter(entries.into_iter().map(|entry| Ok((entry, None))));
        Ok(self.runtime.block_on(self.machine.apply(entries))?)
    }

    fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(self.machine.state().read()?.table(STATE)?.get(key)?.map(str::to_owned))
    }
}

struct Lmdb {
    log: (Env, Database<U64<BE>, Bytes>),
    state: (Env, Database<Str, Bytes>),
}

impl Lmdb {
    fn open(dir: &Path) -> Result<Lmdb> {
        fn open<K: 'static>(dir: &Path, flags: EnvFlags) -> Result<(Env, Database<K, Bytes>)> {
            fs::create_dir(dir)?;
            let env = open_env(dir, 1, flags)?;
            let mut txn = env.write_txn()?;
            let table = env.create_database(&mut txn, Some("table"))?;
            txn.commit()?;
            Ok((env, table))
        }
        let log = open(&dir.join("log"), EnvFlags::empty())?;
        Ok(Lmdb { log, state: open(&dir.join("state"), EnvFlags::NO_SYNC)? })
    }
}

impl Storage for Lmdb {
    type Entry = EntryOf<Plain>;

    fn append(&mut self, first: u64, commands: &[String]) -> Result<()> {
        let (env, table) = &self.log;
        let mut txn = env.write_txn()?;
        for (index, command) in (first..).zip(commands) {
            let log_id = openraft::testing::log_id::<Plain>(1, 1, index);
            let entry = Self::Entry { log_id, payload: EntryPayload::Normal(command.clone()) };
            table.put_with_flags(&mut txn, PutFlags::APPEND, &index, &rmp_serde::to_vec_named(&entry)?)?;
        }
        Ok(txn.commit()?)
    }

    fn read(&mut self, indexes: Range<u64>) -> Result<Vec<Self::Entry>> {
        let (env, table) = &self.log;
        let txn = env.read_txn()?;
        table.range(&txn, &indexes)?.map(|entry| Ok(rmp_serde::from_slice(entry?.1)?)).collect()
    }

    fn apply(&mut self, entries: Vec<Self::Entry>) -> Result<()> {
        let (env, table) = &self.state;
        let mut txn = env.write_txn()?;
        for entry in &entries {
            if let EntryPayload::Normal(command) = &entry.payload {
                table.put(&mut txn, &command[..KEY_LEN], command.as_bytes())?;
            }
        }
        let last = entries.last().context("the log has lost entries")?.log_id;
        table.put(&mut txn, "applied", &rmp_serde::to_vec_named(&last)?)?;
        Ok(txn.commit()?)
    }

    fn get(&self, key: &str) -> Result<Option<String>> {
        let (env, table) = &self.state;
        Ok(table.remap_data_type::<Str>().get(&*env.read_txn()?, key)?.map(str::to_owned))
    }
}
