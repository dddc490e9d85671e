//! `mdbx-admin salvage`: saves what a scan finds in a file whose roots are gone.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::interrupt::clean_up_on_signal;
use crate::launch::{Failure, say};
use crate::progress::Progress;

/// The exit status if NEW was written, but anything of the last commit is lost or may be.
const LOSS: u8 = 2;

/// Make a new database of all that is left in a damaged one
///
/// It scans every page, and needs no meta page or root. It exits with 0 if NEW holds exactly the last commit, and with 2
/// if anything of that is lost. Older versions of entries, and what was deleted, may then fill in, so try a backup
/// and mdbx-dump --rescue first. Entries whose table is not known go to tables named salvaged-N, and those that no
/// checksum verifies to unverified-N. PATH is only read.
#[derive(clap::Args)]
pub struct Args {
    /// Make NEW a data file, not a directory
    #[arg(short = 'n', long)]
    single_file: bool,
    /// The damaged database
    path: PathBuf,
    /// The database to create
    new: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    clean_up_on_signal()?;
    let (options, bar) = (mdbx_store::Options::new().single_file(args.single_file), Progress::new());
    let report = options
        .salvage(&args.path, &args.new, move |progress| bar.show(progress.done(), progress.total()))?;
    report.lost().iter().for_each(say);
    report.warnings().iter().for_each(|warning| say(format_args!("warning: {warning}")));
    writeln!(io::stdout(), "salvaged {} entries in {} tables", report.entries(), report.tables())?;
    Ok(if report.lost().is_empty() { ExitCode::SUCCESS } else { LOSS.into() })
}
