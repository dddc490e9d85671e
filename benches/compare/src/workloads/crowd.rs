//! Runs threads side by side for a fixed time.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::harness::{Meter, Stopwatch};

/// One thread's part in a sample.
pub struct Member<'c> {
    pub number: u64,
    /// The thread stops early after so many operations.
    pub quota: u64,
    stop: &'c AtomicBool,
    /// The first start and the last end of counted work.
    span: Option<(Instant, Instant)>,
    operations: u64,
    latencies: Vec<u32>,
}

impl Member<'_> {
    pub fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Repeats `step`, which does `operations` each time, at least once and until the sample ends.
    #[inline]
    pub fn count(&mut self, operations: u64, mut step: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        loop {
            step()?;
            self.operations += operations;
            if self.stopped() || self.operations >= self.quota {
                self.span = Some((start, Instant::now()));
                // The first to finish ends the sample for all.
                self.stop.store(true, Ordering::Relaxed);
                return Ok(());
            }
        }
    }

    /// As [`Member::count`], and keeps the time of every step.
    #[inline]
    pub fn time_each(&mut self, mut step: impl FnMut() -> Result<()>) -> Result<()> {
        let mut latencies = Vec::with_capacity(1 << 18);
        self.count(1, || {
            let start = Instant::now();
            step()?;
            latencies.push(u32::try_from(start.elapsed().as_nanos()).unwrap_or(u32::MAX));
            Ok(())
        })?;
        self.latencies = latencies;
        Ok(())
    }
}

/// Adds one sample to `meter`: the wall time of the threads' counted work, and all of their operations.
pub fn sample(
    meter: &mut Meter,
    threads: u64,
    length: Duration,
    work: impl Fn(&mut Member<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let (stop, ready) = (AtomicBool::new(false), Barrier::new(threads as usize + 1));
    let run = |number| {
        let mut member =
            Member { number, quota: u64::MAX, stop: &stop, span: None, operations: 0, latencies: Vec::new() };
        ready.wait();
        work(&mut member).map(|()| member)
    };
    let members = thread::scope(|scope| {
        let handles = Vec::from_iter((0..threads).map(|number| scope.spawn(move || run(number))));
        ready.wait();
        thread::sleep(length);
        stop.store(true, Ordering::Relaxed);
        let joined =
            handles.into_iter().map(|handle| handle.join().map_err(|_| anyhow!("a thread panicked"))?);
        joined.collect::<Result<Vec<_>>>()
    })?;
    let span = members.iter().filter_map(|member| member.span).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    meter.samples.push(Stopwatch {
        elapsed: span.map_or(Duration::ZERO, |(start, end)| end - start),
        operations: members.iter().map(|member| member.operations).sum(),
    });
    meter.latencies.extend(members.iter().flat_map(|member| &member.latencies));
    Ok(())
}
