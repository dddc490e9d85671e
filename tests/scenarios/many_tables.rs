//! The write budget is shared among tables, and work on one does not follow the number that are open.

use std::collections::BTreeMap;

use mdbx_store::codec::Bytes;
use mdbx_store::{Durability, Options, Result, TableDef, TableMut, Txn, WriteTxn};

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

fn numbered(name: &str) -> TableDef<'_, u64, u64> {
    TableDef::new(name)
}

#[test]
fn open_tables_count_in_the_budget() -> Result<()> {
    const TABLES: usize = 20_000;
    const SMALL_BUDGET: usize = 2 << 20;
    type Put = fn(&mut WriteTxn, &str) -> Result<()>;
    let ways: [Put; 3] = [
        |txn, name| txn.table_mut(numbered(name))?.put(1, 1),
        |txn, name| txn.split().table_mut(numbered(name))?.put(1, 1),
        |txn, name| {
            let mut nested = txn.nested()?;
            nested.table_mut(numbered(name))?.put(1, 1)?;
            nested.commit()
        },
    ];
    for (way, put) in ways.into_iter().enumerate() {
        let dir = scratch();
        let (env, _) = Meter::open(Options::new().write_budget(SMALL_BUDGET), dir.path());
        let usage = heap::measure(|| {
            env.batch(|txn| names(TABLES).try_for_each(|name| put(txn, &name))).unwrap();
        });
        assert!(usage.peak < 2 * SMALL_BUDGET, "way {way}: {usage:?}");
        let txn = env.read()?;
        assert!(names(TABLES).all(|name| txn.table(numbered(&name)).unwrap().get(1).unwrap() == Some(1)));
        assert!(txn.check()?.is_clean());
    }
    Ok(())
}

#[test]
fn tables_that_were_closed_early_are_changed_again_renamed_removed_and_rolled_back() -> Result<()> {
    const TABLES: u64 = 600;
    let dir = scratch();
    let (env, _) = Meter::open_logging(Options::new().write_budget(64 << 10), dir.path());
    let (mut rng, mut committed) = (fastrand::Rng::with_seed(1), BTreeMap::<String, u64>::new());
    // The model holds each table's number of entries.
    let mut churn = |txn: &mut WriteTxn, model: &mut BTreeMap<String, u64>| {
        for _ in 0..TABLES {
            let [name, other] = [(); 2].map(|()| rng.u64(..TABLES).to_string());
            match rng.u8(..8) {
                0 => assert_eq!(txn.remove_table(&name)?, model.remove(&name).is_some()),
                1 if model.contains_key(&name) && !model.contains_key(&other) => {
                    txn.rename_table(&name, &other)?;
                    let len = model.remove(&name).unwrap();
                    model.insert(other, len);
                }
                _ => {
                    let (mut table, len) =
                        (txn.table_mut(numbered(&name))?, model.entry(name.clone()).or_default());
                    (*len..*len + 60).try_for_each(|key| table.append(key, key))?;
                    *len += 60;
                }
            }
        }
        Ok::<_, mdbx_store::Error>(())
    };
    let assert_shows = |txn: &Txn, model: &BTreeMap<String, u64>| {
        assert_eq!(txn.table_names().unwrap().len(), model.len());
        for (name, len) in model {
            assert_eq!(txn.table(numbered(name)).unwrap().last().unwrap(), Some((len - 1, len - 1)));
        }
    };
    for round in 0..8 {
        let (mut txn, mut model) = (env.write()?, committed.clone());
        txn.set_durability(if round < 4 { Durability::Synced } else { Durability::Deferred });
        churn(&mut txn, &mut model)?;
        let (mut nested, mut inner) = (txn.nested()?, model.clone());
        churn(&mut nested, &mut inner)?;
        if round % 2 == 0 {
            nested.commit()?;
            model = inner;
        } else {
            nested.abort();
        }
        churn(&mut txn, &mut model)?;
        assert_shows(&txn, &model);
        if round % 3 != 2 {
            txn.commit()?;
            committed = model;
        }
        let txn = env.read()?;
        assert_shows(&txn, &committed);
        assert!(txn.check()?.is_clean());
    }
    Ok(())
}

#[test]
fn a_change_is_committed_although_its_table_was_closed() -> Result<()> {
    let dir = scratch();
    let (env, _) = Meter::open(Options::new().write_budget(64 << 10), dir.path());
    env.batch(|txn| names(500).try_for_each(|name| txn.table_mut(numbered(&name)).map(drop)))?;
    env.batch(|txn| {
        names(500).try_for_each(|name| {
            let mut table = txn.table_mut(numbered(&name))?;
            if name == "100" { table.put(1, 1) } else { Ok(()) }
        })
    })?;
    assert_eq!(env.read()?.table(numbered("100"))?.len(), 1);
    Ok(())
}
