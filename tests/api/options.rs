//! The settings for opening a database.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use mdbx_store::{Access, Durability, Env, ErrorKind, Options, Result, Verify};

use crate::fixture::{Db, NUMBERS, assert_fails, numbers};
use crate::platform::ENOENT;

fn files(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_missing_database_is_created_only_if_that_is_wanted() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("a/b");
    for options in [Options::new().create(false), Options::new().read_only(true)] {
        let error = options.open(&path).unwrap_err();
        assert_eq!(error.os_code(), Some(ENOENT));
        assert!(error.path().unwrap().starts_with(&path), "{error}");
        assert!(files(dir.path()).is_empty());
    }
    assert_eq!(Env::open(&path)?.read()?.id(), 0);
    assert_eq!(files(&path), ["data.mdb", "lock.mdb"]);
    Ok(())
}

#[test]
fn a_single_file_has_its_lock_beside_it_and_is_recognised_later() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("app");
    Options::new()
        .single_file(true)
        .file_mode(0o600)
        .open(&path)?
        .batch(|txn| txn.table_mut(NUMBERS)?.put(1, 1))?;
    assert_eq!(files(dir.path()), ["app", "app-lock"]);
    #[cfg(unix)]
    for name in ["app", "app-lock"] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(dir.path().join(name))?.permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(numbers(&*Env::open(&path)?.read()?)?, [1]);
    Ok(())
}

#[test]
fn a_read_only_opener_follows_a_writer_and_cannot_write() -> Result<()> {
    let db = Db::with_numbers(0..1);
    let reader = Options::new().read_only(true).open(&db.dir)?;
    assert_fails!(reader.write(), ErrorKind::ReadOnly);
    assert_fails!(reader.try_write(), ErrorKind::ReadOnly);
    db.batch(|txn| txn.table_mut(NUMBERS)?.put(1, 1))?;
    assert_eq!(numbers(&*reader.read()?)?, [0, 1]);
    Ok(())
}

#[test]
fn senseless_options_are_refused_before_anything_is_created() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let sizes = [0, 2048, 5000, 1 << 17].map(|size| Options::new().page_size(size));
    for options in sizes.into_iter().chain([0, usize::MAX].map(|slots| Options::new().reader_slots(slots))) {
        assert_fails!(options.open(dir.path().join("db")), ErrorKind::InvalidArgument(_));
        assert!(files(dir.path()).is_empty(), "{options:?}");
    }
    Ok(())
}

#[test]
fn an_existing_database_keeps_its_page_size() -> Result<()> {
    let Db { env, dir } = Db::with(Options::new().page_size(16384));
    env.close()?;
    assert_eq!(Options::new().page_size(4096).open(&dir)?.info()?.page_size(), 16384);
    Ok(())
}

#[test]
fn readers_past_the_slots_are_refused_until_one_ends() -> Result<()> {
    let db = Db::with(Options::new().reader_slots(3));
    let mut held = vec![db.read()?, db.read()?, db.read()?];
    assert_fails!(db.read(), ErrorKind::ReadersFull { slots: 3, .. });
    // A clone shares its slot.
    held.push(held[0].clone());
    held.remove(0);
    assert_fails!(db.read(), ErrorKind::ReadersFull { .. });
    held.pop();
    db.read().map(drop)
}

#[test]
fn every_access_pattern_and_checksum_policy_reads_the_same() -> Result<()> {
    let db = Db::with_numbers(0..30_000);
    for access in [Access::Auto, Access::Random, Access::Sequential] {
        for verify in [Verify::Once, Verify::Always, Verify::Never] {
            let txn = Options::new().access(access).verify(verify).open(&db.dir)?.read()?;
            assert!(numbers(&txn)?.into_iter().eq(0..30_000));
            let found = txn.table(NUMBERS)?.get_many((0..=30).map(|key| key * 1000))?;
            assert!(found.into_iter().eq((0..30).map(|key| Some(key * 1000)).chain([None])));
        }
    }
    Ok(())
}

#[test]
fn a_deferred_commit_is_durable_after_a_sync_or_a_synced_commit() -> Result<()> {
    let db = Db::with(Options::new().sync_interval(None));
    let commit = |key, durability| {
        let mut txn = db.write()?;
        txn.set_durability(durability);
        txn.table_mut(NUMBERS)?.put(key, key)?;
        txn.commit()?;
        db.info().map(|info| (info.commit_id(), info.durable_id()))
    };
    assert_eq!(commit(1, Durability::Deferred)?, (1, 0));
    assert_eq!(commit(2, Durability::Synced)?, (2, 2));
    assert_eq!(commit(3, Durability::Deferred)?, (3, 2));
    db.sync()?;
    assert_eq!(db.info()?.durable_id(), 3);
    // A commit that changed nothing uses no id.
    db.write()?.commit()?;
    assert_eq!(db.info()?.commit_id(), 3);
    Ok(())
}

#[test]
fn the_timer_syncs_deferred_commits() -> Result<()> {
    let db = Db::with(Options::new().sync_interval(Some(Duration::from_millis(5))));
    for id in 1..3 {
        db.batch(|txn| txn.table_mut(NUMBERS)?.put(id, id))?;
        let start = Instant::now();
        while db.info()?.durable_id() < id {
            assert!(start.elapsed() < Duration::from_secs(120), "the timer never fired");
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(())
}
