//! A worker's view of the run: its store, its turns and its reports.

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::files;
use super::meter::{Meter, Stopwatch};
use super::plan::Plan;
use super::protocol::{Event, Job};
use crate::catalog::{self, Dataset};
use crate::engines::{Engine, Role, Settings, Store};
use crate::report::Measurement;

/// A long job is cut into about so many turns.
const SLICES: u64 = 50;

#[derive(Clone, Copy)]
pub enum Limit {
    None,
    /// A time box for the further peers, in seconds at scale 1.
    Further(f64),
}

pub struct Session {
    pub job: Job,
    /// How the store is opened next.
    pub settings: Settings,
}

impl Session {
    pub fn new(job: Job) -> Result<Session> {
        let library = match job.engine {
            Engine::OursCapi => job.plan.capi.clone(),
            Engine::Lmdb1 => {
                Some(option_env!("LMDB1_LIBRARY").context("LMDB 1.0 is not in this build")?.into())
            }
            _ => job.plan.lmdb_library.clone(),
        };
        let settings = Settings {
            write_map: job.engine.writes_through_map(),
            timer: job.engine == Engine::OursTimer,
            no_wal: job.engine == Engine::OursNoWal,
            library: library.map(std::path::absolute).transpose()?,
            ..Settings::default()
        };
        Ok(Session { job, settings })
    }

    pub fn plan(&self) -> &Plan {
        &self.job.plan
    }

    pub fn is_further(&self) -> bool {
        self.job.engine.role() == Role::Further
    }

    pub fn store_dir(&self) -> PathBuf {
        self.job.dir.join("store")
    }

    pub fn open<S: Store>(&self) -> Result<S> {
        std::fs::create_dir_all(self.store_dir())?;
        let store = S::open(&self.store_dir(), &self.settings)?;
        send(&Event::Version(store.version()))?;
        Ok(store)
    }

    pub fn close<S: Store>(&self, store: S) -> Result<()> {
        drop(store);
        self.sync_files()
    }

    pub fn sync_files(&self) -> Result<()> {
        files::sync(&self.store_dir())
    }

    pub fn size(&self) -> Result<u64> {
        files::size(&self.store_dir())
    }

    /// Brings back what the system dropped from the page cache while other engines worked.
    pub fn warm(&self) -> Result<()> {
        if self.job.dataset == Dataset::BeyondMemory { Ok(()) } else { files::warm(&self.store_dir()) }
    }

    /// Makes the engine forget what it has mapped, cached or verified. The page cache stays warm.
    pub fn reopen<S: Store>(&self, store: S) -> Result<S> {
        self.close(store)?;
        self.warm()?;
        self.open()
    }

    pub fn wants(&self, row: &str) -> bool {
        catalog::rows().iter().any(|known| known.id == row && self.plan().wants(self.job.engine, known))
    }

    /// Waits until no other engine is working or has an earlier row to finish.
    pub fn turn(&self, row: &str) -> Result<()> {
        send(&Event::Waiting(catalog::position(row).with_context(|| format!("no row is named {row}"))?))?;
        ensure!(io::stdin().read_line(&mut String::new())? > 0, "the run was stopped");
        Ok(())
    }

    /// The length of a sample that lasts `seconds` at scale 1.
    pub fn duration(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds * self.plan().patience * self.plan().scale.clamp(0.02, 1.0))
    }

    /// Runs one long job over `0..count`, a slice a turn. The slices are dealt to the samples in rotation,
    /// so that each sample covers the job from start to end. Also gives how far the job got.
    pub fn sliced(
        &self,
        row: &str,
        count: u64,
        limit: Limit,
        mut work: impl FnMut(Range<u64>, &mut Stopwatch) -> Result<()>,
    ) -> Result<(Measurement, u64)> {
        let Plan { repeats, scale, patience, .. } = *self.plan();
        let seconds = match limit {
            Limit::Further(seconds) if self.is_further() => seconds * scale.max(0.1) * patience,
            _ => f64::INFINITY,
        };
        let slices = SLICES.next_multiple_of(repeats).min(count);
        let mut meter = Meter::start();
        meter.samples.resize(repeats as usize, Stopwatch::default());
        let mut done = 0;
        for slice in 0..slices {
            let spent: f64 = meter.samples.iter().map(|sample| sample.elapsed.as_secs_f64()).sum();
            // Only between rounds, so that every sample has as many slices.
            if spent > seconds && slice.is_multiple_of(repeats) {
                meter.cut_short = true;
                break;
            }
            self.turn(row)?;
            let end = count * (slice + 1) / slices;
            work(done..end, &mut meter.samples[(slice % repeats) as usize]).context(row.to_owned())?;
            done = end;
        }
        Ok((meter.finish(), done))
    }

    /// Takes each sample in a turn of its own, with a warm page cache. `work` is given the sample's number.
    pub fn repeated(
        &self,
        row: &str,
        mut work: impl FnMut(u64, &mut Meter) -> Result<()>,
    ) -> Result<Measurement> {
        let mut meter = Meter::start();
        for sample in 0..self.plan().repeats {
            self.turn(row)?;
            self.warm()?;
            work(sample, &mut meter).context(row.to_owned())?;
        }
        Ok(meter.finish())
    }

    /// Reports a row, unless it ran only to prepare another.
    pub fn report(&self, row: &str, measurement: Measurement) -> Result<()> {
        if self.wants(row) { send(&Event::Measured(row.to_owned(), measurement)) } else { Ok(()) }
    }

    /// Reports a row with the store's size, which means nothing if the row was cut short.
    pub fn report_with_size(&self, row: &str, store: &impl Store, measurement: Measurement) -> Result<()> {
        let size = (!measurement.time_boxed).then(|| store.flush().and_then(|()| self.size())).transpose()?;
        self.report(row, Measurement { size, ..measurement })
    }
}

fn send(event: &Event) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(event)?)?)
}
