//! The file's size follows its data: up in steps, not at all for a forgotten reader, and down again.

use std::time::Duration;
use std::{fs, thread};

use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{CopyOptions, Durability, Env, Options, Result, TableDef};

use crate::meter::Meter;
use crate::{scratch, sized};

const KEPT: TableDef<u64, Bytes> = TableDef::new("kept");
const INDEX: TableDef<u64, Bytes> = TableDef::new("index");
const MIB: u64 = 1 << 20;

fn put(env: &Env, def: TableDef<u64, Bytes>, keys: std::ops::Range<u64>, value: &[u8]) -> Result<()> {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(def)?;
    keys.into_iter().try_for_each(|key| table.put(key, value))?;
    txn.commit()
}

fn remove_index(env: &Env) -> Result<()> {
    let mut txn = env.write()?;
    assert!(txn.remove_table("index")?);
    txn.commit()
}

#[test]
fn a_huge_quota_takes_no_room_and_the_file_grows_in_steps() -> Result<()> {
    let dir = scratch();
    let (env, meter) = Meter::open(Options::new().quota(Some(1 << 40)), dir.path());
    put(&env, KEPT, 0..1, b"one")?;
    assert!(fs::metadata(env.data_path())?.len() < MIB / 2);
    let calls = meter.measure(|| {
        for key in 1..2000 {
            put(&env, KEPT, key..key + 1, &[7; 4096]).unwrap();
            assert!(env.info().unwrap().file_size() < key * 4096 * 11 / 10 + MIB / 2);
        }
    });
    assert!(calls.resizes < 50, "{calls:?}");
    Ok(())
}

#[test]
fn a_forgotten_reader_costs_one_copy_of_what_it_sees() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let dir = scratch();
        let (env, _) = Meter::open(Options::new().durability(durability), dir.path());
        put(&env, KEPT, 0..1000, &[0; 400])?;
        let (reader, before) = (env.read()?, env.info()?.pages());
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..sized(5000, 100_000) {
            let key = rng.u64(..1000);
            put(&env, KEPT, key..key + 1, &[1; 400])?;
        }
        assert!(env.info()?.pages() < 2 * before + 32, "{before} pages became {}", env.info()?.pages());
        assert!(reader.table(KEPT)?.iter()?.all(|entry| entry.unwrap().1 == [0; 400]));

        let (readers, list) = (env.readers()?, env.read()?.freelist()?);
        assert_eq!(readers.iter().map(|info| info.commit_id()).collect::<Vec<_>>(), [reader.id()]);
        let held = list.groups().iter().filter(|group| group.is_held_by(reader.id()));
        let held: u64 = held.map(|group| group.pages()).sum();
        assert!((before * 9 / 10..before + 32).contains(&held), "{held} of {before} pages");
    }
    Ok(())
}

#[test]
fn a_sliding_window_stops_growing_under_a_forgotten_reader() -> Result<()> {
    const A_SECOND: u64 = 43;
    const WINDOW: u64 = 300;
    let dir = scratch();
    let (env, _) = Meter::open(Options::new(), dir.path());
    put(&env, KEPT, 0..1, b"first")?;
    let (reader, mut settled) = (env.read()?, 0);
    for second in 0..sized(12, 200) * WINDOW {
        put(&env, KEPT, second * A_SECOND..(second + 1) * A_SECOND, &[1; 100])?;
        if second % 60 == 0 {
            let mut txn = env.write()?;
            txn.table_mut(KEPT)?.delete_range(..second.saturating_sub(WINDOW) * A_SECOND)?;
            txn.commit()?;
        }
        if second <= 2 * WINDOW {
            settled = env.info()?.pages();
        }
    }
    assert!(env.info()?.pages() <= settled * 11 / 10, "{settled} pages became {}", env.info()?.pages());
    assert_eq!(reader.table(KEPT)?.get(0)?, Some(&b"first"[..]));
    Ok(())
}

#[test]
fn a_removed_table_at_the_end_of_the_file_is_given_back() -> Result<()> {
    let records = sized(20_000, 100_000);
    for (commits, value_len) in [(1, 1000), (200, 1000), (1, 5000)] {
        let dir = scratch();
        let (env, _) = Meter::open(Options::new(), dir.path());
        put(&env, KEPT, 0..100, &[1; 100])?;
        let each = records * 1000 / value_len / commits;
        for commit in 0..commits {
            put(&env, INDEX, commit * each..(commit + 1) * each, &vec![2; value_len as usize])?;
        }
        assert!(env.info()?.file_size() > records * 1000);
        remove_index(&env)?;
        // Each commit cuts off only a slice.
        (0..sized(5, 10)).try_for_each(|key| put(&env, KEPT, key..key + 1, b"later"))?;
        assert!(env.info()?.file_size() < MIB, "{commits} commits of {value_len} bytes: {:?}", env.info()?);
        assert!(env.read()?.check()?.is_clean());
    }
    Ok(())
}

#[test]
fn free_pages_inside_the_file_are_shown_reused_and_left_out_of_a_compact_copy() -> Result<()> {
    let dir = scratch();
    let (env, _) = Meter::open(Options::new(), dir.path());
    put(&env, INDEX, 0..8000, &[2; 1000])?;
    put(&env, KEPT, 0..400, &[1; 1000])?;
    remove_index(&env)?;
    let (info, copy) = (env.info()?, dir.path().join("copy"));
    assert!(info.free_pages() >= 2000 && info.pages() - info.free_pages() < 150, "{info:?}");
    env.read()?.copy_to(&copy, CopyOptions::new().compact(true).single_file(true))?;
    put(&env, INDEX, 0..7000, &[3; 1000])?;
    assert!(env.info()?.pages() <= info.pages());

    drop(env);
    fs::rename(copy, dir.path().join("data.mdb"))?;
    let env = Env::open(dir.path())?;
    assert!(env.info()?.file_size() < MIB / 2);
    assert_eq!((env.info()?.free_pages(), env.read()?.table(KEPT)?.len()), (0, 400));
    Ok(())
}

#[test]
fn a_file_that_is_emptied_after_any_history_shrinks() -> Result<()> {
    for seed in 0..sized(6, 200) {
        let (dir, mut rng) = (scratch(), fastrand::Rng::with_seed(seed));
        let (env, _) = Meter::open(Options::new().durability(Durability::Deferred), dir.path());
        let value = vec![2; rng.choice([1000, 3000, 9000]).unwrap()];
        let keys = 16 * MIB / value.len() as u64;
        put(&env, KEPT, 0..100, &[1; 100])?;
        put(&env, INDEX, 0..keys, &value)?;
        let mut readers = Vec::new();
        for _ in 0..30 {
            env.batch(|txn| (0..60).try_for_each(|_| txn.table_mut(INDEX)?.put(rng.u64(..keys), &value)))?;
            readers.push(env.read()?);
        }
        // In stripes, so that the freelist passes through a state of many holes.
        for stripe in 0..16 {
            let mut starts = (stripe * 7 % 16 * 3..keys).step_by(48);
            env.batch(|txn| {
                starts.try_for_each(|key| txn.table_mut(INDEX)?.delete_range(key..key + 3).map(drop))
            })?;
            env.sync()?;
        }
        drop(readers);
        for key in 0..300 {
            put(&env, KEPT, key % 100..key % 100 + 1, &[3; 100])?;
            env.sync()?;
        }
        assert!(env.info()?.file_size() < 3 * MIB, "seed {seed}: {:?}", env.info()?);
    }
    Ok(())
}

/// The small commits before the load leave a WAL low in the file, and those after it one at the end.
#[test]
fn a_file_shrinks_after_mass_deletes_among_logged_commits() -> Result<()> {
    const RECORDS: u64 = 36_000;
    // The records that are kept, those that a commit deletes, and the commits before and after the load.
    let cases = [
        (0, RECORDS, [1000, 0]),
        (0, RECORDS, [0, 1000]),
        (0, 100, [1000, 0]),
        (0, 100, [0, 1000]),
        (RECORDS / 3, RECORDS, [1000, 0]),
    ];
    for (kept, each, [before, after]) in cases {
        for durability in [Durability::Synced, Durability::Deferred] {
            let dir = scratch();
            let (env, _) = Meter::open_logging(Options::new().durability(durability), dir.path());
            let small_commits = |count: u64| {
                (0..count).try_for_each(|commit| {
                    put(&env, KEPT, commit % 100..commit % 100 + 1, &[1; 100])?;
                    // As the timer would.
                    if commit % 100 == 99 { env.sync() } else { Ok(()) }
                })
            };
            small_commits(before)?;
            // Only a compaction would move pages that nobody changes, so the two parts share none.
            put(&env, KEPT, 100..100 + kept, &[2; 1000])?;
            put(&env, INDEX, kept..RECORDS, &[2; 1000])?;
            small_commits(after)?;
            for first in (kept..RECORDS).step_by(each as usize) {
                env.batch(|txn| txn.table_mut(INDEX)?.delete_range(first..first + each))?;
            }
            small_commits(1500)?;
            let info = env.info()?;
            assert!(
                info.file_size() < kept * 1200 + 6 * MIB,
                "{kept} kept, {each} deleted at a time, {before} before, {durability:?}: {info:?}"
            );
            assert!(env.read()?.check()?.is_clean());
        }
    }
    Ok(())
}

/// These commits are too few to fill half of the WAL, and free too little each to be paged.
#[test]
fn a_file_shrinks_after_logged_deletes_without_waiting_for_the_wal_to_fill() -> Result<()> {
    let dir = scratch();
    let policy =
        WalPolicy { first_size: 4 << 20, shrink_every: Duration::from_millis(20), ..WalPolicy::default() };
    let env = Options::new().wal_policy(policy).durability(Durability::Deferred).open(dir.path())?;
    (0..100).try_for_each(|key| put(&env, KEPT, key..key + 1, &[1; 100]))?;
    put(&env, KEPT, 100..12_000, &[2; 1000])?;
    put(&env, INDEX, 0..24_000, &[2; 1000])?;
    env.sync()?;
    for first in (0..24_000).step_by(100) {
        env.batch(|txn| txn.table_mut(INDEX)?.delete_range(first..first + 100))?;
    }
    for commit in 0..6000 {
        if env.info()?.file_size() < 20 * MIB {
            return Ok(());
        }
        put(&env, KEPT, commit % 100..commit % 100 + 1, &[3; 100])?;
        thread::sleep(Duration::from_millis(2));
    }
    panic!("{:?}", env.info()?);
}
