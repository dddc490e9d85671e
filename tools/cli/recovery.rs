//! Telling the operator that recovery has passed over a commit.

use std::path::Path;

use mdbx_store::{Env, Options, Result};

use crate::launch::say;

/// Opens a database, and warns if commits are missing from it.
pub fn open_and_warn(options: &Options, path: &Path) -> Result<Env> {
    let env = crate::waiting::telling(options.clone(), path).open(path)?;
    if let Some(recovery) = env.recovery() {
        let (path, commit) = (path.display(), recovery.commit_id());
        if let Some(lost) = recovery.rolled_back_from() {
            say(format_args!(
                "{path}: commit {lost} is not whole on the disk; recovery went back to commit {commit}"
            ));
        } else if recovery.damaged_slots() > 0 {
            say(format_args!(
                "{path}: a meta page is damaged; recovery took commit {commit}, the newest intact one"
            ));
        }
    }
    Ok(env)
}

/// Gives the same warning ahead of a call that opens the database by itself. That call reports any failure to open.
#[allow(dead_code, reason = "only some of the tools that share this file make such a call")]
pub fn warn_before_writing(path: &Path) {
    let _ = open_and_warn(&Options::new().read_only(true), path);
}
