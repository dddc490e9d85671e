//! The operations, written once for all interfaces. Each is checked against a model, outside its time.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::slice;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tempfile::tempdir_in;

use super::clock::Clock;
use super::interface::{Interface, Put, digest, picker};
use super::shapes::{Entry, Kind, Shape};

pub const OPERATIONS: [&str; 11] = [
    "append",
    "cursor-put",
    "put",
    "get",
    "txn-get",
    "seek",
    "scan",
    "commit",
    "delete",
    "cursor-delete",
    "open",
];

/// The number of commits in a load.
const COMMITS: usize = 10;

/// Runs the chosen operations, on stores that it makes under `dir`.
pub fn run<I: Interface>(
    library: &I::Library,
    dir: &Path,
    shape: &Shape,
    entries: &[Entry],
    clock: &mut Clock,
) -> Result<()> {
    let mut model = sorted(shape, entries);
    let load = |clock: &mut Clock, operation, how, entries: &[Entry], model: &[Entry]| {
        let dir = tempdir_in(dir)?;
        let store = I::create(library, dir.path(), shape)?;
        let mut commits = entries.chunks(entries.len().div_ceil(COMMITS));
        clock.time(operation, entries.len(), || commits.try_for_each(|entries| store.put(how, entries)))?;
        verify(&store, model).context(operation).map(|()| (store, dir))
    };
    for (operation, how, entries) in
        [("append", Put::Append, &*model), ("cursor-put", Put::AfterSeek, entries)]
    {
        if clock.wants(operation) {
            load(clock, operation, how, entries, &model)?;
        }
    }
    if !OPERATIONS[2..].iter().any(|operation| clock.wants(operation)) {
        return Ok(());
    }
    let (dir, store) = load(clock, "put", Put::Plain, entries, &model).map(|(store, dir)| (dir, store))?;

    let mut shuffled = entries.iter().collect::<Vec<_>>();
    Rng::with_seed(2).shuffle(&mut shuffled);
    let shuffled = shuffled.into_iter().cloned().collect::<Vec<_>>();
    read(&store, &shuffled, &model, clock)?;

    if clock.wants("commit") {
        let few = &shuffled[..shuffled.len() / 20];
        store.delete(few)?;
        // Our first checkpoint would otherwise wait for the pages of the load.
        File::open(dir.path().join("data.mdb"))?.sync_all()?;
        clock.time("commit", few.len(), || few.chunks(1).try_for_each(|one| store.put(Put::Plain, one)))?;
        verify(&store, &model).context("commit")?;
    }
    if clock.wants("delete") {
        let half = &shuffled[..shuffled.len() / 2];
        let mut commits = half.chunks(half.len().div_ceil(COMMITS));
        clock.time("delete", half.len(), || commits.try_for_each(|entries| store.delete(entries)))?;
        verify(&store, &sorted(shape, &shuffled[half.len()..])).context("delete")?;
        store.put(Put::Plain, half)?;
    }
    if clock.wants("cursor-delete") {
        clock.time("cursor-delete", model.len(), || store.delete_by_cursor())?;
        let mut picks = picker(shape.kind != Kind::Unique);
        model.retain(|entry| !picks(&entry.key, &entry.value));
        verify(&store, &model).context("cursor-delete")?;
    }
    drop(store);
    if let (true, Some(first)) = (clock.wants("open"), model.first()) {
        let opens = (entries.len() / 500).clamp(20, 200);
        let open = |_| I::open_and_get(library, dir.path(), shape, first);
        let sum = clock.time("open", opens, || (0..opens).map(open).sum::<Result<u64>>())?;
        ensure!(sum == digest(&first.value) * opens as u64, "open: a get gave a wrong value");
    }
    Ok(())
}

fn read(store: &impl Interface, shuffled: &[Entry], model: &[Entry], clock: &mut Clock) -> Result<()> {
    // A search for a key finds its first duplicate.
    let firsts: HashMap<_, _> =
        model.iter().rev().map(|entry| ((entry.table, &entry.key), digest(&entry.value))).collect();
    let searched = shuffled.iter().map(|entry| firsts[&(entry.table, &entry.key)]).sum();
    let scanned = model.iter().map(|entry| digest(&entry.value)).sum();
    let scan = || {
        let mut sum = 0;
        store.scan(|_, _, value| sum += digest(value)).map(|()| sum)
    };
    let reads: [(_, u64, &dyn Fn() -> Result<u64>); 4] = [
        ("get", searched, &|| store.get(shuffled)),
        ("txn-get", searched, &|| shuffled.iter().map(|entry| store.get(slice::from_ref(entry))).sum()),
        ("seek", searched, &|| store.seek(shuffled)),
        ("scan", scanned, &scan),
    ];
    for (operation, expected, read) in reads {
        if clock.wants(operation) {
            ensure!(clock.time(operation, model.len(), read)? == expected, "{operation} gave wrong values");
        }
    }
    Ok(())
}

pub fn sorted(shape: &Shape, entries: &[Entry]) -> Vec<Entry> {
    let mut sorted = entries.iter().collect::<Vec<_>>();
    sorted.sort_unstable_by(|a, b| shape.compare(a, b));
    // The clones lie in memory in the order in which they are used.
    sorted.into_iter().cloned().collect()
}

/// Compares every byte of the store with the sorted `model`.
pub fn verify(store: &impl Interface, model: &[Entry]) -> Result<()> {
    let (mut rest, mut is_equal) = (model.iter(), true);
    store.scan(|table, key, value| {
        is_equal &=
            rest.next().is_some_and(|next| (next.table, &*next.key, &*next.value) == (table, key, value));
    })?;
    ensure!(is_equal && rest.next().is_none(), "the store does not hold what was written");
    Ok(())
}
