//! Nodes in one process, whose network is a function call.
//!
//! They have openraft's default `Config`, except that no timer starts an election: the test chooses the leader.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mdbx_store_raft::{SnapshotData, State};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse};
use openraft::type_config::alias::{DOf, VoteOf};
use openraft::{
    AnyError, BasicNode, Config, LogIdOptionExt, Raft, RaftNetworkFactory, RaftNetworkV2, ReadPolicy,
};

use crate::fixture::*;
use crate::gate::until;

pub fn count_of(key: u64) -> DOf<Types> {
    propose(Command::Count { key, text: String::new() })
}

#[derive(Clone)]
pub struct Node {
    pub raft: Raft<Types, Machine>,
    pub state: State<Types>,
}

impl Node {
    /// Forms a cluster of `members`, which this node leads.
    pub async fn initialize(&self, members: Range<u64>) -> Outcome {
        self.raft
            .initialize(members.map(|id| (id, BasicNode::default())).collect::<BTreeMap<_, _>>())
            .await?;
        self.lead().await
    }

    /// Campaigns until this node leads, and has applied all that is committed.
    pub async fn lead(&self) -> Outcome {
        for attempt in 0..600 {
            if self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok() {
                return Ok(());
            }
            if attempt % 5 == 0 && !self.raft.is_leader() {
                self.raft.trigger().elect(false).await?;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::bail!("the node was never elected")
    }

    /// Counts `key`, and returns the index of the entry.
    pub async fn write(&self, key: u64) -> Outcome<u64> {
        Ok(self.raft.client_write(count_of(key)).await?.log_id.index())
    }

    /// Returns the counts once this node has applied the entry at `index`.
    pub async fn counts_at(&self, index: u64) -> Outcome<BTreeMap<u64, u32>> {
        until(|| self.state.applied(&self.state.read().unwrap()).unwrap().index() >= Some(index)).await;
        counts(&*self.state.read()?)
    }
}

#[derive(Clone, Default)]
pub struct Cluster(Arc<Mutex<BTreeMap<u64, Node>>>);

impl Cluster {
    pub async fn start(&self, id: u64, (log, machine): (Log, Machine)) -> Outcome<Node> {
        let (state, config) = (machine.state(), Config { enable_elect: false, ..Config::default() });
        let node = Node { raft: Raft::new(id, Arc::new(config), self.clone(), log, machine).await?, state };
        self.0.lock().unwrap().insert(id, node.clone());
        Ok(node)
    }

    pub async fn stop(&self, id: u64) -> Outcome {
        let node = self.0.lock().unwrap().remove(&id).expect("the node is running");
        Ok(node.raft.shutdown().await?)
    }
}

pub struct Link {
    cluster: Cluster,
    target: u64,
}

impl Link {
    async fn call<T>(&self, call: impl AsyncFnOnce(Node) -> Outcome<T>) -> Result<T, RPCError<Types>> {
        let node = self.cluster.0.lock().unwrap().get(&self.target).cloned();
        let result = match node {
            Some(node) => call(node).await,
            None => Err(anyhow::anyhow!("the node is down")),
        };
        result.map_err(|error| Unreachable::new(&AnyError::error(error)).into())
    }
}

impl RaftNetworkFactory<Types> for Cluster {
    type Network = Link;

    async fn new_client(&mut self, target: u64, _: &BasicNode) -> Link {
        Link { cluster: self.clone(), target }
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        self.call(async move |node: Node| Ok(node.raft.append_entries(request).await?)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(async move |node: Node| Ok(node.raft.vote(request).await?)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let install = async move |node: Node| {
            let (vote, snapshot) = node.state.receive(mdbx_store_raft::send::<Types>(vote, snapshot)).await?;
            Ok(node.raft.install_full_snapshot(vote, snapshot).await?)
        };
        Ok(self.call(install).await?)
    }
}
