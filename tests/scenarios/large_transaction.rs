//! A transaction of any size stays within its memory budget.

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Options, Result, TableDef, WriteTxn};

use crate::meter::Meter;
use crate::{heap, scratch, sized};

const DATA: TableDef<u64, Bytes> = TableDef::new("data");

fn value(key: u64, version: u64, len: usize) -> Vec<u8> {
    (key << 8 | version).to_le_bytes().repeat(len / 8)
}

/// Writes 1 GiB in the long run, and then overwrites some of what has left memory.
fn write_within_budget(len: usize, is_nested: bool, key_of: fn(u64) -> u64) -> Result<()> {
    let (total, budget) = sized((32 << 20, 4 << 20), (1 << 30, 64 << 20));
    let count = (total / len) as u64;
    let version = |index: u64| u64::from(index % 16 == 3);
    let fill = |txn: &mut WriteTxn| {
        let mut table = txn.table_mut(DATA)?;
        (0..count).try_for_each(|index| table.put(key_of(index), &value(index, 0, len)))?;
        let mut again = (0..count).filter(|&index| version(index) == 1);
        again.try_for_each(|index| table.put(key_of(index), &value(index, 1, len)))
    };
    let write = |env: &Env| {
        let mut txn = env.write()?;
        if is_nested {
            let mut nested = txn.nested()?;
            fill(&mut nested).and_then(|()| nested.commit())?;
        } else {
            fill(&mut txn)?;
        }
        txn.commit()
    };

    let dir = scratch();
    let (env, _) = Meter::open(Options::new().write_budget(budget), dir.path());
    let peak = heap::measure(|| write(&env).unwrap()).peak;
    let size = env.info()?.file_size();
    println!("{total} bytes in values of {len}, budget {budget}: peak heap {peak}, file {size}");
    // Beside the pages there are the value in hand and the lists that keep track of them.
    assert!(peak < budget + budget / 4 + 2 * len, "{peak} bytes");
    assert!(size < 2 * total as u64, "{size} bytes");

    let txn = env.read()?;
    let table = txn.table(DATA)?;
    assert_eq!(table.len(), count);
    for index in 0..count {
        assert!(table.get(key_of(index))? == Some(&value(index, version(index), len)[..]), "value {index}");
    }
    assert!(txn.check()?.is_clean());
    Ok(())
}

#[test]
fn large_values_stay_within_the_budget() -> Result<()> {
    write_within_budget(1 << 20, false, |index| index)
}

#[test]
fn small_values_in_random_order_stay_within_the_budget() -> Result<()> {
    write_within_budget(504, false, |index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[test]
fn a_nested_transaction_stays_within_the_budget() -> Result<()> {
    write_within_budget(4096, true, |index| index)
}

#[test]
fn loaders_together_stay_within_the_budget_however_many_runs_they_make() -> Result<()> {
    const TABLES: [TableDef<u64, Bytes>; 2] = [DATA, TableDef::new("more")];
    let (count, budget) = sized((40_000, 1 << 20), (2_000_000, 4 << 20));
    let dir = scratch();
    let env = Options::new().write_budget(budget).open(dir.path())?;
    let mut txn = env.write()?;
    // One table is built, and the other is merged into.
    txn.table_mut(DATA)?.put(0, b"")?;
    let mut load = || {
        let mut loaders = [txn.loader(TABLES[0])?, txn.loader(TABLES[1])?];
        for key in (0..count).map(|index| index * 7919 % count) {
            loaders.iter_mut().try_for_each(|loader| loader.put(key, &value(key, 0, 200)))?;
        }
        loaders.into_iter().try_for_each(|loader| loader.finish(&mut txn).map(drop))
    };
    let peak = heap::measure(|| load().unwrap()).peak;
    assert!(peak < budget + budget / 2, "{peak} bytes");
    for def in TABLES {
        let entries =
            txn.table(def)?.iter()?.map(|entry| entry.map(|(key, value)| (key, value.to_vec())).unwrap());
        assert!(entries.eq((0..count).map(|key| (key, value(key, 0, 200)))));
    }
    Ok(())
}

#[test]
fn loaders_that_are_filled_in_turn_share_half_of_the_budget() -> Result<()> {
    const BUDGET: u64 = 16 << 20;
    let dir = scratch();
    let env = Options::new().write_budget(BUDGET as usize).open(dir.path())?;
    let (mut txn, mut loaders) = (env.write()?, Vec::new());
    // Each would just fit in an equal part, were there no loaders after it.
    let count = |nth: u64| BUDGET * 2 / 5 / nth / 1000;
    let mut fill = |nth: u64| {
        let mut loader = txn.loader(TableDef::<u64, Bytes>::new(&nth.to_string()))?;
        (0..count(nth)).rev().try_for_each(|key| loader.put(key, &[1; 1000])).map(|()| loaders.push(loader))
    };
    let peak = heap::measure(|| (1..=10).try_for_each(&mut fill).unwrap()).peak as u64;
    assert!(peak < BUDGET / 2 + 10 * (128 << 10), "{peak} bytes");
    for (nth, loader) in (1..).zip(loaders) {
        assert_eq!(loader.finish(&mut txn)?, count(nth));
    }
    Ok(())
}
