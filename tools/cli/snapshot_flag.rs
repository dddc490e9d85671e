//! `--snapshot`, which every tool that reads a database has.

use std::path::Path;

use mdbx_store::{Env, ReadTxn, Result};

use crate::launch::say;

#[derive(clap::Args, Clone)]
pub struct SnapshotFlag {
    /// Read this named snapshot, and not the last commit
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub snapshot: Option<String>,
}

impl SnapshotFlag {
    pub fn read(&self, env: &Env) -> Result<ReadTxn> {
        self.snapshot.as_deref().map_or_else(|| env.read(), |name| env.read_snapshot(name))
    }
}

/// Comes after a copy or a backup (`what`) has been made of `txn`.
#[allow(dead_code, reason = "only some of the tools that share this file make one")]
pub fn tell_of_left_out(txn: &ReadTxn, path: &Path, what: &str) {
    // The copy is whole even if the list cannot be read.
    let count = txn.snapshots().map_or(0, |snapshots| snapshots.len());
    if count > 0 {
        let (path, commit) = (path.display(), txn.id());
        say(format_args!(
            "{path}: the {what} holds commit {commit} alone; named snapshots left out: {count}"
        ));
    }
}
