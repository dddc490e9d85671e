//! What passes between the conductor and a worker.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::catalog::Dataset;
use crate::engines::Engine;
use crate::report::Measurement;

/// A worker's argument.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub plan: Plan,
    pub engine: Engine,
    pub dataset: Dataset,
    /// An empty directory for this worker alone.
    pub dir: PathBuf,
    /// The control group that caps this worker's memory once it joins.
    pub memory_cap: Option<PathBuf>,
}

/// A line on a worker's standard output.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The worker waits for a line on its standard input, to work on this row of the catalog.
    Waiting(usize),
    Version(String),
    Measured(String, Measurement),
}
