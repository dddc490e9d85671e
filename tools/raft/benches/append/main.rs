//! The rate of durable log appends: `cargo bench [--features rocksdb] [-- SECONDS]`.
//!
//! Each append waits for its report before the next begins, so none shares a sync. Both stores are given the
//! same entries, under the same keys and in the same encoding, and take turns. Files go under `TMPDIR`.

#[cfg(feature = "rocksdb")]
mod rocksdb;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mdbx_store::WriteTxn;
use mdbx_store_raft::Proposal;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::{EntryOf, MembershipOf};
use openraft::{Entry, EntryPayload, RaftLogReader};

openraft::declare_raft_types!(Types: D = Proposal<String>, R = ());

const ROUNDS: usize = 7;
const COMMAND_BYTES: usize = 100;

fn entry(index: u64) -> EntryOf<Types> {
    let log_id = openraft::testing::log_id::<Types>(1, 1, index);
    let proposal = Proposal::new(format!("{index:0COMMAND_BYTES$}")).expect("a string reads back");
    EntryOf::<Types> { log_id, payload: EntryPayload::Normal(proposal) }
}

/// Returns the bytes that the log stores for `entry`, in which the command stands in place of its proposal.
fn stored_form(entry: &EntryOf<Types>) -> Result<Vec<u8>> {
    let EntryPayload::Normal(proposal) = &entry.payload else { bail!("the entry has no command") };
    let payload = EntryPayload::<_, MembershipOf<Types>>::Normal(proposal.command().clone());
    Ok(rmp_serde::to_vec_named(&Entry { log_id: entry.log_id, payload })?)
}

/// Gives the entries a second, and how many there were.
async fn measure(
    batch: u64,
    time: Duration,
    mut append: impl AsyncFnMut(Vec<EntryOf<Types>>) -> Result<()>,
) -> Result<(f64, u64)> {
    let (started, mut end) = (Instant::now(), 0);
    while end == 0 || started.elapsed() < time {
        append((end..end + batch).map(entry).collect()).await?;
        end += batch;
    }
    Ok((end as f64 / started.elapsed().as_secs_f64(), end))
}

async fn ours(dir: &Path, batch: u64, time: Duration) -> Result<f64> {
    let open = || mdbx_store_raft::open::<Types, _>(dir, |_: &mut WriteTxn, _| anyhow::Ok(()));
    let (mut log, _) = open().await?;
    let (rate, end) = measure(batch, time, async |entries| Ok(log.blocking_append(entries).await?)).await?;
    drop(log);
    let last = open().await?.0.get_log_reader().await.try_get_log_entries(end - 1..).await?;
    ensure!(last == [entry(end - 1)], "the last entry is missing");
    Ok(rate)
}

/// It is called on the runtime's own thread, which spares it the hand-over that a real store needs.
#[cfg(feature = "rocksdb")]
async fn theirs(dir: &Path, batch: u64, time: Duration) -> Result<f64> {
    let record =
        |entry: &EntryOf<Types>| anyhow::Ok((entry.log_id.index().to_be_bytes(), stored_form(entry)?));
    let db = rocksdb::RocksDb::open(dir)?;
    let (rate, end) =
        measure(batch, time, async |entries| db.write_synced(entries.iter().map(record))).await?;
    drop(db);
    let (key, value) = record(&entry(end - 1))?;
    ensure!(rocksdb::RocksDb::open(dir)?.get(&key)? == Some(value), "the last entry is missing");
    Ok(rate)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let seconds = std::env::args().skip(1).find(|argument| argument != "--bench");
    let seconds = seconds.map_or(Ok(1.0), |text| text.parse()).context("usage: append [SECONDS]")?;
    let time = Duration::try_from_secs_f64(seconds)?;
    println!("Entries of {} bytes, in {ROUNDS} rounds of {time:?}.\n", stored_form(&entry(0))?.len());
    println!(
        "| Entries an append | Store | Entries a second, median | Least | Most |\n|---|---|---|---|---|"
    );
    for batch in [1, 100] {
        let mut rates = [("mdbx-store-raft", Vec::new()), ("RocksDB", Vec::new())];
        for _ in 0..ROUNDS {
            rates[0].1.push(ours(tempfile::tempdir()?.path(), batch, time).await?);
            #[cfg(feature = "rocksdb")]
            rates[1].1.push(theirs(tempfile::tempdir()?.path(), batch, time).await?);
        }
        for (store, mut rates) in rates.into_iter().filter(|(_, rates)| !rates.is_empty()) {
            rates.sort_by(f64::total_cmp);
            let [median, least, most] = [ROUNDS / 2, 0, ROUNDS - 1].map(|place| rates[place]);
            println!("| {batch} | {store} | {median:.0} | {least:.0} | {most:.0} |");
        }
    }
    if !cfg!(feature = "rocksdb") {
        println!("\nFor RocksDB, install librocksdb-dev and add `--features rocksdb`.");
    }
    Ok(())
}
