//! Microbenchmarks of get, scan, put, commit and copy. `benches/compare` measures against other stores.

use std::hint::black_box;
use std::io;

use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, Criterion, Throughput};
use mdbx_store::codec::Bytes;
use mdbx_store::{CopyOptions, Durability, Env, Multi, Options, TableDef, WriteTxn};
use tempfile::TempDir;

const RECORDS: TableDef<u128, Bytes> = TableDef::new("records");
const SERIES: TableDef<u64, (u64, u64), Multi> = TableDef::new("series");

const RECORD_COUNT: u64 = 200_000;
const SERIES_COUNT: u64 = 1_000;
const POINTS_PER_SERIES: u64 = 200;
/// Operations in one iteration of the benchmarks that take many at a time.
const GROUP: u64 = 1_000;
const VALUE: &[u8] = &[0x5A; 100];

/// Stored keys are even, so that an odd one is new and falls between two of them.
fn key(index: u64) -> u128 {
    u128::from(index) * 2
}

/// Every stored key in a scattered order, without end.
fn scattered_keys() -> impl Iterator<Item = u128> {
    (0..RECORD_COUNT).map(|step| key(step * 123_607 % RECORD_COUNT)).cycle()
}

fn scratch() -> TempDir {
    // The system's temporary folder may be in memory, where a sync costs nothing.
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// A loaded store, with the folder that must outlive it.
fn loaded() -> (TempDir, Env) {
    let dir = scratch();
    let env = Options::new().durability(Durability::Deferred).sync_interval(None).open(dir.path()).unwrap();
    let mut txn = env.write().unwrap();
    let mut records = txn.table_mut(RECORDS).unwrap();
    (0..RECORD_COUNT).for_each(|index| records.append(key(index), VALUE).unwrap());
    let mut series = txn.table_mut(SERIES).unwrap();
    for id in 0..SERIES_COUNT {
        (0..POINTS_PER_SERIES).for_each(|time| series.append(id, (time, id)).unwrap());
    }
    txn.commit().unwrap();
    env.sync().unwrap();
    (dir, env)
}

fn group<'c>(criterion: &'c mut Criterion, name: &str, elements: u64) -> BenchmarkGroup<'c, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(elements));
    group
}

/// Reads all that `items` gives, which must be `count` of them.
fn drain<T>(items: impl Iterator<Item = mdbx_store::Result<T>>, count: u64) {
    assert_eq!(items.map(|item| black_box(item.unwrap())).fold(0, |seen, _| seen + 1), count);
}

fn get(criterion: &mut Criterion, env: &Env) {
    let txn = env.read().unwrap();
    let (table, mut keys) = (txn.table(RECORDS).unwrap(), scattered_keys());
    let mut group = group(criterion, "get", 1);
    group.bench_function("present", |b| b.iter(|| table.get(keys.next().unwrap()).unwrap().unwrap()));
    group.bench_function("absent", |b| {
        b.iter(|| assert!(table.get(keys.next().unwrap() + 1).unwrap().is_none()))
    });
    group.bench_function("own transaction", |b| {
        b.iter(|| {
            env.read().unwrap().table(RECORDS).unwrap().get(keys.next().unwrap()).unwrap().unwrap().len()
        });
    });
    group.throughput(Throughput::Elements(GROUP));
    group.bench_function("many", |b| b.iter(|| table.get_many(keys.by_ref().take(GROUP as usize)).unwrap()));
}

fn scan(criterion: &mut Criterion, env: &Env) {
    let txn = env.read().unwrap();
    let (table, series) = (txn.table(RECORDS).unwrap(), txn.table(SERIES).unwrap());
    let mut group = group(criterion, "scan", RECORD_COUNT);
    group.bench_function("forwards", |b| b.iter(|| drain(table.iter().unwrap(), RECORD_COUNT)));
    group.bench_function("backwards", |b| b.iter(|| drain(table.iter().unwrap().rev(), RECORD_COUNT)));
    let mut starts = scattered_keys().filter(|start| *start < key(RECORD_COUNT - 10));
    group.throughput(Throughput::Elements(10));
    group.bench_function("ten records", |b| {
        b.iter(|| drain(table.range(starts.next().unwrap()..).unwrap().take(10), 10));
    });
    let mut ids = (0..SERIES_COUNT).cycle();
    group.throughput(Throughput::Elements(POINTS_PER_SERIES));
    group.bench_function("duplicates", |b| {
        b.iter(|| drain(series.values(ids.next().unwrap(), ..).unwrap(), POINTS_PER_SERIES));
    });
}

/// Each iteration is aborted, so all meet the same tree and none writes to the file.
fn put(criterion: &mut Criterion, env: &Env) {
    let mut group = group(criterion, "put", GROUP);
    let mut bench = |name: &str, work: &mut dyn FnMut(&mut WriteTxn<'_>)| {
        group.bench_function(name, |b| b.iter(|| work(&mut env.write().unwrap())));
    };
    bench("ascending", &mut |txn| {
        let mut table = txn.table_mut(RECORDS).unwrap();
        (RECORD_COUNT..RECORD_COUNT + GROUP).for_each(|index| table.put(key(index), VALUE).unwrap());
    });
    let mut keys = scattered_keys();
    bench("scattered", &mut |txn| {
        let mut table = txn.table_mut(RECORDS).unwrap();
        keys.by_ref().take(GROUP as usize).for_each(|key| table.put(key + 1, VALUE).unwrap());
    });
    bench("duplicates", &mut |txn| {
        let mut table = txn.table_mut(SERIES).unwrap();
        (0..GROUP).for_each(|id| assert!(table.insert(id % SERIES_COUNT, (POINTS_PER_SERIES, id)).unwrap()));
    });
}

fn commit(criterion: &mut Criterion, env: &Env) {
    let mut group = group(criterion, "commit", 1);
    let mut writes = scattered_keys().zip(0u64..);
    for (name, durability) in [("deferred", Durability::Deferred), ("synced", Durability::Synced)] {
        group.bench_function(name, |b| {
            b.iter(|| {
                let (key, version) = writes.next().unwrap();
                let mut txn = env.write().unwrap();
                txn.set_durability(durability);
                let fill = |value: &mut [u8]| value[..8].copy_from_slice(&version.to_le_bytes());
                txn.table_mut(RECORDS).unwrap().put_with(key, VALUE.len(), fill).unwrap();
                txn.commit().unwrap();
            });
        });
    }
}

fn copy(criterion: &mut Criterion, env: &Env) {
    let txn = env.read().unwrap();
    let mut group = group(criterion, "copy", RECORD_COUNT + SERIES_COUNT * POINTS_PER_SERIES);
    group.sample_size(10);
    for (name, compact) in [("plain", false), ("compacting", true)] {
        let options = || CopyOptions::new().compact(compact);
        group.bench_function(format!("{name} to a stream"), |b| {
            b.iter(|| txn.copy_to_writer(io::sink(), options()).unwrap());
        });
        group.bench_function(format!("{name} to a path"), |b| {
            let copy = |dir: &mut TempDir| txn.copy_to(dir.path(), options()).unwrap();
            b.iter_batched_ref(scratch, copy, BatchSize::PerIteration);
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for bench in [get, scan, put, commit, copy] {
        let (_dir, env) = loaded();
        bench(&mut criterion, &env);
    }
    criterion.final_summary();
}
