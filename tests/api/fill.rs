//! How full a compaction and a compacting copy pack leaves.

use fastrand::Rng;
use mdbx_store::{CopyOptions, Env, ErrorKind, Options, Result};

use crate::fixture::{BLOBS, Db, assert_fails};

/// The leaf of 4,096 bytes that holds this many of the tests' entries is full.
const FULL_LEAF: f64 = 73.0;

fn add(env: &Env, keys: impl IntoIterator<Item = u64>, len: usize) -> Result<()> {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(BLOBS)?;
    keys.into_iter().try_for_each(|key| table.put(key, &vec![1; len]))?;
    txn.commit()
}

fn hashes(seed: u64, count: usize) -> impl Iterator<Item = u64> {
    let mut rng = Rng::with_seed(seed);
    (0..count).map(move |_| rng.u64(..))
}

fn leaves(env: &Env) -> u64 {
    env.read().unwrap().table_info("blobs").unwrap().stats().leaf_pages()
}

#[track_caller]
fn assert_fill(env: &Env, percent: f64) {
    let entries = env.read().unwrap().table(BLOBS).unwrap().len();
    let found = 100.0 * entries as f64 / leaves(env) as f64 / FULL_LEAF;
    assert!((found - percent).abs() < 2.5, "{found}");
}

fn db() -> Db {
    Db::with(Options::new().sync_interval(None))
}

#[test]
fn random_inserts_find_room_after_a_compaction() -> Result<()> {
    let db = db();
    add(&db, hashes(1, 30_000), 40)?;
    // The second must still know how the entries came.
    for _ in 0..2 {
        db.compaction()?.run(|_| {})?;
        assert_fill(&db, 90.0);
    }
    let before = leaves(&db);
    add(&db, hashes(2, 600), 40)?;
    assert!(leaves(&db) <= before + before / 50);
    Ok(())
}

#[test]
fn the_order_of_inserts_is_remembered_when_deletes_merge_leaves() -> Result<()> {
    for (keys, percent) in [(Vec::from_iter(hashes(1, 90_000)), 90.0), (Vec::from_iter(0..90_000), 100.0)] {
        let db = db();
        add(&db, keys, 40)?;
        db.batch(|txn| txn.table_mut(BLOBS)?.retain(|key, _| key % 4 == 0))?;
        db.compaction()?.run(|_| {})?;
        assert_fill(&db, percent);
    }
    Ok(())
}

#[test]
fn a_tenth_is_not_freed_by_leaving_out_half_of_a_leaf() -> Result<()> {
    let db = db();
    add(&db, hashes(1, 1000), 1900)?;
    db.compaction()?.run(|_| {})?;
    assert!(leaves(&db) < 520);
    Ok(())
}

#[test]
fn a_fill_that_is_given_holds_for_every_leaf() -> Result<()> {
    let db = db();
    add(&db, hashes(1, 30_000), 40)?;
    for percent in [100, 50, 80] {
        db.compaction()?.fill(percent).run(|_| {})?;
        assert_fill(&db, percent.into());
        db.assert_sound();
    }
    for (name, options, percent) in
        [("full", CopyOptions::new().compact(true), 100.0), ("roomy", CopyOptions::new().fill(60), 60.0)]
    {
        db.read()?.copy_to(db.dir.path().join(name), options)?;
        assert_fill(&Env::open(db.dir.path().join(name))?, percent);
    }
    for percent in [0, 49, 101] {
        assert_fails!(db.compaction()?.fill(percent).step(), ErrorKind::InvalidArgument(_));
        let copied = db.read()?.copy_to_writer(std::io::sink(), CopyOptions::new().fill(percent));
        assert_fails!(copied, ErrorKind::InvalidArgument(_));
    }
    Ok(())
}
