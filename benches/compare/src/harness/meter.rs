//! Gathers one engine's samples for one row.

use std::fs;
use std::time::{Duration, Instant};

use crate::report::{Measurement, Written};

/// Time and operations, summed over the timed parts of a sample.
#[derive(Clone, Copy, Default)]
pub struct Stopwatch {
    pub elapsed: Duration,
    pub operations: u64,
}

impl Stopwatch {
    #[inline]
    pub fn time<T>(&mut self, operations: u64, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.elapsed += start.elapsed();
        self.operations += operations;
        result
    }
}

pub struct Meter {
    pub samples: Vec<Stopwatch>,
    /// Of single operations, in nanoseconds, from all samples.
    pub latencies: Vec<u32>,
    /// A time box ended the row early.
    pub cut_short: bool,
    written_before: Option<Written>,
}

impl Meter {
    pub fn start() -> Meter {
        Meter { samples: Vec::new(), latencies: Vec::new(), cut_short: false, written_before: written() }
    }

    pub fn finish(mut self) -> Measurement {
        self.samples.retain(|sample| sample.operations > 0);
        let per_operation = |sample: &Stopwatch| sample.elapsed.as_nanos() as f64 / sample.operations as f64;
        let mut measurement = Measurement::of(self.samples.iter().map(per_operation).collect());
        measurement.operations = self.samples.iter().map(|sample| sample.operations).sum();
        measurement.time_boxed = self.cut_short;
        measurement.latency = percentiles(&mut self.latencies);
        measurement.written = self.written_before.zip(written()).map(|(before, after)| Written {
            by_calls: after.by_calls - before.by_calls,
            to_disk: after.to_disk - before.to_disk,
        });
        measurement
    }
}

fn percentiles(latencies: &mut [u32]) -> Option<[f64; 3]> {
    let count = latencies.len();
    let at = |per_mille: usize| {
        f64::from(*latencies.select_nth_unstable((count * per_mille).div_ceil(1000) - 1).1)
    };
    (count > 0).then(|| [500, 990, 999].map(at))
}

/// What this process has written so far, where the kernel counts it.
fn written() -> Option<Written> {
    let counters = fs::read_to_string("/proc/self/io").ok()?;
    let counter = |name| counters.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    Some(Written { by_calls: counter("wchar:")?, to_disk: counter("write_bytes:")? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        assert_eq!(percentiles(&mut Vec::from_iter((1..=2000).rev())), Some([1000.0, 1980.0, 1998.0]));
        assert_eq!(percentiles(&mut [7]), Some([7.0; 3]));
        assert_eq!(percentiles(&mut []), None);
    }
}
