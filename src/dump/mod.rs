//! Dumping to LMDB's text format, and loading from it.
//!
//! ```
//! use mdbx_store::dump::{DumpOptions, LoadOptions};
//! use mdbx_store::{Env, Options, TableDef, codec::Str};
//!
//! const USERS: TableDef<u64, Str> = TableDef::new("users");
//! # let dir = tempfile::tempdir()?;
//! # let (old, new) = (dir.path().join("old"), dir.path().join("new"));
//! let env = Env::open(old)?;
//! let mut txn = env.write()?;
//! txn.table_mut(USERS)?.put(7, "Ada")?;
//! txn.commit()?;
//!
//! let mut text = Vec::new();
//! let dumped = env.read()?.dump(&mut text, DumpOptions::new().all_tables())?;
//! let loaded = Options::new().load(&new, &text[..], LoadOptions::new())?;
//! assert_eq!((dumped.entries(), loaded.entries()), (1, 1));
//! assert_eq!(Env::open(new)?.read()?.table(USERS)?.get(7)?, Some("Ada"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The engine uses nothing in this folder. Its parts:
//
// - `text` reads and writes the format, and knows nothing of databases.
// - `dumper` chooses the tables and warns about them, whatever the source. `dump_store` feeds it a snapshot of this
//   store, and `crate::lmdb` feeds it an LMDB file.
// - `load` has the public calls that load, and `loader` puts the parsed entries into a write transaction.
// - `flags` has LMDB's table flags, which head each section. `table_options` turns them into a table's options and back.
// - `outcome` has the `Report`, which an import and a salvage return too.

mod dump_store;
pub(crate) mod dumper;
pub(crate) mod flags;
mod key_range;
mod load;
mod loader;
mod outcome;
pub(crate) mod table_options;
pub(crate) mod text;

use std::fmt;
use std::io::Write;
use std::ops::RangeBounds;

use crate::admin::Progress;
use crate::api::ReadTxn;
use crate::error::{ErrorKind, Result};
use dump_store::dump_store;
use dumper::{DumpPlan, Selection};
use key_range::KeyRange;

pub use load::LoadOptions;
pub use outcome::Report;
pub use text::{Encoding, escape_name};

/// Settings for [`ReadTxn::dump`] and [`LmdbFile::dump`](crate::LmdbFile::dump).
#[derive(Default)]
#[must_use]
pub struct DumpOptions<'p> {
    plan: DumpPlan,
    progress: Option<Box<dyn FnMut(Progress) + 'p>>,
}

impl<'p> DumpOptions<'p> {
    /// The main table alone, in hexadecimal.
    pub fn new() -> DumpOptions<'p> {
        DumpOptions::default()
    }

    /// Dumps the table of this name alone.
    pub fn table(mut self, name: impl AsRef<[u8]>) -> Self {
        self.plan.selection = Selection::Named(name.as_ref().to_vec());
        self
    }

    /// Dumps every named table, after the main table if that has entries, options or codec names of its own.
    pub fn all_tables(mut self) -> Self {
        self.plan.selection = Selection::All;
        self
    }

    /// Dumps only the entries whose stored keys lie in a range, in each table's own order. A table in a custom order
    /// takes only the range of a single key.
    pub fn keys<'k>(mut self, range: impl RangeBounds<&'k [u8]>) -> Self {
        self.plan.keys = KeyRange::new(range.start_bound(), range.end_bound());
        self
    }

    /// Like [`keys`](Self::keys), but for one table, where it takes the place of that range. `None` is the main table.
    pub fn keys_in<'k>(mut self, table: Option<&[u8]>, range: impl RangeBounds<&'k [u8]>) -> Self {
        let range = KeyRange::new(range.start_bound(), range.end_bound());
        self.plan.keys_by_table.insert(table.map(<[u8]>::to_vec), range);
        self
    }

    /// Chooses how bytes are spelled.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.plan.encoding = encoding;
        self
    }

    /// Skips what is damaged instead of failing, and lists it in [`Report::lost`].
    ///
    /// A file that no longer opens needs [`Options::rescue`](crate::Options::rescue) too.
    pub fn rescue(mut self, rescue: bool) -> Self {
        self.plan.rescue = rescue;
        self
    }

    /// Calls `report` now and then, and at the end.
    pub fn progress(self, report: impl FnMut(Progress) + 'p) -> Self {
        DumpOptions { progress: Some(Box::new(report)), ..self }
    }

    pub(crate) fn run<T>(mut self, dump: impl FnOnce(&DumpPlan, &mut dyn FnMut(Progress)) -> T) -> T {
        dump(&self.plan, &mut |progress| self.progress.iter_mut().for_each(|report| report(progress)))
    }
}

impl fmt::Debug for DumpOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DumpOptions").field("plan", &self.plan).finish_non_exhaustive()
    }
}

impl ReadTxn {
    /// Writes tables of this snapshot as text that `mdb_load` reads, verifying all that it reads.
    ///
    /// It buffers its output. What a failed dump has written stops inside a section, so it does not load.
    pub fn dump(&self, mut writer: impl Write, options: DumpOptions<'_>) -> Result<Report> {
        let result = options.run(|plan, progress| dump_store(self.snapshot(), &mut writer, plan, progress));
        result.map_err(|error| match error.kind() {
            // The source is read through the map, so this is the writer's.
            ErrorKind::Io(_) => error,
            _ => self.context(None).label(error),
        })
    }
}
