//! The writers of a row that commits from several processes.
//!
//! A worker starts this program once more for each writer, and they exchange one line of JSON at each step:
//!
//! 1. The worker sends an [`Assignment`]. The writer opens the store and answers when it is ready.
//! 2. The worker starts the clock and tells every writer to begin. Each commits, closes the store and answers.
//! 3. The worker stops the clock and asks for the latencies, whose number says how far the writer got.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::durable;
use super::model::Model;
use crate::catalog::DurableShape;
use crate::engines::{Store, WithStore};
use crate::harness::{self, Job, Session};
use crate::records::Records;

/// One writer's part in one sample.
#[derive(Serialize, Deserialize)]
struct Assignment {
    row: String,
    sample: u64,
    number: u64,
    records: Records,
    /// The current versions of the records that this writer may overwrite.
    versions: Vec<u32>,
}

/// The worker's handle on a writer. Dropping it ends the process.
struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Takes one sample. Returns its time and the latency of each commit, and brings `model` up to date.
///
/// `store` is closed after the writers' connections, so that the work of a last close is always timed.
pub fn sample(
    session: &Session,
    store: impl Store,
    model: &Model,
    shape: DurableShape,
    sample: u64,
) -> Result<(Duration, Vec<u32>)> {
    let mut processes = Vec::new();
    for number in 0..shape.writers {
        let mut child = harness::this_program()?
            .args(["writer", &serde_json::to_string(&session.job)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("a writer has no pipes")?;
        let mut process = Process { child, input, output: BufReader::new(output) };
        let versions = model.share(number, shape.writers);
        let assignment = Assignment { row: shape.id(), sample, number, records: model.records, versions };
        send(&mut process.input, &assignment)?;
        receive::<()>(&mut process.output)?;
        processes.push(process);
    }

    let start = Instant::now();
    processes.iter_mut().try_for_each(|process| send(&mut process.input, &()))?;
    processes.iter_mut().try_for_each(|process| receive::<()>(&mut process.output))?;
    drop(store);
    let elapsed = start.elapsed();

    let mut all = Vec::new();
    for (number, process) in (0..).zip(&mut processes) {
        send(&mut process.input, &())?;
        let latencies: Vec<u32> = receive(&mut process.output)?;
        let status = process.child.wait()?;
        ensure!(status.success(), "a writer ended with {status}");
        durable::writer(model, shape, sample, number).replay(latencies.len() as u64 * shape.puts);
        all.extend(latencies);
    }
    Ok((elapsed, all))
}

/// The entry point of a writer's process.
pub fn write(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job)?;
    let (engine, assignment): (_, Assignment) = (job.engine, receive(&mut io::stdin().lock())?);
    engine.dispatch((Session::new(job)?, assignment)).context(engine)
}

impl WithStore for (Session, Assignment) {
    fn run<S: Store>(self) -> Result<()> {
        let (mut session, Assignment { row, sample, number, records, versions }) = self;
        let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
        let shape = DurableShape::all().find(|shape| shape.id() == row).context("no such row")?;
        let model = Model::from_share(records, number, shape.writers, &versions);
        session.settings.synced = true;
        let store = S::open(&session.store_dir(), &session.settings)?;
        durable::fill_cache(&session, &store, records)?;
        send(&mut output, &())?;

        receive::<()>(&mut input)?;
        let writer = durable::writer(&model, shape, sample, number);
        let latencies = durable::commit_all(&session, &store, writer, shape, Instant::now())?;
        drop(store);
        send(&mut output, &())?;

        receive::<()>(&mut input)?;
        send(&mut output, &latencies)
    }
}

fn send(pipe: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    pipe.write_all(line.as_bytes())?;
    Ok(pipe.flush()?)
}

fn receive<T: DeserializeOwned>(pipe: &mut impl BufRead) -> Result<T> {
    let mut line = String::new();
    ensure!(pipe.read_line(&mut line)? > 0, "a process of this row ended early");
    Ok(serde_json::from_str(&line)?)
}
