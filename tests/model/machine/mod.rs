//! Runs a [`Program`](program::Program) on a database and on a model side by side, and panics at the first
//! difference. It needs only the library, so a fuzz target can include this folder with `#[path]`.

mod cursors;
mod edits;
mod handles;
mod model;
mod picks;
pub mod program;
mod queries;
mod steps;

pub use steps::run;
