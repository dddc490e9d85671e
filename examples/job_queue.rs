//! A job queue. 32 threads feed it through `batch`, one drains it with a write cursor, and a second process
//! watches it.

use std::env::{args_os, current_exe};
use std::io::stdin;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use mdbx_store::codec::Str;
use mdbx_store::{Env, Options, Result, TableDef, WriteTxn};

const JOBS: TableDef<u64, Str> = TableDef::new("jobs");
const COUNTERS: TableDef<Str, u64> = TableDef::new("counters");

const FEEDERS: u64 = 32;
const JOBS_EACH: u64 = 50;
const PAUSE: Duration = Duration::from_millis(2);

/// Gives the counter's new value.
fn add(txn: &mut WriteTxn, counter: &str, amount: u64) -> Result<u64> {
    txn.table_mut(COUNTERS)?.update(counter, |old, update| {
        let total = old.unwrap_or(0) + amount;
        update.set(total).map(|()| total)
    })
}

/// Returns once the job is on disk. Callers that arrive together share one commit.
fn submit(env: &Env, job: &str) -> Result<()> {
    env.batch(|txn| {
        let id = add(txn, "submitted", 1)?;
        txn.table_mut(JOBS)?.append(id, job)
    })
}

/// Does all the jobs that are waiting, and gives the number done so far.
fn drain(env: &Env, mut work: impl FnMut(u64, &str)) -> Result<u64> {
    let mut txn = env.write()?;
    let mut jobs = txn.table_mut(JOBS)?;
    let (mut cursor, mut taken) = (jobs.cursor_mut()?, 0);
    while let Some((id, job)) = cursor.next()? {
        work(id, job);
        cursor.delete()?;
        taken += 1;
    }
    let done = add(&mut txn, "done", taken)?;
    txn.commit()?;
    Ok(done)
}

/// The second process. Every snapshot must add up, whatever the writers are doing.
fn watch(path: &Path) -> Result<()> {
    let env = Options::new().read_only(true).open(path)?;
    // Standard input ends when the first process is finished, or gone.
    let parent = thread::spawn(|| stdin().lines().count());
    for snapshots in 1.. {
        let (is_last, txn) = (parent.is_finished(), env.read()?);
        let counters = txn.table(COUNTERS)?;
        let (submitted, done) = (counters.get("submitted")?.unwrap_or(0), counters.get("done")?.unwrap_or(0));
        assert_eq!(txn.table(JOBS)?.len(), submitted - done);
        if is_last {
            assert_eq!(done, FEEDERS * JOBS_EACH);
            println!("the watcher saw {snapshots} snapshots, and each added up");
            break;
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}

fn main() -> Result<()> {
    if let Some(path) = args_os().nth(1) {
        return watch(path.as_ref());
    }
    let dir = tempfile::tempdir()?;
    let env = &Env::open(&dir)?;
    // Draining once creates both tables, so the watcher finds them.
    drain(env, |_, _| {})?;
    let mut watcher = Command::new(current_exe()?).arg(dir.path()).stdin(Stdio::piped()).spawn()?;

    let mut ids = Vec::new();
    thread::scope(|scope| -> Result<()> {
        let feed = |feeder| (0..JOBS_EACH).try_for_each(|job| submit(env, &format!("job {job} of {feeder}")));
        let feeders: Vec<_> = (0..FEEDERS).map(|feeder| scope.spawn(move || feed(feeder))).collect();
        while !feeders.iter().all(|feeder| feeder.is_finished()) {
            drain(env, |id, _| ids.push(id))?;
            thread::sleep(PAUSE);
        }
        feeders.into_iter().try_for_each(|feeder| feeder.join().expect("a feeder panicked"))
    })?;
    let done = drain(env, |id, _| ids.push(id))?;

    assert!(ids.into_iter().eq(1..=FEEDERS * JOBS_EACH), "each job is done once, in order");
    println!("{done} jobs went through the queue in {} commits", env.info()?.commit_id());
    assert!(watcher.wait()?.success());
    Ok(())
}
