//! `mdbx-admin list`: the backups of a directory.

use std::path::PathBuf;
use std::process::ExitCode;

use mdbx_store::backup;

use super::backups::report;
use crate::launch::Failure;

/// List the backups in a directory
///
/// It reads only the two ends of each file. It names each backup that is missing or cut short, or that needs such a
/// one, and then exits with 1.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The directory of backups, or of a pipe's index
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    report(&backup::list(&args.dir)?, args.json)
}
