//! Dumps an LMDB file as LMDB 0.9.35's `mdb_dump` would.

use std::cell::Cell;
use std::io::{self, Write};
use std::path::Path;

use super::format::{Snapshot, Tree, Visitor};
use crate::admin::Progress;
use crate::dump::Report;
use crate::dump::dumper::{DumpPlan, Dumper, Section, Selection};
use crate::dump::text::Header;
use crate::error::{Error, Result};

/// Starts again if the file changes before any output has gone out, and fails as busy if it does later.
pub(crate) fn dump_lmdb(
    path: &Path,
    out: &mut dyn Write,
    plan: &DumpPlan,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let written = Cell::new(false);
    let mut out = Watched { out, written: &written };
    Snapshot::retry(path, || !written.get(), |snapshot| dump_snapshot(snapshot, &mut out, plan, progress))
}

pub(crate) fn dump_snapshot(
    snapshot: &Snapshot,
    out: &mut dyn Write,
    plan: &DumpPlan,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let mut dumper = Dumper::new(plan, out, progress);
    snapshot.confirmed(|| {
        snapshot.require_sound_metas().or_else(|error| dumper.damage(error))?;
        let tables = snapshot.tables(|error| dumper.damage(error))?;
        let mut main = section(snapshot, None, snapshot.meta.main);
        main.entries = main.entries.saturating_sub(tables.len() as u64);
        let named = tables.into_iter().map(|table| section(snapshot, Some(table.name), table.tree)).collect();
        let mut walker = snapshot.walker();
        let raw_records = matches!(plan.selection, Selection::Main);
        for Section { header, tree, .. } in dumper.select(main, named)? {
            dumper.begin(header)?;
            walker.walk(&tree, &mut Feed { dumper: &mut dumper, raw_records })?;
        }
        Ok(())
    })?;
    dumper.finish()
}

fn section(snapshot: &Snapshot, table: Option<Vec<u8>>, tree: Tree) -> Section<Tree> {
    let header = Header {
        table,
        flags: tree.flags,
        map_size: snapshot.map_size(),
        map_address: snapshot.meta.map_address,
        max_readers: snapshot.lock_file.capacity(),
        page_size: Some(snapshot.meta.page_size as u64),
        ..Header::default()
    };
    Section { header, entries: tree.entries, pages: tree.pages(), tree }
}

struct Feed<'d, 'a> {
    dumper: &'d mut Dumper<'a>,
    /// Whether the records of named tables go out as values of the main table, as they do in LMDB.
    raw_records: bool,
}

impl Visitor for Feed<'_, '_> {
    fn entry(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.dumper.pair(key, value)
    }

    fn table(&mut self, key: &[u8], _: Tree, record: &[u8]) -> Result<()> {
        if self.raw_records { self.dumper.pair(key, record) } else { Ok(()) }
    }

    fn damage(&mut self, error: Error) -> Result<()> {
        self.dumper.damage(error)
    }
}

struct Watched<'a> {
    out: &'a mut dyn Write,
    written: &'a Cell<bool>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.written.set(true);
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
