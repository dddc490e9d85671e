//! Work on a whole database: statistics, checking, copying, backups, dumping, loading and importing.

pub mod backup;
mod check;
mod compaction;
mod copy;
pub mod image;
pub mod meter;
mod page_set;
mod scrub;
pub mod sequence;
mod stat;

pub use check::{CheckReport, Problem, check};
pub use compaction::Compactor;
pub use copy::{Progress, copy};
pub use image::Destination;
pub use stat::{FreeGroup, Freelist, TreeStats, freelist, used_bytes};
