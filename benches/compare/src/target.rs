//! What is asked of mdbx-store in one row. Only the benchmark's own output shows it.

use std::fmt;

/// Against the best of LMDB and libmdbx in the matching mode, unless a field says otherwise.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// At least this many times as fast.
    pub speed: Option<f64>,
    /// At least this many times as fast as the fastest of all peers.
    pub over_best: Option<f64>,
    /// At most this fraction of the size.
    pub size: Option<f64>,
    /// No worse at any of the three percentiles.
    pub latency: bool,
    /// No worse at p99.9.
    pub tail: bool,
    /// The writer beside the readers is no slower.
    pub writer: bool,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.speed.map(|speed| format!("{speed}x")),
            self.over_best.map(|speed| format!("{speed}x the best peer")),
            self.size.map(|size| format!("size {size}")),
            self.latency.then(|| "latency no worse".to_owned()),
            self.tail.then(|| "p99.9 no worse".to_owned()),
            self.writer.then(|| "writer no slower".to_owned()),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
