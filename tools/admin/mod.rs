//! The subcommands of `mdbx-admin`. Each file has an `Args`, whose comment is its help, and a `run`.

mod compact;
mod quota;

use std::process::ExitCode;

use clap::Subcommand;

use crate::launch::Failure;

#[derive(Subcommand)]
pub enum Command {
    Compact(compact::Args),
    Quota(quota::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode, Failure> {
        match self {
            Command::Compact(args) => compact::run(args),
            Command::Quota(args) => quota::run(args),
        }
    }
}
