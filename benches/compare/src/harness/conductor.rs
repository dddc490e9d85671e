//! The parent process: starts the workers, grants their turns and gathers the results.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::memory_cap::MemoryCap;
use super::plan::Plan;
use super::protocol::{Event, Job};
use crate::catalog::{self, Dataset};
use crate::engines::{Engine, Role};
use crate::report::{self, Results, Run};
use crate::workloads;

/// Runs the plan. An engine that fails is reported and costs only its own rows on that dataset.
pub fn conduct(plan: &Plan) -> Result<()> {
    plan.check()?;
    let engines = plan.available_engines()?;
    if cfg!(debug_assertions) {
        eprintln!("this build is not optimised, so its timings mean nothing; use --release");
    }
    let scratch = tempfile::Builder::new().prefix("compare-").tempdir_in(&plan.dir)?;
    let results = Results { runs: vec![Run::describe(plan.scale)], ..Results::default() };
    let mut conductor = Conductor { plan, results, started: Instant::now(), failures: Vec::new() };

    for rows in catalog::rows().chunk_by(|a, b| a.dataset == b.dataset) {
        let takes_part = |engine: &Engine| rows.iter().any(|row| plan.wants(*engine, row));
        let stays_open = !matches!(rows[0].dataset, Dataset::Durable { .. } | Dataset::Sustained { .. });
        // Our checkpoints would run in the turns of others, at their cost. Sorted loads make none.
        let is_logged = !matches!(rows[0].dataset, Dataset::Sequential | Dataset::Small | Dataset::Churn(_));
        let (alone, together): (Vec<_>, Vec<_>) =
            engines.iter().copied().filter(takes_part).partition(|engine| {
                stays_open && (engine.works_in_background() || is_logged && engine.role() == Role::Subject)
            });
        for group in [together.as_slice()].into_iter().chain(alone.chunks(1)) {
            conductor.alternate(group, rows[0].dataset, scratch.path())?;
        }
        write!(io::stdout(), "{}", report::details(&conductor.results, rows))?;
    }

    write!(io::stdout(), "{}", report::summary(&conductor.results))?;
    ensure!(conductor.failures.is_empty(), "failed: {}", conductor.failures.join("; "));
    ensure!(!conductor.results.rows.is_empty(), "the chosen engines run none of the chosen rows");
    Ok(())
}

/// Returns a command for the running program, even if a build has replaced its file meanwhile.
pub fn this_program() -> Result<Command> {
    Ok(Command::new(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? }))
}

struct Conductor<'p> {
    plan: &'p Plan,
    results: Results,
    started: Instant,
    failures: Vec<String>,
}

struct Worker {
    job: Job,
    child: Child,
    events: BufReader<ChildStdout>,
    /// The row for which it wants a turn; `None` once it has ended.
    waiting: Option<usize>,
    _memory_cap: Option<MemoryCap>,
}

impl Conductor<'_> {
    fn alternate(&mut self, engines: &[Engine], dataset: Dataset, scratch: &Path) -> Result<()> {
        let mut workers = Vec::new();
        for &engine in engines {
            let mut worker = Worker::start(self.plan, engine, dataset, scratch)?;
            self.listen(&mut worker)?;
            workers.push(worker);
        }
        while let Some(row) = workers.iter().filter_map(|worker| worker.waiting).min() {
            for worker in workers.iter_mut().filter(|worker| worker.waiting == Some(row)) {
                if io::stderr().is_terminal() {
                    eprint!("{}\x1b[K\r", self.progress(&catalog::rows()[row].id, worker.job.engine));
                }
                // If the worker has died, listening reports it.
                let _ = worker.child.stdin.as_ref().map(|mut turns| turns.write_all(b"\n"));
                self.listen(worker)?;
            }
            workers.rotate_left(1);
        }
        Ok(())
    }

    /// Takes a worker's events until it waits or ends.
    fn listen(&mut self, worker: &mut Worker) -> Result<()> {
        let engine = worker.job.engine;
        for line in (&mut worker.events).lines() {
            let line = line?;
            match serde_json::from_str(&line).with_context(|| format!("{engine} printed `{line}`"))? {
                Event::Waiting(row) => {
                    worker.waiting = Some(row);
                    return Ok(());
                }
                Event::Version(version) => drop(self.results.versions.insert(engine, version)),
                Event::Measured(row, measurement) => {
                    eprintln!("{}{:>10}", self.progress(&row, engine), report::time(measurement.median));
                    self.results.rows.entry(row).or_default().insert(engine, measurement);
                    self.save()?;
                }
            }
        }
        worker.waiting = None;
        let status = worker.child.wait()?;
        // Before the kernel writes them back during another engine's turn.
        fs::remove_dir_all(&worker.job.dir)?;
        if !status.success() {
            // A check at the end of a dataset vouches for all of its rows.
            for row in catalog::rows().iter().filter(|row| row.dataset == worker.job.dataset) {
                self.results.rows.get_mut(&row.id).map(|cells| cells.remove(&engine));
            }
            self.failures.push(format!("{engine} on {:?} ({status})", worker.job.dataset));
            self.save()?;
        }
        Ok(())
    }

    fn save(&self) -> Result<()> {
        self.plan.json.as_deref().map_or(Ok(()), |path| self.results.save(path))
    }

    fn progress(&self, row: &str, engine: Engine) -> String {
        format!("[{:4} s] {row:<40}{engine:<14}", self.started.elapsed().as_secs())
    }
}

impl Worker {
    fn start(plan: &Plan, engine: Engine, dataset: Dataset, scratch: &Path) -> Result<Worker> {
        let dir = scratch.join(engine.to_string());
        fs::create_dir(&dir)?;
        let cap = (dataset == Dataset::BeyondMemory).then(|| {
            MemoryCap::create(&engine.to_string(), workloads::memory_for(plan))
                .inspect_err(|why| eprintln!("{engine} gets a cold cache and no memory cap: {why:#}"))
        });
        let cap = cap.and_then(Result::ok);
        let memory_cap = cap.as_ref().map(|cap| cap.path().to_owned());
        let job = Job { plan: plan.clone(), engine, dataset, dir, memory_cap };
        let mut child = this_program()?
            .args(["worker", &serde_json::to_string(&job)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let events = BufReader::new(child.stdout.take().context("the worker has no output")?);
        Ok(Worker { job, child, events, waiting: None, _memory_cap: cap })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
