//! `series`: time series that are written round-robin, queried, thinned and compacted.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result};

use super::fill::{LOAD_LIMIT, PER_COMMIT, commits};
use crate::engines::{Arrival, Direction, Store};
use crate::harness::{Limit, Meter, Session, Stopwatch, files};
use crate::records::{Packed, Tally, scramble, word};
use crate::report::Measurement;

/// Points in a series after the first write.
const ROUNDS: u64 = 200;
const DELETED: Range<u64> = ROUNDS / 4..ROUNDS * 3 / 4;

fn time_of(round: u64) -> [u8; 8] {
    (1_700_000_000_000_000 + round * 10_000_000).to_be_bytes()
}

/// A point's sequence number is its place in the stream, which visits every series in each round.
#[derive(Clone, Copy)]
struct Stream {
    series: u64,
}

impl Stream {
    fn new(session: &Session) -> Stream {
        Stream { series: session.plan().scaled(50_000) }
    }

    /// Series, time, sequence number and value.
    fn points(self, sequences: impl ExactSizeIterator<Item = u64>) -> Packed {
        Packed::build(34, sequences, |sequence, point| {
            point[..8].copy_from_slice(&(sequence % self.series).to_be_bytes());
            point[8..16].copy_from_slice(&time_of(sequence / self.series));
            point[16..24].copy_from_slice(&sequence.to_be_bytes());
            point[26..].copy_from_slice(&scramble(sequence).to_be_bytes());
        })
    }

    /// The sequence numbers within `sequences`, as they sort.
    fn sorted(self, sequences: Range<u64>) -> impl Iterator<Item = u64> {
        let all =
            (0..self.series).flat_map(move |series| (series..sequences.end).step_by(self.series as usize));
        all.filter(move |sequence| *sequence >= sequences.start)
    }

    /// Writes `rounds`, as far as the limit allows. Gives the first sequence number not written.
    fn write<S: Store>(
        self,
        session: &Session,
        store: &S,
        row: &str,
        rounds: Range<u64>,
        limit: Limit,
        add: impl Fn(&S, &Packed) -> Result<()>,
    ) -> Result<u64> {
        let (first, count) = (rounds.start * self.series, (rounds.end - rounds.start) * self.series);
        let (measurement, _) = session.sliced(row, count.div_ceil(PER_COMMIT), limit, |numbers, watch| {
            commits(numbers, count).try_for_each(|places| {
                let points = self.points(places.clone().map(|place| first + place as u64));
                watch.time(places.len() as u64, || add(store, &points))
            })
        })?;
        let end = first + measurement.operations;
        session.report_with_size(row, store, measurement)?;
        // What follows must wait until the other engines have had their last timed slice.
        session.turn(row)?;
        Ok(end)
    }

    /// Reads every series, and checks it against what was written and what was deleted.
    fn query(self, store: &impl Store, written: u64, thinned: u64) -> Result<Stopwatch> {
        let keys = Packed::build(8, 0..self.series as usize, |id, key| {
            key.copy_from_slice(&(id as u64).to_be_bytes());
        });
        let kept = |sequence: &u64| {
            sequence % self.series >= thinned || !DELETED.contains(&(sequence / self.series))
        };
        let expected = Tally::of(self.sorted(0..written).filter(kept));
        let (mut tally, mut watch) = (Tally::default(), Stopwatch::default());
        watch.time(expected.count, || store.query(&keys, |point| tally.add(word(point, 8))))?;
        tally.must_be(expected)?;
        Ok(watch)
    }

    /// Each sample is the first query after a reopening.
    fn query_row<S: Store>(self, session: &Session, mut store: S, row: &str, thinned: u64) -> Result<S> {
        if !session.wants(row) {
            self.query(&store, ROUNDS * self.series, thinned).context(row.to_owned())?;
            return session.reopen(store);
        }
        let mut meter = Meter::start();
        for _ in 0..session.plan().repeats {
            session.turn(row)?;
            store = session.reopen(store)?;
            meter.samples.push(self.query(&store, ROUNDS * self.series, thinned).context(row.to_owned())?);
        }
        session.report(row, Measurement { written: None, ..meter.finish() })?;
        Ok(store)
    }
}

pub fn duplicates<S: Store>(session: &mut Session) -> Result<()> {
    session.settings.series = true;
    let (stream, store) = (Stream::new(session), session.open::<S>()?);
    let total = ROUNDS * stream.series;
    let written = stream.write(session, &store, "series/write", 0..ROUNDS, LOAD_LIMIT, S::add_points)?;
    // An engine that was stopped gets the rest in the order that is quickest.
    for rest in Vec::from_iter(stream.sorted(written..total)).chunks(100_000) {
        store.add_points(&stream.points(rest.iter().copied()))?;
    }
    let store = stream.query_row(session, store, "series/query", 0)?;

    let later = ["series/delete", "series/query-again", "series/compact", "series/write-again"];
    if !later.iter().any(|row| session.wants(row)) {
        return Ok(());
    }
    let (start, end) = (time_of(DELETED.start), time_of(DELETED.end));
    let (measurement, thinned) =
        session.sliced("series/delete", stream.series, LOAD_LIMIT, |mut ids, watch| {
            watch.time((ids.end - ids.start) * (DELETED.end - DELETED.start), || {
                ids.try_for_each(|id| store.delete_points(&id.to_be_bytes(), &start..&end))
            })
        })?;
    session.report_with_size("series/delete", &store, measurement)?;
    session.turn("series/delete")?;
    let mut store = stream.query_row(session, store, "series/query-again", thinned)?;
    if session.wants("series/compact") && thinned == stream.series {
        compact(session, &mut store, stream)?;
    }
    if session.wants("series/write-again") {
        let (rounds, limit) = (ROUNDS..ROUNDS * 3 / 2, Limit::Everyone(5.0));
        let written = stream.write(session, &store, "series/write-again", rounds, limit, S::add_points)?;
        stream.query(&store, written, thinned)?;
    }
    Ok(())
}

fn compact<S: Store>(session: &Session, store: &mut S, stream: Stream) -> Result<()> {
    const ROW: &str = "series/compact";
    let (total, copy) = (ROUNDS * stream.series, session.job.dir.join("copy"));
    let (mut meter, mut size) = (Meter::start(), 0);
    let samples = if S::COMPACTS_IN_PLACE { 1 } else { session.plan().repeats };
    for sample in 0..samples {
        session.turn(ROW)?;
        fs::create_dir(&copy)?;
        let mut watch = Stopwatch::default();
        watch.time(total / 2, || store.compact(&copy).and_then(|()| files::sync(&copy)))?;
        meter.samples.push(watch);
        if S::COMPACTS_IN_PLACE {
            size = files::size(&session.store_dir())?;
            stream.query(store, total, stream.series).context(ROW)?;
        } else if sample == 0 {
            size = files::size(&copy)?;
            stream.query(&S::open(&copy, &session.settings)?, total, stream.series).context(ROW)?;
        }
        fs::remove_dir_all(&copy)?;
    }
    let note = S::COMPACTS_IN_PLACE.then(|| "in place".to_owned());
    session.report(ROW, Measurement { size: Some(size), note, ..meter.finish() })
}

/// The same points as plain records: series, time and sequence number are the key.
pub fn plain<S: Store>(session: &Session) -> Result<()> {
    let (stream, store) = (Stream::new(session), session.open::<S>()?);
    let add = |store: &S, points: &Packed| store.put_all(Arrival::Unordered, points.split(24));
    let written = stream.write(session, &store, "series-plain/write", 0..ROUNDS, LOAD_LIMIT, add)?;
    let mut tally = Tally::default();
    store.scan(Direction::Forwards, |key, value| tally.add(word(key, 16) ^ word(value, 2)))?;
    tally.must_be(Tally::of(stream.sorted(0..written).map(|sequence| sequence ^ scramble(sequence))))
}
