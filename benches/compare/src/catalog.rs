//! Every row of the comparison, in the order in which it runs, with its target.

use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::records::KeyShape;

/// A database that each engine loads once, for all the rows that use it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dataset {
    Sequential,
    RandomKeys,
    Small,
    Shuffled(KeyShape),
    Commits {
        value_len: usize,
    },
    /// The same records, in a store that is closed between samples.
    Durable {
        value_len: usize,
    },
    Mixed,
    BeyondMemory,
    Series,
    PlainSeries,
    /// One of [`CHURN_SHAPES`], by its place.
    Churn(usize),
}

/// What is asked of mdbx-store, against the better of LMDB and libmdbx.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// At least this many times as fast.
    pub speed: Option<f64>,
    /// At most this fraction of the size.
    pub size: Option<f64>,
    /// No worse at any of the three percentiles.
    pub latency: bool,
    /// At least this many times as fast as the fastest of all peers.
    pub over_best: Option<f64>,
    /// No worse at p99.9.
    pub tail: bool,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.speed.map(|speed| format!("{speed}x")),
            self.size.map(|size| format!("size {size}")),
            self.latency.then(|| "latency no worse".to_owned()),
            self.over_best.map(|speed| format!("{speed}x the best peer")),
            self.tail.then(|| "p99.9 no worse".to_owned()),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

pub struct Row {
    pub id: String,
    pub dataset: Dataset,
    /// What one operation is.
    pub unit: &'static str,
    pub target: Target,
    /// The row measures `get_many` or `batch`, which lmdb.h does not offer.
    pub rust_only: bool,
}

impl Row {
    fn new(id: impl Into<String>, dataset: Dataset, unit: &'static str) -> Row {
        Row { id: id.into(), dataset, unit, target: Target::default(), rust_only: false }
    }

    fn speed(mut self, ratio: impl Into<Option<f64>>) -> Row {
        self.target.speed = ratio.into();
        self
    }

    fn size(mut self, fraction: impl Into<Option<f64>>) -> Row {
        self.target.size = fraction.into();
        self
    }

    fn rust_only(self) -> Row {
        Row { rust_only: true, ..self }
    }

    /// Whether `pattern` gives the leading parts of the id. A `*` stands for any one part.
    pub fn matches(&self, pattern: &str) -> bool {
        let mut parts = self.id.split('/');
        pattern.split('/').all(|wanted| parts.next().is_some_and(|part| wanted == "*" || wanted == part))
    }
}

/// One row of single-record commits.
#[derive(Clone, Copy)]
pub struct CommitShape {
    pub value_len: usize,
    pub synced: bool,
    pub reads_first: bool,
    /// So many threads share their commits; `None` is one thread with ordinary transactions.
    pub threads: Option<usize>,
}

impl CommitShape {
    pub fn all(value_len: usize, synced: bool) -> impl Iterator<Item = CommitShape> {
        [None, Some(1), Some(4), Some(16), Some(32)].into_iter().flat_map(move |threads| {
            [false, true].map(|reads_first| CommitShape { value_len, synced, reads_first, threads })
        })
    }

    pub fn id(self) -> String {
        let name = if self.reads_first { "updaterandom" } else { "overwrite" };
        let durability = if self.synced { "synced" } else { "unsynced" };
        let rest = format!("{name}/{}/{durability}", self.value_len);
        self.threads.map_or(rest.clone(), |threads| format!("batch/{threads}/{rest}"))
    }

    pub fn row(self) -> Row {
        let row = Row::new(self.id(), Dataset::Commits { value_len: self.value_len }, "write");
        match self.threads {
            None => row.speed(1.5).size((self.value_len == 4096).then_some(0.55)),
            Some(threads) => row.rust_only().speed((threads == 32 && self.synced).then_some(8.0)),
        }
    }
}

/// One row of `durable`.
#[derive(Clone, Copy)]
pub struct DurableShape {
    name: &'static str,
    pub value_len: usize,
    /// In each call.
    pub puts: u64,
    /// In each sample, by all threads. They fill our log several times.
    pub calls: u64,
    pub reads_first: bool,
    /// More than one share their commits.
    pub threads: u64,
    target: Target,
}

impl DurableShape {
    pub fn all() -> [DurableShape; 6] {
        let over_best = |ratio| Target { over_best: Some(ratio), ..Target::default() };
        let one = DurableShape {
            name: "1",
            value_len: 400,
            puts: 1,
            calls: 16_000,
            reads_first: false,
            threads: 1,
            target: over_best(1.3),
        };
        let over_lmdb = Target { speed: Some(2.0), ..Target::default() };
        [
            DurableShape { target: Target { tail: true, ..one.target }, ..one },
            DurableShape { name: "update", reads_first: true, ..one },
            DurableShape { name: "20", puts: 20, calls: 5000, target: over_best(1.0), ..one },
            DurableShape { name: "1000", puts: 1000, calls: 250, target: over_lmdb, ..one },
            DurableShape { name: "threads", threads: 32, calls: 96_000, ..one },
            DurableShape { name: "large", value_len: 4096, calls: 12_000, ..one },
        ]
    }

    pub fn id(self) -> String {
        format!("durable/{}", self.name)
    }

    fn row(self) -> Row {
        let row = Row::new(self.id(), Dataset::Durable { value_len: self.value_len }, "put");
        Row { target: self.target, rust_only: self.threads > 1, ..row }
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
    let gets = |name: &str, dataset| {
        [
            Row::new(format!("readrandom/{name}"), dataset, "get").speed(2.0),
            Row::new(format!("readmany/{name}"), dataset, "get").speed(4.0).rust_only(),
        ]
    };
    let mut rows = vec![Row::new("fillseq", Sequential, "put").speed(1.5)];
    rows.extend(gets("decimal", Sequential));
    for id in ["scan/first", "scan/repeated", "scan/backwards", "scan/ranges"] {
        rows.push(Row::new(id, Sequential, "record").speed(1.5));
    }
    rows.push(Row::new("readwhilewriting", Sequential, "get").speed(1.8));
    rows.extend(gets("random", RandomKeys));
    rows.extend(gets("small", Small));
    for shape in [KeyShape::Decimal, KeyShape::Random] {
        rows.push(Row::new(format!("fillrandom/{shape}"), Shuffled(shape), "put").speed(1.3).size(1.0));
    }
    for (value_len, synced) in [(400, false), (400, true), (4096, false), (4096, true)] {
        rows.extend(CommitShape::all(value_len, synced).map(CommitShape::row));
    }
    rows.extend(DurableShape::all().map(DurableShape::row));
    rows.extend(MIXED_WRITE_PERCENTS.map(|percent| Row {
        target: Target { latency: true, ..Target::default() },
        ..Row::new(format!("mixed/{percent}"), Mixed, "call")
    }));
    rows.extend([
        Row::new("beyond-memory/get", BeyondMemory, "get").speed(1.0),
        Row::new("beyond-memory/get-many", BeyondMemory, "get").speed(3.0).rust_only(),
        Row::new("series/write", Series, "point").speed(1.5).size(0.6),
        Row::new("series/query", Series, "point").speed(1.5),
        Row::new("series/delete", Series, "point").speed(3.0),
        Row::new("series/query-again", Series, "point").speed(1.5),
        Row::new("series/compact", Series, "point").speed(1.0).size(0.2),
        Row::new("series/write-again", Series, "point").speed(1.5),
        Row::new("series-plain/write", PlainSeries, "point").speed(1.5).size(0.8),
    ]);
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
        assert_eq!(matching("series"), 6);
        assert_eq!(matching("mixed/1"), 1);
        assert_eq!(matching("batch/32/*/*/synced"), 4);
        assert_eq!(matching("fillseq/more"), 0);
    }
}
