//! Calling a node: MessagePack over HTTP.

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::Request;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use mdbx_store_raft::SnapshotData;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{AnyError, BasicNode, RaftNetworkFactory, RaftNetworkV2};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::app::Types;

const QUICK: Duration = Duration::from_secs(5);
pub const SLOW: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Peer {
    http: Client<HttpConnector, Body>,
    pub address: String,
}

impl Peer {
    pub fn new(address: String) -> Peer {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Peer { http: Client::builder(TokioExecutor::new()).build(connector), address }
    }

    pub async fn call<R: DeserializeOwned>(&self, path: &str, request: &impl Serialize) -> Result<R> {
        self.call_within(QUICK, path, request).await
    }

    pub async fn call_within<R: DeserializeOwned>(
        &self,
        limit: Duration,
        path: &str,
        request: &impl Serialize,
    ) -> Result<R> {
        self.post(limit, path, rmp_serde::to_vec(request)?.into()).await
    }

    async fn post<R: DeserializeOwned>(&self, limit: Duration, path: &str, body: Body) -> Result<R> {
        let exchange = async {
            let request = Request::post(format!("http://{}{path}", self.address)).body(body)?;
            let (head, body) = self.http.request(request).await?.into_parts();
            let bytes = to_bytes(Body::new(body), usize::MAX).await?;
            ensure!(head.status.is_success(), "{path}: {}", String::from_utf8_lossy(&bytes));
            Ok(rmp_serde::from_slice(&bytes)?)
        };
        tokio::time::timeout(limit, exchange).await?
    }
}

fn unreachable(error: anyhow::Error) -> RPCError<Types> {
    Unreachable::new(&AnyError::error(format!("{error:#}"))).into()
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let reply: Result<_, StreamAppendError<Types>> =
            self.call("/append", &request).await.map_err(unreachable)?;
        Ok(reply.map_err(Into::into))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call("/vote", &request).await.map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let body = Body::from_stream(mdbx_store_raft::send::<Types>(vote, snapshot));
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = self.post(SLOW, "/snapshot", body) => Ok(response.map_err(unreachable)?),
        }
    }
}

pub struct Network;

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, _: u64, node: &BasicNode) -> Peer {
        Peer::new(node.addr.clone())
    }
}
