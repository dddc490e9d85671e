//! `mdbx-load`: reads the text of `mdb_dump` into a database, in one transaction.

mod interrupt;
mod launch;
mod progress;
mod recovery;
mod stream;
mod table_name;
mod waiting;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use launch::{Failure, launch, say};
use mdbx_store::Options;
use mdbx_store::dump::LoadOptions;
use progress::Progress;

/// Load a dump into a database, all of it or nothing
///
/// It reads what mdbx-dump, mdb_dump, mdbx_dump and Berkeley DB's db_dump write. The database and its tables are
/// created if need be, and what they hold already is kept.
#[derive(Parser)]
#[command(name = "mdbx-load", after_help = EXAMPLES)]
struct Args {
    /// Read this file [default: standard input]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Load into this table, whichever the dump names; the dump must be of one table
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    /// Keep the input's order, as a table with a custom comparator needs
    #[arg(short, long)]
    append: bool,
    /// Sort even a dump of mdb_dump's that is out of order
    #[arg(long, conflicts_with = "append")]
    sort: bool,
    /// Keep the values of keys that exist
    #[arg(short = 'N', long)]
    no_overwrite: bool,
    /// Read bare lines, a key and then its value, with backslash escapes
    #[arg(short = 'T', long)]
    text: bool,
    /// Create PATH as a data file, not a directory (an existing one is recognised either way)
    #[arg(short = 'n', long)]
    single_file: bool,
    /// The least page size of a new database [default: that of the dump, or 4096]
    #[arg(long, value_name = "BYTES")]
    page_size: Option<usize>,
    /// Refuse a longer value, which bounds the memory that a line takes [default: 4294967295]
    #[arg(long, value_name = "BYTES")]
    max_value: Option<usize>,
    /// Keep at most this much of the changes in memory, such as 64MiB [default: a quarter of what may be used]
    #[arg(long, value_name = "SIZE", value_parser = parse_budget)]
    write_budget: Option<usize>,
    /// Accepted as in LMDB; a load is always synced once, at its end
    #[arg(short = 'Q', long)]
    quick: bool,
    /// The database
    path: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  mdbx-load -f app.dump app.db                        Restore a dump
  zcat app.dump.gz | mdbx-load app.db                 The same, from a pipe
  printf 'ada\\n1815\\n' | mdbx-load -T -s born app.db  Add one pair to a table";

fn parse_budget(text: &str) -> Result<usize, String> {
    let bytes =
        parse_size::parse_size(text).map_err(|error| format!("{error}; give a size such as 64MiB"))?;
    Ok(usize::try_from(bytes).unwrap_or(usize::MAX))
}

fn main() -> ExitCode {
    launch(1, load)
}

fn load(args: Args) -> Result<ExitCode, Failure> {
    let signalled = interrupt::clean_up_on_signal()?;
    let path = args.file.as_deref().filter(|path| *path != Path::new("-"));
    let name = path.unwrap_or("standard input".as_ref());
    let mut input = Input::open(path).map_err(|error| Failure::at(name, error))?;

    let mut options = LoadOptions::new().append(args.append).sort(args.sort).plain_text(args.text);
    options = options.overwrite(!args.no_overwrite);
    if let Some(table) = &args.table {
        let existing = || Options::new().read_only(true).open(&args.path)?.read()?.table_names();
        options = options.table(table_name::resolve(table.as_encoded_bytes(), existing));
    }
    if let Some(bytes) = args.max_value {
        options = options.max_value(bytes);
    }
    let mut database = waiting::telling(Options::new(), &args.path).single_file(args.single_file);
    if let Some(path) = path {
        database = database.source_file(path);
    }
    if let Some(bytes) = args.page_size {
        database = database.page_size(bytes);
    }
    if let Some(bytes) = args.write_budget {
        database = database.write_budget(bytes);
    }

    recovery::warn_before_writing(&args.path);
    let loaded = database.load(&args.path, interrupt::Guarded(&mut input, signalled), options);
    let failure = input.failure.take();
    drop(input);
    let report = loaded.map_err(|error| match failure {
        Some(cause) => Failure::at(name, cause),
        None if error.path().is_none() && path.is_some() => Failure::at(name, error),
        None => error.into(),
    })?;
    report.warnings().iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(ExitCode::SUCCESS)
}

/// Shows how much has been read, and keeps its own failure so that the database is not blamed for it.
struct Input {
    file: File,
    done: u64,
    total: u64,
    bar: Progress,
    failure: Option<io::Error>,
}

impl Input {
    fn open(path: Option<&Path>) -> io::Result<Input> {
        let file = match path {
            Some(path) => File::open(path)?,
            None => stream::as_file(io::stdin())?,
        };
        let total =
            file.metadata().ok().filter(|metadata| metadata.is_file()).map_or(0, |metadata| metadata.len());
        Ok(Input { file, done: 0, total, bar: Progress::new(), failure: None })
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => self.failure.insert(error).kind().into(),
        })?;
        self.done += count as u64;
        // Someone who types the input is not interrupted.
        if self.done > 1 << 20 {
            self.bar.show(self.done, self.total);
        }
        Ok(count)
    }
}
