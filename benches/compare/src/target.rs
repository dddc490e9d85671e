//! What is asked of mdbx-store in one row. Only the benchmark's own output shows it.

use std::fmt;

/// Against the best of LMDB and libmdbx without a writable map, unless a field says otherwise.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// At least this many times as fast.
    pub speed: Option<f64>,
    /// At least this many times as fast as the fastest peer whose file survives a power loss.
    pub over_best: Option<f64>,
    /// At most this fraction of the size.
    pub size: Option<f64>,
    /// No worse at any of the three percentiles.
    pub latency: bool,
    /// At most this many times as slow at p99.9.
    pub tail: Option<f64>,
    /// The writer beside the readers is no slower.
    pub writer: bool,
}

impl Target {
    pub fn over_lmdb(ratio: f64) -> Target {
        Target { speed: Some(ratio), ..Target::default() }
    }

    pub fn over_best(ratio: f64) -> Target {
        Target { over_best: Some(ratio), ..Target::default() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.speed.map(|speed| format!("{speed}x")),
            self.over_best.map(|speed| format!("{speed}x the best peer")),
            self.size.map(|size| format!("size {size}")),
            self.latency.then(|| "latency no worse".to_owned()),
            self.tail.map(|most| format!("p99.9 within {most}x")),
            self.writer.then(|| "writer no slower".to_owned()),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
