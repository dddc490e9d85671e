//! The subcommands of `mdbx-admin`. Each file has an `Args`, whose comment is its help, and a `run`.
//!
//! `scan`, `diff` and `checksum` read through `content`. `selection` picks the entries of a scan, `comparison` finds the
//! differences of a diff, and `types` has the flags that those two share.

mod backup;
mod backups;
mod checksum;
mod compact;
mod comparison;
mod content;
mod diff;
mod list;
mod prune;
mod quota;
mod restore;
mod salvage;
mod scan;
mod selection;
mod snapshot;
mod times;
mod types;
mod verify;

use std::process::ExitCode;

use clap::Subcommand;

use crate::launch::Failure;

#[derive(Subcommand)]
pub enum Command {
    Compact(compact::Args),
    Quota(quota::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    List(list::Args),
    Verify(verify::Args),
    Prune(prune::Args),
    Salvage(salvage::Args),
    Scan(Box<scan::Args>),
    Diff(Box<diff::Args>),
    Checksum(checksum::Args),
    Snapshot(snapshot::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode, Failure> {
        match self {
            Command::Compact(args) => compact::run(args),
            Command::Quota(args) => quota::run(args),
            Command::Backup(args) => backup::run(args),
            Command::Restore(args) => restore::run(args),
            Command::List(args) => list::run(args),
            Command::Verify(args) => verify::run(args),
            Command::Prune(args) => prune::run(args),
            Command::Salvage(args) => salvage::run(args),
            Command::Scan(args) => scan::run(*args),
            Command::Diff(args) => diff::run(*args),
            Command::Checksum(args) => checksum::run(args),
            Command::Snapshot(args) => snapshot::run(args),
        }
    }
}
