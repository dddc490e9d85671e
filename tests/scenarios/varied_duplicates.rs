//! Duplicates of varied lengths are changed where they lie, as those of one length are.

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Multi, Result, TableDef};

use crate::{heap, scratch};

/// The heap bytes that it takes to add duplicates in a scattered order, and to delete most of them again.
fn heap_for(align: usize, varied: bool) -> usize {
    const COUNT: u64 = 20_000;
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    let mut txn = env.write().unwrap();
    let mut table = txn.table_mut(TableDef::<u8, Bytes, Multi>::new("m").align(align)).unwrap();
    let scattered = (0..COUNT).map(|n| n * 7919 % COUNT);
    let value = |n: u64| {
        [n.to_be_bytes(); 2].as_flattened()[..if varied && n.is_multiple_of(3) { 8 } else { 16 }].to_vec()
    };
    let values = Vec::from_iter(scattered.map(value));
    let (kept, deleted) = values.split_at(values.len() / 4);
    let usage = heap::measure(|| {
        values.iter().for_each(|value| table.put(1, value).unwrap());
        deleted.iter().for_each(|value| assert!(table.delete_value(1, value).unwrap()));
    });
    let mut kept = kept.to_vec();
    kept.sort();
    assert!(table.values(1, ..).unwrap().map(Result::unwrap).eq(&kept));
    txn.commit().unwrap();
    assert!(env.read().unwrap().check().unwrap().problems().is_empty());
    usage.total
}

#[test]
fn varied_duplicates_allocate_about_as_little_as_packed_ones() {
    for align in [1, 8] {
        let (packed, varied) = (heap_for(align, false), heap_for(align, true));
        assert!(varied < 2 * packed, "alignment {align}: {varied} bytes against {packed}");
    }
}

/// Runs of two lengths that become one need an offset for each value, and then more than a page.
#[test]
fn two_sparse_leaves_whose_merged_run_is_too_long_keep_every_value() -> Result<()> {
    const RUNS: TableDef<u8, Bytes, Multi> = TableDef::new("runs");
    let short = Vec::from_iter((0..2000u16).map(|n| n.to_be_bytes().to_vec()));
    let long = Vec::from_iter((0..1300u16).map(|n| [&[0xFF][..], &n.to_be_bytes()].concat()));
    let dir = scratch();
    let env = Env::open(dir.path())?;
    let mut txn = env.write()?;
    let mut table = txn.table_mut(RUNS)?;
    short.iter().chain(&long).try_for_each(|value| table.put(1, value))?;
    table.delete_values(1, &long[600][..]..)?;
    table.delete_values(1, ..&short[1300][..])?;
    assert!(table.values(1, ..)?.map(Result::unwrap).eq(short[1300..].iter().chain(&long[..600])));
    txn.commit()?;
    let txn = env.read()?;
    assert_eq!(txn.table_info("runs")?.stats().leaf_pages(), 2);
    assert!(txn.check()?.is_clean());
    Ok(())
}
