//! `mdbx-admin scan`: prints entries in their stored types.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use mdbx_store::StoredOrder;

use super::content::{self, Content, Table};
use super::selection::{Keys, Selection};
use super::types::TypeFlags;
use crate::launch::{Failure, say};
use crate::snapshot_flag::SnapshotFlag;
use crate::spelling::{KeyReader, Role, Type};

/// Print the entries of a table, a line each
///
/// Keys and values are read and printed in the types that the table stores: 7, -1.5, ada, ("ada", 7). Without a type they
/// are text, or 0x and hex digits. PATH may be a database of LMDB. The exit status is 1 if the key of -k is not there,
/// and 2 for a failure.
#[derive(clap::Args)]
pub struct Args {
    /// Read this table [default: the main table]
    #[arg(short = 's', long, value_name = "NAME", allow_hyphen_values = true)]
    table: Option<OsString>,
    /// Only this key
    #[arg(short, long, allow_hyphen_values = true, conflicts_with_all = ["prefix", "from", "to"])]
    key: Option<OsString>,
    /// Only the keys that start with this text, these bytes, or these parts of a tuple
    #[arg(short, long, allow_hyphen_values = true, conflicts_with_all = ["from", "to"])]
    prefix: Option<OsString>,
    /// Only the keys from this one on
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    from: Option<OsString>,
    /// Only the keys before this one
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    to: Option<OsString>,
    /// Stop after this many lines
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Start with the last entry
    #[arg(short, long)]
    reverse: bool,
    /// Print each key once, without values
    #[arg(long)]
    keys_only: bool,
    /// Print each line as a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    types: TypeFlags,
    #[command(flatten)]
    snapshot: SnapshotFlag,
    /// Nobody is changing the database: make no lock file, and need none
    #[arg(long)]
    unlocked: bool,
    /// The database
    path: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let content = Content::open(&args.path, args.unlocked, &args.snapshot)?;
    let tables = content.tables()?;
    let table = match &args.table {
        Some(name) => content::find(&tables, name).ok_or_else(|| content::no_such_table(&args.path, name))?,
        None => &tables[&None],
    };
    let [key_type, value_type] = args.types.types(table.complete(table.codecs())?);
    let reader = KeyReader { key_type: key_type.clone(), integer_width: table.integer_width()? };
    let selection = Selection {
        keys: keys(&args, table, &reader)?,
        is_reversed: args.reverse,
        is_distinct: args.keys_only,
        limit: args.limit.unwrap_or(u64::MAX),
    };

    let (mut out, mut written, mut has_found) = (BufWriter::new(io::stdout().lock()), Ok(()), false);
    selection.run(table, &mut |key, value| {
        has_found = true;
        written = match (args.json, args.keys_only) {
            (false, false) => writeln!(out, "{}\t{}", key_type.print_key(key), value_type.print(value)),
            (false, true) => writeln!(out, "{}", key_type.print_key(key)),
            (true, false) => writeln!(
                out,
                r#"{{"key":{},"value":{}}}"#,
                key_type.print_json(key),
                value_type.print_json(value)
            ),
            (true, true) => writeln!(out, r#"{{"key":{}}}"#, key_type.print_json(key)),
        };
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written.and_then(|()| out.flush())?;

    if !has_found && args.table.is_none() && tables.len() > 1 {
        say("that was the main table; -s reads a named one, and `mdbx-dump -l` lists them");
    }
    let Some(key) = args.key.filter(|_| !has_found) else { return Ok(ExitCode::SUCCESS) };
    let was_text = matches!(key_type, Type::Bytes) && !key.as_encoded_bytes().starts_with(b"0x");
    let hint = if was_text { "; it was read as text, and -x or --key-type reads it otherwise" } else { "" };
    say(format_args!("{}: no such key: {}{hint}", args.path.display(), key.display()));
    Ok(ExitCode::FAILURE)
}

fn keys(args: &Args, table: &Table<'_>, reader: &KeyReader) -> Result<Keys, Failure> {
    let read = |role: Role, text: &Option<OsString>| {
        let Some(text) = text else { return Ok(None) };
        reader.read(text, role).map(Some).map_err(|problem| Failure::Message(role.refusal(text, &problem)))
    };
    if let Some(key) = read(Role::Key, &args.key)? {
        return Ok(Keys::One(key));
    }
    if let Some(prefix) = read(Role::Prefix, &args.prefix)? {
        return Ok(Keys::Prefix(prefix));
    }
    let (from, to) = (read(Role::From, &args.from)?, read(Role::To, &args.to)?);
    match table.key_order() {
        StoredOrder::Custom(order) if from.is_some() || to.is_some() => Err(Failure::Message(format!(
            "{}: the keys are in the custom order `{order}`, which only their program knows; use --key or --prefix",
            args.path.display()
        ))),
        _ => Ok(Keys::Range(from, to)),
    }
}
