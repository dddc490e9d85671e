//! The write budget is shared among tables, and work on one does not follow the number that are open.

use mdbx_store::codec::Bytes;
use mdbx_store::{Options, Result, TableDef, TableMut, WriteTxn};

use crate::meter::Meter;
use crate::{heap, scratch};

const IDLE: TableDef<u64, Bytes> = TableDef::new("idle");
const BUSY: TableDef<u64, Bytes> = TableDef::new("busy");
const BUDGET: usize = 8 << 20;

type Way<'w> = &'w dyn Fn(&mut WriteTxn) -> Result<()>;

fn names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| number.to_string())
}

#[test]
fn an_idle_table_does_not_starve_a_busy_one() -> Result<()> {
    let fill = |mut table: TableMut<u64, Bytes>| (0..7900).try_for_each(|key| table.put(key, &[1; 1000]));
    let scatter = |mut table: TableMut<u64, Bytes>| {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..50_000).try_for_each(|_| table.put(rng.u64(..), &[1; 8]))
    };
    let ways: [Way<'_>; 4] = [
        &|txn| fill(txn.table_mut(IDLE)?).and_then(|()| scatter(txn.table_mut(BUSY)?)),
        &|txn| fill(txn.table_mut(IDLE)?).and_then(|()| scatter(txn.nested()?.table_mut(BUSY)?)),
        &|txn| fill(txn.split().table_mut(IDLE)?).and_then(|()| scatter(txn.table_mut(BUSY)?)),
        &|txn| {
            let mut split = txn.split();
            fill(split.table_mut(IDLE)?).and_then(|()| scatter(split.table_mut(BUSY)?))
        },
    ];
    for (way, work) in ways.into_iter().enumerate() {
        let dir = scratch();
        let (env, meter) = Meter::open(Options::new().write_budget(BUDGET), dir.path());
        let mut txn = env.write()?;
        let calls = meter.measure(|| work(&mut txn).unwrap());
        assert!(calls.bytes < 3 * BUDGET as u64 / 2, "way {way}: {calls:?}");
        txn.commit()?;
        assert!(env.read()?.check()?.is_clean());
    }
    Ok(())
}

#[test]
fn an_idle_table_of_a_grandparent_does_not_flush_each_child() -> Result<()> {
    let dir = scratch();
    let (env, meter) = Meter::open(Options::new().write_budget(BUDGET), dir.path());
    let (mut txn, mut rng) = (env.write()?, fastrand::Rng::with_seed(3));
    (0..4000).try_for_each(|key| txn.table_mut(IDLE)?.put(key, &[1; 1000]))?;
    let mut parent = txn.nested()?;
    let calls = meter.measure(|| {
        for _ in 0..10_000 {
            let mut child = parent.nested().unwrap();
            child.table_mut(BUSY).unwrap().put(rng.u64(..), &[1; 8]).unwrap();
            child.commit().unwrap();
        }
    });
    assert!(calls.bytes < BUDGET as u64 / 4, "{calls:?}");
    Ok(())
}

#[test]
fn many_idle_tables_of_a_split_do_not_starve_a_busy_one() -> Result<()> {
    let dir = scratch();
    let (env, meter) = Meter::open(Options::new().write_budget(BUDGET), dir.path());
    let (mut txn, mut rng) = (env.write()?, fastrand::Rng::with_seed(2));
    let mut split = txn.split();
    for name in names(200) {
        let mut table = split.table_mut(TableDef::<u64, Bytes>::new(&name))?;
        (0..100).try_for_each(|key| table.put(key, &[1; 1000]))?;
    }
    let mut busy = split.table_mut(BUSY)?;
    let calls = meter.measure(|| (0..40_000).for_each(|_| busy.put(rng.u64(..), &[1; 8]).unwrap()));
    assert!(calls.bytes < 2 * BUDGET as u64, "{calls:?}");
    Ok(())
}

#[test]
fn a_split_of_many_tables_keeps_a_few_pages_for_each_past_its_budget() -> Result<()> {
    const TABLES: usize = 400;
    for (count, len, in_place) in [(100, 1000, false), (2, 60_000, false), (1, 100_000, true)] {
        let dir = scratch();
        let (env, _) = Meter::open(Options::new().write_budget(BUDGET), dir.path());
        let (mut txn, value) = (env.write()?, vec![1; len]);
        let usage = heap::measure(|| {
            let mut split = txn.split();
            for name in names(TABLES) {
                let mut table = split.table_mut(TableDef::<u64, Bytes>::new(&name)).unwrap();
                for key in 0..count {
                    match in_place {
                        true => table.put_with(key, len, |room| room.fill(1)).unwrap(),
                        false => table.put(key, &value).unwrap(),
                    }
                }
            }
        });
        assert!(usage.peak < BUDGET * 3 / 2 + TABLES * 5 * 4096, "values of {len}: {usage:?}");
        for name in names(TABLES) {
            assert_eq!(txn.table(TableDef::<u64, Bytes>::new(&name))?.get(count - 1)?, Some(&*value));
        }
        txn.commit()?;
        assert!(env.read()?.check()?.is_clean());
    }
    Ok(())
}

/// Whatever visits every open table also allocates for it, so the heap shows that.
#[test]
fn nesting_and_splitting_cost_the_same_among_many_tables() -> Result<()> {
    const ONE: TableDef<u64, u64> = TableDef::new("0");
    let ways: [fn(&mut WriteTxn) -> Result<()>; 3] = [
        |txn| {
            txn.nested().and_then(|mut child| child.table_mut(ONE)?.put(2, 2).and_then(|()| child.commit()))
        },
        |txn| txn.nested()?.table_mut(ONE)?.put(2, 2),
        |txn| txn.split().table_mut(ONE)?.put(2, 2),
    ];
    let dir = scratch();
    let (env, _) = Meter::open(Options::new(), dir.path());
    for (way, work) in ways.into_iter().enumerate() {
        let mut txn = env.write()?;
        names(3000).try_for_each(|name| txn.table_mut(TableDef::<u64, u64>::new(&name))?.put(1, 1))?;
        let usage = heap::measure(|| work(&mut txn).unwrap());
        assert!(usage.total < 16 << 10, "way {way}: {usage:?}");
    }
    Ok(())
}
