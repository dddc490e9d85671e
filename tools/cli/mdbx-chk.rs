//! `mdbx-chk`: verifies a whole database.

mod launch;
mod snapshot_flag;
mod table_name;
mod waiting;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use indicatif::ProgressBar;
use launch::{Failure, launch};
use mdbx_store::{CheckReport, ErrorKind, Options, Result};
use snapshot_flag::SnapshotFlag;

const DAMAGED: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

/// Verify every checksum, order, count, page owner and WAL record of a database
///
/// It changes nothing, and the database may be in use. Each problem is listed by table and page. The exit
/// status is 0 if the database is clean, 1 if it is damaged, and 2 if it could not be checked.
#[derive(Parser)]
#[command(name = "mdbx-chk", after_help = EXAMPLES)]
struct Args {
    /// Print only the problems
    #[arg(short, long)]
    quiet: bool,
    /// Accepted as in the other tools; a single-file database is recognised without it
    #[arg(short = 'n', long)]
    single_file: bool,
    #[command(flatten)]
    snapshot: SnapshotFlag,
    /// Nobody is changing the database: make no lock file, and need none
    #[arg(long)]
    unlocked: bool,
    /// The database
    path: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  mdbx-chk app.db                         Check it, and print a summary
  mdbx-chk -q backup.db && rm -r old.db   Go on only if it is clean";

/// Lines for the user. Only the problems make the database count as damaged.
#[derive(Default)]
struct Findings {
    notes: Vec<String>,
    problems: Vec<String>,
}

fn main() -> ExitCode {
    launch(COULD_NOT_RUN, run)
}

fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut findings = Findings::default();
    let report = match check(&args, &mut findings) {
        Ok(report) => Some(report),
        Err(error) if matches!(error.kind(), ErrorKind::Damaged { .. }) => {
            findings.problems.push(format!("file: {}", error.kind()));
            None
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotADatabase) => {
            return Err(Failure::Message(format!("{error}; if it was one, try `mdbx-admin salvage`")));
        }
        Err(error) => return Err(error.into()),
    };
    let Findings { notes, mut problems } = findings;
    problems.dedup();
    let mut out = BufWriter::new(io::stdout().lock());
    problems.iter().try_for_each(|problem| writeln!(out, "{problem}"))?;
    if !args.quiet {
        notes.iter().try_for_each(|note| writeln!(out, "note: {note}"))?;
        match report {
            Some(report) if problems.is_empty() => writeln!(
                out,
                "clean: {} named tables, {} entries, {} pages used, {} free",
                report.tables(),
                report.entries(),
                report.used_pages(),
                report.free_pages()
            )?,
            _ => writeln!(
                out,
                "damaged: {} problems; `mdbx-dump -a --rescue` saves what is readable",
                problems.len()
            )?,
        }
    }
    out.flush()?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { DAMAGED.into() })
}

fn check(args: &Args, findings: &mut Findings) -> Result<CheckReport> {
    let env = match waiting::telling(Options::new(), &args.path)
        .read_only(true)
        .unlocked(args.unlocked)
        .open(&args.path)
    {
        Err(error) if matches!(error.kind(), ErrorKind::Damaged { .. }) => {
            findings.problems.push(format!("file: {}", error.kind()));
            Options::new().rescue(true).unlocked(args.unlocked).open(&args.path)?
        }
        result => result?,
    };
    if let Some(recovery) = env.recovery() {
        let commit = recovery.commit_id();
        findings.notes.push(match recovery.rolled_back_from() {
            Some(lost) => {
                format!("it was not closed cleanly; commit {lost} is not whole, so it opens at {commit}")
            }
            None => format!("it was not closed cleanly, and opens at commit {commit}"),
        });
        if recovery.replayed_commits() > 0 {
            findings
                .notes
                .push(format!("its last {} commits are only in the log", recovery.replayed_commits()));
        }
    }
    // Hidden unless standard error is a terminal.
    let spinner = ProgressBar::new_spinner().with_message("checking");
    spinner.enable_steady_tick(Duration::from_millis(200));
    let report = args.snapshot.read(&env).and_then(|txn| txn.check());
    spinner.finish_and_clear();
    report.inspect(|report| findings.problems.extend(report.problems().iter().map(ToString::to_string)))
}
