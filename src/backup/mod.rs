//! Incremental backups, in a directory or through a pipe.
//!
//! The first backup is full. Each later one is a new file with only the pages that the one before lacks, and nothing
//! stays pinned in between. Files are never changed, so any tool can carry them elsewhere. Whatever has happened to
//! the database meanwhile, a backup restores to exactly the snapshot that it was made from.
//!
//! ```
//! use mdbx_store::backup::{self, BackupOptions, Choice};
//! use mdbx_store::{Env, Options, TableDef, codec::Str};
//!
//! const USERS: TableDef<u64, Str> = TableDef::new("users");
//! # let dir = tempfile::tempdir()?;
//! # let [path, backups, new] = ["db", "backups", "new"].map(|name| dir.path().join(name));
//! let env = Env::open(path)?;
//! env.batch(|txn| txn.table_mut(USERS)?.put(7, "Ada"))?;
//! let first = env.read()?.backup_to(&backups, BackupOptions::new())?;
//! env.batch(|txn| txn.table_mut(USERS)?.delete(7))?;
//! env.read()?.backup_to(&backups, BackupOptions::new())?;
//! assert!(backup::verify(&backups, |_| {})?.iter().all(Result::is_ok));
//!
//! Options::new().restore(&backups, Choice::Commit(first.commit_id()), &new, |_| {})?;
//! assert_eq!(Env::open(new)?.read()?.table(USERS)?.get(7)?, Some("Ada"));
//! # Ok::<(), mdbx_store::Error>(())
//! ```
//!
//! A backup that is missing, cut or damaged is [`ErrorKind::BadBackup`].

// `docs/backup-format.md` describes the bytes.
//
// A backup is one file, called a *piece* here to tell it from the `Backup` that describes it to a user. These hold for
// every piece:
//
// 1. It has exactly the pages and overflow values that its commit links to and its parent's commit does not. Links are
//    compared whole, and only within one file's history.
// 2. So writing the pages of a chain to their places, oldest piece first, gives the last piece's commit.
// 3. Each of its pages that holds links has a `Node`, which lists them and says which piece has the node of each.
//    The nodes of a chain are its *index*, a skeleton of the last commit that can be read from the top.
// 4. A node comes after all that it lists.
//
// Each rule about a directory of pieces is enforced in one place:
//
// | Rule | Where |
// |---|---|
// | A directory is one database's history, in the order of its numbers | `history` |
// | An increment leaves out only pages that its chain is proved to hold | `comparison` |
// | No older backup stands in for the one that was asked for | `directory` |
// | Only listed backups are removed, and only once enough others are verified | `pruning` |
// | A prune does not take a file from under a restore | `directory_lock` |
// | No increment is built on damage for long | `rotation` |

mod assembly;
mod comparison;
mod consumer;
mod directory;
mod directory_lock;
mod directory_state;
mod entry;
mod history;
mod index;
mod making;
mod merging;
mod node;
mod piece_header;
mod piece_reader;
mod piece_writer;
mod placed;
mod pruning;
mod restoring;
mod rotation;
mod selection;
mod source;
mod stream;

use std::fmt;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use making::Target;
pub use piece_header::Backup;
pub use pruning::{Pruned, Retention};
use restoring::NewFile;
pub use selection::Choice;

use crate::admin::Progress;
use crate::api::{Options, ReadTxn};
use crate::error::{Error, ErrorKind, Result};
use crate::os::SystemDisk;
use crate::store::Location;

/// Settings for [`ReadTxn::backup_to`] and [`ReadTxn::backup_to_writer`].
#[derive(Default)]
#[must_use]
pub struct BackupOptions<'p> {
    full: bool,
    progress: Option<Box<dyn FnMut(Progress) + 'p>>,
}

impl<'p> BackupOptions<'p> {
    /// An increment, if there is a backup to build on.
    pub fn new() -> BackupOptions<'p> {
        BackupOptions::default()
    }

    /// Makes a backup that needs no earlier one.
    pub fn full(self, full: bool) -> Self {
        BackupOptions { full, ..self }
    }

    /// Calls `report` now and then, and at the end.
    pub fn progress(self, report: impl FnMut(Progress) + 'p) -> Self {
        BackupOptions { progress: Some(Box::new(report)), ..self }
    }
}

impl fmt::Debug for BackupOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackupOptions").field("full", &self.full).finish_non_exhaustive()
    }
}

impl ReadTxn {
    /// Adds a backup of this snapshot to the directory `dir`, which is created if need be. It verifies all that it
    /// reads, and writers go on meanwhile. It waits for whoever else is adding to `dir` or pruning it.
    ///
    /// An increment reads only what has changed if some connection has kept the database open since the last backup.
    /// Otherwise the file may have been rolled back, so it also compares the unchanged pages with the chain.
    ///
    /// The file appears only when it is complete and synced, and is no more open than the data file. If the chain that
    /// it would build on is broken, it is a full backup, and [says why](Backup::broken_chain).
    ///
    /// A directory holds the history of one database, which its restores and compactions carry on. Another database is
    /// refused, as is a copy or a restore while the file that was last backed up is still in its place. So is a snapshot that is older than the newest backup, with [`ErrorKind::Busy`]: take a new one.
    pub fn backup_to(&self, dir: impl AsRef<Path>, options: BackupOptions<'_>) -> Result<Backup> {
        self.back_up(Target::Directory(dir.as_ref()), options)
    }

    /// Writes a backup of this snapshot from front to back, and flushes the writer.
    ///
    /// Without `index` it is a full one. Otherwise it builds on the last backup that was written with that directory,
    /// which keeps page numbers and checksums, but no data. The backup counts as stored once the flush has succeeded, so
    /// a writer that is given an `index` must not return from `flush` before the bytes are safe.
    pub fn backup_to_writer(
        &self,
        mut writer: impl Write,
        index: Option<&Path>,
        options: BackupOptions<'_>,
    ) -> Result<Backup> {
        self.back_up(Target::Stream { out: &mut writer, index }, options)
    }

    /// Like [`backup_to_writer`](Self::backup_to_writer), to the standard input of a command, which this runs. The backup
    /// counts only if the command reads all of it and succeeds.
    ///
    /// The variable `MDBX_BACKUP_NUMBER` gives the command a name to store the backup under: the time at which the index was
    /// begun, a hyphen, and the backup's number. These names sort in order. Only a backup that failed has its name used again.
    ///
    /// If the backup fails, the command and its process group are killed before they see the end of their input. On Unix the
    /// command has no controlling terminal, so it cannot ask for a password.
    pub fn backup_to_command(
        &self,
        command: Command,
        index: Option<&Path>,
        options: BackupOptions<'_>,
    ) -> Result<Backup> {
        self.back_up(Target::Command { command: command.into(), index }, options)
    }

    fn back_up(&self, to: Target<'_>, mut options: BackupOptions<'_>) -> Result<Backup> {
        let report = &mut |progress| options.progress.iter_mut().for_each(|report| report(progress));
        making::back_up(self.snapshot(), to, options.full, report).map_err(|error| match error.kind() {
            // The source is read through the map, so this is the destination's.
            ErrorKind::Io(_) => error,
            _ => self.context(None).label(error),
        })
    }
}

impl Options {
    /// Makes a new database at `path` from a backup in `dir`, and gives that backup.
    ///
    /// The database appears only when it is complete, verified and synced, and never replaces one. It has the commit
    /// id, page size and quota of the backup, and is no more open than its files. Of these options only `single_file`
    /// and `file_mode` count.
    pub fn restore(
        &self,
        dir: impl AsRef<Path>,
        choice: Choice,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Backup> {
        restoring::restore(
            dir.as_ref(),
            choice,
            self.new_file(path.as_ref())?,
            self.0.file_mode,
            &mut progress,
        )
    }

    /// Like [`restore`](Self::restore), from backups that follow one another in a stream, oldest first. It reads the
    /// stream to its end, and the total of its progress is 0 until then.
    ///
    /// The database is private, unless `file_mode` or `source_file` is set. Backups that are out of order are an error.
    /// A stream cannot go back, so where a commit id was used in two periods, [`Choice::Commit`] is an error.
    pub fn restore_from_reader(
        &self,
        mut reader: impl Read,
        choice: Choice,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Backup> {
        let to = self.new_file(path.as_ref())?;
        let access = self.0.access_for_stream(&to.location.data)?;
        stream::restore_stream(&mut reader, choice, (to, access), &mut progress)
    }

    fn new_file(&self, path: &Path) -> Result<NewFile> {
        Ok(NewFile { location: Location::new(path, self.0.single_file)?, disk: self.0.disk.clone() })
    }
}

/// Each backup in `dir`, oldest first, or why it cannot be restored, and an error for each gap. It reads only the two ends of each file.
pub fn list(dir: impl AsRef<Path>) -> Result<Vec<Result<Backup>>> {
    directory::list(dir.as_ref())
}

/// Like [`list`], but it checks every byte, and that each chain has every page that its commits need. It writes
/// nothing, and fails if there is no backup.
pub fn verify(dir: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<Vec<Result<Backup>>> {
    restoring::verify(dir.as_ref(), &mut progress)
}

/// Like [`verify`], for backups that follow one another in a stream. It fails at the first fault.
pub fn verify_reader(mut reader: impl Read, mut progress: impl FnMut(Progress)) -> Result<Vec<Backup>> {
    stream::verify_stream(&mut reader, &mut progress)
}

/// Removes the backups that are older than `oldest`, and gives their number.
///
/// If `oldest` is an increment, it is first merged with them into a new file, which takes the room of a full backup.
/// Nothing is removed until `oldest` is verified and synced. After an interruption, prune again.
pub fn prune(dir: impl AsRef<Path>, oldest: Choice, mut progress: impl FnMut(Progress)) -> Result<u64> {
    pruning::prune(dir.as_ref(), oldest, Arc::new(SystemDisk), &mut progress)
}

/// Removes the backups that `retention` does not keep. It first verifies every byte of those that stay, and counts only the
/// ones that can be restored.
///
/// Like [`prune`], it leaves links, copies and other files alone, and a restore or a verify that is running goes on.
pub fn retain(
    dir: impl AsRef<Path>,
    retention: Retention,
    mut progress: impl FnMut(Progress),
) -> Result<Pruned> {
    pruning::retain(dir.as_ref(), retention, Arc::new(SystemDisk), &mut progress)
}

/// [`prune`], through the seam that tests use.
#[cfg(feature = "unstable")]
pub fn prune_on(disk: Arc<dyn crate::os::Disk>, dir: &Path, oldest: Choice) -> Result<u64> {
    pruning::prune(dir, oldest, disk, &mut |_| {})
}

#[cold]
fn bad(problem: impl Into<String>) -> Error {
    ErrorKind::BadBackup(problem.into()).into()
}
