//! Clients that write without pause, and the check that nothing they were promised is lost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use crate::app::{Put, Records};
use crate::network::{Peer, SLOW};
use crate::processes::wait_for;

#[derive(Default)]
struct Ledger {
    next_key: AtomicU64,
    /// The key and the log index of each write that was acknowledged.
    acknowledged: Mutex<Vec<(u64, u64)>>,
}

pub struct Clients {
    ledger: Arc<Ledger>,
    tasks: JoinSet<()>,
}

fn value_of(key: u64) -> String {
    format!("{key:0100}")
}

/// A write that fails may still take effect, so its key is never used again.
async fn write_for_ever(peers: Vec<Peer>, ledger: Arc<Ledger>) {
    for peer in peers.iter().cycle() {
        loop {
            let key = ledger.next_key.fetch_add(1, Relaxed);
            let Ok(index) = peer.call("/write", &Put { key, value: value_of(key) }).await else { break };
            ledger.acknowledged.lock().expect("no holder panics").push((key, index));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl Clients {
    pub fn start(count: usize, peers: &[Peer]) -> Clients {
        let ledger = Arc::<Ledger>::default();
        let tasks = (0..count).map(|_| write_for_ever(peers.to_vec(), ledger.clone())).collect();
        Clients { ledger, tasks }
    }

    pub fn acknowledged(&self) -> usize {
        self.ledger.acknowledged.lock().expect("no holder panics").len()
    }

    pub async fn wait_for_writes(&self, more: usize) -> Result<()> {
        let goal = self.acknowledged() + more;
        while let count = self.acknowledged()
            && count < goal
        {
            wait_for("a write to succeed", async || (self.acknowledged() > count).then_some(())).await?;
        }
        Ok(())
    }

    /// Stops writing, checks the tables of all `peers`, and gives the number of acknowledged writes.
    pub async fn stop_and_check(mut self, peers: &[Peer]) -> Result<usize> {
        self.tasks.shutdown().await;
        let acknowledged = self.ledger.acknowledged.lock().expect("no holder panics").clone();
        let last = acknowledged.iter().map(|(_, index)| *index).max();
        let copies = wait_for("all nodes to apply the same entries", async || {
            let calls = peers.iter().map(|peer| peer.call_within(SLOW, "/records", &()));
            let copies: Vec<(Option<u64>, Records)> = try_join_all(calls).await.ok()?;
            copies.iter().all(|(applied, _)| *applied >= last && *applied == copies[0].0).then_some(copies)
        })
        .await?;
        for (id, (_, records)) in copies.iter().enumerate() {
            for (key, _) in &acknowledged {
                ensure!(records.contains_key(key), "node {id} has lost the acknowledged write {key}");
            }
            for (key, (times, value)) in records {
                ensure!(*times == 1, "node {id} has applied write {key} {times} times");
                ensure!(*value == value_of(*key), "node {id} has a wrong value for key {key}");
            }
            ensure!(*records == copies[0].1, "nodes 0 and {id} differ");
        }
        Ok(acknowledged.len())
    }
}
