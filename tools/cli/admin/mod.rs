//! The subcommands of `mdbx-admin`. Each file has an `Args`, whose comment is its help, and a `run`.

mod backup;
mod backups;
mod compact;
mod list;
mod prune;
mod quota;
mod restore;
mod salvage;
mod times;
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
        }
    }
}
