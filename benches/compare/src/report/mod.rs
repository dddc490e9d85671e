//! The results, their comparison with the targets, and the ways to show them.

mod chart;
mod page;
mod results;
mod tables;
mod units;
mod verdict;

pub use chart::chart;
pub use page::{markdown, replace_marked};
pub use results::{Measurement, Results, Run, Written};
pub use tables::{details, summary};
pub use units::{bytes, time};
