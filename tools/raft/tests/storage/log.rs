use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::{StreamExt, TryStreamExt};
use mdbx_store::{Env, Options, TableDef, codec::Bytes};
use openraft::storage::RaftLogStorage;
use openraft::{LogIdOptionExt, RaftLogReader};
use tempfile::tempdir;

use crate::fixture::*;
use crate::gate::{Gate, assert_waits, until};
use crate::watched_disk::watched;

async fn all(log: &mut Log) -> Outcome<Vec<Entry>> {
    Ok(log.get_log_reader().await.try_get_log_entries(..).await?)
}

#[tokio::test]
async fn appends_are_readable_at_once_reported_after_the_sync_and_share_one() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::default());
    let (mut log, _machine) = open_with(&dir, gate.options(), Options::new()).await?;
    gate.shut();
    let mut flushes = vec![submit(&mut log, entries(1, 0..1)).await?];
    gate.until_holding().await;
    for index in 1..100 {
        flushes.push(submit(&mut log, entries(1, index..index + 1)).await?);
        log.save_committed(Some(id(1, index))).await?;
    }
    flushes.push(submit(&mut log, Vec::new()).await?);
    assert_eq!(all(&mut log).await?, entries(1, 0..100));
    assert_waits(futures_util::future::select_all(&mut flushes)).await;
    gate.open();
    for flush in flushes {
        flush.await??;
    }
    assert_eq!(gate.syncs(), 2);
    Ok(())
}

#[tokio::test]
async fn an_append_waits_when_the_disk_is_far_behind() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::default());
    let (mut log, _machine) = open_with(&dir, gate.options(), Options::new()).await?;
    gate.shut();
    submit(&mut log, sized(1, 0..30, 1 << 20)).await?;
    assert_waits(submit(&mut log, sized(1, 30..33, 1 << 20))).await;
    assert!(all(&mut log).await? == sized(1, 0..33, 1 << 20));
    Ok(())
}

#[tokio::test]
async fn changes_wait_for_the_disk_and_keep_their_order_if_their_futures_are_dropped() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::default());
    let (mut log, mut machine) = open_with(&dir, gate.options(), Options::new()).await?;
    append(&mut log, entries(1, 0..10)).await?;
    apply(&mut machine, entries(1, 0..3)).await?;
    log.purge(id(1, 0)).await?;
    gate.shut();
    assert_waits(log.save_vote(&vote(2))).await;
    assert_waits(log.truncate_after(Some(id(1, 4)))).await;
    submit(&mut log, entries(2, 5..7)).await?;
    let mut reader = log.get_log_reader().await;
    {
        let mut purge = pin!(log.purge(id(1, 2)));
        while !reader.try_get_log_entries(..3).await?.is_empty() {
            assert_waits(&mut purge).await;
        }
    }
    let expected = [entries(1, 3..5), entries(2, 5..7)].concat();
    assert_eq!(all(&mut log).await?, expected);
    drop((log, reader, machine, gate));

    let (mut log, _machine) = open(&dir).await?;
    assert_eq!(all(&mut log).await?, expected);
    assert_eq!(log.get_log_reader().await.read_vote().await?, Some(vote(2)));
    Ok(())
}

#[tokio::test]
async fn the_committed_id_is_synced_even_if_nothing_follows_it() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::default());
    let (mut log, machine) = open_with(&dir, gate.options(), Options::new()).await?;
    append(&mut log, entries(1, 0..3)).await?;
    gate.shut();
    log.save_committed(Some(id(1, 1))).await?;
    gate.until_holding().await;
    log.save_committed(Some(id(1, 2))).await?;
    drop((log, machine, gate));
    assert_eq!(open(&dir).await?.0.read_committed().await?, Some(id(1, 2)));
    Ok(())
}

#[tokio::test]
async fn a_bad_append_changes_nothing() -> Outcome {
    let dir = tempdir()?;
    let (mut log, _machine) = open(&dir).await?;
    append(&mut log, entries(1, 0..3)).await?;
    assert_fails(append(&mut log, entries(1, 4..5)).await, "entry 4 cannot follow");
    assert_fails(append(&mut log, entries(2, 2..5)).await, "entry 2 cannot follow");
    assert_fails(append(&mut log, [entries(1, 3..4), entries(1, 5..6)].concat()).await, "entry 5 cannot");
    append(&mut log, entries(1, 3..5)).await?;
    assert_eq!(all(&mut log).await?, entries(1, 0..5));
    Ok(())
}

#[tokio::test]
async fn after_a_failure_or_a_panic_of_the_disk_every_call_fails() -> Outcome {
    for (panics, cause) in [(false, "no room"), (true, "panicked")] {
        let (dir, broken) = (tempdir()?, Arc::new(AtomicBool::new(false)));
        let is_broken = broken.clone();
        let disk = watched(move |_, _| match is_broken.swap(false, SeqCst) {
            true if panics => panic!("the disk panics"),
            true => Err(std::io::Error::other("no room")),
            false => Ok(()),
        });
        let (mut log, machine) = open_with(&dir, disk, Options::new()).await?;
        append(&mut log, entries(1, 0..3)).await?;
        broken.store(true, SeqCst);
        assert_fails(append(&mut log, entries(1, 3..4)).await, cause);
        assert_fails(append(&mut log, entries(1, 4..5)).await, cause);
        assert_fails(log.save_vote(&vote(2)).await, cause);
        assert_fails(log.truncate_after(None).await, cause);
        assert_fails(log.save_committed(None).await, cause);
        assert_fails(all(&mut log).await, cause);
        drop((log, machine));
        assert_eq!(all(&mut open(&dir).await?.0).await?, entries(1, 0..3));
    }
    Ok(())
}

#[tokio::test]
async fn large_reads_come_in_portions_and_a_purge_among_them_is_an_error() -> Outcome {
    let dir = tempdir()?;
    let (mut log, _machine) = open(&dir).await?;
    append(&mut log, sized(1, 0..20, 400_000)).await?;
    let mut reader = log.get_log_reader().await;
    for start in 0..17 {
        assert!(reader.limited_get_log_entries(start, 20).await? == sized(1, start..start + 3, 400_000));
    }
    let mut stream = pin!(reader.entries_stream(0..20).await);
    assert_eq!(stream.as_mut().take(3).count().await, 3);
    log.purge(id(1, 5)).await?;
    assert_fails(stream.try_next().await, "log entry 3 was purged");
    Ok(())
}

#[tokio::test]
async fn a_missing_or_garbled_entry_is_an_error() -> Outcome {
    let dir = tempdir()?;
    append(&mut open(&dir).await?.0, entries(1, 0..9)).await?;
    let (mut log, _machine) = open(&dir).await?;
    Env::open(dir.path().join("log"))?.batch(|txn| {
        let mut table = txn.table_mut(TableDef::<u64, Bytes>::new("entries"))?;
        table.delete(2)?;
        table.put(6, b"?")
    })?;
    let mut reader = log.get_log_reader().await;
    assert_fails(reader.try_get_log_entries(0..4).await, "log entry 2 is missing");
    assert_fails(reader.try_get_log_entries(4..).await, "log entry 6 cannot be decoded");
    Ok(())
}

#[tokio::test]
async fn purging_gives_the_space_back() -> Outcome {
    let dir = tempdir()?;
    let (mut log, machine) = open(&dir).await?;
    for start in (0..4000).step_by(100) {
        append(&mut log, sized(1, start..start + 100, 5000)).await?;
        log.purge(id(1, start + 99)).await?;
    }
    drop((log, machine));
    let file = dir.path().join("log/data.mdb");
    until(|| file.metadata().unwrap().len() < 5 << 20).await;
    Ok(())
}

/// The entries are large enough that reads meet the disk, the tail in memory, and both.
#[tokio::test]
async fn random_changes_agree_with_a_vector() -> Outcome {
    let (dir, mut random) = (tempdir()?, fastrand::Rng::with_seed(1));
    let (mut log, mut machine) = open(&dir).await?;
    let (mut model, mut purged) = (Vec::<Entry>::new(), None);
    for term in 1..400 {
        let start = purged.next_index();
        let end = start + model.len() as u64;
        match random.u8(0..16) {
            0 => {
                model.truncate(model.len().saturating_sub(random.usize(0..40)));
                let keep = model.last().map(|entry| entry.log_id).or(purged.filter(|_| random.bool()));
                log.truncate_after(keep).await?;
            }
            1 => {
                let index = random.u64(start..end + 3);
                let through = model.get((index - start) as usize).map_or(id(term, index), |it| it.log_id);
                apply(&mut machine, vec![Entry { log_id: through, ..entries(0, 0..1).remove(0) }]).await?;
                log.purge(through).await?;
                model.retain(|entry| entry.log_id.index() > index);
                purged = Some(through);
            }
            2 if random.bool() => {
                drop((log, machine));
                (log, machine) = open(&dir).await?;
            }
            _ => {
                let new = sized(term, end..end + random.u64(0..6), [10, 3000, 500_000][random.usize(0..3)]);
                model.extend(new.clone());
                submit(&mut log, new).await?;
            }
        }
        let state = log.get_log_state().await?;
        assert_eq!(state.last_purged_log_id, purged);
        assert_eq!(state.last_log_id, model.last().map(|entry| entry.log_id).or(purged));
        let from = random.u64(start.saturating_sub(3)..end + 3);
        let range = from..(from + random.u64(0..30)).saturating_sub(2);
        let expected = || model.iter().filter(|entry| range.contains(&entry.log_id.index()));
        let mut reader = log.get_log_reader().await;
        let found = match random.bool() {
            true => reader.try_get_log_entries(range.clone()).await?,
            false => reader.entries_stream(range.clone()).await.try_collect().await?,
        };
        assert!(found.iter().eq(expected()), "step {term}, range {range:?}");
    }
    Ok(())
}
