//! `mdbx-copy`: a hot copy of a database, or an import of one of LMDB's.

mod fill;
mod interrupt;
mod launch;
mod progress;
mod recovery;
mod snapshot_flag;
mod source;
mod stream;
mod table_name;
mod waiting;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use launch::{Failure, launch, say};
use mdbx_store::{CopyOptions, LmdbFile, Options};
use progress::Progress;
use snapshot_flag::SnapshotFlag;
use source::Source;

/// Copy a database while it is in use, or import one of LMDB's
///
/// The copy appears only when it is complete and synced, and never replaces a database. If SRC is LMDB's, it is
/// converted and packed, and is not changed.
#[derive(Parser)]
#[command(name = "mdbx-copy", after_help = EXAMPLES)]
struct Args {
    /// Repack every page full, and leave out the free ones
    #[arg(short, long)]
    compact: bool,
    /// Compact, and pack leaves only this full, from 50 to 100; 90 suits tables that take random inserts
    #[arg(long, value_name = "PERCENT", value_parser = fill::parse)]
    fill: Option<u8>,
    /// Make DST a data file, not a directory (SRC is recognised either way)
    #[arg(short = 'n', long)]
    single_file: bool,
    #[command(flatten)]
    snapshot: SnapshotFlag,
    /// Nobody is changing the database: make no lock file, and need none
    #[arg(long, conflicts_with = "in_place")]
    unlocked: bool,
    /// Replace SRC with its compacted copy; nobody may have it open, and it may have no named snapshots
    #[arg(long, conflicts_with_all = ["destination", "snapshot"])]
    in_place: bool,
    /// In an import, record that TABLE's keys are in a custom order, named ORDER or else `lmdb`; an empty TABLE is
    /// the main one
    #[arg(long, value_name = "TABLE[=ORDER]", conflicts_with = "in_place")]
    key_order: Vec<OsString>,
    /// The same for TABLE's duplicates
    #[arg(long, value_name = "TABLE[=ORDER]", conflicts_with = "in_place")]
    value_order: Vec<OsString>,
    /// The database to copy
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// Where to put the copy, created if need be [default: standard output]
    #[arg(value_name = "DST")]
    destination: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  mdbx-copy app.db backup.db           Back up a live database
  mdbx-copy -c app.db small.db         Make a compacted copy
  mdbx-copy --in-place app.db          Give its free space back
  mdbx-copy -c app.db | zstd >app.zst  Stream the data file
  mdbx-copy old-lmdb app.db            Import from LMDB";

fn main() -> ExitCode {
    launch(1, copy)
}

fn copy(args: Args) -> Result<ExitCode, Failure> {
    interrupt::clean_up_on_signal()?;
    let bar = Progress::new();
    let mut options = CopyOptions::new()
        .compact(args.compact)
        .single_file(args.single_file)
        .progress(move |progress| bar.show(progress.done(), progress.total()));
    if let Some(percent) = args.fill {
        options = options.fill(percent);
    }
    if args.in_place {
        recovery::warn_before_writing(&args.source);
        Options::new().compact_with(&args.source, options)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut source = Source::open(&args.source, false, args.unlocked, &args.snapshot)?;
    name_orders(&mut source, &args.key_order, LmdbFile::name_key_order)?;
    name_orders(&mut source, &args.value_order, LmdbFile::name_value_order)?;
    let destination = args.destination.as_deref().filter(|path| *path != Path::new("-"));
    let report = match (&source, destination) {
        (Source::Store(env), _) => {
            let txn = args.snapshot.read(env)?;
            let copied = match destination {
                Some(path) => txn.copy_to(path, options),
                None => txn.copy_to_writer(standard_output()?, options),
            };
            copied
                .inspect(|()| args.snapshot.tell_of_left_out(env, &txn, &args.source, "copy"))
                .map(|()| None)
        }
        (Source::Lmdb(file), Some(path)) => file.import_to(path, options).map(Some),
        (Source::Lmdb(file), None) => file.import_to_writer(standard_output()?, options).map(Some),
    };
    let report =
        report.map_err(|error| Failure::at(destination.unwrap_or("standard output".as_ref()), error))?;
    report
        .iter()
        .flat_map(|report| report.warnings())
        .for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(ExitCode::SUCCESS)
}

/// Calls `name` with each `TABLE[=ORDER]`. It is cut at the last `=`.
fn name_orders(
    source: &mut Source,
    arguments: &[OsString],
    name: fn(&mut LmdbFile, Option<&[u8]>, &str) -> mdbx_store::Result<()>,
) -> Result<(), Failure> {
    for argument in arguments.iter().map(|argument| argument.as_encoded_bytes()) {
        let Source::Lmdb(file) = source else {
            return Err(Failure::Message("orders are named only in an import, and SRC is not LMDB's".into()));
        };
        let (table, order) = match argument.iter().rposition(|&byte| byte == b'=') {
            Some(at) => (&argument[..at], str::from_utf8(&argument[at + 1..])),
            None => (argument, Ok("lmdb")),
        };
        let order = order.map_err(|_| Failure::Message("the name of an order must be UTF-8".into()))?;
        let table =
            table_name::resolve(table, || Ok(file.tables()?.into_iter().map(|(name, _)| name).collect()));
        name(file, Some(&table[..]).filter(|table| !table.is_empty()), order)?;
    }
    Ok(())
}

/// Standard output without its line buffering.
fn standard_output() -> Result<File, Failure> {
    if io::stdout().is_terminal() {
        return Err(Failure::Message(
            "a database is not for a terminal; give DST, or redirect the output".into(),
        ));
    }
    Ok(stream::as_file(io::stdout())?)
}
