//! A commit costs what it changes, however large or fragmented the file is.

use std::collections::VecDeque;

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Error, Options, Result, TableDef};

use crate::meter::Meter;
use crate::{heap, scratch, sized};

const PAGES: TableDef<u64, Bytes> = TableDef::new("pages");
const OTHER: TableDef<u64, Bytes> = TableDef::new("other");
const PAGE: u64 = 4096;

fn put(env: &Env, def: TableDef<u64, Bytes>, key: u64, value: &[u8]) {
    let mut txn = env.write().unwrap();
    txn.table_mut(def).unwrap().put(key, value).unwrap();
    txn.commit().unwrap();
}

fn load_pages(env: &Env, count: u64) -> Result<()> {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(PAGES)?;
    (0..count).try_for_each(|key| table.put(key, &[1; PAGE as usize]))?;
    txn.commit()
}

#[test]
fn a_fragmented_freelist_slows_neither_a_large_put_nor_a_small_commit() -> Result<()> {
    let (dir, values) = (scratch(), sized(12_000, 1_000_000));
    let (env, meter) = Meter::open(Options::new(), dir.path());
    load_pages(&env, values)?;
    // With the reader, all the holes stay in the freelist, and come free at once.
    let reader = env.read()?;
    for first in (0..values).step_by(100) {
        let mut txn = env.write()?;
        let mut table = txn.table_mut(PAGES)?;
        (first..first + 100).step_by(2).try_for_each(|key| table.delete(key).map(drop))?;
        txn.commit()?;
    }
    drop(reader);
    assert!(env.info()?.free_pages() >= values / 2);

    // Reading the freelist means decoding it, so the heap shows a search that the disk does not.
    for (len, commits) in [(1 << 20, 10), (10, 200)] {
        let value = vec![2; len];
        for key in 0..commits {
            let mut allocated = 0;
            let calls = meter.measure(|| allocated = heap::measure(|| put(&env, OTHER, key, &value)).total);
            assert!(calls.bytes < len as u64 + 40 * PAGE && calls.writes < 60, "{len} bytes: {calls:?}");
            assert!(allocated < len + (512 << 10), "{len} bytes: {allocated} allocated");
        }
    }
    assert!(env.read()?.check()?.is_clean());
    Ok(())
}

#[test]
fn a_durable_commit_writes_its_path_and_syncs_once_in_a_file_of_any_size() -> Result<()> {
    const COMMITS: u64 = 1000;
    for values in [10, sized(10_000, 500_000)] {
        let dir = scratch();
        let (env, meter) = Meter::open(Options::new(), dir.path());
        load_pages(&env, values)?;
        let depth = u64::from(env.read()?.table_info("pages")?.stats().depth());
        let mut rng = fastrand::Rng::with_seed(21);
        let calls = meter.measure(|| (0..COMMITS).for_each(|_| put(&env, PAGES, rng.u64(..values), b"new")));
        assert_eq!(calls.syncs, COMMITS);
        // The path, the catalog and the slot, and now and then the freelist.
        assert!(calls.bytes < COMMITS * (depth + 3) * PAGE, "depth {depth}: {calls:?}");
        assert!(calls.resizes <= 2, "{calls:?}");
    }
    Ok(())
}

#[test]
fn a_commit_writes_little_more_under_many_snapshots() -> Result<()> {
    const COMMITS: u64 = 2000;
    let pages_written = |snapshots: usize| {
        let dir = scratch();
        let (env, meter) = Meter::open(Options::new(), dir.path());
        load_pages(&env, 5000)?;
        let (mut rng, mut held) = (fastrand::Rng::with_seed(5), VecDeque::new());
        let mut churn = || {
            for _ in 0..COMMITS {
                put(&env, PAGES, rng.u64(..5000), &[2; PAGE as usize]);
                held.push_back(env.read().unwrap());
                held.drain(..held.len().saturating_sub(snapshots));
            }
        };
        churn();
        let settled = env.info()?.pages();
        let calls = meter.measure(churn);
        assert!(env.info()?.pages() < settled + settled / 20, "{settled} became {:?}", env.info()?);
        Ok::<_, Error>(calls.bytes / PAGE)
    };
    let (none, many) = (pages_written(0)?, pages_written(1000)?);
    assert!(many < none + 2 * COMMITS, "{many} pages against {none}");
    Ok(())
}

/// The holes go to the freelist tree, and are not searched in a row for each later value.
#[test]
fn holes_that_a_transaction_makes_are_indexed_and_reused_in_it() -> Result<()> {
    const VALUES: u64 = 12_000;
    let dir = scratch();
    let (env, _) = Meter::open(Options::new().write_budget(1 << 20), dir.path());
    let mut txn = env.write()?;
    let mut table = txn.table_mut(PAGES)?;
    (0..VALUES).try_for_each(|key| table.put(key, &[1; 3000]))?;
    (0..VALUES).step_by(2).try_for_each(|key| table.delete(key).map(drop))?;
    (VALUES..VALUES + 500).try_for_each(|key| table.put(key, &[1; 5000]))?;
    (0..VALUES).step_by(2).try_for_each(|key| table.put(key, &[1; 3000]))?;
    txn.commit()?;
    assert!(env.info()?.free_pages() < 400, "{:?}", env.info()?);
    assert!(env.read()?.check()?.is_clean());
    Ok(())
}
