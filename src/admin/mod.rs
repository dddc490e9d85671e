//! Reading or writing a whole database at once. `api` makes the first three public:
//!
//! - [`check`](mod@check) verifies a snapshot, [`stat`] measures it, and [`snapshot_copy`] copies it.
//! - [`image`] writes a new data file from front to back, for a copy, an import or a salvage.
//! - [`meter`], [`order_check`] and [`page_set`] are helpers, which the folders after `api` share.

mod check;
mod check_snapshots;
pub mod image;
pub mod meter;
pub mod order_check;
pub mod page_set;
mod snapshot_copy;
mod stat;

pub use check::{CheckReport, Problem, check};
pub use image::Destination;
pub use meter::Progress;
pub use snapshot_copy::copy;
pub use stat::{FreeGroup, Freelist, TreeStats, freelist, pages_held_alone, used_bytes};
