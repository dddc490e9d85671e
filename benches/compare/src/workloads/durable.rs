//! `durable`: synced commits from opening to closing, so that work which an engine puts off is counted too.

use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::commit::seed;
use super::model::{Model, Writer};
use super::{fill, read};
use crate::catalog::DurableShape;
use crate::engines::{Arrival, Commit, Role, Store};
use crate::harness::{Session, Stopwatch};
use crate::records::Records;

/// A sample ends early after so many seconds. It must be long for an engine that leaves work for later.
const TIME_BOX_WITH_LOG: f64 = 2.0;
const TIME_BOX: f64 = 0.4;

pub fn run<S: Store>(session: &mut Session, records: Records) -> Result<()> {
    let model = Model::new(records);
    session.close(fill::load::<S>(session, records)?)?;
    session.settings.synced = true;
    let shapes = DurableShape::all().into_iter().filter(|shape| shape.value_len == records.value_len);
    let Some(last) = shapes.clone().next_back() else { return Ok(()) };
    let length = session.duration(if session.job.engine.logs() { TIME_BOX_WITH_LOG } else { TIME_BOX });
    for shape in shapes.filter(|shape| session.wants(&shape.id())) {
        let (row, mut size) = (shape.id(), None);
        let calls = session.plan().scaled(shape.calls).div_ceil(shape.threads);
        let mut measurement = session.repeated(&row, |sample, meter| {
            let store: S = session.open()?;
            if session.job.engine.role() != Role::Subject {
                // Fills a peer's cache or map, which a short sample would otherwise pay for in full.
                read::whole_scan(&store, records)?;
            }
            let start = Instant::now();
            let work = |number| {
                let writer = model.writer(number, shape.threads, seed(&row, sample, number));
                call(&store, writer, shape, calls, start + length)
            };
            let latencies = thread::scope(|scope| {
                let threads =
                    Vec::from_iter((0..shape.threads).map(|number| scope.spawn(move || work(number))));
                let joined = threads
                    .into_iter()
                    .map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?);
                joined.collect::<Result<Vec<_>>>()
            })?;
            // A further peer's files depend on how much of its log it has yet to apply.
            size = (!session.is_further()).then(|| session.size()).transpose()?;
            drop(store);
            let (elapsed, latencies) = (start.elapsed(), latencies.concat());
            meter.cut_short |= (latencies.len() as u64) < calls * shape.threads;
            meter.samples.push(Stopwatch { elapsed, operations: latencies.len() as u64 * shape.puts });
            meter.latencies.extend(latencies);
            // What is still unwritten must not slow the next engine.
            session.sync_files()
        })?;
        measurement.size = size;
        session.report(&row, measurement)?;
    }
    session.turn(&last.id())?;
    model.verify(&session.open::<S>()?)
}

/// Gives the time of each call.
fn call(
    store: &impl Store,
    mut writer: Writer<'_>,
    shape: DurableShape,
    calls: u64,
    end: Instant,
) -> Result<Vec<u32>> {
    let commit = if shape.threads > 1 { Commit::Shared } else { Commit::Own };
    let (mut latencies, mut pairs) = (Vec::new(), Vec::new());
    for _ in 0..calls {
        writer.pick_pairs(if shape.puts > 1 { shape.puts } else { 0 }, &mut pairs);
        let start = Instant::now();
        match (shape.puts, shape.reads_first) {
            (1, false) => writer.overwrite(store, commit),
            (1, true) => writer.update(store, commit),
            _ => {
                let pairs = pairs.chunks(pairs.len() / shape.puts as usize);
                store.put_all(
                    Arrival::Unordered,
                    pairs.map(|pair| pair.split_at(pair.len() - shape.value_len)),
                )
            }
        }?;
        let now = Instant::now();
        latencies.push(u32::try_from((now - start).as_nanos()).unwrap_or(u32::MAX));
        if now > end {
            break;
        }
    }
    Ok(latencies)
}
