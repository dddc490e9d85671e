//! Every row of the comparison, in the order in which it runs, with its target.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::engines::Engine;
use crate::target::Target;

/// A database that each engine loads once, for all the rows that use it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dataset {
    Sequential,
    Small,
    Shuffled,
    /// It is made anew for each sample.
    Unsorted,
    Commits {
        value_len: usize,
    },
    /// The same records, in a store that is closed between samples.
    Durable {
        value_len: usize,
    },
    /// So many values at scale 1, in a store that is closed between samples.
    Sustained {
        values: u64,
    },
    Mixed,
    BeyondMemory,
    Series,
    PlainSeries,
    Phases,
    /// One of [`CHURN_SHAPES`], by its place.
    Churn(usize),
}

pub struct Row {
    pub id: String,
    pub dataset: Dataset,
    /// What one operation is.
    pub unit: &'static str,
    /// For the Rust interface.
    pub target: Target,
    /// The row measures `get_many`, `batch` or the loader, which lmdb.h does not offer.
    pub rust_only: bool,
    /// The row writes from several processes, which not every engine allows.
    pub needs_processes: bool,
    /// LMDB and libmdbx also run the row with writable maps, which help only unsynced writes.
    pub with_write_map: bool,
    /// Its sizes say something that those of no other row do.
    pub shows_size: bool,
}

impl Row {
    fn new(id: impl Into<String>, dataset: Dataset, unit: &'static str) -> Row {
        let (id, target) = (id.into(), Target::default());
        Row {
            id,
            dataset,
            unit,
            target,
            rust_only: false,
            needs_processes: false,
            with_write_map: false,
            shows_size: false,
        }
    }

    fn speed(mut self, ratio: f64) -> Row {
        self.target.speed = Some(ratio);
        self
    }

    fn over_best(mut self, ratio: f64) -> Row {
        self.target.over_best = Some(ratio);
        self
    }

    fn size(mut self, fraction: f64) -> Row {
        self.target.size = Some(fraction);
        self.shows_size()
    }

    fn rust_only(self) -> Row {
        Row { rust_only: true, ..self }
    }

    fn with_write_map(self) -> Row {
        Row { with_write_map: true, ..self }
    }

    fn shows_size(self) -> Row {
        Row { shows_size: true, ..self }
    }

    pub fn target_of(&self, engine: Engine) -> Target {
        let none = Target::default();
        match engine {
            Engine::Ours => self.target,
            // An opener of ours verifies the meta pages, and takes more locks.
            Engine::OursCapi if self.matches("open") => self.target,
            Engine::OursCapi if self.id == THREADS_ROW => self.target,
            Engine::OursCapi => {
                Target { speed: Some(if self.matches("readrandom") { 2.0 } else { 1.0 }), ..none }
            }
            _ => none,
        }
    }

    /// Whether `pattern` gives the leading parts of the id. A `*` stands for any one part.
    pub fn matches(&self, pattern: &str) -> bool {
        let mut parts = self.id.split('/');
        pattern.split('/').all(|wanted| parts.next().is_some_and(|part| wanted == "*" || wanted == part))
    }
}

/// One row of unsynced commits of one record.
#[derive(Clone, Copy)]
pub struct CommitShape {
    pub id: &'static str,
    pub value_len: usize,
    pub reads_first: bool,
}

pub const COMMIT_SHAPES: [CommitShape; 3] = [
    CommitShape { id: "overwrite/400", value_len: 400, reads_first: false },
    CommitShape { id: "updaterandom", value_len: 400, reads_first: true },
    CommitShape { id: "overwrite/4096", value_len: 4096, reads_first: false },
];

impl CommitShape {
    fn row(self) -> Row {
        let row = Row::new(self.id, Dataset::Commits { value_len: self.value_len }, "put");
        let row = row.with_write_map();
        if self.value_len == 4096 { row.speed(1.2).size(0.55) } else { row.speed(3.0).over_best(1.2) }
    }
}

/// One row of `phases`.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Load,
    Single,
    Batches,
    Unsynced,
    Ranges,
    /// By so many threads.
    Gets(usize),
    Remove,
    Compact,
}

pub const PHASE_THREADS: [usize; 5] = [1, 4, 8, 16, 32];

impl Phase {
    pub fn all() -> impl Iterator<Item = Phase> {
        use Phase::*;
        [Load, Single, Batches, Unsynced, Ranges]
            .into_iter()
            .chain(PHASE_THREADS.map(Gets))
            .chain([Remove, Compact])
    }

    pub fn id(self) -> String {
        self.row().id
    }

    fn row(self) -> Row {
        let row = |name: &str, unit| Row::new(format!("phases/{name}"), Dataset::Phases, unit);
        match self {
            Phase::Load => row("load", "put"),
            Phase::Single => row("single", "put"),
            Phase::Batches => row("batches", "put"),
            Phase::Unsynced => row("unsynced", "put"),
            Phase::Ranges => row("ranges", "range"),
            Phase::Gets(threads) => row(&format!("get/{threads}"), "get"),
            Phase::Remove => row("remove", "delete").shows_size(),
            Phase::Compact => row("compact", "record").shows_size(),
        }
    }
}

/// How the writers of a row make their commits.
#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    /// Plain transactions, on a thread for each writer.
    Threads,
    /// As `Threads`, but mdbx-store calls `batch`.
    Batch,
    /// Plain transactions, in a process for each writer.
    Processes,
}

pub const SUSTAINED_VALUE_LEN: usize = 400;
pub const THREADS_ROW: &str = "sustained/threads";

/// One row of `durable` or `sustained`.
#[derive(Clone, Copy)]
pub struct DurableShape {
    name: &'static str,
    pub dataset: Dataset,
    /// In each call.
    pub puts: u64,
    /// In each sample, by all writers.
    pub calls: u64,
    pub reads_first: bool,
    pub writers: u64,
    pub via: Via,
    target: Target,
}

impl DurableShape {
    pub fn all() -> impl Iterator<Item = DurableShape> {
        DurableShape::durable().into_iter().chain(DurableShape::sustained())
    }

    const fn new(name: &'static str, dataset: Dataset, puts: u64, calls: u64, target: Target) -> Self {
        DurableShape { name, dataset, puts, calls, reads_first: false, writers: 1, via: Via::Threads, target }
    }

    /// Bursts, which end before an LSM tree has filled its write buffer.
    fn durable() -> [DurableShape; 6] {
        let one =
            DurableShape::new("1", Dataset::Durable { value_len: 400 }, 1, 8000, Target::over_best(1.3));
        [
            DurableShape { target: Target { tail: Some(1.0), ..one.target }, ..one },
            DurableShape { name: "update", reads_first: true, calls: 6000, ..one },
            DurableShape::new("20", one.dataset, 20, 2500, Target::over_best(1.0)),
            DurableShape::new("1000", one.dataset, 1000, 100, Target::over_lmdb(2.0)),
            DurableShape { name: "threads", writers: 32, via: Via::Batch, calls: 40_000, ..one },
            DurableShape { name: "large", dataset: Dataset::Durable { value_len: 4096 }, calls: 5000, ..one },
        ]
    }

    /// Each of these but the first writes enough to fill a write buffer three times or more.
    fn sustained() -> [DurableShape; 7] {
        let [usual, tenfold] = [250_000, 2_500_000].map(|values| Dataset::Sustained { values });
        let together = |name, writers, via, ratio| DurableShape {
            writers,
            via,
            ..DurableShape::new(name, usual, 1, 512_000, Target::over_best(ratio))
        };
        [
            DurableShape::new("1", usual, 1, 20_000, Target { tail: Some(2.0), ..Target::over_best(1.1) }),
            DurableShape::new("20", usual, 20, 30_000, Target::over_best(1.4)),
            DurableShape::new("1000", usual, 1000, 1500, Target::over_best(1.1)),
            together("threads", 32, Via::Threads, 1.2),
            together("batch", 32, Via::Batch, 1.2),
            together("processes", 8, Via::Processes, 1.0),
            DurableShape::new("tenfold", tenfold, 1000, 1500, Target::over_lmdb(2.0)),
        ]
    }

    pub fn is_sustained(self) -> bool {
        matches!(self.dataset, Dataset::Sustained { .. })
    }

    pub fn id(self) -> String {
        format!("{}/{}", if self.is_sustained() { "sustained" } else { "durable" }, self.name)
    }

    fn row(self) -> Row {
        Row {
            target: self.target,
            rust_only: self.via == Via::Batch,
            needs_processes: self.via == Via::Processes,
            shows_size: self.puts == 20,
            ..Row::new(self.id(), self.dataset, "put")
        }
    }
}

/// One row of `churn`.
#[derive(Clone, Copy)]
pub struct ChurnShape {
    name: &'static str,
    pub values: u64,
    /// The least and the greatest length of a value.
    pub lengths: [usize; 2],
    /// Values that each commit writes.
    pub changes: u64,
    /// Small rows of a second table that each commit overwrites too.
    pub rows: u64,
    /// Each value is added at the end and the oldest is deleted. Otherwise a random one is overwritten.
    pub is_queue: bool,
    pub commits: u64,
    /// Commits are unsynced, with a sync after so many. `None` syncs each.
    pub sync_every: Option<u64>,
    /// Snapshots that are held. A new one replaces the oldest.
    pub readers: usize,
    pub new_reader_every: u64,
}

impl ChurnShape {
    const fn new(name: &'static str, values: u64, lengths: [usize; 2], changes: u64, commits: u64) -> Self {
        ChurnShape {
            name,
            values,
            lengths,
            changes,
            rows: 0,
            is_queue: false,
            commits,
            sync_every: None,
            readers: 0,
            new_reader_every: 50,
        }
    }

    pub fn id(self) -> String {
        format!("churn/{}", self.name)
    }

    pub fn scaled(self, scale: f64, least_commits: u64) -> ChurnShape {
        let scaled = |count: u64| (count as f64 * scale).ceil() as u64;
        ChurnShape {
            values: scaled(self.values),
            changes: self.changes.min(scaled(self.values)),
            rows: scaled(self.rows),
            commits: scaled(self.commits).max(least_commits),
            sync_every: self.sync_every.map(scaled),
            ..self
        }
    }
}

pub const CHURN_SHAPES: [ChurnShape; 6] = [
    ChurnShape { readers: 8, ..ChurnShape::new("documents-read", 5000, [1000, 32_000], 5, 40_000) },
    ChurnShape { rows: 3000, ..ChurnShape::new("blobs-and-rows", 20, [1 << 20; 2], 20, 150) },
    ChurnShape {
        readers: 50,
        new_reader_every: 1,
        ..ChurnShape::new("snapshots", 1000, [100; 2], 2, 60_000)
    },
    ChurnShape {
        is_queue: true,
        sync_every: Some(10_000),
        ..ChurnShape::new("queue", 100_000, [100; 2], 1, 600_000)
    },
    ChurnShape::new("documents", 5000, [1000, 32_000], 5, 40_000),
    ChurnShape::new("all-sizes", 2000, [100, 1_000_000], 3, 5000),
];

pub const UNSORTED_PUT: &str = "unsorted/put";
pub const UNSORTED_LOAD: &str = "unsorted/load";

pub const MIXED_WRITE_PERCENTS: [u64; 3] = [0, 1, 10];

pub fn rows() -> &'static [Row] {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(build);
    &ROWS
}

/// The place of a row in [`rows`].
pub fn position(id: &str) -> Option<usize> {
    rows().iter().position(|row| row.id == id)
}

fn build() -> Vec<Row> {
    use Dataset::*;
    let many = |id: &str, dataset| Row::new(id, dataset, "get").speed(5.0).rust_only();
    let mut rows = vec![
        Row::new("fillseq", Sequential, "put").speed(1.4).with_write_map().shows_size(),
        Row::new("scan/first", Sequential, "record").speed(2.0),
        Row::new("scan/repeated", Sequential, "record").speed(1.7),
        Row::new("scan/backwards", Sequential, "record").speed(1.7),
        Row::new("scan/ranges", Sequential, "record").speed(2.0),
        Row::new("readrandom/large", Sequential, "get").speed(2.3),
        many("readmany/large", Sequential).speed(6.0),
        Row {
            target: Target { speed: Some(2.3), writer: true, ..Target::default() },
            ..Row::new("readwhilewriting", Sequential, "get")
        },
        Row::new("readrandom/small", Small, "get"),
        many("readmany/small", Small),
        Row::new("open", Small, "open").speed(0.5),
        Row::new("fillrandom", Shuffled, "put").speed(2.2).over_best(0.8).size(1.0).with_write_map(),
        Row::new(UNSORTED_PUT, Unsorted, "put").speed(2.0).shows_size(),
        Row::new(UNSORTED_LOAD, Unsorted, "put").speed(8.0).shows_size().rust_only(),
    ];
    rows.extend(COMMIT_SHAPES.map(CommitShape::row));
    rows.extend(DurableShape::durable().map(DurableShape::row));
    rows.extend(MIXED_WRITE_PERCENTS.map(|percent| Row {
        target: Target {
            speed: (percent == 10).then_some(2.0),
            latency: percent == 0,
            tail: (percent > 0).then_some(2.0),
            ..Target::default()
        },
        with_write_map: percent == 10,
        shows_size: percent == 10,
        ..Row::new(format!("mixed/{percent}"), Mixed, "call")
    }));
    rows.extend([
        Row::new("series/write", Series, "point").speed(3.0).over_best(0.8).size(0.6).with_write_map(),
        Row::new("series/query", Series, "point").speed(1.7),
        Row::new("series/delete", Series, "point").speed(2.5).shows_size(),
        Row::new("series/compact", Series, "point").speed(2.0).size(0.2),
        Row::new("series-plain/write", PlainSeries, "point").speed(1.2).size(0.8).with_write_map(),
    ]);
    rows.extend(Phase::all().map(Phase::row));
    rows.extend([
        Row::new("beyond-memory/get", BeyondMemory, "get").speed(1.0),
        Row::new("beyond-memory/get-many", BeyondMemory, "get").speed(2.0).rust_only(),
    ]);
    rows.extend(DurableShape::sustained().map(DurableShape::row));
    let churn =
        |(place, shape): (usize, &ChurnShape)| Row::new(shape.id(), Churn(place), "commit").size(1.15);
    rows.extend(CHURN_SHAPES.iter().enumerate().map(churn));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_leading_parts() {
        let matching = |pattern| rows().iter().filter(|row| row.matches(pattern)).count();
        assert_eq!(matching("series"), 4);
        assert_eq!(matching("mixed/1"), 1);
        assert_eq!(matching("*/get/*"), 5);
        assert_eq!(matching("fillseq/more"), 0);
    }
}
