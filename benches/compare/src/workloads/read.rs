//! `readrandom`, `readmany` and `scan`, on one thread.

use anyhow::{Context, Result};

use crate::engines::{Direction, Store};
use crate::harness::{Limit, Meter, Session, Stopwatch, files};
use crate::records::{Dice, Records, Tally};
use crate::report::Measurement;

const READ_LIMIT: Limit = Limit::Further(2.0);
const RANGE_LEN: u64 = 10;

/// Runs `readrandom/NAME` and `readmany/NAME`, each on a store that was just opened.
pub fn gets<S: Store>(session: &Session, mut store: S, records: Records, name: &str) -> Result<S> {
    let (each, many) = (format!("readrandom/{name}"), format!("readmany/{name}"));
    if session.wants(&each) || (session.wants(&many) && !S::GETS_MANY) {
        session.turn(&each)?;
        store = session.reopen(store)?;
        files::warm(&session.store_dir())?;
        let measurement = random_gets(session, &store, records, &each, false)?;
        if !S::GETS_MANY {
            session.report(&many, measurement.clone())?;
        }
        session.report(&each, measurement)?;
    }
    if session.wants(&many) && S::GETS_MANY {
        session.turn(&many)?;
        store = session.reopen(store)?;
        files::warm(&session.store_dir())?;
        session.report(&many, random_gets(session, &store, records, &many, true)?)?;
    }
    Ok(store)
}

fn random_gets(
    session: &Session,
    store: &impl Store,
    records: Records,
    row: &str,
    many: bool,
) -> Result<Measurement> {
    let mut dice = Dice::new(1);
    let (measurement, _) =
        session.sliced(row, session.plan().scaled(5_000_000), READ_LIMIT, |slice, watch| {
            let indexes = Vec::from_iter(slice.map(|_| dice.below(records.count)));
            let keys = records.keys(&indexes);
            let mut tally = Tally::default();
            let see = |value: &[u8]| tally.see(value);
            watch.time(indexes.len() as u64, || {
                if many { store.get_many(&keys, see) } else { store.get_each(&keys, see) }
            })?;
            tally.must_be(records.tally(indexes))
        })?;
    Ok(measurement)
}

/// Each sample reopens the store and scans it three times.
pub fn scans<S: Store>(session: &Session, mut store: S, records: Records) -> Result<S> {
    let (forwards, backwards) = (Direction::Forwards, Direction::Backwards);
    let rows = [("scan/first", forwards), ("scan/repeated", forwards), ("scan/backwards", backwards)];
    if !rows.iter().any(|(row, _)| session.wants(row)) {
        return Ok(store);
    }
    let mut meters = rows.map(|_| Meter::start());
    for _ in 0..session.plan().repeats {
        session.turn("scan/first")?;
        store = session.reopen(store)?;
        for ((row, direction), meter) in rows.into_iter().zip(&mut meters) {
            meter.samples.push(scan(&store, records, direction).context(row)?);
        }
    }
    for ((row, _), meter) in rows.into_iter().zip(meters) {
        session.report(row, Measurement { written: None, ..meter.finish() })?;
    }
    Ok(store)
}

pub fn scan(store: &impl Store, records: Records, direction: Direction) -> Result<Stopwatch> {
    let (mut tally, mut watch) = (Tally::default(), Stopwatch::default());
    watch.time(records.count, || store.scan(direction, |_, value| tally.see(value)))?;
    tally.must_be(match direction {
        Direction::Forwards => records.tally(0..records.count),
        Direction::Backwards => records.tally((0..records.count).rev()),
    })?;
    Ok(watch)
}

/// Runs on a store that has been scanned, whichever other rows were chosen.
pub fn ranges(session: &Session, store: &impl Store, records: Records) -> Result<()> {
    const ROW: &str = "scan/ranges";
    if !session.wants(ROW) {
        return Ok(());
    }
    session.turn(ROW)?;
    scan(store, records, Direction::Forwards)?;
    let mut dice = Dice::new(2);
    let (measurement, _) =
        session.sliced(ROW, session.plan().scaled(1_500_000), READ_LIMIT, |slice, watch| {
            let starts = Vec::from_iter(slice.map(|_| dice.below(records.count - RANGE_LEN)));
            let keys = records.keys(&starts);
            let mut tally = Tally::default();
            let count = starts.len() as u64 * RANGE_LEN;
            watch.time(count, || store.ranges(&keys, RANGE_LEN as usize, |value| tally.see(value)))?;
            tally.must_be(records.tally(starts.into_iter().flat_map(|start| start..start + RANGE_LEN)))
        })?;
    session.report(ROW, measurement)
}
