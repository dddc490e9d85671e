//! A source that a writer changes meanwhile is read again or reported as busy.
//!
//! The writer is played by changing the meta pages from a progress report, or from the output.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use mdbx_store::dump::DumpOptions;
use mdbx_store::{CopyOptions, ErrorKind, LmdbFile};
use tempfile::TempDir;

use crate::fixture::{self, META_TXN, PAGE, content, directory_of, dump_store, expected_content};
use crate::platform::FileExt;

/// Commits that change nothing.
fn commit(dir: &Path, count: u64) {
    let newest = LmdbFile::open(dir).unwrap().commit_id();
    let file = File::options().read(true).write(true).open(dir.join("data.mdb")).unwrap();
    let mut meta = [0; META_TXN + 8];
    file.read_exact_at(&mut meta, newest % 2 * PAGE as u64).unwrap();
    for txn in newest + 1..=newest + count {
        meta[0] = (txn % 2) as u8;
        meta[META_TXN..].copy_from_slice(&txn.to_le_bytes());
        file.write_all_at(&meta, txn % 2 * PAGE as u64).unwrap();
    }
}

/// A source with a value so large that reading it reports progress and fills the output's buffer.
fn large_source() -> TempDir {
    const LEN: usize = 2 << 20;
    let mut file = fixture::bytes("v1-64.mdb");
    let (first, pages) = (file.len() / PAGE, LEN / PAGE + 1);
    let nodes: Vec<_> = (0..file.len()).filter(|&at| file[at..].starts_with(b"\x01\0\x05\0large")).collect();
    for flags in nodes {
        file[flags - 4..flags].copy_from_slice(&(LEN as u32).to_le_bytes());
        file[flags + 9..flags + 17].copy_from_slice(&(first as u64).to_le_bytes());
    }
    file.extend([&(first as u64).to_le_bytes()[..], &[0, 0, 4, 0], &(pages as u32).to_le_bytes()].concat());
    file.resize((first + pages) * PAGE, 1);
    file[PAGE + 136..PAGE + 144].copy_from_slice(&((first + pages - 1) as u64).to_le_bytes());
    directory_of(&file)
}

/// Imports while a writer makes `commits` during each of the first `attempts` attempts.
fn import_under_writer(commits: u64, attempts: usize) -> (mdbx_store::Result<TempDir>, usize) {
    let (source, out, mut seen) = (large_source(), TempDir::new().unwrap(), 0);
    let options = CopyOptions::new().progress(|progress| {
        if progress.done() < progress.total() {
            seen += 1;
            commit(source.path(), if seen <= attempts { commits } else { 0 });
        }
    });
    let result = LmdbFile::open(&source).unwrap().import_to(&out, options);
    match &result {
        Ok(_) => {
            assert_eq!(content(&dump_store(out.path())), content(&fixture::dump_lmdb(source.path()).unwrap()))
        }
        Err(_) => assert_eq!(out.path().read_dir().unwrap().count(), 0),
    }
    (result.map(|_| out), seen)
}

#[test]
fn one_commit_cannot_reuse_the_snapshot_so_the_import_stands() {
    assert!(matches!(import_under_writer(1, 1), (Ok(_), 1)));
}

#[test]
fn after_two_commits_the_import_starts_again() {
    assert!(matches!(import_under_writer(2, 2), (Ok(_), 3)));
}

#[test]
fn under_steady_writes_the_import_is_busy_and_leaves_nothing() {
    let (result, attempts) = import_under_writer(2, usize::MAX);
    assert!(matches!(result.unwrap_err().kind(), ErrorKind::Busy(_)));
    assert_eq!(attempts, 5);
}

struct Disturbing<'a> {
    source: &'a Path,
    text: Vec<u8>,
}

impl Write for Disturbing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        commit(self.source, 2);
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_dump_that_is_overtaken_fails_and_does_not_load() {
    let source = large_source();
    let mut out = Disturbing { source: source.path(), text: Vec::new() };
    let error = LmdbFile::open(&source).unwrap().dump(&mut out, DumpOptions::new().all_tables()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Busy(_)));
    let dir = TempDir::new().unwrap();
    let loaded = mdbx_store::Options::new().load(&dir, &out.text[..], Default::default());
    assert!(matches!(loaded.unwrap_err().kind(), ErrorKind::BadDump { .. }));
}

#[test]
fn commits_after_the_last_read_do_not_matter() {
    let source = directory_of(&fixture::bytes("v1-64.mdb"));
    let (file, mut out) =
        (LmdbFile::open(&source).unwrap(), Disturbing { source: source.path(), text: Vec::new() });
    let _ = file.dump(&mut out, DumpOptions::new().all_tables()).unwrap();
    assert_eq!(content(&out.text), expected_content());
    assert!(matches!(file.tables().unwrap_err().kind(), ErrorKind::Busy(_)));
}
