//! The results of a run, as they are saved in JSON. Times are in nanoseconds and sizes in bytes.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::verdict::Verdict;
use crate::engines::Engine;

/// One engine on one row.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurement {
    /// Time per operation in each sample.
    pub samples: Vec<f64>,
    pub median: f64,
    /// From the fastest sample to the slowest, as a fraction of the median.
    pub spread: f64,
    /// In all samples together.
    pub operations: u64,
    pub time_boxed: bool,
    /// p50, p99 and p99.9.
    pub latency: Option<[f64; 3]>,
    pub size: Option<u64>,
    pub written: Option<Written>,
    /// Commits a second by the writer beside the readers.
    pub writer_rate: Option<f64>,
    pub note: Option<String>,
}

impl Measurement {
    /// From at least one sample.
    pub fn of(samples: Vec<f64>) -> Measurement {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Measurement { samples, median, spread: (sorted[last] - sorted[0]) / median, ..Measurement::default() }
    }
}

/// Bytes written in all samples together.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Written {
    /// Passed to write calls.
    pub by_calls: u64,
    /// Made dirty in the page cache, by a call or through a map, or sent straight to the disk.
    pub to_disk: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub command: String,
    pub machine: String,
    pub scale: f64,
}

impl Run {
    pub fn describe(scale: f64) -> Run {
        let field = |file: &str, name: &str| {
            let text = fs::read_to_string(file).ok()?;
            text.lines()
                .find_map(|line| Some(line.strip_prefix(name)?.trim_matches([' ', '\t', ':']).to_owned()))
        };
        let kib =
            field("/proc/meminfo", "MemTotal").and_then(|text| text.trim_end_matches(" kB").parse().ok());
        let parts = [
            field("/proc/cpuinfo", "model name"),
            thread::available_parallelism().ok().map(|cores| format!("{cores} cores")),
            kib.map(|kib: f64| format!("{:.0} GiB", kib / f64::from(1 << 20))),
            field("/proc/sys/kernel/osrelease", "").map(|release| format!("Linux {release}")),
        ];
        let arguments = ["compare".to_owned()].into_iter().chain(env::args().skip(1));
        let machine = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        Run { command: Vec::from_iter(arguments).join(" "), machine, scale }
    }
}

/// Each engine's measurement of one row.
pub type Cells = BTreeMap<Engine, Measurement>;

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub runs: Vec<Run>,
    pub versions: BTreeMap<Engine, String>,
    pub rows: BTreeMap<String, Cells>,
}

impl Results {
    pub fn load(path: &Path) -> Result<Results> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| path.display().to_string())
    }

    /// Saves the measurements with their verdicts. An interruption leaves the previous file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut document = serde_json::to_value(self)?;
        document["verdicts"] = json!(Verdict::all(self));
        let draft = path.with_added_extension("part");
        fs::write(&draft, serde_json::to_vec(&document)?)
            .and_then(|()| fs::rename(&draft, path))
            .with_context(|| path.display().to_string())
    }

    /// Adds a later run. It replaces whole rows, so the figures of one row always come from one run.
    pub fn merge(&mut self, later: Results) -> Result<()> {
        if let Some((ours, theirs)) = self.runs.first().zip(later.runs.first()) {
            ensure!(
                ours.scale == theirs.scale,
                "scale {} does not go with scale {}",
                theirs.scale,
                ours.scale
            );
        }
        self.rows.extend(later.rows);
        self.runs.extend(later.runs);
        self.versions.extend(later.versions);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(cells: &[(Engine, f64)]) -> Results {
        let cells = cells.iter().map(|&(engine, time)| (engine, Measurement::of(vec![time]))).collect();
        Results { rows: [("fillseq".to_owned(), cells)].into(), ..Results::default() }
    }

    #[test]
    fn median_and_spread() {
        let odd = Measurement::of(vec![9.0, 1.0, 4.0]);
        assert_eq!((odd.median, odd.spread), (4.0, 2.0));
        assert_eq!(Measurement::of(vec![9.0, 1.0, 4.0, 2.0]).median, 3.0);
    }

    #[test]
    fn merging_never_mixes_the_sides_of_a_ratio() {
        use Engine::*;
        let times = |all: &Results| Vec::from_iter(all.rows["fillseq"].iter().map(|(e, m)| (*e, m.median)));
        let mut all = run(&[(Ours, 1.0), (Lmdb, 2.0), (Mdbx, 3.0)]);
        all.merge(run(&[(Ours, 5.0), (Lmdb, 6.0)])).unwrap();
        assert_eq!(times(&all), [(Ours, 5.0), (Lmdb, 6.0)]);
    }
}
