//! `mdbx-admin prune`: removes old backups.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use mdbx_store::backup::{self, Choice};

use super::backups::parse_time;
use crate::interrupt::clean_up_on_signal;
use crate::launch::Failure;
use crate::progress::Progress;

/// Remove old backups, and keep what the later ones need
///
/// If the oldest backup to stay is an increment, it is first merged with those before it into a full one. Only
/// backups that can be restored count as kept. With both options, a backup stays if either keeps it.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub struct Args {
    /// Keep this many of the newest backups
    #[arg(long, value_name = "COUNT", group = "rule")]
    keep: Option<NonZeroUsize>,
    /// Keep all that a restore --at this time or later needs: 2031-05-17T14:30:00Z (always UTC), or "30d ago"
    #[arg(long, value_name = "TIME", group = "rule", value_parser = parse_time)]
    before: Option<SystemTime>,
    /// The directory of backups, or of a pipe's index
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    clean_up_on_signal()?;
    let sound: Vec<_> = backup::list(&args.dir)?.into_iter().flatten().collect();
    let by_count = args.keep.map(|keep| sound.len().checked_sub(keep.get()));
    let by_time = args.before.map(|time| sound.iter().rposition(|backup| backup.time() <= time));
    // A rule that finds nothing old enough keeps all.
    let removed = match by_count.into_iter().chain(by_time).min().flatten() {
        None => 0,
        Some(oldest) => {
            let (oldest, bar) = (Choice::Number(sound[oldest].number()), Progress::new());
            backup::prune(&args.dir, oldest, |progress| bar.show(progress.done(), progress.total()))?
        }
    };
    writeln!(io::stdout(), "backups removed: {removed}")?;
    Ok(ExitCode::SUCCESS)
}
