//! Work on a whole database: statistics, checking and copying.

mod check;
mod copy;
mod image;
mod page_set;
mod sequence;
mod stat;

pub use check::{CheckReport, Problem, check};
pub use copy::{Progress, copy};
pub use image::Destination;
pub use stat::{FreeGroup, Freelist, TreeStats, freelist, tables, used_bytes};
