//! `--snapshot`, which every tool that reads a database has.

use std::path::Path;

use mdbx_store::{Env, ReadTxn, Result, SnapshotInfo};

use crate::launch::say;
use crate::table_name;

#[derive(clap::Args, Clone)]
pub struct SnapshotFlag {
    /// Read this named snapshot, and not the last commit
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub snapshot: Option<String>,
}

impl SnapshotFlag {
    pub fn read(&self, env: &Env) -> Result<ReadTxn> {
        let Some(typed) = &self.snapshot else { return env.read() };
        env.read_snapshot(&resolve(typed, || env.read()?.snapshots()))
    }

    /// Comes after a copy or a backup (`what`) has been made of `txn`, which [`read`](Self::read) returned.
    #[allow(dead_code, reason = "only some of the tools that share this file make one")]
    pub fn tell_of_left_out(&self, env: &Env, txn: &ReadTxn, path: &Path, what: &str) {
        // A transaction that reads a named snapshot sees none.
        let snapshots = if self.snapshot.is_some() {
            env.read().and_then(|last| last.snapshots())
        } else {
            txn.snapshots()
        };
        // The copy is whole even if the list cannot be read.
        let count = snapshots.map_or(0, |snapshots| snapshots.len());
        if count > 0 {
            let (path, commit) = (path.display(), txn.id());
            say(format_args!(
                "{path}: the {what} holds commit {commit} alone; named snapshots left out: {count}"
            ));
        }
    }
}

/// Returns the name of the snapshot that `typed` stands for. `list` gives the snapshots that exist.
pub fn resolve(typed: &str, list: impl FnOnce() -> Result<Vec<SnapshotInfo>>) -> String {
    let names = || Ok(list()?.iter().map(|snapshot| snapshot.name().to_owned()).collect::<Vec<_>>());
    String::from_utf8_lossy(&table_name::resolve(typed.as_bytes(), names)).into_owned()
}
