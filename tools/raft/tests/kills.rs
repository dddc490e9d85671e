//! The example's cluster, with its nodes killed again and again while clients write.
//!
//! The seed (`RAFT_SEED`) fixes the victims and the disk calls that they die in, but not the interleaving.
//! A node is caught in the middle of something by a disk that stalls there until the node is killed.

#[path = "../examples/cluster/app.rs"]
mod app;
#[path = "../examples/cluster/clients.rs"]
mod clients;
#[path = "../examples/cluster/network.rs"]
mod network;
#[path = "../examples/cluster/node.rs"]
mod node;
#[path = "../examples/cluster/processes.rs"]
mod processes;
#[path = "storage/watched_disk.rs"]
mod watched_disk;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::Result;
use axum::extract::Request;
use axum::middleware::{self, Next};
use mdbx_store::Options;

use crate::app::Types;
use crate::clients::Clients;
use crate::node::Node;
use crate::processes::{Arguments, Cluster, wait_for};
use crate::watched_disk::{Call, watched};

const SNAPSHOT_EVERY: u64 = 50;

#[derive(Clone, Copy, Debug)]
enum Kill {
    Any,
    Leader,
    All,
    InLogWrite,
    /// While another process has the log open, so that nothing recovers it.
    InLogSyncWithReader,
    LeaderInLogWrite,
    InApply,
    InInstall,
}

const KILLS: [Kill; 8] = {
    use Kill::*;
    [Any, Leader, All, InLogWrite, InLogSyncWithReader, LeaderInLogWrite, InApply, InInstall]
};

/// Stalls a disk call, once the file `order` has appeared and says how many to let pass first.
struct Trap {
    order: PathBuf,
    passed: AtomicU32,
}

impl Trap {
    fn new(order: PathBuf) -> Trap {
        Trap { order, passed: AtomicU32::new(0) }
    }

    fn pass(&self) {
        let Some(count) = fs::read_to_string(&self.order).ok().and_then(|text| text.parse().ok()) else {
            return;
        };
        if self.passed.fetch_add(1, SeqCst) >= count {
            fs::write(self.order.with_file_name("stalled"), "").unwrap();
            loop {
                thread::park();
            }
        }
    }
}

async fn run_node(Arguments { parent, id, dir }: Arguments) -> Result<()> {
    let [log, sync, apply, install] =
        ["in-log", "in-sync", "in-apply", "in-install"].map(|name| Trap::new(dir.join(name)));
    let installing = Arc::new(AtomicBool::new(false));
    let is_installing = installing.clone();
    let log = watched(move |call, _| {
        log.pass();
        if call == Call::Sync {
            sync.pass();
        }
        Ok(())
    });
    let state = watched(move |_, _| {
        if is_installing.load(SeqCst) { &install } else { &apply }.pass();
        Ok(())
    });
    // With no timer, the state is written during a call of `/snapshot` only to install it.
    let state: Options = state.sync_interval(None);
    let storage = mdbx_store_raft::open_with::<Types, _>(dir, log, state, app::apply).await?;
    let node = Node::start(id, storage, SNAPSHOT_EVERY).await?;
    let routes = node.routes().layer(middleware::from_fn(move |request: Request, next: Next| {
        let installing = (request.uri().path() == "/snapshot").then(|| installing.clone());
        async move {
            installing.iter().for_each(|flag| flag.store(true, SeqCst));
            let response = next.run(request).await;
            installing.iter().for_each(|flag| flag.store(false, SeqCst));
            response
        }
    }));
    eprintln!("node {id} has stopped: {:?}", node.serve(routes, parent).await);
    // Returning would wait for a stalled thread.
    std::process::exit(1)
}

/// Kills a node in the disk call that follows `passed` others, a moment after it has stalled there.
async fn kill_in(cluster: &mut Cluster, id: usize, trap: &str, passed: u32, delay: Duration) -> Result<()> {
    let (order, stalled) = (cluster.dir(id).join(trap), cluster.dir(id).join("stalled"));
    fs::write(&order, passed.to_string())?;
    if trap == "in-install" {
        cluster.start(id)?;
    }
    wait_for(&format!("node {id} to stall {trap}"), async || stalled.exists().then_some(())).await?;
    // Meanwhile its other database runs ahead.
    tokio::time::sleep(delay).await;
    cluster.kill(id)?;
    Ok([order, stalled].iter().try_for_each(fs::remove_file)?)
}

/// Stops a node until only a snapshot can bring it back.
async fn leave_behind(cluster: &mut Cluster, id: usize, clients: &Clients) -> Result<()> {
    cluster.kill(id)?;
    clients.wait_for_writes(SNAPSHOT_EVERY as usize).await?;
    let ahead = wait_for("a leader", async || cluster.leader().await).await?.1.applied;
    for other in (0..3).filter(|other| *other != id) {
        wait_for("a purge", async || cluster.status(other).await.filter(|it| it.purged > ahead)).await?;
    }
    Ok(())
}

async fn kill(cluster: &mut Cluster, clients: &Clients, how: Kill, random: &mut fastrand::Rng) -> Result<()> {
    let (leader, _) = wait_for("a leader", async || cluster.leader().await).await?;
    let (any, passed, delay) =
        (random.usize(0..3), random.u32(0..8), Duration::from_millis(random.u64(0..50)));
    let victims = match how {
        Kill::All => 0..3,
        Kill::Leader | Kill::LeaderInLogWrite => leader..leader + 1,
        _ => any..any + 1,
    };
    println!("{how:?}: nodes {victims:?}");
    let mut readers = Vec::new();
    for id in victims.clone() {
        match how {
            Kill::Any | Kill::Leader | Kill::All => cluster.kill(id)?,
            Kill::InLogWrite | Kill::LeaderInLogWrite => {
                kill_in(cluster, id, "in-log", passed, delay).await?
            }
            Kill::InLogSyncWithReader => {
                readers.push(Options::new().read_only(true).open(cluster.dir(id).join("log"))?);
                kill_in(cluster, id, "in-sync", passed, delay).await?;
            }
            Kill::InApply => kill_in(cluster, id, "in-apply", passed, delay).await?,
            Kill::InInstall => {
                leave_behind(cluster, id, clients).await?;
                // An install makes at least three calls: its pages, its slot and its sync.
                kill_in(cluster, id, "in-install", passed % 3, delay).await?;
            }
        }
    }
    victims.clone().try_for_each(|id| cluster.start(id))?;
    for id in victims {
        wait_for("a node to restart", async || cluster.status(id).await).await?;
    }
    clients.wait_for_writes(random.usize(1..100)).await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if let Some(arguments) = Arguments::read()? {
        return run_node(arguments).await;
    }
    let seed = env::var("RAFT_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let rounds = if env::var_os("MDBX_STORE_LONG").is_some() { 20 } else { 2 };
    let (mut cluster, mut random) = (Cluster::form(3).await?, fastrand::Rng::with_seed(seed));
    let clients = Clients::start(8, &cluster.peers);
    clients.wait_for_writes(100).await?;
    for _ in 0..rounds {
        let mut kills = KILLS;
        random.shuffle(&mut kills);
        for how in kills {
            kill(&mut cluster, &clients, how, &mut random).await?;
        }
    }
    let writes = clients.stop_and_check(&cluster.peers).await?;
    (0..3).try_for_each(|id| cluster.kill(id))?;
    for (id, name) in (0..3).flat_map(|id| [(id, "log"), (id, "state")]) {
        let report = Options::new().create(false).open(cluster.dir(id).join(name))?.read()?.check()?;
        assert!(report.problems().is_empty(), "the {name} of node {id}: {report:?}");
    }
    println!(
        "seed {seed}: {} kills, and each of {writes} writes is on every node once",
        rounds * KILLS.len()
    );
    Ok(())
}
