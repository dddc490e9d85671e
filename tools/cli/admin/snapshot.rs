//! `mdbx-admin snapshot`: creates, lists, deletes and restores named snapshots.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use indicatif::HumanBytes;
use mdbx_store::dump::escape_name;
use mdbx_store::{Options, Result, SnapshotInfo, WriteTxn};
use serde_json::{Value, json};

use super::times::format_time;
use crate::json::print_json;
use crate::launch::Failure;
use crate::recovery::open_and_warn;
use crate::snapshot_flag::resolve;

/// Keep a commit under a name, and go back to it
///
/// A snapshot lies in the database's own file, and keeps the pages that it can see until it is deleted. The tools that
/// read a database read a snapshot with --snapshot NAME.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Name the last commit
    Create {
        /// The database
        path: PathBuf,
        /// A name that is not in use [default: the time]
        name: Option<String>,
    },
    /// List the snapshots, oldest first, with the bytes that each alone holds
    List {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Nobody is changing the database: make no lock file, and need none
        #[arg(long)]
        unlocked: bool,
        /// The database
        path: PathBuf,
    },
    /// Delete a snapshot
    Delete(Named),
    /// Return all tables to a snapshot, in one commit; all snapshots stay
    Restore(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The database
    path: PathBuf,
    /// The snapshot
    name: String,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    match args.command {
        Command::Create { path, name } => {
            let name = name.unwrap_or_else(|| format_time(SystemTime::now()));
            let created = commit(&path, |txn| txn.create_snapshot(&name))?;
            writeln!(out, "Snapshot {} holds commit {}.", printed(&name), created.commit_id())?;
        }
        Command::List { json, unlocked, path } => {
            let env = open_and_warn(&Options::new().read_only(true).unlocked(unlocked), &path)?;
            list(&mut out, &env.read()?.snapshot_sizes()?, json)?;
        }
        Command::Delete(Named { path, name }) => {
            if !commit(&path, |txn| txn.delete_snapshot(&resolve(&name, || txn.snapshots())))? {
                return Err(Failure::Message(format!("{}: there is no snapshot {name:?}", path.display())));
            }
        }
        Command::Restore(Named { path, name }) => {
            commit(&path, |txn| txn.restore_snapshot(&resolve(&name, || txn.snapshots())))?;
            writeln!(out, "All tables are as in snapshot {}.", printed(&name))?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn commit<T>(path: &Path, change: impl FnOnce(&mut WriteTxn) -> Result<T>) -> Result<T> {
    let env = open_and_warn(&Options::new().create(false), path)?;
    let mut txn = env.write()?;
    let outcome = change(&mut txn)?;
    txn.commit().and_then(|()| env.close()).map(|()| outcome)
}

fn printed(name: &str) -> String {
    String::from_utf8_lossy(&escape_name(name.as_bytes())).into_owned()
}

fn list(out: &mut impl Write, snapshots: &[(SnapshotInfo, u64)], as_json: bool) -> io::Result<()> {
    if as_json {
        let object = |(snapshot, bytes): &(SnapshotInfo, u64)| {
            let (name, id, time) = (snapshot.name(), snapshot.commit_id(), format_time(snapshot.created()));
            json!({ "name": name, "commit_id": id, "time": time, "held_bytes": bytes })
        };
        return print_json(out, &json!({ "snapshots": snapshots.iter().map(object).collect::<Value>() }));
    }
    writeln!(out, "{:>12}  {:24} {:>12}  Name", "Commit", "Created", "Alone holds")?;
    snapshots.iter().try_for_each(|(snapshot, bytes)| {
        let (time, bytes) = (format_time(snapshot.created()), HumanBytes(*bytes).to_string());
        writeln!(out, "{:>12}  {time:24} {bytes:>12}  {}", snapshot.commit_id(), printed(snapshot.name()))
    })
}
