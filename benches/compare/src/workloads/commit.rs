//! `overwrite`, `updaterandom` and `mixed`: one record an unsynced commit.

use anyhow::Result;

use super::model::Model;
use super::{crowd, fill, read};
use crate::catalog::{self, COMMIT_SHAPES, MIXED_WRITE_PERCENTS};
use crate::engines::{Commit, Store};
use crate::harness::Session;
use crate::records::{Dice, Records};

const MIXED_THREADS: u64 = 8;

/// A seed for one thread in one sample of one row.
pub fn seed(row: &str, sample: u64, thread: u64) -> u64 {
    ((catalog::position(row).unwrap_or_default() as u64) << 32) | (sample << 8) | thread
}

pub fn single_records<S: Store>(session: &Session, records: Records) -> Result<()> {
    let model = Model::new(records);
    let store: S = fill::load(session, records)?;
    let shapes = COMMIT_SHAPES.into_iter().filter(|shape| shape.value_len == records.value_len);
    let Some(last) = shapes.clone().next_back() else { return Ok(()) };
    read::whole_scan(&store, records)?;
    for shape in shapes.filter(|shape| session.wants(shape.id)) {
        let measurement = session.repeated(shape.id, |sample, meter| {
            crowd::sample(meter, 1, session.duration(1.5), |member| {
                let mut writer = model.writer(0, 1, seed(shape.id, sample, 0));
                match shape.reads_first {
                    true => member.time_each(|| writer.update(&store, Commit::Own)),
                    false => member.time_each(|| writer.overwrite(&store, Commit::Own)),
                }
            })
        })?;
        session.report_with_size(shape.id, &store, measurement)?;
    }
    session.turn(last.id)?;
    model.verify(&store)
}

pub fn mixed<S: Store>(session: &Session, records: Records) -> Result<()> {
    let model = Model::new(records);
    let store: S = session.reopen(fill::load(session, records)?)?;
    if session.is_further() {
        read::whole_scan(&store, records)?;
    }
    for percent in MIXED_WRITE_PERCENTS {
        let row = format!("mixed/{percent}");
        if !session.wants(&row) {
            continue;
        }
        let measurement = session.repeated(&row, |sample, meter| {
            crowd::sample(meter, MIXED_THREADS, session.duration(0.5), |member| {
                let seed = seed(&row, sample, member.number);
                let (mut getter, mut dice) = (store.getter()?, Dice::new(!seed));
                let mut writer = model.writer(member.number, MIXED_THREADS, seed);
                member.time_each(|| match dice.below(100) < percent {
                    true => writer.overwrite(&store, Commit::Own),
                    false => model.read_one(&mut getter, &mut dice),
                })
            })
        })?;
        session.report_with_size(&row, &store, measurement)?;
    }
    session.turn("mixed/10")?;
    model.verify(&store)
}
