//! `mdbx-drop`: empties or removes a table.

mod launch;
mod recovery;
mod table_name;
mod waiting;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use launch::{Failure, launch, say};
use mdbx_store::codec::Bytes;
use mdbx_store::{Kind, Multi, Result, TableDef, TableInfo, Unique, WriteTxn};

/// Empty a table, or remove it
///
/// Without -s it empties the main table, and leaves the named tables as they are.
#[derive(Parser)]
#[command(name = "mdbx-drop", after_help = EXAMPLES)]
struct Args {
    /// The table [default: the main table]
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    /// Remove the table, and not only its entries
    #[arg(short, long)]
    delete: bool,
    /// Accepted as in LMDB; a single-file database is recognised without it
    #[arg(short = 'n', long)]
    single_file: bool,
    /// The database
    path: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  mdbx-drop -s sessions app.db    Delete a table's entries
  mdbx-drop -d -s index app.db    Remove a table";

fn main() -> ExitCode {
    launch(1, drop_table)
}

fn drop_table(args: Args) -> Result<ExitCode, Failure> {
    let env = crate::recovery::open_and_warn(&mdbx_store::Options::new().create(false), &args.path)?;
    let mut txn = env.write()?;
    let name = args.table.map(|name| table_name::resolve(name.as_encoded_bytes(), || txn.table_names()));
    let name = name.as_deref();
    let info = name.map_or_else(|| txn.main_table_info(), |name| txn.table_info(name))?;
    match name {
        Some(name) if args.delete => _ = txn.remove_table(name)?,
        _ if info.is_multi() => clear::<Multi>(&mut txn, name, &info)?,
        _ => clear::<Unique>(&mut txn, name, &info)?,
    }
    let kept = if name.is_none() { txn.table_names()?.len() } else { 0 };
    txn.commit()?;
    env.close()?;
    if kept > 0 {
        say(format_args!("warning: named tables ({kept}) were kept; -d -s NAME removes one"));
    }
    Ok(ExitCode::SUCCESS)
}

fn clear<M: Kind>(txn: &mut WriteTxn<'_>, name: Option<&[u8]>, info: &TableInfo) -> Result<()> {
    let def = name.map_or(TableDef::<Bytes, Bytes, M>::main(), TableDef::from_bytes);
    // An empty main table takes the codec names of whatever opens it for writing.
    txn.table_mut(def.codec_names(info.key_codec(), info.value_codec()))?.clear()
}
