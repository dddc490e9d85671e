//! A commit costs what it changes, however large or fragmented the file is.

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Options, Result, TableDef};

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
