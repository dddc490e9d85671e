//! The file grows by itself, and no more than it must.

use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Env, Options, Result, TableDef};

use crate::fixture::{BLOBS, Db};

#[test]
fn the_defaults_take_any_amount_of_data_while_a_value_stays_borrowed() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    env.batch(|txn| txn.table_mut(BLOBS)?.put(0, b"first"))?;
    let before = env.read()?;
    let borrowed = before.table(BLOBS)?.get(0)?;

    let mut txn = env.write()?;
    (0..20_000).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[key as u8; 1024]))?;
    txn.commit()?;
    assert_eq!(borrowed, Some(&b"first"[..]));
    let txn = env.read()?;
    assert!(txn.table(BLOBS)?.iter()?.map(Result::unwrap).all(|(key, value)| value == [key as u8; 1024]));
    assert_eq!(txn.table(BLOBS)?.len(), 20_000);
    Ok(())
}

/// The checkpoint is a second snapshot that must be kept, so the factor depends on how often that moves.
/// It leaves out the WAL, which may be as long as the data, and the shorter one that came before it.
fn growth_under_a_held_reader(sync_every: u64) -> Result<f64> {
    const RECORDS: u64 = 100_000;
    const TABLE: TableDef<u128, Bytes> = TableDef::new("records");
    // A checkpoint in the background pins one more commit while it runs.
    let policy = WalPolicy { in_background: false, ..WalPolicy::default() };
    let db = Db::with(Options::new().sync_interval(None).wal_policy(policy));
    db.batch(|txn| (0..RECORDS).try_for_each(|key| txn.table_mut(TABLE)?.put(key.into(), &[0; 100])))?;
    db.sync()?;
    let (held, before) = (db.read()?, db.info()?.file_size());
    let mut most = before;
    for commit in 1..=50_000u64 {
        let key = (commit.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % RECORDS;
        let mut txn = db.write()?;
        txn.table_mut(TABLE)?.put(key.into(), &[1; 100])?;
        txn.commit()?;
        if commit % sync_every == 0 {
            let info = db.info()?;
            let wal = info.log_pages() * info.page_size() as u64;
            assert!(wal <= before, "{info:?}");
            most = most.max(info.file_size().saturating_sub(wal + policy.allowance));
            db.sync()?;
        }
    }
    assert!(
        held.table(TABLE)?
            .iter()?
            .map(Result::unwrap)
            .eq((0..RECORDS).map(|key| (key.into(), &[0; 100][..])))
    );
    db.assert_sound();
    Ok(most as f64 / before as f64)
}

#[test]
fn a_held_reader_lets_the_file_grow_at_most_threefold_beside_the_wal() -> Result<()> {
    for sync_every in [1000, 50_000] {
        let factor = growth_under_a_held_reader(sync_every)?;
        println!("with a sync every {sync_every} commits, the file grew {factor:.2} times");
        assert!(factor <= 3.0, "the file grew {factor:.2} times");
    }
    Ok(())
}
