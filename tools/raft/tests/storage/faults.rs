//! A node's life, with a crash or an error at each call to either disk.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use mdbx_store::Options;
use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, RaftLogReader, RaftSnapshotBuilder, StorageHelper};
use tempfile::tempdir;

use crate::fixture::*;
use crate::gate::until;
use crate::watched_disk::{Call, watched};

/// What the node has told others that it will never forget.
#[derive(Clone, Copy, Debug, Default)]
struct Promised {
    vote: Option<VoteOf<Types>>,
    last: Option<LogIdOf<Types>>,
}

async fn live(dir: &Path, [log, state]: [Options; 2], promise: impl Fn(Promised), sent: &[u8]) -> Outcome {
    let (mut log, mut machine) = open_with(dir, log, state.sync_interval(None)).await?;
    let promise = |term, last| promise(Promised { vote: Some(vote(term)), last });
    log.save_vote(&vote(1)).await?;
    promise(1, None);
    append(&mut log, entries(1, 0..8)).await?;
    promise(1, Some(id(1, 7)));
    log.save_committed(Some(id(1, 3))).await?;
    apply(&mut machine, entries(1, 0..4)).await?;

    log.save_vote(&vote(2)).await?;
    promise(2, Some(id(1, 5)));
    log.truncate_after(Some(id(1, 5))).await?;
    // The others have committed these, so they are applied before they are durable here.
    let flush = submit(&mut log, entries(2, 6..10)).await?;
    log.save_committed(Some(id(2, 7))).await?;
    apply(&mut machine, [entries(1, 4..6), entries(2, 6..8)].concat()).await?;
    flush.await??;
    promise(2, Some(id(2, 9)));

    machine.get_snapshot_builder().await.build_snapshot().await?;
    log.purge(id(1, 4)).await?;
    apply(&mut machine, entries(2, 8..9)).await?;
    // No snapshot was built for this purge, as after a restart.
    log.purge(id(2, 8)).await?;

    let received = receive(&machine, sent).await?;
    install(&mut machine, received).await?;
    promise(2, Some(id(2, 29)));
    log.purge(id(2, 29)).await?;
    append(&mut log, entries(2, 30..32)).await?;
    promise(2, Some(id(2, 31)));
    Ok(apply(&mut machine, entries(2, 30..32)).await?)
}

async fn stream_of_30_entries() -> Outcome<Vec<u8>> {
    let dir = tempdir()?;
    let (_log, mut machine) = open(&dir).await?;
    apply(&mut machine, sized(2, 0..30, 5000)).await?;
    Ok(stream_bytes(snapshot(&mut machine).await?).await?)
}

/// The node starts, has kept its promises, and applies the rest of its log with each entry counted once.
async fn check_restart(dir: &Path, promised: Promised) -> Outcome {
    let (mut log, mut machine) = open(dir).await?;
    StorageHelper::new(&mut log, &mut machine).with_id(0).get_initial_state().await?;
    let (mut reader, last) = (log.get_log_reader().await, log.get_log_state().await?.last_log_id);
    assert!(reader.read_vote().await? >= promised.vote && last >= promised.last, "{last:?}, {promised:?}");
    let applied = machine.applied_state().await?.0.next_index();
    assert_eq!(counts(&*machine.state().read()?)?, once_each(applied));
    apply(&mut machine, reader.try_get_log_entries(applied..).await?).await?;
    assert_eq!(counts(&*machine.state().read()?)?, once_each(last.next_index()));
    Ok(())
}

async fn until_closed(dir: &Path) -> Outcome {
    let lock = File::open(dir.join("lock"))?;
    until(|| lock.try_lock().is_ok()).await;
    Ok(())
}

/// A file as the cache has it and as the disk has it. It is empty until it is first synced.
#[derive(Clone, Default)]
struct Versions {
    cached: Arc<[u8]>,
    synced: Arc<[u8]>,
}

#[derive(Clone, Default)]
struct Moment {
    files: [Versions; 2],
    promised: Promised,
}

fn read_all(file: &File) -> io::Result<Arc<[u8]>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes.into())
}

#[tokio::test]
async fn a_power_loss_at_any_call_keeps_every_promise() -> Outcome {
    let (dir, history) = (tempdir()?, Arc::new(Mutex::new(vec![Moment::default()])));
    let step = move |history: &Mutex<Vec<Moment>>, change: &dyn Fn(&mut Moment)| {
        let mut history = history.lock().unwrap();
        let mut next = history.last().unwrap().clone();
        change(&mut next);
        history.push(next);
    };
    let disks = [0, 1].map(|which| {
        let history = history.clone();
        watched(move |call, file| {
            let bytes = read_all(file)?;
            step(&history, &|moment| {
                let file = &mut moment.files[which];
                if call == Call::Sync {
                    file.synced = bytes.clone();
                }
                if !file.synced.is_empty() {
                    file.cached = bytes.clone();
                }
            });
            Ok(())
        })
    });
    let promise = |promised| step(&history, &|moment| moment.promised = promised);
    live(dir.path(), disks, promise, &stream_of_30_entries().await?).await?;
    until_closed(dir.path()).await?;

    let history = history.lock().unwrap().clone();
    let mut seen = std::collections::HashSet::new();
    // The latest moment with the same files has promised the most.
    for Moment { files: [log, state], promised } in history.iter().rev() {
        for log in [&log.cached, &log.synced] {
            for state in [&state.cached, &state.synced].into_iter().filter(|it| seen.insert((log, *it))) {
                let dir = tempdir()?;
                for (name, bytes) in [("log", log), ("state", state)].iter().filter(|it| !it.1.is_empty()) {
                    fs::create_dir(dir.path().join(name))?;
                    fs::write(dir.path().join(name).join("data.mdb"), bytes)?;
                }
                check_restart(dir.path(), *promised).await?;
            }
        }
    }
    println!("{} crashes", seen.len());
    assert!(seen.len() > 30);
    Ok(())
}

#[tokio::test]
async fn an_error_at_any_call_is_reported_and_loses_nothing() -> Outcome {
    let (sent, mut reported) = (stream_of_30_entries().await?, 0);
    for failing in 1.. {
        let (dir, calls, promised) = (tempdir()?, Arc::new(Mutex::new(0)), Mutex::default());
        let counter = calls.clone();
        let disk = watched(move |_, _| {
            let mut calls = counter.lock().unwrap();
            *calls += 1;
            if *calls == failing { Err(io::Error::other("injected")) } else { Ok(()) }
        });
        let promise = |now| *promised.lock().unwrap() = now;
        let result = live(dir.path(), [disk.clone(), disk], promise, &sent).await;
        if result.is_err() {
            assert_fails(result, "injected");
            reported += 1;
        }
        check_restart(dir.path(), promised.into_inner()?).await?;
        if *calls.lock().unwrap() < failing {
            break;
        }
    }
    println!("{reported} errors");
    assert!(reported > 20);
    Ok(())
}

#[tokio::test]
async fn the_runtimes_thread_never_writes_or_syncs() -> Outcome {
    let (dir, threads) = (tempdir()?, Arc::new(Mutex::new(Vec::new())));
    let seen = threads.clone();
    let disk = watched(move |_, _| {
        seen.lock().unwrap().push(thread::current().id());
        Ok(())
    });
    live(dir.path(), [disk.clone(), disk], |_| (), &stream_of_30_entries().await?).await?;
    until_closed(dir.path()).await?;
    let threads = threads.lock().unwrap();
    assert!(!threads.is_empty() && !threads.contains(&thread::current().id()));
    Ok(())
}
