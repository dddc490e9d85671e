//! The results, their comparison with the targets, and the ways to show them.

mod chart;
mod results;
mod tables;
mod units;
mod verdict;

pub use chart::chart;
pub use results::{Measurement, Results, Run, Written};
pub use tables::{details, markdown, summary};
pub use units::{bytes, time};
