//! Measures mdbx-store beside other embedded stores. `docs/performance.md` describes the method.
//!
//! `catalog` lists the rows and their targets, `workloads` runs them on the adapters in `engines`,
//! `harness` gives each engine a process and makes them take turns, and `report` shows the results.
//! `sweep` is a command of its own, which times everything else beside LMDB alone. So is `snapshots`.

mod catalog;
mod cli;
mod engines;
mod harness;
mod records;
mod report;
mod snapshots;
mod sweep;
mod target;
mod workloads;

fn main() -> std::process::ExitCode {
    cli::run()
}
