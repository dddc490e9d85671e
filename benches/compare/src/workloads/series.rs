//! `series`: time series that are written round-robin, queried, thinned and compacted.

use std::ops::Range;

use anyhow::{Context, Result};

use super::compaction;
use super::fill::{LOAD_LIMIT, PER_COMMIT, commits};
use crate::engines::{Arrival, Direction, Store};
use crate::harness::{Meter, Session, Stopwatch};
use crate::records::{Packed, Tally, scramble, word};
use crate::report::Measurement;

/// Points in a series.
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
        Stream { series: session.plan().scaled(5000) }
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

    /// Writes the points, as far as the time box allows. Gives the first sequence number not written.
    fn write<S: Store>(
        self,
        session: &Session,
        store: &S,
        row: &str,
        add: impl Fn(&S, &Packed) -> Result<()>,
    ) -> Result<u64> {
        let count = ROUNDS * self.series;
        let (measurement, _) =
            session.sliced(row, count.div_ceil(PER_COMMIT), LOAD_LIMIT, |numbers, watch| {
                commits(numbers, count).try_for_each(|places| {
                    let points = self.points(places.clone().map(|place| place as u64));
                    watch.time(places.len() as u64, || add(store, &points))
                })
            })?;
        let end = measurement.operations;
        session.report_with_size(row, store, measurement)?;
        // What follows must wait until the other engines have had their last timed slice.
        session.turn(row)?;
        Ok(end)
    }

    /// Reads every series, and checks it against what was written and what was deleted.
    fn query(self, store: &impl Store, thinned: u64) -> Result<Stopwatch> {
        let keys = Packed::build(8, 0..self.series as usize, |id, key| {
            key.copy_from_slice(&(id as u64).to_be_bytes());
        });
        let kept = |sequence: &u64| {
            sequence % self.series >= thinned || !DELETED.contains(&(sequence / self.series))
        };
        let expected = Tally::of(self.sorted(0..ROUNDS * self.series).filter(kept));
        let (mut tally, mut watch) = (Tally::default(), Stopwatch::default());
        watch.time(expected.count, || store.query(&keys, |point| tally.add(word(point, 8))))?;
        tally.must_be(expected)?;
        Ok(watch)
    }

    /// Each sample is the first query after a reopening.
    fn query_row<S: Store>(self, session: &Session, mut store: S) -> Result<S> {
        const ROW: &str = "series/query";
        if !session.wants(ROW) {
            self.query(&store, 0).context(ROW)?;
            return session.reopen(store);
        }
        let mut meter = Meter::start();
        for _ in 0..session.plan().repeats {
            session.turn(ROW)?;
            store = session.reopen(store)?;
            meter.samples.push(self.query(&store, 0).context(ROW)?);
        }
        session.report(ROW, Measurement { written: None, ..meter.finish() })?;
        Ok(store)
    }
}

pub fn duplicates<S: Store>(session: &mut Session) -> Result<()> {
    session.settings.series = true;
    let (stream, store) = (Stream::new(session), session.open::<S>()?);
    let total = ROUNDS * stream.series;
    let written = stream.write(session, &store, "series/write", S::add_points)?;
    // An engine that was stopped gets the rest in the order that is quickest.
    for rest in Vec::from_iter(stream.sorted(written..total)).chunks(100_000) {
        store.add_points(&stream.points(rest.iter().copied()))?;
    }
    let store = stream.query_row(session, store)?;

    if !session.wants("series/delete") && !session.wants("series/compact") {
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
    (thinned..stream.series).try_for_each(|id| store.delete_points(&id.to_be_bytes(), &start..&end))?;
    stream.query(&store, stream.series).context("series/delete")?;
    session.close(store)?;
    compact::<S>(session, stream)
}

fn compact<S: Store>(session: &Session, stream: Stream) -> Result<()> {
    const ROW: &str = "series/compact";
    if !session.wants(ROW) {
        return Ok(());
    }
    let mut size = None;
    let measurement = session.repeated(ROW, |sample, meter| {
        let check = |copy: &S| if sample == 0 { stream.query(copy, stream.series).map(drop) } else { Ok(()) };
        let (watch, bytes) = compaction::sample(session, session.open()?, ROUNDS * stream.series / 2, check)?;
        meter.samples.push(watch);
        size = Some(bytes);
        Ok(())
    })?;
    session.report(ROW, Measurement { size, written: None, ..measurement })
}

/// The same points as plain records: series, time and sequence number are the key.
pub fn plain<S: Store>(session: &Session) -> Result<()> {
    let (stream, store) = (Stream::new(session), session.open::<S>()?);
    let add = |store: &S, points: &Packed| store.put_all(Arrival::Unordered, points.split(24));
    let written = stream.write(session, &store, "series-plain/write", add)?;
    let mut tally = Tally::default();
    store.scan(Direction::Forwards, usize::MAX, |key, value| tally.add(word(key, 16) ^ word(value, 2)))?;
    tally.must_be(Tally::of(stream.sorted(0..written).map(|sequence| sequence ^ scramble(sequence))))
}
