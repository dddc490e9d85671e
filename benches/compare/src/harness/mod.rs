//! Runs each engine in a process of its own, and lets one of them work at a time.
//!
//! A worker runs its dataset's rows as straight-line code and asks for a turn before each timed slice.
//! The conductor grants turns in rotation among the workers that are at the earliest row.

mod conductor;
pub mod files;
mod memory_cap;
mod meter;
mod plan;
mod protocol;
mod session;

pub use conductor::{conduct, this_program};
pub use memory_cap::MemoryCap;
pub use meter::{Meter, Stopwatch};
pub use plan::Plan;
pub use protocol::Job;
pub use session::{Limit, Session};
