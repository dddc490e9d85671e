//! Files with named snapshots. Those in `snapshots-1/` are never regenerated, nor does `write` change.

use std::fs;

use mdbx_store::codec::Bytes;
use mdbx_store::raw;
use mdbx_store::{Env, Options, Result, TableDef, Txn, WriteTxn};

use crate::making::LiveWal;
use crate::{assert_sound, content, stored};

const ROWS: TableDef<Bytes, Bytes> = TableDef::new("rows");
/// Round `n` is commit `n + 2`.
const LAST: u8 = 9;

/// Names that fall in one bucket, and are so long that it is an overflow value.
fn crowd() -> impl Iterator<Item = String> {
    (0..)
        .map(|n| format!("{n:255}"))
        .filter(|name| crc32fast::hash(name.as_bytes()).is_multiple_of(32))
        .take(8)
}

fn value(round: u8) -> Vec<u8> {
    vec![round; if round.is_multiple_of(3) { 5000 } else { 50 }]
}

fn write(txn: &mut WriteTxn<'_>, round: u8) -> Result<()> {
    txn.table_mut(ROWS)?.put(&[round % 2], &value(round))?;
    match round {
        2 => txn.create_snapshot("first").map(drop),
        3 => txn.create_snapshot("deleted").map(drop),
        4 => crowd().try_for_each(|name| txn.create_snapshot(&name).map(drop)),
        // No later commit changes the list, so it keeps this one as deleted.
        5 => txn.delete_snapshot("deleted").map(drop),
        _ => Ok(()),
    }
}

fn verify_rows(txn: &Txn, last: u8) -> Result<()> {
    let values = txn.table(ROWS)?.iter()?.map(|entry| Ok(entry?.1.to_vec())).collect::<Result<Vec<_>>>()?;
    assert!(values == [value(last & !1), value((last - 1) | 1)], "round {last}");
    Ok(())
}

fn verify(env: &Env, last: u8) -> Result<()> {
    let expected = Vec::from_iter([("first".to_owned(), 1)].into_iter().chain(crowd().map(|name| (name, 3))));
    let listed = env.read()?.snapshots()?;
    assert!(listed.iter().map(|snapshot| snapshot.name()).eq(expected.iter().map(|(name, _)| name)));
    for (name, round) in expected {
        let txn = env.read_snapshot(&name)?;
        assert!(txn.id() == u64::from(round) + 2 && txn.check()?.is_clean());
        verify_rows(&txn, round)?;
    }
    verify_rows(&*env.read()?, last)?;
    content::verify_basics(env)?;
    assert_sound(env)
}

#[test]
fn named_snapshots_are_read_kept_restored_and_deleted() -> Result<()> {
    for (name, required_bits, replayed) in [("closed.mdb", 8, None), ("killed.mdb", 8 | 6, Some(3))] {
        let (dir, file) = (tempfile::tempdir()?, fs::read(stored("../snapshots-1").join(name))?);
        assert_eq!(file[20], required_bits);
        let path = dir.path().join("data.mdb");
        fs::write(&path, &file)?;
        for read_only in [true, false] {
            assert!(fs::read(&path)? == file, "reading changed the file");
            let env = Options::new().read_only(read_only).open(&dir)?;
            assert_eq!(env.recovery().map(|recovery| recovery.replayed_commits()), replayed);
            verify(&env, LAST)?;
        }
        let env = Env::open(&dir)?;
        (LAST + 1..=LAST + 6).try_for_each(|round| env.batch(|txn| write(txn, round)))?;
        verify(&env, LAST + 6)?;
        env.batch(|txn| txn.restore_snapshot("first"))?;
        verify(&env, 1)?;
        env.batch(|txn| {
            txn.snapshots()?.iter().try_for_each(|old| txn.delete_snapshot(old.name()).map(drop))
        })?;
        env.close()?;
        assert_eq!(fs::read(&path)?[20], 0);
        assert_sound(&Env::open(&dir)?)?;
    }
    Ok(())
}

#[test]
#[ignore = "fails rather than replace a file"]
fn make_the_files() -> Result<()> {
    let live = LiveWal::create("../snapshots-1", Options::new().wal_policy(LiveWal::policy(64 << 10)))?;
    for round in 0..=LAST {
        if round == LAST - 2 {
            raw::checkpoint(&live.env)?;
        }
        live.env.batch(|txn| write(txn, round))?;
    }
    live.keep("killed.mdb", &live.read()?)?;
    live.env.clone().close()?;
    live.keep("closed.mdb", &live.read()?)
}
