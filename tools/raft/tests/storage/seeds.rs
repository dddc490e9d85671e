//! Clusters that start from an existing database.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::{CopyOptions, Result, TableDef, WriteTxn};
use openraft::async_runtime::WatchReceiver;
use openraft::storage::RaftLogStorage;
use openraft::{BasicNode, Vote};
use tempfile::tempdir;

use crate::cluster::Cluster;
use crate::fixture::*;
use crate::gate::until;

/// Puts a database that has counted `key` at `dir/state`.
fn place(dir: &Path, key: u64) -> Outcome {
    fs::create_dir_all(dir)?;
    Ok(state_env(dir)?.batch(|txn| txn.table_mut(COUNTS)?.put(key, (1, "")))?)
}

async fn seed(dir: &Path, id: u64) -> io::Result<()> {
    mdbx_store_raft::seed::<Types>(dir, id, BasicNode::default()).await
}

#[tokio::test]
async fn nodes_that_join_get_the_seed_and_can_take_over() -> Outcome {
    let (dirs, cluster) = ([tempdir()?, tempdir()?, tempdir()?], Cluster::default());
    place(dirs[0].path(), 0)?;
    seed(dirs[0].path(), 0).await?;
    let mut nodes = Vec::new();
    for (id, dir) in (0..).zip(&dirs) {
        nodes.push(cluster.start(id, open(dir).await?).await?);
    }
    nodes[0].lead().await?;
    nodes[0].write(1).await?;
    for id in [1, 2] {
        nodes[0].raft.add_learner(id, BasicNode::default(), true).await?;
    }
    nodes[0].raft.change_membership(BTreeSet::from([0, 1, 2]), true).await?;
    nodes[1].counts_at(nodes[0].write(2).await?).await?;

    cluster.stop(0).await?;
    nodes[1].lead().await?;
    nodes[0] = cluster.start(0, open(&dirs[0]).await?).await?;
    let last = nodes[1].write(3).await?;
    for node in nodes {
        assert_eq!(node.counts_at(last).await?, once_each(4));
    }
    Ok(())
}

#[tokio::test]
async fn data_that_no_entry_wrote_is_refused() -> Outcome {
    let contents: [fn(&mut WriteTxn) -> Result<()>; 3] = [
        |txn| txn.table_mut(COUNTS)?.put(0, (1, "")),
        |txn| txn.table_mut(COUNTS).map(drop),
        |txn| txn.table_mut(TableDef::<Bytes, Bytes>::main())?.put(b"key", b"value"),
    ];
    for content in contents {
        let (new, started) = (tempdir()?, tempdir()?);
        append(&mut open(&started).await?.0, entries(1, 0..2)).await?;
        for dir in [new, started] {
            state_env(&dir)?.batch(content)?;
            assert_fails(open(&dir).await, "no log entry wrote");
            assert_fails(open(&dir).await, "no log entry wrote");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_second_seeded_node_stops_when_it_is_added() -> Outcome {
    let (dirs, cluster) = ([tempdir()?, tempdir()?], Cluster::default());
    let mut nodes = Vec::new();
    for (id, dir) in (0..).zip(&dirs) {
        place(dir.path(), id)?;
        seed(dir.path(), id).await?;
        nodes.push(cluster.start(id, open(dir).await?).await?);
    }
    nodes[0].lead().await?;
    nodes[0].raft.add_learner(1, BasicNode::default(), false).await?;
    let second = &nodes[1].raft;
    until(|| second.metrics().borrow_watched().running_state.is_err()).await;
    assert_fails(second.is_initialized().await, "seed one node only");
    assert_eq!(counts(&*nodes[1].state.read()?)?, BTreeMap::from([(1, 1)]));
    Ok(())
}

#[tokio::test]
async fn seeding_can_be_repeated_until_the_node_has_run() -> Outcome {
    let dir = tempdir()?;
    assert!(seed(dir.path(), 0).await.is_err(), "there is no database yet");
    place(dir.path(), 0)?;
    fs::set_permissions(dir.path().join("state/data.mdb"), fs::Permissions::from_mode(0o640))?;
    seed(dir.path(), 0).await?;
    seed(dir.path(), 0).await?;
    assert_eq!(dir.path().join("log/data.mdb").metadata()?.permissions().mode() & 0o777, 0o600);
    open(&dir).await?.0.save_vote(&Vote::new(1, 0)).await?;
    assert_eq!(seed(dir.path(), 0).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    Ok(())
}

#[tokio::test]
async fn a_backup_of_a_members_state_starts_a_new_cluster() -> Outcome {
    let (old, new) = (tempdir()?, tempdir()?);
    let (_log, mut machine) = open(&old).await?;
    apply(&mut machine, entries(7, 0..5)).await?;
    machine.state().read()?.copy_to(new.path().join("state"), CopyOptions::new())?;
    seed(new.path(), 3).await?;
    let node = Cluster::default().start(3, open(&new).await?).await?;
    node.lead().await?;
    assert_eq!(node.counts_at(node.write(5).await?).await?, once_each(6));
    Ok(())
}
