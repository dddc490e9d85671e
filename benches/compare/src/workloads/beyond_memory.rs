//! `beyond-memory`: 32 readers and a writer on data five times the memory that they may use.

use anyhow::Result;

use super::fill;
use super::model::Model;
use super::read_while_writing::Contest;
use crate::engines::Store;
use crate::harness::{MemoryCap, Meter, Plan, Session, files};
use crate::records::{KeyShape, Records};

const READERS: u64 = 32;
const ROWS: [(&str, bool); 2] = [("beyond-memory/get", false), ("beyond-memory/get-many", true)];

fn records(plan: &Plan) -> Records {
    Records { count: plan.scaled(335_000), shape: KeyShape::Decimal, value_len: 2000 }
}

/// The memory cap in bytes.
pub fn memory_for(plan: &Plan) -> u64 {
    let records = records(plan);
    records.count * (records.key_len() + records.value_len) as u64 / 5
}

pub fn run<S: Store>(session: &mut Session) -> Result<()> {
    let model = Model::new(records(session.plan()));
    // Already for the load, since fjall stores the size of its write buffer.
    session.settings.memory = Some(memory_for(session.plan()));
    // The reopening empties the engine's log, which it would otherwise replay under the cap.
    session.close(session.reopen(fill::load::<S>(session, model.records)?)?)?;
    files::evict(&session.store_dir())?;
    session.settings.no_readahead = true;
    let capped = session.job.memory_cap.as_deref().map(MemoryCap::join).transpose()?.is_some();
    let mut store: S = session.open()?;
    if capped {
        // Fills the memory that the cap allows.
        let warming = Contest::new(ROWS[0].0, &model, READERS, false);
        warming.sample(&store, session.plan().repeats, session.duration(0.7), &mut Meter::start())?;
    }

    for (row, gets_many) in ROWS.into_iter().filter(|(row, _)| session.wants(row)) {
        let (mut contest, mut meter) = (Contest::new(row, &model, READERS, gets_many), Meter::start());
        if !capped {
            // Ends the sample before its own reads have warmed the cache.
            contest.quota = model.records.count / 5 / READERS;
        }
        for sample in 0..session.plan().repeats {
            session.turn(row)?;
            if !capped {
                session.close(store)?;
                files::evict(&session.store_dir())?;
                store = session.open()?;
            }
            contest.sample(&store, sample, session.duration(0.3), &mut meter)?;
        }
        let mut measurement = contest.with_writer_rate(meter.finish());
        let method = if capped { "memory cap" } else { "cold cache" };
        measurement.note = Some(method.to_owned());
        session.report(row, measurement)?;
    }

    session.turn(ROWS[1].0)?;
    // With readahead, or the check would wait for one page at a time.
    session.settings.no_readahead = false;
    model.verify(&session.reopen(store)?)
}
