//! Salvage: making a new database of what a scan finds in a file whose roots are gone. The engine uses nothing here.
//!
//! A link *verifies* a page that matches the checksum in the link. No page ever moves from one tree to another, so pages
//! that such links connect are versions of one tree: a *family*. Meta pages and catalog leaves give families their names.
//!
//! 1. [`damaged_file`] reads the file, and finds its page size and the meta pages that are left.
//! 2. [`page_scan`] looks at every page, and groups the pages into families.
//! 3. [`named_tables`] finds the newest version of each table whose name is known.
//! 4. [`fragments`] fills those tables' holes from other versions, and makes numbered tables of the rest.
//! 5. This file writes each [`RecoveredTable`] to the new database.
//!
//! [`guess`] infers a table's options from its leaves, where its record is lost. [`cut_off`] finds the table of pages
//! whose parent is lost.

mod cut_off;
mod damaged_file;
mod fragments;
mod guess;
mod named_tables;
mod page_scan;
mod recovered_table;

use std::path::Path;

use crate::admin::meter::Meter;
use crate::admin::{Destination, Progress};
use crate::api::Options;
use crate::dump::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::os::FileAccess;
use crate::page::{Link, TableRecord};
use crate::store::Location;
use damaged_file::DamagedFile;
use page_scan::PageScan;
use recovered_table::RecoveredTable;

impl Options {
    /// Makes a new database at `to` of all that a scan finds in the one at `from`, which is only read. It needs no
    /// meta page, catalog or root, and so is the last resort after [`rescue`](Self::rescue).
    ///
    /// If [`Report::lost`] is empty, the new database holds exactly the last commit. **Otherwise it may have old versions
    /// of entries, and what was deleted.** Entries that pass their checksums but whose table is not known go to tables
    /// named `salvaged-N`. Those of leaves that no checksum verifies go to `unverified-N`. The report says which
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
        salvage(&source, Destination::Path { location, access, disk: self.0.disk.clone() }, &mut progress)
    }
}

fn salvage(data: &Path, to: Destination<'_>, progress: &mut dyn FnMut(Progress)) -> Result<Report> {
    let damaged = DamagedFile::open(data).map_err(|error| error.at(data))?;
    let (mut meter, mut report) =
        (Meter::new(3 * damaged.size.offset(damaged.end), progress), Report::default());
    if let Some(commits) = damaged.commits_in_wal() {
        let problem = format!(
            "unlike a copy, a salvage does not replay the WAL; commits that only the WAL holds: {commits}"
        );
        report.lost.push(ErrorKind::Unsupported(problem).into());
    }
    to.write(damaged.size, |image, meta| {
        let scan = PageScan::run(&damaged, &mut meter);
        let tables = fragments::sort(&scan, &mut report, &mut meter);
        if tables.is_empty() {
            return Err(Error::from(ErrorKind::NotADatabase).at(data));
        }
        let (mut main, mut named) = (TableRecord::default(), Vec::new());
        for (name, table) in &tables {
            let name = name.as_deref();
            let record = image.pack_table(table.layout, |push| {
                copy(&damaged, (name, table), push, &mut report, &mut meter)
            });
            let record = record.map_err(|error| error.in_table(name))?;
            report.entries += record.tree.entries();
            report.tables += u64::from(name.is_some() || record.tree.entries() > 0);
            match name {
                Some(name) => named.push((name, record)),
                None => main = record,
            }
        }
        meta.quota = damaged.metas.first().and_then(|old| old.quota);
        image.finish_packing(main, &named, meta)
    })?;
    if !report.lost.is_empty() {
        report.warn(
            "a salvage may bring back old versions of entries, and entries and tables that were deleted",
        );
    }
    meter.finish();
    Ok(report)
}

fn copy(
    damaged: &DamagedFile,
    (name, table): (Option<&[u8]>, &RecoveredTable),
    mut push: impl FnMut(&[u8], &[u8]) -> Result<()>,
    report: &mut Report,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let mut lose =
        |link: &Link, problem: &str| report.lost.push(Error::damaged(link.page().0, problem).in_table(name));
    for part in table.parts() {
        meter.pass(damaged.size.span(1));
        let page = damaged.target(&part.leaf).unwrap_or_default();
        let Some(entries) = guess::entries(&page, &table.layout, damaged.size) else {
            lose(&part.leaf, "it changed during the salvage");
            continue;
        };
        for entry in entries.iter().take(part.entries.end).skip(part.entries.start) {
            let Some(link) = entry.value.try_into().ok().filter(|_| entry.overflow).map(Link::from_bytes)
            else {
                push(entry.key, entry.value)?;
                continue;
            };
            match damaged.value(&link) {
                Some(value) => push(entry.key, &value)?,
                None => lose(&link, "an overflow value is gone; entries lost: 1"),
            }
        }
    }
    Ok(())
}
