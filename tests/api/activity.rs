//! Who uses a database, and the counts of their work.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Durability, Env, Options, Result};

use crate::fixture::{BLOBS, Db, NUMBERS};

/// Times are in whole seconds, from a clock that may lag by a tick.
const PRECISION: Duration = Duration::from_secs(2);

#[test]
fn openers_are_listed_until_they_close() -> Result<()> {
    let db = Db::new();
    let list = |env: &Env| -> Result<Vec<_>> {
        Ok(env
            .openers()?
            .iter()
            .map(|opener| (opener.pid(), opener.is_read_only(), opener.is_this_env()))
            .collect())
    };
    let (watcher, pid) = (Options::new().read_only(true).open(&db.dir)?, std::process::id());
    assert_eq!(list(&db)?, [(pid, false, true), (pid, true, false)]);
    assert_eq!(list(&watcher)?, [(pid, false, false), (pid, true, true)]);
    drop(watcher);
    assert_eq!(list(&db)?, [(pid, false, true)]);
    Ok(())
}

#[test]
fn a_long_wait_names_the_holder_and_is_counted() -> Result<()> {
    const AFTER: Duration = Duration::from_millis(5);
    let (db, start, (sender, reports)) = (Db::new(), SystemTime::now(), mpsc::channel());
    let other =
        Options::new().on_long_wait(AFTER, move |writer| sender.send(writer).unwrap()).open(&db.dir)?;
    drop(other.write()?);
    assert!(db.writer()?.is_none() && db.counters()?.lock_wait_time().is_zero());

    for holder in [&db.env, &other] {
        let (txn, before) = (holder.write()?, db.counters()?.lock_wait_time());
        assert!(other.try_write()?.is_none() && reports.try_recv().is_err());
        std::thread::scope(|scope| {
            scope.spawn(|| drop(other.write().unwrap()));
            let writer = reports.recv().unwrap();
            assert!(writer.pid() == std::process::id() && writer.is_alive());
            assert!(writer.age() <= start.elapsed().unwrap() + PRECISION);
            drop(txn);
        });
        assert!(db.counters()?.lock_wait_time() > before && reports.try_recv().is_err());
    }
    Ok(())
}

#[test]
fn the_counters_add_up_the_work_of_all_openers_and_start_again_after_the_last() -> Result<()> {
    let (dir, policy) =
        (tempfile::tempdir()?, WalPolicy { after_commits: 0, in_background: false, ..WalPolicy::default() });
    let options = Options::new().sync_interval(None).wal_policy(policy);
    let (env, deferred) = (options.open(&dir)?, options.clone().durability(Durability::Deferred).open(&dir)?);
    let first = env.counters()?;
    deferred.batch(|txn| txn.table_mut(BLOBS)?.put(1, &[0; 20 * 4096][..]))?;
    deferred.write()?.commit()?;
    let second = env.counters()?;
    // The value, its leaf and the catalog's.
    assert_eq!((second.commits(), second.pages_written(), second.bytes_written()), (1, 22, 22 * 4096));
    assert_eq!((second.syncs(), second.sync_time()), (first.syncs(), first.sync_time()));

    (0..5).try_for_each(|key| env.batch(|txn| txn.table_mut(NUMBERS)?.put(key, key)))?;
    let third = env.counters()?;
    env.batch(|txn| txn.table_mut(NUMBERS)?.put(0, 1))?;
    let last = deferred.counters()?;
    assert_eq!((last.commits(), last.syncs()), (7, third.syncs() + 1));
    assert!(last.sync_time() > third.sync_time());
    assert_eq!(last.bytes_written() > last.pages_written() * 4096, env.info()?.log_pages() > 0);

    drop((env, deferred));
    assert_eq!(options.open(&dir)?.counters()?.commits(), 0);
    Ok(())
}

#[test]
fn the_time_of_the_last_commit_outlasts_closing_and_is_never_that_of_another() -> Result<()> {
    let (start, Db { env, dir }) = (SystemTime::now() - PRECISION, Db::new());
    let (path, empty) = (env.data_path().to_owned(), std::fs::read(env.data_path())?);
    assert_eq!(env.info()?.last_commit_time(), None);
    env.batch(|txn| txn.table_mut(NUMBERS)?.put(1, 1))?;
    env.sync()?;
    let (reader, info) = (env.read()?, env.info()?);
    for time in [info.last_commit_time(), info.last_sync_time()] {
        assert!((start..=SystemTime::now()).contains(&time.unwrap()));
    }
    assert!(env.readers()?[0].age() <= start.elapsed().unwrap());
    drop((reader, env));
    assert_eq!(Env::open(&dir)?.info()?.last_commit_time(), info.last_commit_time());
    std::fs::write(path, empty)?;
    assert_eq!(Env::open(&dir)?.info()?.last_commit_time(), None);
    Ok(())
}
