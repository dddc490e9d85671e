//! `mdbx-stat`: the state of a database, as `mdb_stat` prints it, as JSON, or for people.

mod json;
mod launch;
mod recovery;
mod snapshot_flag;
mod source;
mod stat;
mod table_name;
mod waiting;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, Parser};
use launch::{Failure, launch};
use snapshot_flag::SnapshotFlag;
use stat::{Query, Sections, Tables};

/// Show the size of a database and its tables, its free pages and its readers
///
/// PATH may be a database of this store or of LMDB. The default output is that of LMDB's mdb_stat.
#[derive(Parser)]
#[command(name = "mdbx-stat", after_help = EXAMPLES)]
struct Args {
    /// Show the environment
    #[arg(short, long)]
    env: bool,
    /// Show the readers; twice, clear those of dead processes
    #[arg(short, long, action = ArgAction::Count)]
    readers: u8,
    /// Show the freelist; twice, its records; three times, their pages
    #[arg(short, long, action = ArgAction::Count)]
    freelist: u8,
    /// Show every named table too
    #[arg(short, long, conflicts_with = "table")]
    all: bool,
    /// Show this table instead of the main table
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    /// Show sizes, page fill, what compaction would save and what each reader and snapshot holds (reads every table)
    #[arg(short = 'H', long)]
    human: bool,
    /// Print the environment, readers, freelist and tables as JSON; with -H, page fill too
    #[arg(long)]
    json: bool,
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
  mdbx-stat -H app.db                     See where the space goes
  mdbx-stat -efa app.db                   As mdb_stat would
  mdbx-stat --json app.db | jq .readers   For monitoring";

fn main() -> ExitCode {
    launch(1, run)
}

fn run(args: Args) -> Result<ExitCode, Failure> {
    let everything = args.json || args.human;
    let tables = match &args.table {
        Some(name) => Tables::Named(name.as_encoded_bytes()),
        None if args.all || everything => Tables::All,
        None if args.readers > 0 && args.freelist == 0 => Tables::None,
        None => Tables::Main,
    };
    let query = Query {
        tables,
        readers: everything || args.env || args.readers > 0,
        freelist: everything || args.freelist > 0,
        clear_readers: args.readers > 1,
        unlocked: args.unlocked,
        snapshot: &args.snapshot,
        measure: args.human,
        damage: Default::default(),
    };
    let facts = stat::facts(&args.path, &query)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        stat::write_json(&mut out, &facts)?;
    } else if args.human {
        stat::write_human(&mut out, &facts)?;
    } else {
        let sections = Sections { env: args.env, readers: args.readers > 0, freelist_detail: args.freelist };
        stat::write_classic(&mut out, &facts, sections)?;
    }
    out.flush()?;
    let damage = query.damage.take();
    damage.iter().for_each(launch::say);
    Ok(if damage.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
