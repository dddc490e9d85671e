//! What the user asked to measure.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::catalog::{self, Dataset, Row};
use crate::engines::{Engine, Role};

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Plan {
    /// Multiplies the number of records; at 100, `series` has 100M points
    #[arg(short, long, default_value_t = 1.0, value_parser = positive)]
    pub scale: f64,
    /// Rows to run, by the leading parts of their names, such as scan,phases/get; `*` is any part [default: all but sustained and churn]
    #[arg(short, long, value_delimiter = ',', value_name = "ROWS")]
    pub workloads: Vec<String>,
    /// Engines to run [default: all that are available, but ours-no-wal]
    #[arg(short, long, value_delimiter = ',')]
    pub engines: Vec<Engine>,
    /// Samples for each row
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub repeats: u64,
    /// Multiplies the time boxes, and the length of the samples that run for a fixed time
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub patience: f64,
    /// Saves the results here after every row
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Puts the databases in a temporary folder under this one, which should be on a real disk
    #[arg(long, default_value = "/var/tmp")]
    pub dir: PathBuf,
    /// Our liblmdb.so, for the engine ours-capi
    #[arg(long, value_name = "FILE")]
    pub capi: Option<PathBuf>,
    /// An LMDB 0.9 shared library to measure in place of the one that is built in
    #[arg(long, value_name = "FILE")]
    pub lmdb_library: Option<PathBuf>,
}

fn positive(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!(number > 0.0 && number <= 1e6, "must be above 0 and at most 1000000");
    Ok(number)
}

impl Plan {
    pub fn check(&self) -> Result<()> {
        for pattern in &self.workloads {
            let known = catalog::rows().iter().any(|row| row.matches(pattern));
            ensure!(known, "no row matches `{pattern}`; `compare list` names them");
        }
        for library in self.capi.iter().chain(&self.lmdb_library) {
            ensure!(library.is_file(), "{}: no such library", library.display());
        }
        Ok(())
    }

    /// The chosen engines that can run. Says how to add each of the others.
    pub fn available_engines(&self) -> Result<Vec<Engine>> {
        let mut available = Vec::new();
        for &engine in Engine::value_variants() {
            let is_by_default = self.engines.is_empty() && engine != Engine::OursNoWal;
            if !is_by_default && !self.engines.contains(&engine) {
                continue;
            }
            let no_library = (engine == Engine::OursCapi && self.capi.is_none())
                .then_some("build tools/capi and pass --capi PATH/liblmdb.so");
            match engine.how_to_build().or(no_library) {
                Some(how) => eprintln!("{engine} is left out; to add it, {how}"),
                None => available.push(engine),
            }
        }
        if available.is_empty() {
            bail!("none of the chosen engines is available");
        }
        Ok(available)
    }

    pub fn wants(&self, engine: Engine, row: &Row) -> bool {
        let is_churn = matches!(row.dataset, Dataset::Churn(_));
        let applies = match engine {
            _ if is_churn => engine.churns(),
            _ if row.needs_processes && !engine.allows_processes() => false,
            // One transaction cannot be cut short by a time box.
            _ if row.dataset == Dataset::Unsorted && engine.role() == Role::Further => false,
            // A row must last some seconds for the timer to fire at all.
            Engine::OursTimer => row.dataset == Dataset::Shuffled,
            Engine::OursCapi => !row.rust_only,
            _ if engine.writes_through_map() => row.with_write_map,
            _ => row.id != "open" || engine.opens_read_only(),
        };
        // `churn` measures sizes, and on a disk it takes as long as several of the other datasets.
        // `sustained` takes longer than all the other datasets together.
        let is_long = is_churn || matches!(row.dataset, Dataset::Sustained { .. });
        let by_default = self.workloads.is_empty() && !is_long;
        applies && (by_default || self.workloads.iter().any(|pattern| row.matches(pattern)))
    }

    /// `count` at this scale, but never so few that a thread or a slice is left with nothing.
    pub fn scaled(&self, count: u64) -> u64 {
        ((count as f64 * self.scale).round() as u64).max(64)
    }
}
