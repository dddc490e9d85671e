//! `mdbx-dump`: tables as text, in the format of `mdb_dump`.

mod dump_keys;
mod interrupt;
mod launch;
mod progress;
mod recovery;
mod snapshot_flag;
mod source;
#[allow(dead_code, reason = "this tool reads keys, and prints none")]
mod spelling;
mod stream;
mod table_name;
mod waiting;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use dump_keys::KeyFlags;
use launch::{Failure, launch, say};
use mdbx_store::dump::{DumpOptions, Encoding, escape_name};
use mdbx_store::{ErrorKind, OutputFile, TableName};
use progress::Progress;
use snapshot_flag::SnapshotFlag;
use source::Source;

/// Write tables as text that mdbx-load and mdb_load read
///
/// PATH may be a database of this store or of LMDB. Without -a or -s, only the main table is dumped.
#[derive(Parser)]
#[command(name = "mdbx-dump", after_help = EXAMPLES)]
struct Args {
    /// Dump every named table, after the main table if it has entries of its own
    #[arg(short, long, conflicts_with = "table")]
    all: bool,
    /// Dump this table
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    /// Only list the names of the tables
    #[arg(short, long, conflicts_with_all = ["table", "rescue"])]
    list: bool,
    #[command(flatten)]
    keys: KeyFlags,
    /// Write printable bytes as they are, not in hexadecimal
    #[arg(short, long)]
    print: bool,
    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Dump all that is readable of a damaged database, and list what is not (then exit with 1)
    #[arg(short, long)]
    rescue: bool,
    /// Accepted as in LMDB; a single-file database is recognised without it
    #[arg(short = 'n', long)]
    single_file: bool,
    #[command(flatten)]
    snapshot: SnapshotFlag,
    /// Nobody is changing the database: make no lock file, and need none
    #[arg(long)]
    unlocked: bool,
    /// The database
    path: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  mdbx-dump -a app.db >app.dump          Dump everything
  mdbx-dump -p -s users app.db | less    Look at one table
  mdbx-dump -p -s users -k ada app.db    Look at one key
  mdbx-dump -ar broken.db >saved.dump    Save what is left of a damaged file
  mdbx-dump -a app.db | mdb_load lmdb    Go back to LMDB";

const STANDARD_OUTPUT: &str = "standard output";

fn main() -> ExitCode {
    launch(1, run)
}

fn run(args: Args) -> Result<ExitCode, Failure> {
    let source =
        Source::open(&args.path, args.rescue, args.unlocked, &args.snapshot).map_err(|error| match error
            .kind()
        {
            ErrorKind::NotADatabase | ErrorKind::Damaged { .. } if args.rescue => {
                Failure::Message(format!("{error}; `mdbx-admin salvage` needs no meta page"))
            }
            _ => error.into(),
        })?;
    interrupt::clean_up_on_signal()?;
    let mut out = Output::new(&args)?;
    let (tables, is_whole) =
        if args.list { (list(&args, &source, &mut out)?, true) } else { dump(&args, &source, &mut out)? };
    if tables == 0 && is_whole {
        return Err(Failure::Message(format!("{} does not contain multiple databases", args.path.display())));
    }
    out.finish(is_whole)?;
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table_names(args: &Args, source: &Source) -> mdbx_store::Result<Vec<TableName>> {
    match source {
        Source::Store(env) => args.snapshot.read(env)?.table_names(),
        Source::Lmdb(file) => Ok(file.tables()?.into_iter().map(|(name, _)| name).collect()),
    }
}

fn list(args: &Args, source: &Source, out: &mut Output<'_>) -> Result<u64, Failure> {
    let names = table_names(args, source)?;
    let (blame, mut out) = (out.name(), BufWriter::new(out));
    let written = names
        .iter()
        .try_for_each(|name| out.write_all(&[&escape_name(name.as_bytes()), &b"\n"[..]].concat()));
    written.and_then(|()| out.flush()).map_err(|error| Failure::at(blame, error))?;
    Ok(names.len() as u64)
}

/// Gives the number of tables, and whether all of them could be read.
fn dump(args: &Args, source: &Source, out: &mut Output<'_>) -> Result<(u64, bool), Failure> {
    let mut options = DumpOptions::new().rescue(args.rescue);
    // A bar would garble a dump that goes to the same terminal.
    if args.file.is_some() || !io::stdout().is_terminal() {
        let bar = Progress::new();
        options = options.progress(move |progress| bar.show(progress.done(), progress.total()));
    }
    options = options.encoding(if args.print { Encoding::Printable } else { Encoding::Hex });
    let table = args
        .table
        .as_ref()
        .map(|name| table_name::resolve(name.as_encoded_bytes(), || table_names(args, source)));
    options = match &table {
        Some(name) => options.table(name),
        None if args.all => options.all_tables(),
        None => options,
    };
    let report = match source {
        Source::Store(env) => {
            let txn = args.snapshot.read(env)?;
            txn.dump(&mut *out, args.keys.limit_typed(options, &txn, table.as_deref(), args.all)?)
        }
        Source::Lmdb(file) => file.dump(&mut *out, args.keys.limit(options)?),
    };
    let report = report.map_err(|error| Failure::at(out.name(), error))?;
    report.warnings().iter().for_each(|warning| say(format_args!("warning: {warning}")));
    report.lost().iter().for_each(|lost| say(format_args!("not dumped: {lost}")));
    if !report.lost().is_empty() {
        say(format_args!(
            "{}: the dump is incomplete; entries saved: {}; `mdbx-admin salvage` may find more",
            args.path.display(),
            report.entries()
        ));
    }
    Ok((report.tables(), report.lost().is_empty()))
}

struct Output<'a> {
    path: Option<&'a Path>,
    sink: Sink,
}

enum Sink {
    /// Standard output, a device or a pipe.
    Stream(File),
    /// It replaces an older dump only once it is whole.
    File(Box<OutputFile>),
}

impl<'a> Output<'a> {
    fn new(args: &'a Args) -> Result<Output<'a>, Failure> {
        let path = args.file.as_deref().filter(|path| *path != Path::new("-"));
        let is_same = |a: &Path, b: &Path| a.is_file() && same_file::is_same_file(a, b).unwrap_or(false);
        let mut lock = args.path.clone().into_os_string();
        lock.push("-lock");
        let own = [
            args.path.clone(),
            lock.into(),
            args.path.join("data.mdb"),
            args.path.join("lock.mdb"),
            args.path.with_file_name("lock.mdb"),
        ];
        if let Some(path) = path.filter(|path| path.is_file() && own.iter().any(|own| is_same(own, path))) {
            return Err(Failure::Message(format!(
                "{}: the output would overwrite the database",
                path.display()
            )));
        }
        let source = if args.path.is_dir() { args.path.join("data.mdb") } else { args.path.clone() };
        let sink = match path {
            None => stream::as_file(io::stdout()).map(Sink::Stream),
            Some(path) if is_stream(path) => open_stream(path).map(Sink::Stream),
            Some(path) => OutputFile::create(path, &source).map(Box::new).map(Sink::File),
        };
        Ok(Output {
            path,
            sink: sink.map_err(|error| Failure::at(path.unwrap_or(STANDARD_OUTPUT.as_ref()), error))?,
        })
    }

    fn name(&self) -> &'a Path {
        self.path.unwrap_or(STANDARD_OUTPUT.as_ref())
    }

    fn finish(self, is_whole: bool) -> Result<(), Failure> {
        let name = self.name();
        let Sink::File(file) = self.sink else { return Ok(()) };
        if !is_whole && file.overwrites_data() {
            let refusal =
                "an incomplete dump does not replace a file, so nothing was written; give a new name";
            return Err(Failure::Message(format!("{}: {refusal}", name.display())));
        }
        file.finish().map_err(|error| Failure::at(name, error))
    }
}

/// Whether `path` leads to a device, a pipe or a descriptor that is already open, none of which may be replaced.
fn is_stream(path: &Path) -> bool {
    let names_descriptor = |path: PathBuf| {
        let dir = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        dir.is_some_and(|dir| dir.starts_with("/dev/fd") || dir.starts_with("/proc"))
    };
    path.exists() && !path.is_file() || OutputFile::links_from(path).any(names_descriptor)
}

/// Opens a stream. A file that standard output or standard error goes to is written through that descriptor, so that
/// what the shell writes next follows the dump.
fn open_stream(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).open(path)?;
    let identify = |file: &File| file.try_clone().and_then(same_file::Handle::from_file).ok();
    let mut standard = [stream::as_file(io::stdout()), stream::as_file(io::stderr())].into_iter().flatten();
    let target = identify(&file);
    Ok(standard.find(|stream| target.is_some() && identify(stream) == target).unwrap_or(file))
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.sink {
            Sink::Stream(stream) => stream.write(bytes),
            Sink::File(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
