//! One node: its storage, its Raft, and what it serves.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{self, DefaultBodyLimit};
use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::ListenerExt;
use mdbx_store_raft::{LogStore, Proposal, State, StateMachine};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::StreamAppendError;
use openraft::{BasicNode, Config, LogIdOptionExt, SnapshotPolicy};
use rmp_serde::{from_slice, to_vec};
use serde::{Deserialize, Serialize};

use crate::app::{self, Raft, Types};
use crate::network::Network;

pub struct Node {
    raft: Raft,
    state: State<Types>,
    snapshots_received: AtomicU32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// The term, if this node leads in it.
    pub leads: Option<u64>,
    pub applied: Option<u64>,
    pub purged: Option<u64>,
    pub snapshots_received: u32,
}

impl Node {
    /// The log is purged after every `snapshot_every` entries.
    pub async fn start(
        id: u64,
        (log, machine): (LogStore<Types>, StateMachine<Types>),
        snapshot_every: u64,
    ) -> Result<Arc<Node>> {
        let config = Config {
            heartbeat_interval: 100,
            election_timeout_min: 400,
            election_timeout_max: 800,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(snapshot_every),
            max_in_snapshot_log_to_keep: snapshot_every,
            ..Config::default()
        };
        let state = machine.state();
        let raft = Raft::new(id, Arc::new(config.validate()?), Network, log, machine).await?;
        Ok(Arc::new(Node { raft, state, snapshots_received: AtomicU32::new(0) }))
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        type This = extract::State<Arc<Node>>;
        let reply = |result: Result<Vec<u8>>| {
            result.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
        };
        let snapshot = async move |node: This, body: Body| reply(node.install(body).await);
        let other = async move |node: This, name: extract::Path<String>, body: Bytes| {
            reply(node.answer(&name, &body).await)
        };
        let routes = Router::new().route("/snapshot", post(snapshot)).route("/{name}", post(other));
        routes.layer(DefaultBodyLimit::max(16 << 20)).with_state(self.clone())
    }

    async fn install(&self, body: Body) -> Result<Vec<u8>> {
        let (vote, snapshot) = self.state.receive(body.into_data_stream()).await?;
        self.snapshots_received.fetch_add(1, Relaxed);
        Ok(to_vec(&self.raft.install_full_snapshot(vote, snapshot).await?)?)
    }

    async fn answer(&self, name: &str, request: &[u8]) -> Result<Vec<u8>> {
        let raft = &self.raft;
        Ok(match name {
            "append" => {
                // `AppendError` does not implement serde's traits, and `StreamAppendError` does.
                to_vec(&raft.append_entries(from_slice(request)?).await?.map_err(StreamAppendError::from))?
            }
            "vote" => to_vec(&raft.vote(from_slice(request)?).await?)?,
            "write" => {
                to_vec(&raft.client_write(Proposal::new(from_slice(request)?)?).await?.log_id.index())?
            }
            "initialize" => {
                to_vec(&raft.initialize(from_slice::<BTreeMap<u64, BasicNode>>(request)?).await?)?
            }
            "add-learner" => {
                let (id, node) = from_slice(request)?;
                raft.add_learner(id, node, false).await?;
                to_vec(&())?
            }
            "set-voters" => {
                raft.change_membership(from_slice::<BTreeSet<u64>>(request)?, true).await?;
                to_vec(&())?
            }
            "status" => to_vec(&self.status())?,
            "records" => {
                let (state, txn) = (self.state.clone(), self.state.read()?);
                let scan = move || anyhow::Ok(to_vec(&(state.applied(&txn)?.index(), app::records(&txn)?))?);
                tokio::task::spawn_blocking(scan).await??
            }
            _ => bail!("there is no call `{name}`"),
        })
    }

    fn status(&self) -> Status {
        let metrics = self.raft.metrics().borrow_watched().clone();
        Status {
            leads: metrics.state.is_leader().then_some(metrics.current_term),
            applied: metrics.last_applied.index(),
            purged: metrics.purged.index(),
            snapshots_received: self.snapshots_received.load(Relaxed),
        }
    }

    /// Serves on the socket that is its standard input, until Raft fails or the process `parent` is gone.
    pub async fn serve(&self, routes: Router, parent: u32) -> Result<()> {
        let listener = std::net::TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|tcp| _ = tcp.set_nodelay(true));
        tokio::spawn(axum::serve(listener, routes).into_future());
        while parent_id() == parent {
            self.raft.metrics().borrow_watched().running_state.clone()?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}
