//! A cluster of processes that loses its leader, regains it and grows, while clients write.
//!
//! `cargo run --release --example cluster [WRITES]`, where `WRITES` is how many each stage waits for.
//!
//! It is an example: it has no authentication and no encryption, and binds to loopback only.
//!
//! `app` is the storage code, and `network` and `node` join it to openraft. The rest drives the story.

mod app;
mod clients;
mod network;
mod node;
mod processes;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::app::Types;
use crate::clients::Clients;
use crate::network::SLOW;
use crate::node::Node;
use crate::processes::{Arguments, Cluster, wait_for};

const CLIENTS: usize = 64;
const SNAPSHOT_EVERY: u64 = 2000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if let Some(Arguments { parent, id, dir }) = Arguments::read()? {
        let storage = mdbx_store_raft::open::<Types, _>(dir, app::apply).await?;
        let node = Node::start(id, storage, SNAPSHOT_EVERY).await?;
        return node.serve(node.routes(), parent).await;
    }
    let writes = std::env::args().nth(1).map_or(Ok(30_000), |count| count.parse());
    demonstrate(writes.context("usage: cluster [WRITES]")?).await
}

async fn demonstrate(writes: usize) -> Result<()> {
    println!("This is an example. It has no authentication, and binds to loopback only.");
    let mut cluster = Cluster::form(4).await?;
    let (leader, _) = wait_for("a leader", async || cluster.leader().await).await?;
    let addresses: Vec<_> = cluster.peers[..3].iter().map(|peer| &*peer.address).collect();
    println!("three nodes are up at {}, and node {leader} leads", addresses.join(", "));

    let (started, clients) = (Instant::now(), Clients::start(CLIENTS, &cluster.peers[..3]));
    clients.wait_for_writes(writes).await?;
    let steady = clients.acknowledged() as f64 / started.elapsed().as_secs_f64();
    println!("{CLIENTS} clients have made {} writes", clients.acknowledged());

    let (killed, _) = wait_for("a leader", async || cluster.leader().await).await?;
    cluster.kill(killed)?;
    let (leader, _) = wait_for("a new leader", async || cluster.leader().await).await?;
    clients.wait_for_writes(writes).await?;
    println!("killed the leader, node {killed}; writes go on under node {leader}");

    cluster.start(killed)?;
    catch_up(&cluster, killed).await?;
    println!("restarted node {killed}, which has caught up");

    wait_for("a purge", async || cluster.leader().await?.1.purged).await?;
    cluster.start(3)?;
    ask_leader(&cluster, "/add-learner", &(3, cluster.node(3))).await?;
    ensure!(catch_up(&cluster, 3).await? > 0, "node 3 caught up without a snapshot");
    ask_leader(&cluster, "/set-voters", &[0, 1, 2, 3]).await?;
    println!("added node 3, which caught up by snapshot and now votes");

    clients.wait_for_writes(writes).await?;
    let overall = clients.acknowledged() as f64 / started.elapsed().as_secs_f64();
    let total = clients.stop_and_check(&cluster.peers).await?;
    println!("{steady:.0} writes a second with three nodes up, and {overall:.0} over the whole run");
    println!("all 4 nodes hold every one of the {total} acknowledged writes, and none was applied twice");
    Ok(())
}

async fn ask_leader(cluster: &Cluster, path: &str, request: &impl serde::Serialize) -> Result<()> {
    let ask = async || cluster.peers[cluster.leader().await?.0].call_within(SLOW, path, request).await.ok();
    wait_for(path, ask).await
}

/// Waits until a node has all that the leader has now, and gives the number of snapshots that it was sent.
async fn catch_up(cluster: &Cluster, id: usize) -> Result<u32> {
    let goal = wait_for("a leader", async || cluster.leader().await).await?.1.applied;
    let caught_up = async || cluster.status(id).await.filter(|status| status.applied >= goal);
    Ok(wait_for("a node to catch up", caught_up).await?.snapshots_received)
}
