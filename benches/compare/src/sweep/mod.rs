//! `compare sweep`: each feature through each interface beside LMDB, on inputs that the engine was not tuned to.
//!
//! A row is named `interface/shape/operation`. `shapes` has the inputs, and `operations` runs them through any
//! `interface`: `typed`, `c_api` or `heed_api`. `codecs`, `tools` and `raft` have operations of their own.
//! `contests` pairs each of those with its counterpart on LMDB, and this file runs the pairs and prints the table.

mod c_api;
mod clock;
mod codecs;
mod contests;
mod heed_api;
mod interface;
mod operations;
#[cfg(feature = "raft")]
mod raft;
mod shapes;
mod tools;
mod typed;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::clock::Clock;
use crate::report::time;

#[derive(Args)]
pub struct Sweep {
    /// Rows to run, by the leading parts of their names, such as typed/hashes or '*/*/get' [default: all]
    rows: Vec<String>,
    /// Multiplies the number of entries
    #[arg(short, long, default_value_t = 1.0)]
    scale: f64,
    /// Samples for each row, of which the median is shown
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=1000))]
    repeats: u64,
    /// Puts the databases in a temporary folder under this one, which should be on a real disk
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
    /// Our liblmdb.so, for the capi rows
    #[arg(long, value_name = "FILE")]
    capi: Option<PathBuf>,
    /// The program that benches/compare/heed builds, for the heed rows
    #[arg(long, value_name = "FILE")]
    heed: Option<PathBuf>,
    /// The folder of mdbx-stat and our other tools, for the tools rows
    #[arg(long, value_name = "DIR")]
    tools: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
enum Side {
    Ours,
    Lmdb,
}

/// Runs one side's operations in an empty folder.
type Run<'a> = Box<dyn Fn(Side, &Path, &mut Clock) -> Result<()> + 'a>;

/// The rows of one interface on one shape.
struct Contest<'a> {
    name: String,
    operations: &'static [&'static str],
    run: Run<'a>,
}

impl<'a> Contest<'a> {
    fn new(
        interface: &str,
        shape: &str,
        operations: &'static [&'static str],
        run: impl Fn(Side, &Path, &mut Clock) -> Result<()> + 'a,
    ) -> Contest<'a> {
        Contest { name: format!("{interface}/{shape}"), operations, run: Box::new(run) }
    }

    fn has(&self, pattern: &str, operation: &str) -> bool {
        let mut parts = self.name.split('/').chain([operation]);
        pattern.split('/').all(|wanted| parts.next().is_some_and(|part| wanted == "*" || wanted == part))
    }
}

impl Sweep {
    pub fn run(&self) -> Result<()> {
        ensure!(self.scale > 0.0 && self.scale <= 1000.0, "the scale must be above 0 and at most 1000");
        let contests = contests::available(self)?;
        for pattern in &self.rows {
            let has_row =
                |contest: &Contest| contest.operations.iter().any(|name| contest.has(pattern, name));
            ensure!(contests.iter().any(has_row), "no available row matches `{pattern}`");
        }
        let mut samples = BTreeMap::<String, [Vec<f64>; 2]>::new();
        for contest in &contests {
            let is_chosen = |operation: &&&str| {
                self.rows.is_empty() || self.rows.iter().any(|pattern| contest.has(pattern, operation))
            };
            let chosen: Vec<_> =
                contest.operations.iter().filter(is_chosen).map(|&name| name.into()).collect();
            if chosen.is_empty() {
                continue;
            }
            eprintln!("{}", contest.name);
            for side in (0..self.repeats).flat_map(|_| [Side::Ours, Side::Lmdb]) {
                let dir = tempfile::tempdir_in(&self.dir).with_context(|| self.dir.display().to_string())?;
                let mut clock = Clock::new(chosen.clone(), format!("{side:?}"));
                (contest.run)(side, dir.path(), &mut clock)
                    .with_context(|| format!("{} ({side:?})", contest.name))?;
                for (operation, time) in clock.times {
                    samples.entry(format!("{}/{operation}", contest.name)).or_default()[side as usize]
                        .push(time);
                }
            }
        }
        print(samples)
    }
}

fn print(samples: BTreeMap<String, [Vec<f64>; 2]>) -> Result<()> {
    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    let mut rows: Vec<_> = samples.into_iter().map(|(name, sides)| (name, sides.map(median))).collect();
    let ratio = |[ours, lmdb]: [f64; 2]| lmdb / ours;
    rows.sort_by(|(_, a), (_, b)| ratio(*a).total_cmp(&ratio(*b)));
    let mut out = io::stdout().lock();
    writeln!(out, "| {:<32} | mdbx-store |       LMDB |  Over LMDB |\n|---|---:|---:|---:|", "Row")?;
    for (name, times) in rows {
        // Rounding down keeps a row that is behind from reading as level.
        let ([ours, lmdb], ratio) = (times.map(time), (ratio(times) * 100.0).floor() / 100.0);
        writeln!(out, "| {name:<32} | {ours:>10} | {lmdb:>10} | {ratio:>9.2}x |")?;
    }
    Ok(())
}
