//! Starting and killing nodes, each a copy of this program.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{self, Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::future::join_all;
use openraft::BasicNode;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::network::{Peer, SLOW};
use crate::node::Status;

/// What a node is told on its command line.
pub struct Arguments {
    pub parent: u32,
    pub id: u64,
    pub dir: PathBuf,
}

impl Arguments {
    /// `None` unless this process is a node.
    pub fn read() -> Result<Option<Arguments>> {
        Ok(match &std::env::args().collect::<Vec<_>>()[1..] {
            [node, parent, id, dir] if node == "--node" => {
                Some(Arguments { parent: parent.parse()?, id: id.parse()?, dir: dir.into() })
            }
            _ => None,
        })
    }
}

struct Member {
    /// It stays open here, so that no other program can take the port while the node is down.
    listener: TcpListener,
    process: Option<Child>,
    /// Hangs up on callers while the node is down.
    stand_in: JoinSet<()>,
}

/// Nodes are numbered from 0.
pub struct Cluster {
    members: Vec<Member>,
    pub peers: Vec<Peer>,
    dir: TempDir,
}

impl Cluster {
    /// Takes a loopback port for each of `size` nodes, and forms a cluster of the first three.
    pub async fn form(size: usize) -> Result<Cluster> {
        let mut cluster = Cluster { members: Vec::new(), peers: Vec::new(), dir: tempfile::tempdir()? };
        for _ in 0..size {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            cluster.peers.push(Peer::new(listener.local_addr()?.to_string()));
            cluster.members.push(Member { listener, process: None, stand_in: JoinSet::new() });
        }
        (0..3).try_for_each(|id| cluster.start(id))?;
        let voters: BTreeMap<_, _> = (0..3).map(|id| (id, cluster.node(id))).collect();
        cluster.peers[0].call_within::<()>(SLOW, "/initialize", &voters).await?;
        Ok(cluster)
    }

    pub fn node(&self, id: usize) -> BasicNode {
        BasicNode::new(&self.peers[id].address)
    }

    pub fn dir(&self, id: usize) -> PathBuf {
        self.dir.path().join(format!("node-{id}"))
    }

    pub fn start(&mut self, id: usize) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--node", &process::id().to_string(), &id.to_string()]).arg(self.dir(id));
        command.stdin(OwnedFd::from(self.members[id].listener.try_clone()?));
        self.members[id].stand_in.abort_all();
        self.members[id].process = Some(command.spawn()?);
        Ok(())
    }

    /// With `SIGKILL`.
    pub fn kill(&mut self, id: usize) -> Result<()> {
        if let Some(mut process) = self.members[id].process.take() {
            let earlier = process.try_wait()?;
            process.kill()?;
            process.wait()?;
            let listener = tokio::net::TcpListener::from_std(self.members[id].listener.try_clone()?)?;
            self.members[id].stand_in.spawn(async move { while listener.accept().await.is_ok() {} });
            earlier.map_or(Ok(()), |status| bail!("node {id} had stopped by itself: {status}"))?;
        }
        Ok(())
    }

    pub async fn status(&self, id: usize) -> Option<Status> {
        self.members[id].process.as_ref()?;
        self.peers[id].call("/status", &()).await.ok()
    }

    /// The node that leads in the highest term, if any does.
    pub async fn leader(&self) -> Option<(usize, Status)> {
        let all = join_all((0..self.peers.len()).map(async |id| Some((id, self.status(id).await?)))).await;
        all.into_iter().flatten().filter(|(_, status)| status.leads.is_some()).max_by_key(|(_, it)| it.leads)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..self.members.len()).for_each(|id| _ = self.kill(id));
    }
}

/// Polls until `probe` finds what it looks for.
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + 2 * SLOW;
    while Instant::now() < deadline {
        if let Some(found) = probe().await {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    bail!("gave up waiting for {what}")
}
