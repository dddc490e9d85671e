//! The results, their comparison with the targets, and the ways to show them.

mod chart;
mod headline;
mod page;
mod peers;
mod publish;
mod results;
mod tables;
mod units;
mod verdict;

pub use publish::{markdown, publish};
pub use results::{Measurement, Results, Run, Written};
pub use tables::{details, summary};
pub use units::{bytes, time};
