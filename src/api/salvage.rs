//! Salvaging a file that no longer opens.

use std::path::Path;

use super::Options;
use crate::admin::transfer::{self, Report};
use crate::admin::{Destination, Progress};
use crate::error::{Error, Result};
use crate::os::FileAccess;
use crate::store::Location;

impl Options {
    /// Makes a new database at `to` of all that a scan finds in the one at `from`, which is only read. It needs no
    /// meta page, catalog or root, and so is the last resort after [`rescue`](Self::rescue).
    ///
    /// If [`Report::lost`] is empty, the new database holds exactly the last commit. **Otherwise it may have old versions
    /// of entries, and what was deleted.** Entries that pass their checksums but whose table is not known go to tables
    /// named `salvaged-N`. Those of leaves that no checksum vouches for go to `unverified-N`. The report says which
    /// tables to doubt.
    ///
    /// It never replaces a database. Of these options only `single_file` and `file_mode` count, for the new one.
    pub fn salvage(
        &self,
        from: impl AsRef<Path>,
        to: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Report> {
        let location = Location::new(to.as_ref(), self.0.single_file)?;
        let source = Location::new(from.as_ref(), false)?.data;
        let access = FileAccess::for_copy(self.0.file_mode, &source, &location.data);
        let access = access.map_err(|error| Error::from(error).at(&source))?;
        transfer::salvage(
            &source,
            Destination::Path { location, access, disk: self.0.disk.clone() },
            &mut progress,
        )
    }
}
