//! `mdbx-admin checksum`: a fingerprint of the content alone. docs/tools.md specifies it, and it never changes.

use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use twox_hash::XxHash3_128;

use super::content::{self, Content, Table, label};
use crate::launch::Failure;
use crate::snapshot_flag::SnapshotFlag;

/// Print a checksum of each table's entries, and one of all tables
///
/// Pages, options, orders and codec names play no part, so a database, its packed copy and the LMDB database that it was
/// imported from all give the same output. Each line has the checksum, the number of entries and the table.
#[derive(clap::Args)]
pub struct Args {
    /// Only this table
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    #[command(flatten)]
    snapshot: SnapshotFlag,
    /// Nobody is changing the database: make no lock file, and need none
    #[arg(long)]
    unlocked: bool,
    /// The database
    path: PathBuf,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    sum: u128,
    entries: u64,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let content = Content::open(&args.path, args.unlocked, &args.snapshot)?;
    let tables = content.tables()?;
    if let Some(name) = &args.table {
        let table = content::find(&tables, name).ok_or_else(|| content::no_such_table(&args.path, name))?;
        print(tally(table)?, &label(&table.name))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut all = Tally::default();
    for table in tables.values() {
        let own = tally(table)?;
        print(own, &label(&table.name))?;
        // The first byte tells the main table from one whose name is empty.
        let name = table.name.as_ref().map_or(vec![0], |name| [&[1], &name[..]].concat());
        all.sum = all.sum.wrapping_add(hash_pair(&name, &own.sum.to_le_bytes()));
        all.entries += own.entries;
    }
    print(all, b"(all)")?;
    Ok(ExitCode::SUCCESS)
}

fn tally(table: &Table<'_>) -> Result<Tally, Failure> {
    let mut tally = Tally::default();
    table.for_each(&mut |key, value| {
        tally = Tally { sum: tally.sum.wrapping_add(hash_pair(key, value)), entries: tally.entries + 1 };
        ControlFlow::Continue(())
    })?;
    Ok(tally)
}

fn hash_pair(first: &[u8], second: &[u8]) -> u128 {
    XxHash3_128::oneshot(
        [first, second].map(|bytes| XxHash3_128::oneshot(bytes).to_le_bytes()).as_flattened(),
    )
}

fn print(Tally { sum, entries }: Tally, label: &[u8]) -> io::Result<()> {
    io::stdout().write_all(&[format!("{sum:032x}\t{entries}\t").as_bytes(), label, b"\n"].concat())
}
