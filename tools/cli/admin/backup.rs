//! `mdbx-admin backup`: adds a backup to a directory, or writes one to a command or a pipe.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use mdbx_store::backup::{Backup, BackupOptions};
use mdbx_store::{Env, ErrorKind, Options};

use super::backups::{is_pipe, summary};
use super::times::parse_duration;
use crate::interrupt::clean_up_on_signal;
use crate::launch::{Failure, say};
use crate::progress::Progress;
use crate::recovery::open_and_warn;
use crate::snapshot_flag::SnapshotFlag;

/// How often to take a new snapshot when another run has backed up a newer one first.
const RETRIES: usize = 8;

/// Back up what has changed since the last backup
///
/// The first backup in DIR is full. Each later one is a new file with only the pages that the one before lacks.
/// Writers carry on meanwhile, and no reader stays open between backups. A directory takes the backups of one database.
#[derive(clap::Args)]
pub struct Args {
    /// Make a backup that needs no earlier one; with --every, only the first
    #[arg(long)]
    full: bool,
    /// Keep making backups, this far apart: seconds, or a period such as 15min
    #[arg(long, value_name = "SECONDS", value_parser = parse_period)]
    every: Option<Duration>,
    /// With --exec: keep the index here, so that the next backup can be an increment
    #[arg(long, value_name = "INDEX")]
    index: Option<PathBuf>,
    /// In place of DIR, and last: a command that stores the backup from its standard input, under $MDBX_BACKUP_NUMBER
    #[arg(long, value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true, conflicts_with = "dir")]
    exec: Vec<OsString>,
    #[command(flatten)]
    snapshot: SnapshotFlag,
    /// The database
    path: PathBuf,
    /// The directory of backups, created if need be, or "-" for a full backup to standard output
    #[arg(required_unless_present = "exec")]
    dir: Option<PathBuf>,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|period| !period.is_zero())
        .ok_or_else(|| "give a period above 0".into())
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let is_piped = args.dir.as_deref().is_some_and(is_pipe);
    let refusal = match (&args.index, &args.dir) {
        (Some(_), Some(_)) if is_piped => Some(
            "a pipe cannot tell whether a backup was stored; in place of \"-\", give --exec and the command that stores it",
        ),
        (Some(_), Some(_)) => Some("--index is for --exec; a directory of backups has its own"),
        _ if is_piped && io::stdout().is_terminal() => {
            Some("a backup is not for a terminal; give DIR, or redirect the output")
        }
        _ => None,
    };
    if let Some(refusal) = refusal {
        return Err(Failure::Message(refusal.into()));
    }
    clean_up_on_signal()?;
    let mut begun = Instant::now();
    back_up(&args, args.full)?;
    while let Some(period) = args.every {
        std::thread::sleep(period.saturating_sub(begun.elapsed()));
        begun = Instant::now();
        match back_up(&args, false) {
            // The next may succeed. But nothing can follow half a backup in a stream.
            Err(Failure::Message(message)) if !is_piped => say(message),
            result => result?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The database is open only meanwhile, so it can be compacted or replaced in between.
fn back_up(args: &Args, full: bool) -> Result<(), Failure> {
    let env = open_and_warn(&Options::new().read_only(true), &args.path)?;
    let mut made = back_up_snapshot(&env, args, full);
    for _ in 0..RETRIES {
        if made.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Busy(_))) {
            made = back_up_snapshot(&env, args, full);
        }
    }
    drop(env);
    let name = match args.dir.as_deref() {
        Some(dir) if is_pipe(dir) => Path::new("standard output"),
        dir => dir.unwrap_or(Path::new("--exec")),
    };
    let backup = made.map_err(|error| Failure::at(name, error))?;
    backup.broken_chain().inspect(|why| say(format_args!("warning: {why}; so this backup is a full one")));
    if backup.is_clock_behind() {
        say("warning: this backup has an earlier time than the one before, so the clock is or was wrong");
    }
    // Otherwise standard output may be carrying the backup.
    if backup.path().is_some() {
        writeln!(io::stdout(), "{}", summary(&backup))?;
    }
    Ok(())
}

fn back_up_snapshot(env: &Env, args: &Args, full: bool) -> mdbx_store::Result<Backup> {
    let (txn, bar) = (args.snapshot.read(env)?, Progress::new());
    let options =
        BackupOptions::new().full(full).progress(move |progress| bar.show(progress.done(), progress.total()));
    let made = match args.dir.as_deref() {
        Some(dir) if is_pipe(dir) => {
            txn.backup_to_writer(Synced(crate::stream::as_file(io::stdout())?), None, options)
        }
        Some(dir) => txn.backup_to(dir, options),
        None => {
            let mut command = Command::new(&args.exec[0]);
            command.args(&args.exec[1..]);
            txn.backup_to_command(command, args.index.as_deref(), options)
        }
    };
    made.inspect(|_| args.snapshot.tell_of_left_out(env, &txn, &args.path, "backup"))
}

/// Standard output, which is synced if it is a file.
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
