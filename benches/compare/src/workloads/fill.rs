//! `fillseq`, `fillrandom`, and the untimed loading of other datasets.

use std::ops::Range;

use anyhow::Result;

use crate::engines::{Arrival, Direction, Store};
use crate::harness::{Limit, Session, Stopwatch};
use crate::records::{Dice, Records, Tally};

pub const PER_COMMIT: u64 = 1_000;
pub const LOAD_LIMIT: Limit = Limit::Further(2.0);

/// The items of these commits, one range a commit, out of `count` in all.
pub fn commits(numbers: Range<u64>, count: u64) -> impl Iterator<Item = Range<usize>> {
    numbers.map(move |number| (number * PER_COMMIT) as usize..((number + 1) * PER_COMMIT).min(count) as usize)
}

fn append(store: &impl Store, records: Records, numbers: Range<u64>, watch: &mut Stopwatch) -> Result<()> {
    commits(numbers, records.count).try_for_each(|indexes| {
        let count = indexes.len() as u64;
        let pairs = records.pairs(indexes.map(|index| index as u64));
        watch.time(count, || store.put_all(Arrival::Ascending, pairs.split(records.key_len())))
    })
}

pub fn load<S: Store>(session: &Session, records: Records) -> Result<S> {
    let store: S = session.open()?;
    append(&store, records, 0..records.count.div_ceil(PER_COMMIT), &mut Stopwatch::default())?;
    store.flush()?;
    Ok(store)
}

/// No time box, since the rows that follow need every record. They also check them.
pub fn sequential<S: Store>(session: &Session, records: Records) -> Result<S> {
    let store: S = session.open()?;
    let total = records.count.div_ceil(PER_COMMIT);
    let (measurement, _) = session.sliced("fillseq", total, Limit::None, |numbers, watch| {
        append(&store, records, numbers, watch)?;
        // The engines that take turns would together leave so much unwritten that the kernel throttles them all.
        if session.job.engine.works_in_background() { Ok(()) } else { session.sync_files() }
    })?;
    session.report_with_size("fillseq", &store, measurement)?;
    Ok(store)
}

/// The numbers below `count`, in an order that is the same for every engine.
pub fn shuffled_indexes(count: u64) -> Vec<u64> {
    let (mut order, mut dice) = (Vec::from_iter(0..count), Dice::new(0));
    for last in 1..order.len() {
        order.swap(last, dice.below(last as u64 + 1) as usize);
    }
    order
}

pub fn shuffled<S: Store>(session: &Session, records: Records) -> Result<()> {
    let (row, mut order) = ("fillrandom", shuffled_indexes(records.count));
    let store: S = session.open()?;
    let total = records.count.div_ceil(PER_COMMIT);
    let (measurement, _) = session.sliced(row, total, LOAD_LIMIT, |numbers, watch| {
        commits(numbers, records.count).try_for_each(|places| {
            let pairs = records.pairs(order[places.clone()].iter().copied());
            watch.time(places.len() as u64, || {
                store.put_all(Arrival::Unordered, pairs.split(records.key_len()))
            })
        })
    })?;
    order.truncate(measurement.operations as usize);
    session.report_with_size(row, &store, measurement)?;
    session.turn(row)?;
    order.sort_unstable();
    must_hold(&store, records, order)
}

pub fn must_hold(store: &impl Store, records: Records, indexes: impl IntoIterator<Item = u64>) -> Result<()> {
    let mut tally = Tally::default();
    store.scan(Direction::Forwards, usize::MAX, |_, value| tally.see(value))?;
    tally.must_be(records.tally(indexes))
}
