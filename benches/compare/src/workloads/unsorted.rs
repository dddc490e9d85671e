//! `unsorted`: one transaction fills a new store with keys in random order. Each sample makes the store anew.

use std::fs;

use anyhow::Result;

use super::fill::{must_hold, shuffled_indexes};
use crate::catalog::{UNSORTED_LOAD, UNSORTED_PUT};
use crate::engines::{Arrival, Store};
use crate::harness::{Session, Stopwatch};
use crate::records::Records;
use crate::report::Measurement;

/// An engine without a loader shows the figure of its puts in both rows.
pub fn run<S: Store>(session: &Session, records: Records) -> Result<()> {
    if session.wants(UNSORTED_PUT) || !S::SORTS_LOADS {
        let puts = measure::<S>(session, records, UNSORTED_PUT)?;
        session.report(UNSORTED_PUT, puts.clone())?;
        if !S::SORTS_LOADS {
            return session.report(UNSORTED_LOAD, puts);
        }
    }
    if session.wants(UNSORTED_LOAD) {
        session.report(UNSORTED_LOAD, measure::<S>(session, records, UNSORTED_LOAD)?)?;
    }
    Ok(())
}

fn measure<S: Store>(session: &Session, records: Records, row: &str) -> Result<Measurement> {
    let mut size = None;
    // `repeated` warms the store's directory before each sample.
    fs::create_dir_all(session.store_dir())?;
    let measurement = session.repeated(row, |_, meter| {
        // They are made in the turn, so that the engines that wait do not hold a copy each.
        let pairs = records.pairs(shuffled_indexes(records.count).into_iter());
        let (pairs, mut watch) = (pairs.split(records.key_len()), Stopwatch::default());
        let store: S = session.open()?;
        watch.time(records.count, || match row {
            UNSORTED_LOAD => store.load_all(pairs),
            _ => store.put_all(Arrival::Unordered, pairs),
        })?;
        meter.samples.push(watch);
        store.flush()?;
        size = Some(session.size()?);
        must_hold(&store, records, 0..records.count)?;
        drop(store);
        fs::remove_dir_all(session.store_dir())?;
        Ok(fs::create_dir(session.store_dir())?)
    })?;
    Ok(Measurement { size, ..measurement })
}
