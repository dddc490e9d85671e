//! `mdbx-admin diff`: says how the content of two databases differs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use mdbx_store::Change;
use mdbx_store::codec::CodecName;

use super::comparison::compare;
use super::content::{self, Content, Name, Table, label};
use super::types::TypeFlags;
use crate::launch::Failure;
use crate::snapshot_flag::SnapshotFlag;
use crate::spelling::Type;

/// Compare the tables and entries of two databases
///
/// It prints a line for each table that differs. Options, orders and codec names are not compared. A and B may be
/// databases of LMDB. The exit status is 0 if they are equal, 1 if they differ, and 2 for a failure.
#[derive(clap::Args)]
pub struct Args {
    /// Compare only this table
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    /// Print each entry that differs: after - as it is in A, and after + as it is in B
    #[arg(short, long, conflicts_with = "quiet")]
    entries: bool,
    /// Print nothing, and stop at the first table that differs
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    types: TypeFlags,
    /// Read this named snapshot of A, and not its last commit
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    snapshot: Option<String>,
    /// The same for B
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    to_snapshot: Option<String>,
    /// Nobody is changing the databases: make no lock file, and need none
    #[arg(long)]
    unlocked: bool,
    /// The first database
    a: PathBuf,
    /// The second database
    b: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let open = |path, snapshot| Content::open(path, args.unlocked, &SnapshotFlag { snapshot });
    let (a, b) = (open(&args.a, args.snapshot.clone())?, open(&args.b, args.to_snapshot.clone())?);
    let (a, b) = (a.tables()?, b.tables()?);
    let names: BTreeSet<&Name> = match &args.table {
        Some(name) => {
            let table = content::find(&a, name).or_else(|| content::find(&b, name));
            [&table.ok_or_else(|| content::no_such_table(&args.a, name))?.name].into()
        }
        None => a.keys().chain(b.keys()).collect(),
    };
    let (mut out, mut differs) = (BufWriter::new(io::stdout().lock()), false);
    for name in names {
        differs |= diff_table(&args, name, [a.get(name), b.get(name)], &mut out)?;
        if differs && args.quiet {
            break;
        }
    }
    out.flush()?;
    Ok(u8::from(differs).into())
}

/// Returns whether the two versions of a table differ.
fn diff_table(
    args: &Args,
    name: &Name,
    [old, new]: [Option<&Table<'_>>; 2],
    out: &mut impl Write,
) -> Result<bool, Failure> {
    let label = label(name);
    let types = [args.types.types(codecs(old, new)?), args.types.types(codecs(new, old)?)];
    let (mut removed, mut added, mut changed, mut written) = (0u64, 0u64, 0u64, Ok(()));
    compare(old, new, &mut |change| {
        let (count, key, values) = match change {
            Change::Removed(key, old) => (&mut removed, key, [Some(old), None]),
            Change::Added(key, new) => (&mut added, key, [None, Some(new)]),
            Change::Changed { key, old, new } => (&mut changed, key, [Some(old), Some(new)]),
        };
        *count += 1;
        if args.entries {
            written = write_entry(out, &label, key, values, &types);
        }
        if args.quiet || written.is_err() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    written?;

    let summary = match (old, new) {
        (Some(_), Some(_)) if removed + added + changed == 0 => return Ok(false),
        _ if args.quiet => return Ok(true),
        (Some(_), Some(_)) => format!("{removed} removed, {added} added, {changed} changed"),
        (Some(_), None) => format!("only in A, {removed} removed"),
        (None, _) => format!("only in B, {added} added"),
    };
    // With --entries, an empty table would otherwise not show.
    if !args.entries || removed + added + changed == 0 {
        out.write_all(&label)?;
        writeln!(out, ": {summary}")?;
    }
    Ok(true)
}

/// Returns a table's codecs. Where it names none, as in an LMDB file, its other version lends them.
fn codecs(table: Option<&Table<'_>>, other: Option<&Table<'_>>) -> mdbx_store::Result<[CodecName; 2]> {
    let [own, lent] = [table, other].map(|table| table.map(Table::codecs).unwrap_or_default());
    let codecs = [0, 1].map(|side| if own[side] == CodecName::NONE { lent[side] } else { own[side] });
    table.map_or(Ok(codecs), |table| table.complete(codecs))
}

fn write_entry(
    out: &mut impl Write,
    label: &[u8],
    key: &[u8],
    values: [Option<&[u8]>; 2],
    types: &[[Type; 2]; 2],
) -> io::Result<()> {
    for ((sign, value), [key_type, value_type]) in [b"-\t", b"+\t"].into_iter().zip(values).zip(types) {
        if let Some(value) = value {
            out.write_all(sign)?;
            out.write_all(label)?;
            writeln!(out, "\t{}\t{}", key_type.print_key(key), value_type.print(value))?;
        }
    }
    Ok(())
}
