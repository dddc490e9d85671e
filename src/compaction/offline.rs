//! Replacing a closed database with its compacted copy.

use std::fs::File;
use std::path::Path;

use crate::admin::Progress;
use crate::api::{CopyOptions, Options};
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, Facts, Temporary};
use crate::store::Config;

impl Options {
    /// Replaces the database at `path` with a compacted copy, which gives its free space back to the filesystem.
    ///
    /// It fails with [`ErrorKind::SnapshotInTheWay`] rather than drop named snapshots.
    ///
    /// It fails with [`ErrorKind::Busy`] if the database is open, in this process or
    /// another. Whoever opens it meanwhile waits, and gets the new file. The swap is atomic, so a crash leaves
    /// one whole file or the other. The permissions are kept, as are the owner on Unix and the ACL on Linux and Windows. Commit ids
    /// start again at 1. [`Env::compaction`](crate::Env::compaction) works on a database that is in use.
    pub fn compact(&self, path: impl AsRef<Path>, progress: impl FnMut(Progress)) -> Result<()> {
        self.compact_with(path, CopyOptions::new().progress(progress))
    }

    /// Like [`compact`](Self::compact), with the [`fill`](CopyOptions::fill) and the [`progress`](CopyOptions::progress) of
    /// `options`. Their other settings have no effect.
    pub fn compact_with(&self, path: impl AsRef<Path>, options: CopyOptions<'_>) -> Result<()> {
        let env = Options(Config { create: false, ..self.0.clone() }).open(path)?;
        let named = env.data_path().to_owned();
        let compact = || {
            let _exclusion = env.with_session(|session| session.connection.exclude_others())?;
            env.clone().close()?;
            let data = os::open_resolved(&named, false)?.1;
            let staged =
                Temporary::new(data.with_file_name(format!("compacted-{:08x}.tmp", os::random_id() as u32)));
            let options = options.compact(true).single_file(true).file_mode(0o600);
            let txn = env.read()?;
            txn.snapshot().snapshot_tree().require_none()?;
            txn.copy_as(txn.snapshot().meta().identity.for_successor(), staged.path(), options)?;
            drop(txn);
            // Windows replaces no file that is mapped.
            drop(env);
            replace(&data, staged.path())?;
            // Before anyone can commit to the new file.
            Ok(self.0.disk.sync_dir(data.parent().filter(|dir| *dir != "").unwrap_or(".".as_ref()))?)
        };
        compact().map_err(|error: Error| error.at(&named))
    }
}

fn replace(old: &Path, new: &Path) -> Result<()> {
    prepare(&os::open_to_read(old)?, &os::open_to_update(new)?)?;
    if !os::rename_over(new, old)? {
        let cause = "the data file cannot be replaced while another program has it open, or without the right to delete it";
        return Err(ErrorKind::Busy(cause.into()).into());
    }
    Ok(())
}

fn prepare(old: &File, new: &File) -> Result<()> {
    if Facts::of(old)?.names > 1 {
        return Err(Error::invalid("the data file has other hard links, which would keep the old content"));
    }
    os::copy_access(old, new)?;
    Ok(os::sync_all(new)?)
}
