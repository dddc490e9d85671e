//! A workload whose content follows from the number of its steps, so that any process can verify any snapshot. That number
//! is the commit id, unless a compaction has made commits too.
//!
//! It rewrites rows of mixed sizes, and in each cycle grows the file by some megabytes and lets it shrink.

use fastrand::Rng;
use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Env, Result, TableDef, Txn, WriteTxn};
use tempfile::TempDir;

pub const ROWS: TableDef<u64, Bytes> = TableDef::new("rows");
/// A random number for each commit, which tells it from another that took its id.
pub const STAMPS: TableDef<u64, u64> = TableDef::new("stamps");
const BALLAST: TableDef<u64, Bytes> = TableDef::new("ballast");

/// Commit `id` writes the rows that equal it modulo this.
const STRIDE: u64 = 16;
const ROW_COUNT: u64 = 4 * STRIDE;
pub const CYCLE: u64 = 96;
/// The part of each cycle in which the ballast is there.
pub const HEAVY: std::ops::Range<u64> = 40..46;
const BALLAST_COUNT: u64 = 12;

/// For tests of shrinking, since a WAL of the usual allowance would be longer than the ballast.
pub fn short_wal() -> WalPolicy {
    WalPolicy { allowance: 256 << 10, ..WalPolicy::default() }
}

/// Only the WAL is synced by a range that starts here or later.
pub const META_PAGES_END: u64 = 16 << 10;

/// A WAL that a short test neither fills nor outgrows, and no work in the background.
pub fn roomy_wal() -> WalPolicy {
    WalPolicy { first_size: 4 << 20, prepared_at_once: 4 << 20, in_background: false, ..eager_wal() }
}

/// A WAL and a write cache from the first commit on. The WAL is small enough for frequent checkpoints.
pub fn eager_wal() -> WalPolicy {
    WalPolicy {
        after_commits: 0,
        first_size: 128 << 10,
        prepared_at_once: 16 << 10,
        small_record: 32 << 10,
        cache_from: 0,
        ..WalPolicy::default()
    }
}

/// An empty directory that other users may enter, in memory if possible.
pub fn scratch() -> TempDir {
    let builder = &mut tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755));
    builder.tempdir_in(crate::memory_dir::memory_dir().unwrap_or_else(std::env::temp_dir)).unwrap()
}

fn row(key: u64, id: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(id * ROW_COUNT + key);
    // Not drawn as a `usize`, which would give a 32-bit process other rows.
    let words = if rng.u8(..8) == 0 { rng.u64(500..1500) } else { rng.u64(..100) };
    rng.u64(..).to_le_bytes().repeat(words as usize)
}

fn ballast(key: u64, id: u64) -> Vec<u8> {
    (id / CYCLE * BALLAST_COUNT + key + 1).to_le_bytes().repeat(32 << 10)
}

/// The number of steps that a transaction sees.
pub fn steps(txn: &Txn) -> Result<u64> {
    Ok(txn.try_table(STAMPS)?.map_or(0, |stamps| stamps.len()))
}

/// Makes the changes of the next step, and gives its stamp.
pub fn write(txn: &mut WriteTxn) -> Result<u64> {
    let (id, stamp) = (steps(txn)? + 1, fastrand::u64(..));
    txn.table_mut(STAMPS)?.append(id, stamp)?;
    for key in (id % STRIDE..ROW_COUNT).step_by(STRIDE as usize) {
        txn.table_mut(ROWS)?.put(key, &row(key, id))?;
    }
    if id % CYCLE == HEAVY.start {
        (0..BALLAST_COUNT).try_for_each(|key| txn.table_mut(BALLAST)?.put(key, &ballast(key, id)))?;
    } else if id % CYCLE == HEAVY.end {
        assert!(txn.remove_table("ballast")?);
    }
    Ok(stamp)
}

/// Makes this many commits, and gives the id of the last.
pub fn advance(env: &Env, commits: u64) -> Result<u64> {
    (0..commits).try_fold(0, |_, _| {
        let mut txn = env.write()?;
        let id = txn.id();
        write(&mut txn).and_then(|_| txn.commit()).map(|()| id)
    })
}

/// Makes this many commits. Every other one names the commit before it by its id, and deletes all but the last three snapshots.
/// Returns the id of the last commit.
pub fn roll(env: &Env, commits: u64) -> Result<u64> {
    (0..commits).try_fold(0, |_, _| {
        let mut txn = env.write()?;
        let id = txn.id();
        if id % 2 == 0 {
            txn.create_snapshot(&(id - 1).to_string())?;
            for old in txn.snapshots()?.iter().rev().skip(3) {
                txn.delete_snapshot(old.name())?;
            }
        }
        write(&mut txn).and_then(|_| txn.commit()).map(|()| id)
    })
}

/// Compares all of a snapshot with what its id implies, and gives the id.
pub fn verify(txn: &Txn) -> Result<u64> {
    assert_eq!(verify_steps(txn)?, txn.id());
    Ok(txn.id())
}

/// Compares all of a snapshot with what the number of its steps implies, and gives that number.
pub fn verify_steps(txn: &Txn) -> Result<u64> {
    let id = steps(txn)?;
    if id == 0 {
        assert!(txn.table_names()?.is_empty());
        return Ok(0);
    }
    let stamps = txn.table(STAMPS)?;
    assert_eq!(stamps.last()?.map(|(last, _)| last), Some(id));
    let rows = txn.table(ROWS)?;
    for key in 0..ROW_COUNT {
        let written = (1..=id).rev().find(|written| written % STRIDE == key % STRIDE);
        assert!(rows.get(key)? == written.map(|id| row(key, id)).as_deref(), "row {key} of commit {id}");
    }
    assert_eq!(txn.try_table(BALLAST)?.is_some(), HEAVY.contains(&(id % CYCLE)));
    if let Some(table) = txn.try_table(BALLAST)? {
        for key in 0..BALLAST_COUNT {
            assert!(table.get(key)? == Some(&ballast(key, id)[..]), "ballast {key} of commit {id}");
        }
    }
    Ok(id)
}

/// Verifies and checks the head, and gives its id.
pub fn check(env: &Env) -> Result<u64> {
    let txn = env.read()?;
    let report = txn.check()?;
    assert!(report.is_clean(), "{report:?}");
    verify(&txn)
}
