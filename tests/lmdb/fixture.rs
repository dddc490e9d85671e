//! The committed LMDB files, scratch copies of them, and their dumps.

use std::fs;
use std::path::{Path, PathBuf};

use mdbx_store::dump::DumpOptions;
use mdbx_store::{Env, LmdbFile, Result};
use tempfile::TempDir;

/// Files that hold the same content, with their data version, word size and page size.
pub const VARIANTS: [(&str, u32, u32, usize); 7] = [
    ("v1-64.mdb", 1, 64, 4096),
    ("v1-32.mdb", 1, 32, 4096),
    ("v2-64.mdb", 2, 64, 1024),
    ("v2-32.mdb", 2, 32, 1024),
    ("v3-64.mdb", 3, 64, 2048),
    ("v3-32.mdb", 3, 32, 512),
    ("v3-64-checksums.mdb", 3, 64, 1024),
];

/// The page size of `v1-64.mdb`, and the offset of the transaction id in its meta pages.
pub const PAGE: usize = 4096;
pub const META_TXN: usize = 144;

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("lmdb/fixtures").join(name)
}

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

/// A directory that holds only this data file.
pub fn directory_of(file: &[u8]) -> TempDir {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("data.mdb"), file).unwrap();
    dir
}

pub fn dump_lmdb(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    LmdbFile::open(path)?.dump(&mut text, DumpOptions::new().all_tables()).map(|_| text)
}

/// Checks the database too.
pub fn dump_store(path: &Path) -> Vec<u8> {
    let (txn, mut text) = (Env::open(path).unwrap().read().unwrap(), Vec::new());
    assert!(txn.check().unwrap().is_clean());
    let _ = txn.dump(&mut text, DumpOptions::new().all_tables()).unwrap();
    text
}

/// A dump without the lines that describe the file and not the data.
pub fn content(dump: &[u8]) -> String {
    let is_setting =
        |line: &&str| ["mapsize=", "maxreaders=", "db_pagesize="].iter().any(|word| line.starts_with(word));
    String::from_utf8_lossy(dump).split_inclusive('\n').filter(|line| !is_setting(line)).collect()
}

/// What LMDB's own `mdb_dump -a` gave for every one of the [`VARIANTS`].
pub fn expected_content() -> String {
    content(&bytes("v1-64.dump"))
}
