//! Timing the operations that were chosen.

use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const UNTIMED: &str = "untimed";

fn name_thread(name: &str) {
    let _ = std::fs::write("/proc/thread-self/comm", name);
}

/// Times the chosen operations of one store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clock {
    chosen: Vec<String>,
    /// The name that the thread has while it is timed, by which a profiler can pick those samples.
    label: String,
    /// Each operation's nanoseconds for one unit of work.
    pub times: Vec<(String, f64)>,
}

impl Clock {
    pub fn new(chosen: Vec<String>, label: String) -> Clock {
        Clock { chosen, label, times: Vec::new() }
    }

    pub fn wants(&self, operation: &str) -> bool {
        self.chosen.iter().any(|chosen| chosen == operation)
    }

    /// Always runs `work`, and records its time if the operation was chosen.
    pub fn time<T>(&mut self, operation: &str, units: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        name_thread(if self.wants(operation) { &self.label } else { UNTIMED });
        let started = Instant::now();
        let outcome = work().with_context(|| operation.to_owned())?;
        if self.wants(operation) {
            self.times
                .push((operation.to_owned(), started.elapsed().as_nanos() as f64 / units.max(1) as f64));
        }
        name_thread(UNTIMED);
        Ok(outcome)
    }
}
