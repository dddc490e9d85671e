//! `mdbx-admin`: looks after a database while it is in use. Each subcommand has a file in `admin/`.

mod admin;
mod fill;
mod interrupt;
mod json;
mod launch;
mod progress;
mod recovery;
mod snapshot_flag;
mod source;
mod spelling;
mod stream;
mod table_name;
mod waiting;

use std::process::ExitCode;

use admin::Command;
use clap::Parser;
use launch::{Failure, launch};

/// Look after a database while it is in use
#[derive(Parser)]
#[command(name = "mdbx-admin", after_help = EXAMPLES, arg_required_else_help = true)]
#[command(disable_help_subcommand = true)]
struct Args {
    // Optional only so that `--generate` can do without.
    #[command(subcommand)]
    command: Option<Command>,
}

const EXAMPLES: &str = "\
Examples:
  mdbx-admin scan -s users app.db     Look at a table
  mdbx-admin diff old-lmdb app.db     Check a migration
  mdbx-admin snapshot create app.db   Keep this commit, to go back to
  mdbx-admin compact app.db           Give free space back
  mdbx-admin quota app.db 10GiB       Limit the data
  mdbx-admin backup app.db backups    Back up what has changed
  mdbx-admin restore backups new.db   Restore the newest backup
  mdbx-admin prune --keep 30 backups  Remove the older ones";

fn main() -> ExitCode {
    // These two answer a question with the status 1, as grep and diff do.
    let gives_answer =
        std::env::args_os().nth(1).is_some_and(|command| command == "scan" || command == "diff");
    launch(if gives_answer { 2 } else { 1 }, |args: Args| match args.command {
        Some(command) => command.run(),
        None => Err(Failure::Message("name a command; --help lists them".into())),
    })
}
