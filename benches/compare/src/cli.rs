//! The command line.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

use crate::harness::{self, Plan};
use crate::report::{self, Results};
use crate::snapshots::Snapshots;
use crate::sweep::Sweep;
use crate::{catalog, workloads};

/// Measures mdbx-store beside LMDB and other embedded stores.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    plan: Plan,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Lists the rows and their targets
    List,
    /// Turns the JSON of one or several runs into Markdown tables and a chart
    Report {
        /// Results of runs at one scale; a later file replaces the rows that it measured again
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Updates performance.md, peers.md and the chart in this folder, and prints nothing
        #[arg(long, value_name = "DIR")]
        docs: Option<PathBuf>,
    },
    /// Times each feature through each interface beside LMDB, and lists the worst ratio first
    Sweep(Sweep),
    /// Times named snapshots and rollbacks, and measures their space, beside redb's savepoints
    Snapshots(Snapshots),
    /// Runs one engine on one dataset, in turns granted on standard input
    #[command(hide = true)]
    Worker { job: String },
    /// Commits to a worker's store, in a row with several processes
    #[command(hide = true)]
    Writer { job: String },
}

pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.command {
        None => harness::conduct(&arguments.plan),
        Some(Command::List) => list(),
        Some(Command::Report { files, docs }) => render(&files, docs),
        Some(Command::Sweep(sweep)) => sweep.run(),
        Some(Command::Snapshots(snapshots)) => snapshots.run(),
        Some(Command::Worker { job }) => workloads::work(&job),
        Some(Command::Writer { job }) => workloads::write(&job),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
            if kind != Some(io::ErrorKind::BrokenPipe) {
                eprintln!("compare: {error:#}");
            }
            ExitCode::FAILURE
        }
    }
}

fn list() -> Result<()> {
    for row in catalog::rows() {
        writeln!(io::stdout(), "{:<26}per {:<8}{}", row.id, row.unit, row.target)?;
    }
    Ok(())
}

fn render(files: &[PathBuf], docs: Option<PathBuf>) -> Result<()> {
    let mut results = Results::default();
    for file in files {
        results.merge(Results::load(file)?).with_context(|| file.display().to_string())?;
    }
    ensure!(!results.rows.is_empty(), "these files hold no measurement");
    match docs {
        Some(docs) => report::publish(&results, &docs),
        None => Ok(write!(io::stdout(), "{}", report::markdown(&results))?),
    }
}
