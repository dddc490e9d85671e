//! Pages that a search needs often lie together.

use std::fs;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::{CopyOptions, Options, Result, TableDef};

use crate::meter::Meter;
use crate::scratch;

const RECORDS: TableDef<u64, Bytes> = TableDef::main();

/// The runs of at least 16 lowest branches. A page starts with its level.
fn clusters(dir: &Path) -> usize {
    let file = fs::read(dir.join("data.mdb")).unwrap();
    let levels = Vec::from_iter(file.chunks(4096).skip(4).map(|page| page[0]));
    levels.split(|&level| level != 1).filter(|run| run.len() >= 16).count()
}

#[test]
fn appending_and_compacting_store_the_lowest_branches_in_clusters() -> Result<()> {
    let (dir, copy) = (scratch(), scratch());
    let (env, _) = Meter::open(Options::new(), dir.path());
    for first in (0..32_000).step_by(100) {
        env.batch(|txn| {
            let mut table = txn.table_mut(RECORDS)?;
            (first..first + 100).try_for_each(|key| table.append(key, &[7; 1000]))
        })?;
    }
    let txn = env.read()?;
    assert!(txn.check()?.is_clean());
    txn.copy_to(copy.path(), CopyOptions::new().compact(true))?;
    let expected = txn.main_table_info()?.stats().branch_pages() as usize / 16;
    assert_eq!((expected, clusters(dir.path()), clusters(copy.path())), (3, 3, 3));
    Ok(())
}
