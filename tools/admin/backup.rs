//! `mdbx-admin backup`: adds a backup to a directory, or writes one to a pipe.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use mdbx_store::Options;
use mdbx_store::backup::BackupOptions;

use super::backups::{is_pipe, summary};
use super::compact::parse_duration;
use crate::interrupt::clean_up_on_signal;
use crate::launch::{Failure, say};
use crate::progress::Progress;

/// Back up what has changed since the last backup
///
/// The first backup in DIR is full. Each later one is a new file with only the pages that the one before lacks.
/// Writers carry on meanwhile, and nothing stays pinned between backups.
#[derive(clap::Args)]
pub struct Args {
    /// Make a backup that needs no earlier one; with --every, only the first
    #[arg(long)]
    full: bool,
    /// Keep making backups, this far apart: seconds, or a time such as 15min
    #[arg(long, value_name = "SECONDS", value_parser = parse_period)]
    every: Option<Duration>,
    /// With "-" for DIR: keep the index here, so that the next backup can be an increment
    #[arg(long, value_name = "INDEX")]
    index: Option<PathBuf>,
    /// The database
    path: PathBuf,
    /// The directory of backups, created if need be, or "-" for standard output
    dir: PathBuf,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text).ok().filter(|period| !period.is_zero());
    period.ok_or_else(|| "give a number of seconds above 0, or a time such as 15min".into())
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    if args.index.is_some() && !is_pipe(&args.dir) {
        return Err(Failure::Message(
            "--index is for a backup to \"-\"; a directory of backups has its own".into(),
        ));
    }
    if is_pipe(&args.dir) && io::stdout().is_terminal() {
        return Err(Failure::Message(
            "a backup is not for a terminal; give DIR, or redirect the output".into(),
        ));
    }
    clean_up_on_signal()?;
    let mut begun = Instant::now();
    back_up(&args, args.full)?;
    while let Some(period) = args.every {
        std::thread::sleep(period.saturating_sub(begun.elapsed()));
        begun = Instant::now();
        match back_up(&args, false) {
            // The next may succeed. But nothing can follow half a backup in a stream.
            Err(Failure::Message(message)) if !is_pipe(&args.dir) => say(message),
            result => result?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The database is open only meanwhile, so it can be compacted or replaced in between.
fn back_up(args: &Args, full: bool) -> Result<(), Failure> {
    let (txn, bar) = (
        crate::recovery::open_and_warn(&Options::new().read_only(true), &args.path)?.read()?,
        Progress::new(),
    );
    let options =
        BackupOptions::new().full(full).progress(move |progress| bar.show(progress.done(), progress.total()));
    let backup = if is_pipe(&args.dir) {
        let out = Synced(crate::stream::as_file(io::stdout())?);
        let written = txn.backup_to_writer(out, args.index.as_deref(), options);
        written.map_err(|error| Failure::at(Path::new("standard output"), error))?
    } else {
        txn.backup_to(&args.dir, options).map_err(|error| Failure::at(&args.dir, error))?
    };
    drop(txn);
    backup.broken_chain().inspect(|why| say(format_args!("warning: {why}; so this backup is a full one")));
    if !is_pipe(&args.dir) {
        writeln!(io::stdout(), "{}", summary(&backup))?;
    }
    Ok(())
}

/// Standard output, which is synced if it is a file, before the index says that the backup exists.
struct Synced(File);

impl Write for Synced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        /// How Windows says that a pipe or a device is no file: an invalid function, handle or parameter.
        const NO_FILE: [i32; 3] = [1, 6, 87];
        let synced =
            self.0.metadata().and_then(|facts| if facts.is_file() { self.0.sync_data() } else { Ok(()) });
        match synced.as_ref().err().and_then(io::Error::raw_os_error) {
            Some(code) if cfg!(windows) && NO_FILE.contains(&code) => Ok(()),
            _ => synced,
        }
    }
}
