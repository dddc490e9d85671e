//! Copying a snapshot to a path or a stream.

use std::fmt;
use std::io::Write;
use std::path::Path;

use super::ReadTxn;
use crate::admin::{self, Destination, Progress};
use crate::error::Result;
use crate::os::FileAccess;
use crate::page::{Fill, Identity};
use crate::store::Location;

/// Settings for [`ReadTxn::copy_to`] and [`ReadTxn::copy_to_writer`].
#[derive(Default)]
#[must_use]
pub struct CopyOptions<'p> {
    compact: bool,
    fill: Option<u8>,
    single_file: bool,
    pub(crate) file_mode: Option<u32>,
    progress: Option<Box<dyn FnMut(Progress) + 'p>>,
}

impl<'p> CopyOptions<'p> {
    /// A plain copy, into a directory.
    pub fn new() -> CopyOptions<'p> {
        CopyOptions::default()
    }

    /// Repacks every page full and leaves out the free ones. The copy starts again at commit 1.
    pub fn compact(self, compact: bool) -> Self {
        CopyOptions { compact, ..self }
    }

    /// Makes a [compacting](Self::compact) copy whose leaves are packed to about this percentage, from 50 to 100. Another
    /// number fails the copy. Give 90 for tables that will take inserts in no order, which would soon split every full leaf.
    pub fn fill(self, percent: u8) -> Self {
        CopyOptions { fill: Some(percent), ..self }
    }

    /// Takes the path for the new data file, and not for its directory.
    pub fn single_file(self, single_file: bool) -> Self {
        CopyOptions { single_file, ..self }
    }

    /// The permissions of the new file, less the umask. By default it gets the source's owner, group and permissions, as far
    /// as that lets nobody else read the data.
    pub fn file_mode(self, mode: u32) -> Self {
        CopyOptions { file_mode: Some(mode), ..self }
    }

    /// Calls `report` now and then, and at the end.
    pub fn progress(self, report: impl FnMut(Progress) + 'p) -> Self {
        CopyOptions { progress: Some(Box::new(report)), ..self }
    }

    pub(crate) fn leaf_fill(&self) -> Result<Fill> {
        self.fill.map_or(Ok(Fill::FULL), Fill::new)
    }

    pub(crate) fn location(&self, path: &Path) -> Result<Location> {
        Location::new(path, self.single_file)
    }

    pub(crate) fn report(&mut self, progress: Progress) {
        self.progress.iter_mut().for_each(|report| report(progress));
    }
}

impl fmt::Debug for CopyOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CopyOptions")
            .field("compact", &self.compact)
            .field("fill", &self.fill)
            .field("single_file", &self.single_file)
            .finish_non_exhaustive()
    }
}

impl ReadTxn {
    /// Copies this snapshot to a new database at `path`, verifying all that it reads. Writers go on meanwhile.
    ///
    /// The copy appears only when it is complete and synced. An existing database is never replaced.
    ///
    /// ```
    /// # use mdbx_store::{CopyOptions, Env, TableDef, codec::Str};
    /// # let dir = tempfile::tempdir()?;
    /// # let env = mdbx_store::Env::open(&dir)?;
    /// # const USERS: TableDef<u64, Str> = TableDef::new("users");
    /// # env.batch(|txn| txn.table_mut(USERS)?.put(7, "Ada"))?;
    /// let backup = dir.path().join("backup");
    /// env.read()?.copy_to(&backup, CopyOptions::new().compact(true))?;
    /// assert_eq!(Env::open(backup)?.read()?.table(USERS)?.get(7)?, Some("Ada"));
    /// # Ok::<(), mdbx_store::Error>(())
    /// ```
    pub fn copy_to(&self, path: impl AsRef<Path>, options: CopyOptions<'_>) -> Result<()> {
        self.copy_as(self.snapshot().meta().identity.for_copy(), path.as_ref(), options)
    }

    pub(crate) fn copy_as(&self, identity: Identity, path: &Path, options: CopyOptions<'_>) -> Result<()> {
        let (location, connection) = (options.location(path)?, self.connection());
        self.snapshot().pages().check_process()?;
        let access = match options.file_mode {
            Some(mode) => FileAccess::Mode(mode),
            None => connection.access_for_copy(&location.data)?,
        };
        self.copy(
            Destination::Path { location, access, disk: connection.config().disk.clone() },
            identity,
            options,
        )
    }

    /// Writes a data file that holds this snapshot, from front to back. If it ends early, it does not open.
    pub fn copy_to_writer(&self, mut writer: impl Write, options: CopyOptions<'_>) -> Result<()> {
        self.copy(Destination::Stream(&mut writer), self.snapshot().meta().identity.for_copy(), options)
    }

    fn copy(&self, to: Destination<'_>, identity: Identity, mut options: CopyOptions<'_>) -> Result<()> {
        let fill = (options.compact || options.fill.is_some()).then_some(options.leaf_fill()?);
        let result =
            admin::copy(self.snapshot(), to, identity, fill, &mut |progress| options.report(progress));
        // The source is read through the map, so an error from the system is the destination's.
        result
            .map_err(|error| if error.os_code().is_some() { error } else { self.context(None).label(error) })
    }
}
