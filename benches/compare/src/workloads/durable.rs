//! `durable` and `sustained`: synced commits from opening to closing, so that work which an engine puts off
//! is counted too.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::commit::seed;
use super::model::{Model, Writer};
use super::{fill, processes, read};
use crate::catalog::{DurableShape, THREADS_ROW, Via};
use crate::engines::{Arrival, Commit, Role, Store};
use crate::harness::{Session, Stopwatch};
use crate::records::Records;
use crate::report::Measurement;

pub fn run<S: Store>(session: &mut Session, records: Records) -> Result<()> {
    let model = Model::new(records);
    session.close(fill::load::<S>(session, records)?)?;
    session.settings.synced = true;
    let wanted = |shape: &DurableShape| shape.dataset == session.job.dataset && session.wants(&shape.id());
    let mut from_threads = None;
    for shape in DurableShape::all().filter(wanted) {
        // A peer has no `batch`, so it would only repeat its row of plain transactions.
        let repeats = shape.via == Via::Batch && session.job.engine.role() != Role::Subject;
        let measurement = match from_threads.take_if(|_| repeats) {
            Some(measurement) => measurement,
            None => measure::<S>(session, &model, shape)?,
        };
        if shape.id() == THREADS_ROW {
            from_threads = Some(measurement.clone());
        }
        session.report(&shape.id(), measurement)?;
    }
    Ok(())
}

/// Takes the samples of one row, and checks every record.
fn measure<S: Store>(session: &Session, model: &Model, shape: DurableShape) -> Result<Measurement> {
    let mut size = None;
    let measurement = session.repeated(&shape.id(), |sample, meter| {
        let store: S = session.open()?;
        fill_cache(session, &store, model.records)?;
        let (elapsed, latencies) = if shape.via == Via::Processes {
            processes::sample(session, store, model, shape, sample)?
        } else {
            let start = Instant::now();
            let latencies = on_threads(shape.writers, |number| {
                commit_all(session, &store, writer(model, shape, sample, number), shape, start)
            })?;
            // A further peer's files depend on how much of its log it has yet to apply.
            size = (!session.is_further()).then(|| session.size()).transpose()?;
            drop(store);
            (start.elapsed(), latencies.concat())
        };
        meter.cut_short |= (latencies.len() as u64) < calls_each(session, shape) * shape.writers;
        meter.samples.push(Stopwatch { elapsed, operations: latencies.len() as u64 * shape.puts });
        meter.latencies.extend(latencies);
        // What is still unwritten must not slow the next engine.
        session.sync_files()
    })?;
    // The next row may overwrite every record, and so hide a put that this row lost.
    let store: S = session.open()?;
    model.verify(&store)?;
    session.close(store)?;
    Ok(Measurement { size, ..measurement })
}

fn on_threads<T: Send>(count: u64, work: impl Fn(u64) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|number| scope.spawn(move || work(number))));
        threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}

/// Fills a peer's cache or map, which a short sample would otherwise pay for in full.
pub fn fill_cache(session: &Session, store: &impl Store, records: Records) -> Result<()> {
    if session.job.engine.role() != Role::Subject {
        read::whole_scan(store, records)?;
    }
    Ok(())
}

/// Returns the writer numbered `number`, which picks the same records in any process.
pub fn writer(model: &Model, shape: DurableShape, sample: u64, number: u64) -> Writer<'_> {
    model.writer(number, shape.writers, seed(&shape.id(), sample, number))
}

fn calls_each(session: &Session, shape: DurableShape) -> u64 {
    session.plan().scaled(shape.calls).div_ceil(shape.writers)
}

/// Returns the time after which a sample ends early. It must be long for an engine that leaves work for later.
fn time_box(session: &Session, shape: DurableShape) -> Duration {
    session.duration(match (shape.is_sustained(), session.job.engine.logs()) {
        (false, false) => 0.4,
        (false, true) => 2.0,
        // An engine whose writers share no syncs would take over a minute, nearly all of it in those syncs.
        (true, _) if shape.writers > 1 => 20.0,
        (true, _) => 90.0,
    })
}

/// Makes one writer's commits in a sample that began at `start`, and returns the time of each.
pub fn commit_all(
    session: &Session,
    store: &impl Store,
    mut writer: Writer<'_>,
    shape: DurableShape,
    start: Instant,
) -> Result<Vec<u32>> {
    let end = start + time_box(session, shape);
    let commit = if shape.via == Via::Batch { Commit::Shared } else { Commit::Own };
    let value_len = writer.value_len();
    let (mut latencies, mut pairs) = (Vec::new(), Vec::new());
    for _ in 0..calls_each(session, shape) {
        writer.pick_pairs(if shape.puts > 1 { shape.puts } else { 0 }, &mut pairs);
        let start = Instant::now();
        match (shape.puts, shape.reads_first) {
            (1, false) => writer.overwrite(store, commit),
            (1, true) => writer.update(store, commit),
            _ => {
                let pairs = pairs.chunks(pairs.len() / shape.puts as usize);
                store.put_all(Arrival::Unordered, pairs.map(|pair| pair.split_at(pair.len() - value_len)))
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
