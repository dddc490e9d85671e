//! `mdbx-admin prune`: removes old backups.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use mdbx_store::backup::{self, Retention};

use super::times::parse_time;
use crate::interrupt::clean_up_on_signal;
use crate::launch::{Failure, say};
use crate::progress::Progress;

/// Remove old backups, and keep what the later ones need
///
/// The backups that stay are verified first, and only those that can be restored count as kept. If any cannot, it is
/// named, and the exit status is 1. If the oldest to stay is an increment, it is merged with those before it into a full
/// one. With both options, a backup stays if either keeps it.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub struct Args {
    /// Keep this many of the newest backups
    #[arg(long, value_name = "COUNT", group = "rule")]
    keep: Option<NonZeroUsize>,
    /// Keep all that a restore --at this time or later needs: 2031-05-17 (UTC unless it has an offset), or "30d ago"
    #[arg(long, value_name = "TIME", group = "rule", value_parser = parse_time)]
    before: Option<SystemTime>,
    /// The directory of backups, or of a pipe's index
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    clean_up_on_signal()?;
    let retention = args.keep.into_iter().fold(Retention::new(), Retention::newest);
    let (retention, bar) = (args.before.into_iter().fold(retention, Retention::since), Progress::new());
    let pruned =
        backup::retain(&args.dir, retention, move |progress| bar.show(progress.done(), progress.total()))?;
    writeln!(io::stdout(), "backups removed: {}", pruned.removed())?;
    if pruned.is_space_held() {
        say("a restore or a verify is still reading them, so the next backup or prune will free their space");
    }
    pruned.problems().iter().for_each(say);
    Ok(if pruned.problems().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
