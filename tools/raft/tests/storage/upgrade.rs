//! A directory that was written with openraft 0.10.0-alpha.37, whose log does not record how its state began.
//!
//! The files in `alpha` are dumps of node 0, the only member. Its state began as a database that had counted key 0.
//! Commands then counted keys 1 and 2, and the state was dumped between the two.

use mdbx_store::Env;
use mdbx_store::dump::LoadOptions;
use openraft::BasicNode;
use tempfile::tempdir;

use crate::cluster::Cluster;
use crate::fixture::*;

#[tokio::test]
async fn it_opens_and_a_node_that_joins_gets_its_seed() -> Outcome {
    let (old, new, cluster) = (tempdir()?, tempdir()?, Cluster::default());
    for (name, dump) in [("log", include_str!("alpha/log.dump")), ("state", include_str!("alpha/state.dump"))]
    {
        _ = Env::open(old.path().join(name))?.batch(|txn| txn.load(dump.as_bytes(), LoadOptions::new()))?;
    }
    let nodes = [cluster.start(0, open(&old).await?).await?, cluster.start(1, open(&new).await?).await?];
    nodes[0].lead().await?;
    nodes[0].raft.add_learner(1, BasicNode::default(), true).await?;
    let last = nodes[0].write(3).await?;
    for node in nodes {
        assert_eq!(node.counts_at(last).await?, once_each(4));
    }
    Ok(())
}
