//! What a snapshot holds.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use mdbx_store::{ReadTxn, Result, WriteTxn};

use super::frames::{FrameReader, FrameWriter};
use super::tables;
use crate::background::SlowDrop;

/// The content of a snapshot, and the `SnapshotData` to name in your network. Give it to
/// [`send`](crate::send) or to openraft.
#[derive(Clone, Debug)]
pub struct SnapshotData {
    source: Arc<SlowDrop<Source>>,
    /// The longest key that the database it came from allows.
    pub(super) max_key: usize,
}

#[derive(Debug)]
enum Source {
    Live(ReadTxn),
    Spooled(Mutex<File>),
}

impl SnapshotData {
    pub(crate) fn live(txn: ReadTxn, max_key: usize) -> SnapshotData {
        SnapshotData { source: Arc::new(SlowDrop::new(Source::Live(txn))), max_key }
    }

    /// Keeps what `write` writes in a file that has no name, so that a crash leaves nothing behind.
    pub(super) fn spool(
        dir: &Path,
        max_key: usize,
        write: impl FnOnce(&mut FrameWriter) -> Result<()>,
    ) -> Result<SnapshotData> {
        let mut file = tempfile::tempfile_in(dir)?;
        let mut out = FrameWriter::new(&mut file)?;
        write(&mut out)?;
        out.finish()?;
        Ok(SnapshotData { source: Arc::new(SlowDrop::new(Source::Spooled(Mutex::new(file)))), max_key })
    }

    pub(super) fn write_tables(&self, out: &mut FrameWriter) -> Result<()> {
        match &**self.source {
            Source::Live(txn) => tables::write_all(txn, out),
            Source::Spooled(file) => read_file(file, |input| Ok(input.copy_to(out)?)),
        }
    }

    /// Replaces all tables of `txn`. A snapshot that never crossed a network goes through a file in `dir`.
    pub(crate) fn replace_tables(&self, txn: &mut WriteTxn, dir: &Path) -> Result<()> {
        match &**self.source {
            Source::Live(_) => {
                SnapshotData::spool(dir, self.max_key, |out| self.write_tables(out))?.replace_tables(txn, dir)
            }
            Source::Spooled(file) => read_file(file, |input| tables::replace_all(txn, input)),
        }
    }
}

fn read_file(file: &Mutex<File>, read: impl FnOnce(&mut FrameReader) -> Result<()>) -> Result<()> {
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    file.rewind()?;
    read(&mut FrameReader::new(&mut io::BufReader::new(&*file))?)
}
