//! `overwrite`, `updaterandom`, `batch` and `mixed`: one record a commit.

use anyhow::Result;

use super::model::Model;
use super::{crowd, fill};
use crate::catalog::{self, CommitShape, MIXED_WRITE_PERCENTS};
use crate::engines::{Commit, Store};
use crate::harness::Session;
use crate::records::{Dice, Records};

const MIXED_THREADS: u64 = 8;

/// A seed for one thread in one sample of one row.
pub fn seed(row: &str, sample: u64, thread: u64) -> u64 {
    ((catalog::position(row).unwrap_or_default() as u64) << 32) | (sample << 8) | thread
}

pub fn single_records<S: Store>(session: &mut Session, records: Records) -> Result<()> {
    let model = Model::new(records);
    let mut store: S = fill::load(session, records)?;
    for synced in [false, true] {
        let shapes = CommitShape::all(records.value_len, synced);
        let shapes = Vec::from_iter(shapes.filter(|shape| session.wants(&shape.id())));
        let Some(last) = shapes.last() else { continue };
        if synced {
            session.settings.synced = true;
            store = session.reopen(store)?;
        }
        shapes.iter().try_for_each(|&shape| commit_row(session, &store, &model, shape))?;
        session.turn(&last.id())?;
        model.verify(&store)?;
    }
    Ok(())
}

fn commit_row(session: &Session, store: &impl Store, model: &Model, shape: CommitShape) -> Result<()> {
    let row = shape.id();
    let (threads, commit) =
        shape.threads.map_or((1, Commit::Own), |threads| (threads as u64, Commit::Shared));
    // Rows that have a target get the longest samples, since the time of a sync varies much.
    let length = session.duration(match (shape.row().target.speed, shape.synced) {
        (Some(_), _) => 0.4,
        (None, true) => 0.12,
        (None, false) => 0.06,
    });
    let measurement = session.repeated(&row, |sample, meter| {
        crowd::sample(meter, threads, length, |member| {
            let mut writer = model.writer(member.number, threads, seed(&row, sample, member.number));
            match shape.reads_first {
                true => member.time_each(|| writer.update(store, commit)),
                false => member.time_each(|| writer.overwrite(store, commit)),
            }
        })
    })?;
    session.report_with_size(&row, store, measurement)
}

pub fn mixed<S: Store>(session: &Session, records: Records) -> Result<()> {
    let model = Model::new(records);
    let store: S = session.reopen(fill::load(session, records)?)?;
    for percent in MIXED_WRITE_PERCENTS {
        let row = format!("mixed/{percent}");
        if !session.wants(&row) {
            continue;
        }
        let measurement = session.repeated(&row, |sample, meter| {
            crowd::sample(meter, MIXED_THREADS, session.duration(0.2), |member| {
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
