//! The write cache takes the pages of logged commits, and gives its room back.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Env, ErrorKind, Options, ReadTxn, Result, TableDef};

use crate::meter::Meter;

const VALUES: TableDef<u64, Bytes> = TableDef::new("values");
const KEYS: u64 = 300;
const MARK: &[u8] = b"MARKMARKMARKMARK";

/// In memory in the long run too, since not every filesystem can have a cache.
fn scratch() -> tempfile::TempDir {
    crate::memory_dir::memory_dir().map_or_else(crate::scratch, |dir| tempfile::tempdir_in(dir).unwrap())
}

fn eager() -> WalPolicy {
    WalPolicy { after_commits: 0, first_size: 4 << 20, cache_from: 0, ..WalPolicy::default() }
}

/// A database whose next small commit is logged.
fn open_with(policy: WalPolicy, dir: &Path) -> (Env, Arc<Meter>) {
    let (env, meter) = Meter::open_with(policy, Options::new(), dir);
    (0..3).for_each(|_| put(&env, KEYS, b"", Durability::Synced));
    (env, meter)
}

fn open(dir: &Path) -> Env {
    open_with(eager(), dir).0
}

fn put(env: &Env, key: u64, value: &[u8], durability: Durability) {
    let mut txn = env.write().unwrap();
    txn.set_durability(durability);
    txn.table_mut(VALUES).unwrap().put(key, value).unwrap();
    txn.commit().unwrap();
}

/// Values in a leaf, and of one page.
fn value(key: u64, round: u8) -> Vec<u8> {
    vec![round; [50, 500, 4096][key as usize % 3]]
}

fn rewrite(env: &Env, round: u8, durability: Durability) {
    (0..KEYS).for_each(|key| put(env, key, &value(key, round), durability));
}

fn assert_holds(txn: &ReadTxn, round: u8) {
    let table = txn.table(VALUES).unwrap();
    (0..KEYS).for_each(|key| assert_eq!(table.get(key).unwrap(), Some(&value(key, round)[..])));
    assert!(txn.check().unwrap().is_clean());
}

fn lock_file_len(dir: &Path) -> u64 {
    fs::metadata(dir.join("lock.mdb")).unwrap().len()
}

fn marks_in(file: &Path) -> Vec<usize> {
    let bytes = fs::read(file).unwrap();
    (0..bytes.len()).filter(|&at| bytes[at] == MARK[0] && bytes[at..].starts_with(MARK)).collect()
}

#[test]
fn a_logged_commit_writes_its_record_and_no_page() {
    // A synced one also writes a receipt.
    for (durability, writes, syncs) in [(Durability::Deferred, KEYS, 0), (Durability::Synced, 2 * KEYS, KEYS)]
    {
        let dir = scratch();
        let (env, meter) = open_with(eager(), dir.path());
        rewrite(&env, 0, durability);
        raw::checkpoint(&env).unwrap();
        let calls = meter.measure(|| rewrite(&env, 1, durability));
        assert_eq!((calls.writes, calls.syncs), (writes, syncs), "{calls:?}");
        assert_holds(&env.read().unwrap(), 1);
    }
}

#[test]
fn cached_commits_reach_other_connections_and_the_file_and_spare_old_snapshots() -> Result<()> {
    for cache_size in [0, 5 * 4096, 64 << 20] {
        let (dir, left) = (scratch(), scratch());
        let (env, _) = open_with(WalPolicy { cache_size, ..eager() }, dir.path());
        let other = Env::open(dir.path())?;
        rewrite(&env, 1, Durability::Deferred);
        let old = other.read()?;
        for round in 2..6 {
            raw::write_back(&env)?;
            rewrite(&env, round, Durability::Deferred);
        }
        assert_holds(&old, 1);
        assert_holds(&other.read()?, 5);

        // The data file alone, as a killed process would leave it.
        fs::copy(env.data_path(), left.path().join("data.mdb"))?;
        let recovered = Env::open(left.path())?;
        let found = recovered.recovery().unwrap();
        assert_eq!((found.rolled_back_from(), found.damaged_slots()), (None, 0));
        assert_holds(&recovered.read()?, 5);
    }
    Ok(())
}

/// The line of `/proc/self/maps` for these bytes, from its rights on.
fn map_of(bytes: &[u8]) -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let map = maps.lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let number = |hex| usize::from_str_radix(hex, 16).unwrap();
        (number(start)..number(end)).contains(&bytes.as_ptr().addr()).then(|| rest.to_owned())
    });
    map.unwrap()
}

#[test]
fn values_are_borrowed_from_frames_and_from_the_file_after_a_write_back() -> Result<()> {
    let dir = scratch();
    let env = open(dir.path());
    rewrite(&env, 1, Durability::Deferred);
    let mut txn = env.write()?;
    let maps = [
        map_of(env.read()?.table(VALUES)?.get(0)?.unwrap()),
        map_of(txn.table(VALUES)?.get(2)?.unwrap()),
        map_of(txn.table(VALUES)?.cursor()?.seek(3)?.unwrap().1),
        txn.table_mut(VALUES)?.update(3, |old, _| Ok(map_of(old.unwrap())))?,
    ];
    assert!(maps.iter().all(|map| map.ends_with("lock.mdb")), "{maps:?}");
    raw::write_back(&env)?;
    assert!(map_of(env.read()?.table(VALUES)?.get(0)?.unwrap()).ends_with("data.mdb"));
    Ok(())
}

#[test]
fn a_damaged_frame_is_an_error_and_the_wal_makes_it_again() -> Result<()> {
    let dir = scratch();
    let (env, lock_file) = (open(dir.path()), dir.path().join("lock.mdb"));
    put(&env, 0, MARK, Durability::Synced);
    let file = fs::File::options().write(true).open(&lock_file)?;
    file.write_all_at(b"m", marks_in(&lock_file)[0] as u64)?;
    let other = Env::open(dir.path())?;
    // A delete that misses its key changes nothing, so only the search can notice.
    let errors = [
        other.read()?.table(VALUES)?.get(0).unwrap_err(),
        other.write()?.table_mut(VALUES)?.delete(1).unwrap_err(),
        raw::checkpoint(&env).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("checksum")), "{errors:?}");
    assert!(matches!(env.write().unwrap_err().kind(), ErrorKind::EnvPoisoned));
    drop((env, other));
    assert_eq!(Env::open(dir.path())?.read()?.table(VALUES)?.get(0)?, Some(MARK));
    Ok(())
}

#[test]
fn a_flush_larger_than_the_processors_cache_goes_to_frames_whole() -> Result<()> {
    let dir = scratch();
    let (env, meter) = open_with(eager(), dir.path());
    let value = |key: u64| [&key.to_le_bytes()[..], &[7; 100]].concat();
    env.batch(|txn| (0..12_000).try_for_each(|key| txn.table_mut(VALUES)?.put(key, &value(key % 30))))?;
    let mut txn = env.write()?;
    txn.set_durability(Durability::Deferred);
    (0..12_000).step_by(30).try_for_each(|key| txn.table_mut(VALUES)?.put(key, &value(30)))?;
    assert_eq!(meter.measure(|| txn.commit().unwrap()).writes, 1);

    let other = Env::open(dir.path())?.read()?;
    assert!(other.check()?.is_clean());
    let entries = other.table(VALUES)?.iter()?.map(|entry| entry.map(|(key, value)| (key, value.to_vec())));
    assert!(entries.map(Result::unwrap).eq((0..12_000).map(|key| (key, value((key + 29) % 30 + 1)))));
    Ok(())
}

#[test]
fn a_few_commits_make_neither_a_wal_nor_a_cache() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let dir = scratch();
        let env = Env::open(dir.path())?;
        let table_len = lock_file_len(dir.path());
        (0..30).for_each(|key| put(&env, key, MARK, durability));
        assert_eq!((env.info()?.log_pages(), lock_file_len(dir.path())), (0, table_len));
        assert!(env.info()?.file_size() <= 256 << 10);
    }
    Ok(())
}

#[test]
fn the_last_to_close_cuts_the_cache_off_and_the_wal_gives_its_blocks_back() -> Result<()> {
    let dir = scratch();
    let other = Env::open(dir.path())?;
    let (table_len, env) = (lock_file_len(dir.path()), open(dir.path()));
    rewrite(&env, 1, Durability::Synced);
    let room = || fs::metadata(dir.path().join("data.mdb")).unwrap().blocks() * 512;
    assert!(room() > 4 << 20 && lock_file_len(dir.path()) > table_len);
    let snapshot = other.read()?;
    env.close()?;
    assert!(room() < 2 << 20, "{} bytes", room());
    assert_holds(&snapshot, 1);
    drop(snapshot);
    other.close()?;
    assert_eq!(lock_file_len(dir.path()), table_len);

    // The WAL's pages are free, and get their blocks again.
    let env = open(dir.path());
    rewrite(&env, 2, Durability::Deferred);
    assert_holds(&env.read()?, 2);
    Ok(())
}

#[test]
fn a_lock_file_that_more_may_read_than_the_data_file_gets_no_frames() -> Result<()> {
    for (data_mode, lock_mode, has_frames) in
        [(0o600, 0o600, true), (0o644, 0o600, true), (0o600, 0o640, false), (0o640, 0o666, false)]
    {
        let dir = scratch();
        let (_first, lock_file) = (Env::open(dir.path())?, dir.path().join("lock.mdb"));
        fs::set_permissions(dir.path().join("data.mdb"), Permissions::from_mode(data_mode))?;
        fs::set_permissions(&lock_file, Permissions::from_mode(lock_mode))?;
        let env = open(dir.path());
        put(&env, 0, MARK, Durability::Deferred);
        assert_eq!(!marks_in(&lock_file).is_empty(), has_frames, "{data_mode:o}, {lock_mode:o}");
        assert_eq!(env.read()?.table(VALUES)?.get(0)?, Some(MARK));
    }
    Ok(())
}

#[test]
fn a_scrub_leaves_no_deleted_value_in_either_file() -> Result<()> {
    let dir = scratch();
    let (env, lock_file) = (open(dir.path()), dir.path().join("lock.mdb"));
    rewrite(&env, 1, Durability::Deferred);
    let secrets = KEYS..KEYS + 40;
    secrets.clone().for_each(|key| put(&env, key, &MARK.repeat(1 << (key % 9)), Durability::Deferred));
    for key in secrets {
        env.batch(|txn| txn.table_mut(VALUES)?.delete(key))?;
    }
    assert!(!marks_in(&lock_file).is_empty());
    env.compaction()?.scrub(true).run(|_| ())?;
    assert_eq!((marks_in(&lock_file), marks_in(env.data_path())), (vec![], vec![]));
    assert_holds(&env.read()?, 1);
    Ok(())
}

#[test]
fn frames_are_reused_beside_a_forgotten_reader() -> Result<()> {
    let dir = scratch();
    let env = open(dir.path());
    rewrite(&env, 1, Durability::Deferred);
    let (forgotten, mut lengths) = (env.read()?, Vec::new());
    // Each round takes new page numbers, so no page can simply get its own frame again.
    for round in 1..20 {
        let written = env.counters()?.pages_written();
        (0..100).for_each(|key| put(&env, KEYS + 100 * round + key, &[2; 4096], Durability::Deferred));
        assert_eq!(env.counters()?.pages_written(), written, "round {round}");
        raw::checkpoint(&env)?;
        lengths.push(lock_file_len(dir.path()));
    }
    assert_eq!(lengths[2], lengths[18], "{lengths:?}");
    assert_holds(&forgotten, 1);
    Ok(())
}
