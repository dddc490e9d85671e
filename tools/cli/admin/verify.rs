//! `mdbx-admin verify`: checks backups without restoring them.

use std::path::PathBuf;
use std::process::ExitCode;

use mdbx_store::backup;

use super::backups::{report, stream};
use crate::launch::Failure;
use crate::progress::Progress;

/// Check every byte of every backup, without a restore
///
/// It lists the backups that can be restored. It names each of the others with the cause, and then exits with 1.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The directory of backups; or a file, or "-" for standard input, in which they follow one another
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let bar = Progress::new();
    let show = move |progress: mdbx_store::Progress| bar.show(progress.done(), progress.total());
    let backups = match stream(&args.dir)? {
        None => backup::verify(&args.dir, show)?,
        Some((input, name)) => backup::verify_reader(input, show)
            .map_err(|error| Failure::at(name, error))?
            .into_iter()
            .map(Ok)
            .collect(),
    };
    report(&backups, args.json)
}
