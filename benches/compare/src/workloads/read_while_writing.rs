//! Readers beside one writer that is held to a rate.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::commit::seed;
use super::crowd::{self, Member};
use super::model::Model;
use super::read;
use crate::engines::{Commit, Store};
use crate::harness::{Meter, Session};
use crate::records::{Dice, Records, Tally};
use crate::report::Measurement;

const WRITES_PER_SECOND: f64 = 10_240.0;
/// Keys in one `get_many`.
const GROUP: u64 = 64;

/// One row of readers and a writer.
pub struct Contest<'a> {
    row: &'a str,
    model: &'a Model,
    readers: u64,
    gets_many: bool,
    /// The most reads by one reader in one sample.
    pub quota: u64,
    writes: AtomicU64,
    /// The nanoseconds that they took.
    writing: AtomicU64,
}

impl<'a> Contest<'a> {
    pub fn new(row: &'a str, model: &'a Model, readers: u64, gets_many: bool) -> Contest<'a> {
        Contest { row, model, readers, gets_many, quota: u64::MAX, writes: 0.into(), writing: 0.into() }
    }

    pub fn sample(&self, store: &impl Store, number: u64, length: Duration, meter: &mut Meter) -> Result<()> {
        crowd::sample(meter, self.readers + 1, length, |member| {
            let seed = seed(self.row, number, member.number);
            if member.number == 0 { self.write(store, member, seed) } else { self.read(store, member, seed) }
        })
    }

    fn read(&self, store: &impl Store, member: &mut Member<'_>, seed: u64) -> Result<()> {
        let (records, mut dice) = (self.model.records, Dice::new(seed));
        member.quota = self.quota;
        if !self.gets_many {
            let mut getter = store.getter()?;
            return member.count(1, || self.model.read_one(&mut getter, &mut dice));
        }
        member.count(GROUP, || {
            let indexes = [(); GROUP as usize].map(|()| dice.below(records.count));
            let mut tally = Tally::default();
            store.get_many(&records.keys(&indexes), |value| tally.see(value))?;
            tally.must_be(records.tally(indexes))
        })
    }

    fn write(&self, store: &impl Store, member: &Member<'_>, seed: u64) -> Result<()> {
        let mut writer = self.model.writer(0, 1, seed);
        let (start, mut writes) = (Instant::now(), 0);
        while !member.stopped() {
            if writes as f64 <= start.elapsed().as_secs_f64() * WRITES_PER_SECOND {
                writer.overwrite(store, Commit::Own)?;
                writes += 1;
            } else {
                thread::sleep(Duration::from_millis(1));
            }
        }
        self.writes.fetch_add(writes, Ordering::Relaxed);
        self.writing.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Adds the rate that the writer reached, since one that falls behind leaves more time to its readers.
    pub fn with_writer_rate(self, measurement: Measurement) -> Measurement {
        let seconds = Duration::from_nanos(self.writing.into_inner()).as_secs_f64();
        Measurement { writer_rate: Some(self.writes.into_inner() as f64 / seconds), ..measurement }
    }
}

/// Runs on a store that has been scanned, whichever other rows were chosen.
pub fn in_memory(session: &Session, store: &impl Store, records: Records) -> Result<()> {
    const ROW: &str = "readwhilewriting";
    if !session.wants(ROW) {
        return Ok(());
    }
    session.turn(ROW)?;
    if !session.is_further() {
        // It was reopened for the gets.
        read::whole_scan(store, records)?;
    }
    let model = Model::new(records);
    let contest = Contest::new(ROW, &model, 4, false);
    let measurement =
        session.repeated(ROW, |sample, meter| contest.sample(store, sample, session.duration(0.4), meter))?;
    session.report(ROW, contest.with_writer_rate(measurement))?;
    session.turn(ROW)?;
    model.verify(store)
}
