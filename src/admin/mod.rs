//! Work on a whole database: statistics, checking, copying, dumping, loading and importing.

mod check;
mod copy;
pub mod image;
pub mod meter;
pub mod page_set;
pub mod sequence;
mod stat;

pub use check::{CheckReport, Problem, check};
pub use copy::{Progress, copy};
pub use image::Destination;
pub use stat::{FreeGroup, Freelist, TreeStats, freelist, used_bytes};
