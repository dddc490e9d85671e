//! The state machine.
//!
//! Commands are committed without a sync, since the log can repeat them. The state is synced when a snapshot
//! is built or installed, and before the log is purged.

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use futures_util::{Stream, StreamExt};
use mdbx_store::{Durability, Env, Result, WriteTxn};
use openraft::entry::RaftEntry;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{LogIdOptionExt, RaftSnapshotBuilder, RaftTypeConfig, Snapshot, StoredMembership};
use tokio::sync::Mutex;

use crate::background::{SlowDrop, blocking, to_io};
use crate::directory::Directory;
use crate::encoding::invalid;
use crate::state::{read_applied, write_applied};
use crate::{SnapshotData, State};

/// The most entries in one transaction.
const BATCH: usize = 1024;

pub(crate) type Apply<C> = Box<
    dyn FnMut(
            &mut WriteTxn<'_>,
            <C as RaftTypeConfig>::Entry,
        ) -> Result<<C as RaftTypeConfig>::R, Box<dyn Error + Send + Sync>>
        + Send,
>;

/// The state machine to give to `Raft::new`, from [`open`](crate::open).
pub struct StateMachine<C: RaftTypeConfig> {
    path: Arc<Path>,
    directory: Arc<SlowDrop<Directory>>,
    /// Each call holds the lock until its work ends, so calls keep their order even if a future is dropped.
    apply: Arc<Mutex<Apply<C>>>,
}

impl<C: RaftTypeConfig> StateMachine<C> {
    pub(crate) fn new(path: PathBuf, directory: Arc<SlowDrop<Directory>>, apply: Apply<C>) -> Self {
        StateMachine { path: path.into(), directory, apply: Arc::new(Mutex::new(apply)) }
    }

    /// A handle for reading the tables and receiving snapshots.
    pub fn state(&self) -> State<C> {
        State::new(self.directory.state.clone(), self.path.clone())
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Directory, &mut Apply<C>) -> Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (mut apply, directory) = (self.apply.clone().lock_owned().await, self.directory.clone());
        blocking(move || work(&directory, &mut apply)).await
    }

    async fn snapshot(&self) -> io::Result<SnapshotOf<C, SnapshotData>> {
        self.run(|Directory { verified_state: env, .. }, _| {
            let txn = env.read()?;
            let meta = read_applied::<C>(&txn)?;
            Ok(Snapshot { meta, snapshot: SnapshotData::live(txn, env.limits().max_key()) })
        })
        .await
    }
}

/// Applies entries in one transaction, and answers their clients once it has committed.
fn apply_batch<C: RaftTypeConfig>(
    env: &Env,
    apply: &mut Apply<C>,
    batch: Vec<EntryResponder<C>>,
) -> Result<()> {
    let mut txn = env.write()?;
    let mut applied = read_applied::<C>(&txn)?;
    let mut answers = Vec::new();
    for (entry, responder) in batch {
        let id = entry.log_id();
        if id.index() < applied.last_log_id.next_index() {
            return Err(invalid(format!("entry {id} was applied already")).into());
        }
        if let Some(membership) = entry.get_membership() {
            applied.last_membership = StoredMembership::new(Some(id.clone()), membership);
        }
        let response = panic::catch_unwind(AssertUnwindSafe(|| apply(&mut txn, entry)))
            .unwrap_or_else(|_| Err("the function panicked".into()))
            .map_err(|error| io::Error::other(format!("applying entry {id} failed: {error}")))?;
        answers.extend(responder.map(|responder| (responder, response)));
        applied.last_log_id = Some(id);
    }
    write_applied::<C>(&mut txn, &applied)?;
    txn.commit()?;
    answers.into_iter().for_each(|(responder, response)| responder.send(response));
    Ok(())
}

fn install<C: RaftTypeConfig>(
    env: &Env,
    meta: &SnapshotMetaOf<C>,
    data: &SnapshotData,
    dir: &Path,
) -> Result<()> {
    let mut txn = env.write()?;
    // openraft tells the leader that this node holds these entries, and the log has none of them.
    txn.set_durability(Durability::Synced);
    data.replace_tables(&mut txn, dir)?;
    let found = read_applied::<C>(&txn)?;
    if found != *meta {
        return Err(invalid(format!("the snapshot holds {found}, but was announced as {meta}")).into());
    }
    txn.commit()
}

impl<C: RaftTypeConfig> RaftStateMachine<C> for StateMachine<C> {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SnapshotBuilder<C>;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<C>>, StoredMembershipOf<C>)> {
        let applied = self.run(|directory, _| read_applied::<C>(&*directory.state.read()?)).await?;
        Ok((applied.last_log_id, applied.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<C>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(BATCH);
        while let Some(batch) = batches.next().await {
            let batch = batch.into_iter().collect::<io::Result<_>>()?;
            self.run(move |directory, apply| apply_batch::<C>(&directory.state, apply, batch)).await?;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder<C> {
        let snapshot = self.snapshot().await.map_err(Into::into);
        SnapshotBuilder { snapshot, directory: self.directory.clone() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<C>, data: SnapshotData) -> io::Result<()> {
        let (meta, dir) = (meta.clone(), self.path.clone());
        self.run(move |directory, _| install::<C>(&directory.state, &meta, &data, &dir)).await
    }

    /// The state is its own snapshot, so none is kept between transfers, and the newest is always sent.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<C, SnapshotData>>> {
        Ok(Some(self.snapshot().await?).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}

impl<C: RaftTypeConfig> fmt::Debug for StateMachine<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StateMachine").field(&self.path).finish()
    }
}

/// Builds a snapshot, which copies nothing: it syncs the state, so that the log may be purged.
#[derive(Debug)]
pub struct SnapshotBuilder<C: RaftTypeConfig> {
    snapshot: Result<SnapshotOf<C, SnapshotData>>,
    directory: Arc<SlowDrop<Directory>>,
}

impl<C: RaftTypeConfig> RaftSnapshotBuilder<C> for SnapshotBuilder<C> {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<C, SnapshotData>> {
        let (snapshot, directory) = (self.snapshot.clone().map_err(to_io)?, self.directory.clone());
        if let Some(index) = snapshot.meta.last_log_id.index() {
            blocking(move || directory.make_durable::<C>(index)).await?;
        }
        Ok(snapshot)
    }
}
