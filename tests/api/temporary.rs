//! Temporary databases. `tests/processes` kills and forks them.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use mdbx_store::backup::{BackupOptions, Choice};
use mdbx_store::raw::WalPolicy;
use mdbx_store::{CopyOptions, Disk, Durability, Env, ErrorKind, Options, Result};

use crate::fixture::{BLOBS, NUMBERS, assert_fails, numbers};

#[derive(Debug, Default)]
struct CountingSyncs(AtomicU64);

impl Disk for CountingSyncs {
    fn start_writeback(&self, _: &File, _: Range<u64>) {
        self.0.fetch_add(1, SeqCst);
    }

    fn write_back(&self, file: &File, _: Range<u64>) -> io::Result<()> {
        self.sync(file)
    }

    fn sync(&self, _: &File) -> io::Result<()> {
        self.0.fetch_add(1, SeqCst);
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        self.0.fetch_add(1, SeqCst);
        Ok(())
    }
}

#[test]
fn it_grows_logs_loads_and_shrinks_without_a_name_or_a_sync() -> Result<()> {
    let (dir, disk) = (tempfile::tempdir()?, Arc::new(CountingSyncs::default()));
    let policy = WalPolicy { after_commits: 0, cache_from: 0, small_record: 4096, ..WalPolicy::default() };
    let options = Options::new().disk(disk.clone()).wal_policy(policy).write_budget(64 << 10);
    let env = options.open_temporary_in(&dir)?;
    let mut logged = 0;
    for key in 0..100 {
        let mut txn = env.write()?;
        txn.set_durability(if key % 2 == 0 { Durability::Synced } else { Durability::Deferred });
        txn.table_mut(NUMBERS)?.put(key, key)?;
        logged += u64::from(txn.commit_with_stats()?.is_logged());
    }
    assert!(logged > 90);

    let mut txn = env.write()?;
    let mut loader = txn.loader(BLOBS)?;
    (0..4000).try_for_each(|n| loader.put(n * 7919 % 4000, &[7; 1500]))?;
    assert_eq!(loader.finish(&mut txn)?, 4000);
    txn.commit()?;
    assert_eq!(fs::read_dir(&dir)?.count(), if cfg!(windows) { 2 } else { 0 });

    let grown = env.info()?.pages();
    env.batch(|txn| txn.remove_table("blobs"))?;
    env.compaction()?.scrub(true).run(|_| {})?;
    assert!(env.info()?.pages() < grown / 2);
    assert!(env.read()?.check()?.is_clean());
    assert_eq!(numbers(&*env.read()?)?, Vec::from_iter(0..100));
    env.sync()?;
    assert_eq!(env.counters()?.syncs(), 0);
    env.close()?;
    assert_eq!((disk.0.load(SeqCst), fs::read_dir(&dir)?.count()), (0, 0));
    Ok(())
}

#[test]
fn its_copies_and_backups_are_synced_and_outlive_it() -> Result<()> {
    let (dir, disk) = (tempfile::tempdir()?, Arc::new(CountingSyncs::default()));
    let [copy, backups, restored] = ["copy", "backups", "restored"].map(|name| dir.path().join(name));
    let env = Options::new().disk(disk.clone()).open_temporary()?;
    for key in 0..2 {
        env.batch(|txn| txn.table_mut(NUMBERS)?.put(key, key))?;
        env.read()?.backup_to(&backups, BackupOptions::new())?;
        assert!(disk.0.swap(0, SeqCst) > 0);
    }
    env.read()?.copy_to(&copy, CopyOptions::new())?;
    assert!(disk.0.load(SeqCst) > 0);
    drop(env);

    Options::new().restore(&backups, Choice::Newest, &restored, |_| {})?;
    for path in [copy, restored] {
        assert_eq!(numbers(&*Env::open(path)?.read()?)?, [0, 1]);
    }
    Ok(())
}

#[test]
fn each_is_a_new_database_and_lasts_as_long_as_its_transactions() -> Result<()> {
    let (first, second) = (Env::temporary()?, Env::temporary()?);
    let _writer = second.write()?;
    first.batch(|txn| txn.table_mut(NUMBERS)?.put(1, 1))?;
    let reader = first.read()?;
    drop(first);
    assert_eq!(numbers(&reader)?, [1]);
    assert!(second.read()?.table_names()?.is_empty());
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_leave_nothing() -> Result<()> {
    let (dir, new) = (tempfile::tempdir()?, Options::new);
    for options in [new().read_only(true), new().unlocked(true), new().rescue(true), new().reader_slots(0)] {
        assert_fails!(options.open_temporary_in(&dir), ErrorKind::InvalidArgument(_));
    }
    assert_fails!(new().open_temporary_in(""), ErrorKind::InvalidArgument(_));
    let missing = dir.path().join("missing");
    assert_eq!(new().open_temporary_in(&missing).unwrap_err().path(), Some(&*missing));
    assert_eq!(fs::read_dir(&dir)?.count(), 0);
    Ok(())
}
