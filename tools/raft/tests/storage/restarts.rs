//! A leader that loses power and comes back, with openraft's default for `enable_leader_restore`.

use std::path::Path;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{CopyOptions, Env, Options, TableDef};
use openraft::ReadPolicy;
use tempfile::tempdir;

use crate::cluster::{Cluster, Node};
use crate::fixture::*;
use crate::gate::{Gate, until};

const MARKS: TableDef<Str, Bytes> = TableDef::new("marks");

/// Starts three nodes under `dir`. Node 0 leads, has `log` for its log's options, and has counted key 0.
async fn three_nodes(dir: &Path, log: Options) -> Outcome<(Cluster, [Node; 3])> {
    let cluster = Cluster::default();
    let nodes = [
        cluster.start(0, open_with(dir.join("0"), log, Options::new()).await?).await?,
        cluster.start(1, open(dir.join("1")).await?).await?,
        cluster.start(2, open(dir.join("2")).await?).await?,
    ];
    nodes[0].initialize(0..3).await?;
    nodes[0].write(0).await?;
    Ok((cluster, nodes))
}

/// Copies one database of node 0 to the directory `survived`, which stands for its disk after a power loss.
fn survives(dir: &Path, name: &str) -> Outcome {
    std::fs::create_dir_all(dir.join("survived"))?;
    let txn = Env::open(dir.join("0").join(name))?.read()?;
    Ok(txn.copy_to(dir.join("survived").join(name), CopyOptions::new())?)
}

/// Waits until node 0 has flushed the whole of its log.
async fn until_flushed(dir: &Path, leader: &Node) -> Outcome {
    let last = leader.state.applied(&*leader.state.read()?)?.expect("a command was applied").index();
    let (log, entries) = (Env::open(dir.join("0/log"))?, TableDef::<u64, Bytes>::new("entries"));
    until(|| log.read().unwrap().table(entries).unwrap().get(last).unwrap().is_some()).await;
    Ok(())
}

#[tokio::test]
async fn a_leader_that_lost_an_entry_which_it_had_replicated_does_not_give_its_id_to_another() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::default());
    let dir = dir.path();
    let (cluster, [leader, second, third]) = three_nodes(dir, gate.options()).await?;
    until_flushed(dir, &leader).await?;
    survives(dir, "log")?;
    survives(dir, "state")?;

    // The followers make a quorum, so the write is acknowledged while the leader's own sync is held.
    gate.shut();
    let lost = leader.write(1).await?;
    second.counts_at(lost).await?;
    third.counts_at(lost).await?;
    cluster.stop(0).await?;

    let restarted = cluster.start(0, open(dir.join("survived")).await?).await?;
    // If the node still takes itself for the leader, it gets the next write.
    let has_resumed = restarted.raft.with_raft_state(|state| state.server_state.is_leader()).await?;
    let leader = if has_resumed { &restarted } else { &second };
    leader.lead().await?;
    let last = leader.write(2).await?;
    for node in [restarted, second, third] {
        assert_eq!(node.counts_at(last).await?, once_each(3));
    }
    Ok(())
}

#[tokio::test]
async fn a_linearizable_read_after_a_power_loss_has_every_acknowledged_write() -> Outcome {
    let dir = tempdir()?;
    let dir = dir.path();
    let (cluster, [leader, ..]) = three_nodes(dir, Options::new()).await?;
    let committed = leader.state.applied(&*leader.state.read()?)?;
    survives(dir, "state")?;

    // The entry is synced, but neither the state that applied it nor the id that says it is committed.
    let acknowledged = leader.write(1).await?;
    until_flushed(dir, &leader).await?;
    survives(dir, "log")?;
    let committed = rmp_serde::to_vec_named(&committed)?;
    Env::open(dir.join("survived/log"))?.batch(|txn| txn.table_mut(MARKS)?.put("committed", &committed))?;
    cluster.stop(0).await?;

    let restarted = cluster.start(0, open(dir.join("survived")).await?).await?;
    match restarted.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
        Ok(awaited) => assert!(awaited.index() >= acknowledged, "the read waited only for {awaited}"),
        Err(_) => restarted.lead().await?,
    }
    assert_eq!(counts(&*restarted.state.read()?)?, once_each(2));
    Ok(())
}
