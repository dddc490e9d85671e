//! Work on a whole database: statistics, checking, copying, backups, dumping, loading and importing.

pub mod backup;
mod check;
mod compaction;
mod copy;
mod image;
mod meter;
mod page_set;
mod scrub;
mod sequence;
mod stat;
pub mod transfer;

pub use check::{CheckReport, Problem, check};
pub use compaction::Compactor;
pub use copy::{Progress, copy};
pub use image::Destination;
pub use stat::{FreeGroup, Freelist, TreeStats, freelist, used_bytes};
