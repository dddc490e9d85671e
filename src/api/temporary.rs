//! Databases that leave nothing behind.

use std::path::Path;

use super::{Env, Options};
use crate::error::Result;
use crate::txn;

impl Env {
    /// Makes an empty database in the system's temporary directory, which is gone once it is closed or its process dies. See
    /// [`Options::open_temporary_in`].
    ///
    /// ```
    /// # use mdbx_store::{Env, TableDef, codec::Str};
    /// const SEEN: TableDef<Str, ()> = TableDef::new("seen");
    ///
    /// let env = Env::temporary()?;
    /// assert!(env.batch(|txn| txn.table_mut(SEEN)?.insert("/index.html", ()))?);
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn temporary() -> Result<Env> {
        Options::new().open_temporary()
    }
}

impl Options {
    /// [`open_temporary_in`](Self::open_temporary_in) the directory that [`std::env::temp_dir`] gives. Some systems keep that
    /// one in memory, so choose another for a large database.
    pub fn open_temporary(&self) -> Result<Env> {
        self.open_temporary_in(std::env::temp_dir())
    }

    /// Makes an empty database on the filesystem of `dir`, which must exist. It is gone once it is closed or its process dies.
    ///
    /// It is never synced, whatever durability is asked for. Its copies and backups are ordinary files, which are synced and
    /// stay. [`Env::data_path`] only labels it: share it by cloning the `Env`, or on Linux by `fork`.
    ///
    /// | System | Its two files |
    /// |---|---|
    /// | Linux | Never have names, and only their owner may open them |
    /// | macOS; Linux without `O_TMPFILE` or `/proc` | Are as private, but have names during this call. A kill at that moment leaves them, without data |
    /// | Windows | Have names, and the access list of `dir`. The system deletes them even after a kill, but not after a power loss |
    ///
    /// The options that would make it read-only are an error. Those that describe a path, which are [`create`](Self::create),
    /// [`single_file`](Self::single_file) and [`file_mode`](Self::file_mode), do not apply.
    pub fn open_temporary_in(&self, dir: impl AsRef<Path>) -> Result<Env> {
        txn::open_temporary(dir.as_ref(), &self.0).map(Env::new)
    }
}
