//! `mdbx-admin restore`: makes a new database from a backup.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use mdbx_store::backup::Choice;

use super::backups::{is_pipe, stream, summary};
use super::times::parse_time;
use crate::interrupt::{Guarded, clean_up_on_signal};
use crate::launch::Failure;
use crate::progress::Progress;

/// Make a new database from a backup, by default the newest
///
/// NEW appears only when it is complete, verified and synced, and never replaces a database.
#[derive(clap::Args)]
pub struct Args {
    /// Take the newest backup of exactly this commit
    #[arg(long, value_name = "N", group = "choice")]
    commit: Option<u64>,
    /// Take the newest backup that is no later than this: 2031-05-17T14:30 (UTC unless it has an offset), or "2h ago"
    #[arg(long, value_name = "TIME", group = "choice", value_parser = parse_time)]
    at: Option<SystemTime>,
    /// Take the backup of this number
    #[arg(long, value_name = "N", group = "choice")]
    number: Option<u64>,
    /// Make NEW a data file, not a directory
    #[arg(short = 'n', long)]
    single_file: bool,
    /// The directory of backups; or a file, or "-" for standard input, in which they follow one another
    dir: PathBuf,
    /// The database to create
    new: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let signalled = clean_up_on_signal()?;
    let choice =
        args.commit.map(Choice::Commit).or(args.at.map(Choice::At)).or(args.number.map(Choice::Number));
    let (choice, options, bar) = (
        choice.unwrap_or_default(),
        mdbx_store::Options::new().single_file(args.single_file),
        Progress::new(),
    );
    let show = move |progress: mdbx_store::Progress| bar.show(progress.done(), progress.total());
    let backup = match stream(&args.dir)? {
        None => options
            .restore(&args.dir, choice, &args.new, show)
            .map_err(|error| Failure::at(&args.dir, error))?,
        Some((input, name)) => (if is_pipe(&args.dir) { options } else { options.source_file(name) })
            .restore_from_reader(Guarded(input, signalled), choice, &args.new, show)
            .map_err(|error| Failure::at(name, error))?,
    };
    writeln!(io::stdout(), "restored {}", summary(&backup))?;
    Ok(ExitCode::SUCCESS)
}
