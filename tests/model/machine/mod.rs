//! Runs a [`Program`](program::Program) on a database and on a model side by side, and panics at the first
//! difference. It needs only the library, so a fuzz target can include this folder with `#[path]`.

mod ballast;
mod changes;
mod cursors;
mod edits;
mod faults;
mod handles;
mod model;
mod named;
mod picks;
pub mod program;
mod queries;
mod split;
mod steps;
mod tables;

pub use steps::{Reach, run};
