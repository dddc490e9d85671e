//! `phases`: the phases of redb's published benchmark, one after another on one store.
//!
//! Each sample makes the store anew. At scale 25 the counts are those of the published table.

use std::{fs, thread};

use anyhow::{Context, Result, anyhow};

use super::compaction;
use super::fill::{must_hold, shuffled_indexes};
use crate::catalog::{PHASE_THREADS, Phase};
use crate::engines::{Arrival, Commit, Store};
use crate::harness::{Meter, Session, Stopwatch};
use crate::records::{KeyShape, Records, Tally};
use crate::report::Measurement;

const BATCH: usize = 1000;
const RANGE_LEN: u64 = 10;

/// The indexes that each phase writes.
struct Script {
    records: Records,
    /// Every index, in the order of writing.
    order: Vec<u64>,
    /// Where the load, the single commits and the batches end in `order`. The unsynced commits take the rest.
    ends: [usize; 3],
    gets: usize,
    ranges: usize,
}

impl Script {
    fn new(session: &Session) -> Script {
        let count = |here: u64, published: u64| session.plan().scaled(here).min(published) as usize;
        let loaded = count(200_000, u64::MAX);
        let singles = loaded + count(500, 1000);
        let batches = singles + count(10_000, 100_000);
        let total = (batches + count(10_000, 50_000)) as u64;
        Script {
            records: Records { count: total, shape: KeyShape::Random, value_len: 150 },
            order: shuffled_indexes(total),
            ends: [loaded, singles, batches],
            gets: count(50_000, 1_000_000),
            ranges: count(25_000, 500_000),
        }
    }

    /// Checks that the store holds just these records. That also fills its cache, as writing them had.
    fn check(&self, store: &impl Store, indexes: &[u64]) -> Result<()> {
        let mut sorted = indexes.to_vec();
        sorted.sort_unstable();
        must_hold(store, self.records, sorted)
    }

    fn write(&self, store: &impl Store, indexes: &[u64], per_commit: usize) -> Result<Stopwatch> {
        let (pairs, mut watch) = (self.records.pairs(indexes.iter().copied()), Stopwatch::default());
        let mut pairs = pairs.split(self.records.key_len());
        watch.time(indexes.len() as u64, || match per_commit {
            1 => pairs.try_for_each(|(key, value)| store.put(Commit::Own, key, value)),
            _ => (0..indexes.len().div_ceil(per_commit))
                .try_for_each(|_| store.put_all(Arrival::Unordered, pairs.by_ref().take(per_commit))),
        })?;
        Ok(watch)
    }

    /// Several threads read every record, each its share in one transaction.
    fn get(&self, store: &impl Store, threads: usize) -> Result<Stopwatch> {
        let indexes = if threads == 1 { &self.order[..self.gets] } else { &self.order };
        let shares = indexes.chunks(indexes.len().div_ceil(threads));
        let shares = Vec::from_iter(
            shares.map(|share| (self.records.keys(share), self.records.tally(share.iter().copied()))),
        );
        let mut watch = Stopwatch::default();
        watch.time(indexes.len() as u64, || {
            thread::scope(|scope| {
                let readers = Vec::from_iter(shares.iter().map(|(keys, expected)| {
                    scope.spawn(move || {
                        let mut tally = Tally::default();
                        store.get_each(keys, |value| tally.see(value))?;
                        tally.must_be(*expected)
                    })
                }));
                readers
                    .into_iter()
                    .try_for_each(|reader| reader.join().map_err(|_| anyhow!("a thread panicked"))?)
            })
        })?;
        Ok(watch)
    }

    fn read_ranges(&self, store: &impl Store) -> Result<Stopwatch> {
        let starts = &self.order[..self.ranges];
        let (keys, mut tally, mut watch) =
            (self.records.keys(starts), Tally::default(), Stopwatch::default());
        let read = || store.ranges(&keys, RANGE_LEN as usize, |value| tally.see(value));
        watch.time(starts.len() as u64, read)?;
        let indexes = starts.iter().flat_map(|&start| start..(start + RANGE_LEN).min(self.records.count));
        tally.must_be(self.records.tally(indexes))?;
        Ok(watch)
    }

    fn remove(&self, store: &impl Store, indexes: &[u64]) -> Result<Stopwatch> {
        let (keys, mut watch) = (self.records.keys(indexes), Stopwatch::default());
        watch.time(indexes.len() as u64, || store.delete_all(&keys))?;
        Ok(watch)
    }
}

pub fn run<S: Store>(session: &mut Session) -> Result<()> {
    let script = Script::new(session);
    let mut rows = Vec::from_iter(Phase::all().map(|phase| (phase, Meter::start(), None)));
    for _ in 0..session.plan().repeats {
        sample::<S>(session, &script, |phase, watch, size| {
            for row in rows.iter_mut().filter(|row| row.0 == phase) {
                row.1.samples.push(watch);
                row.2 = size;
            }
        })?;
    }
    rows.into_iter().try_for_each(|(phase, meter, size)| {
        session.report(&phase.id(), Measurement { written: None, size, ..meter.finish() })
    })
}

fn sample<S: Store>(
    session: &mut Session,
    script: &Script,
    mut note: impl FnMut(Phase, Stopwatch, Option<u64>),
) -> Result<()> {
    // Every turn is asked for under one name, or an engine at its next sample would run ahead of the others.
    let turn = |session: &Session| session.turn(&Phase::Load.id());
    let (order, [loaded, singles, batches]) = (&script.order, script.ends);
    let resume = |session: &mut Session, store: S, synced: bool, written: usize| {
        turn(session)?;
        session.settings.synced = synced;
        let store = session.reopen(store)?;
        script.check(&store, &order[..written])?;
        anyhow::Ok(store)
    };

    turn(session)?;
    session.settings.synced = true;
    let store: S = session.open()?;
    note(Phase::Load, script.write(&store, &order[..loaded], loaded)?, None);
    turn(session)?;
    note(Phase::Single, script.write(&store, &order[loaded..singles], 1)?, None);
    turn(session)?;
    note(Phase::Batches, script.write(&store, &order[singles..batches], BATCH)?, None);

    let store = resume(session, store, false, batches)?;
    note(Phase::Unsynced, script.write(&store, &order[batches..], 1)?, None);

    let store = resume(session, store, true, order.len())?;
    note(Phase::Ranges, script.read_ranges(&store).context("ranges")?, None);
    for threads in PHASE_THREADS {
        turn(session)?;
        note(Phase::Gets(threads), script.get(&store, threads).context("gets")?, None);
    }

    turn(session)?;
    let (removed, kept) = order.split_at(order.len() / 2);
    let watch = script.remove(&store, removed)?;
    store.flush()?;
    note(Phase::Remove, watch, Some(session.size()?));
    turn(session)?;
    let (watch, size) =
        compaction::sample(session, store, kept.len() as u64, |copy| script.check(copy, kept))?;
    note(Phase::Compact, watch, Some(size));
    Ok(fs::remove_dir_all(session.store_dir())?)
}
