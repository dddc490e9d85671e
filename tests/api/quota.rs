//! The optional limit on a database's size.

use mdbx_store::{Env, ErrorKind, Options, Result, WriteTxn};

use crate::fixture::{BLOBS, Db, assert_fails};

const QUOTA: u64 = 1 << 20;

/// Adds values under new keys until one is refused, and gives the number of entries.
fn fill(txn: &mut WriteTxn, len: usize) -> Result<u64> {
    let mut table = txn.table_mut(BLOBS)?;
    loop {
        let key = table.len();
        assert!(key * len as u64 <= QUOTA, "the quota was passed");
        if let Err(error) = table.put(key, &vec![1; len]) {
            assert_fails!(Err::<(), _>(error), ErrorKind::QuotaExceeded { quota: QUOTA, .. });
            assert_eq!((table.len(), table.get(key)?), (key, None));
            return Ok(key);
        }
    }
}

#[test]
fn a_refused_write_changes_nothing_and_the_rest_commits() -> Result<()> {
    for len in [100, 4096, 100_000] {
        let db = Db::with(Options::new().quota(Some(QUOTA)));
        let mut txn = db.write()?;
        let entries = fill(&mut txn, len)?;
        assert!(entries * len as u64 > QUOTA * 3 / 4, "only {entries} values of {len} bytes fit");
        assert_fails!(txn.table_mut(BLOBS)?.put(0, &[2; 500_000]), ErrorKind::QuotaExceeded { .. });
        assert_fails!(
            txn.table_mut(BLOBS)?.put_with(0, 1 << 38.min(usize::BITS - 2), |_| {}),
            ErrorKind::QuotaExceeded { .. }
        );
        txn.commit()?;
        let txn = db.read()?;
        assert_eq!((txn.table(BLOBS)?.len(), txn.table(BLOBS)?.get(0)?), (entries, Some(&*vec![1; len])));
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn deletes_commit_at_the_quota_and_make_room_even_under_a_reader() -> Result<()> {
    let db = Db::with(Options::new().quota(Some(QUOTA)));
    let entries = db.batch(|txn| fill(txn, 1000))?;
    let held = db.read()?;
    for key in (entries / 2..entries).rev() {
        assert!(db.batch(|txn| txn.table_mut(BLOBS)?.delete(key))?);
    }
    assert!(db.batch(|txn| fill(txn, 1000))? > entries * 9 / 10);
    assert_eq!(held.table(BLOBS)?.len(), entries);
    db.assert_sound();
    Ok(())
}

#[test]
fn far_over_the_quota_deletes_and_overwrites_of_equal_size_still_work() -> Result<()> {
    let db = Db::with(Options::new().quota(Some(QUOTA)));
    db.batch(|txn| fill(txn, 5000))?;
    let mut txn = db.write()?;
    txn.set_quota(Some(0))?;
    let mut table = txn.table_mut(BLOBS)?;
    table.put(0, &[2; 5000])?;
    assert_eq!(table.delete_range(1..10)?, 9);
    assert!(txn.remove_table("blobs")?);
    txn.commit()?;
    db.assert_sound();
    Ok(())
}

#[test]
fn the_quota_is_stored_until_a_commit_changes_it() -> Result<()> {
    let Db { env, dir } = Db::with(Options::new().quota(Some(QUOTA)));
    env.close()?;
    let env = Env::open(&dir)?;
    assert_eq!(env.info()?.quota(), Some(QUOTA));
    let mut txn = env.write()?;
    txn.nested()?.set_quota(None)?;
    fill(&mut txn, 10_000)?;
    txn.abort();
    env.batch(|txn| txn.set_quota(None))?;
    assert_eq!(env.info()?.quota(), None);
    env.batch(|txn| txn.table_mut(BLOBS)?.put(0, &vec![0; 2 * QUOTA as usize]))
}

#[test]
fn an_aborted_child_gives_its_share_back() -> Result<()> {
    let db = Db::with(Options::new().quota(Some(QUOTA)).write_budget(50_000));
    let mut txn = db.write()?;
    let entries = fill(&mut txn.nested()?, 1000)?;
    assert_eq!(fill(&mut txn, 1000)?, entries);
    Ok(())
}
