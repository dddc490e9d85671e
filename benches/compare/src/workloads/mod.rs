//! The workloads, written once for all engines. `docs/performance.md` describes them.

mod beyond_memory;
mod churn;
mod commit;
mod compaction;
mod crowd;
mod dispatch;
mod durable;
mod fill;
mod model;
mod open;
mod phases;
mod processes;
mod read;
mod read_while_writing;
mod series;
mod unsorted;

pub use beyond_memory::memory_for;
pub use dispatch::work;
pub use processes::write;
