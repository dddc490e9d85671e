//! The replicated tables, as the application sees them.

use std::error::Error;
use std::io;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use futures_util::Stream;
use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Env, ReadTxn, Result, TableDef, Txn, WriteTxn};
use openraft::RaftTypeConfig;
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};

use crate::background::SlowDrop;
use crate::encoding::{decode, encode};
use crate::snapshot::{self, SnapshotData};

/// Holds the last applied id and the membership, beside the user's tables.
const OWN: TableDef<Str, Bytes> = TableDef::new("mdbx-store-raft");
const APPLIED: &str = "applied";

pub(crate) fn read_applied<C: RaftTypeConfig>(txn: &Txn) -> Result<SnapshotMetaOf<C>> {
    match txn.try_table(OWN)?.map(|table| table.get(APPLIED)).transpose()?.flatten() {
        Some(bytes) => decode(bytes, "the last applied id"),
        None => Ok(SnapshotMetaOf::<C>::default()),
    }
}

pub(crate) fn write_applied<C: RaftTypeConfig>(
    txn: &mut WriteTxn,
    applied: &SnapshotMetaOf<C>,
) -> Result<()> {
    txn.table_mut(OWN)?.put(APPLIED, &encode(applied)?)
}

/// A node's replicated tables, from [`StateMachine::state`](crate::StateMachine::state). Clones are cheap.
#[derive(Clone, Debug)]
pub struct State<C> {
    env: Arc<SlowDrop<Env>>,
    /// Where snapshots wait to be installed.
    pub(crate) dir: Arc<Path>,
    types: PhantomData<C>,
}

impl<C: RaftTypeConfig> State<C> {
    pub(crate) fn new(env: Env, dir: Arc<Path>) -> Self {
        State { env: Arc::new(SlowDrop::new(env)), dir, types: PhantomData }
    }

    pub(crate) fn env(&self) -> &Env {
        &self.env
    }

    /// An ordinary read transaction of what this node has applied. An install does not change what it sees.
    ///
    /// For a read that misses no acknowledged write, await `Raft::ensure_linearizable` first. As with any
    /// memory map, reading a page that is not cached waits for the disk.
    pub fn read(&self) -> Result<ReadTxn> {
        self.env.read()
    }

    /// The last entry that `txn` includes.
    pub fn applied(&self, txn: &Txn) -> Result<Option<LogIdOf<C>>> {
        Ok(read_applied::<C>(txn)?.last_log_id)
    }

    /// Takes the bytes of [`send`](crate::send), in pieces of any size, and gives the arguments of
    /// `Raft::install_full_snapshot`.
    ///
    /// The snapshot waits in an unnamed file in the node's directory, which needs room for it. A stream that
    /// is cut or damaged is refused here, where it does no harm: an error in an install stops the node.
    pub async fn receive<B, E>(
        &self,
        stream: impl Stream<Item = Result<B, E>>,
    ) -> io::Result<(VoteOf<C>, SnapshotOf<C, SnapshotData>)>
    where
        B: AsRef<[u8]> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        snapshot::receive(self.clone(), stream).await
    }
}
