use std::ptr::null_mut;

use crate::client::*;

#[test]
fn a_full_map_fails_the_transaction_until_it_is_raised() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open_with(dir.path(), MDB_NOSYNC, 64 << 10).unwrap();
    let txn = env.write();
    txn.put(MAIN, b"small", b"", 0).unwrap();
    assert_eq!(txn.put(MAIN, b"large", &[0; 64 << 10], 0), Err(MDB_MAP_FULL));
    assert_eq!(env.set_map_size(1 << 20), Err(libc::EINVAL));
    assert_eq!(txn.commit(), Err(MDB_BAD_TXN));
    env.set_map_size(1 << 20).unwrap();
    env.fill(0..5000).unwrap();
}

#[test]
fn the_map_size_is_stored_with_a_real_commit_and_uses_no_id() {
    let dir = tempfile::tempdir().unwrap();
    let small = Env::open_with(dir.path(), MDB_NOSYNC, 64 << 10).unwrap();
    let large = Env::open_with(dir.path(), MDB_NOSYNC, 8 << 20).unwrap();
    large.write().commit().unwrap();
    assert_eq!(large.info().me_last_txnid, 0);
    large.fill(0..1).unwrap();
    small.fill(1..2).unwrap();
    assert_eq!(Env::open_with(dir.path(), 0, 0).unwrap().info().me_mapsize, 8 << 20);

    large.fill(0..5000).unwrap();
    assert_eq!(small.begin(MDB_RDONLY).err(), Some(MDB_MAP_RESIZED));
    assert_eq!(small.begin(0).err(), Some(MDB_MAP_RESIZED));
    small.set_map_size(0).unwrap();
    assert_eq!(small.read().keys(MAIN).len(), 5000);
}

#[test]
fn a_database_without_a_quota_gets_none() {
    let dir = tempfile::tempdir().unwrap();
    let engine = mdbx_store::Env::open(dir.path()).unwrap();
    Env::open_with(dir.path(), MDB_NOSYNC, 0).unwrap().fill(0..20_000).unwrap();
    Env::open(dir.path()).fill(0..1).unwrap();
    assert_eq!(engine.info().unwrap().quota(), None);
}

#[test]
fn a_handle_is_private_until_its_transaction_commits() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(Some(c"one"), MDB_CREATE).unwrap();
    txn.open(Some(c"two"), MDB_CREATE).unwrap();
    assert_eq!(txn.open(Some(c"three"), MDB_CREATE), Err(MDB_DBS_FULL));
    assert_eq!(env.read().get(dbi, b"key"), Err(libc::EINVAL));
    txn.commit().unwrap();
    assert_eq!(env.read().get(dbi, b"key"), Err(MDB_NOTFOUND));

    let other = Env::open(dir.path());
    let (first, second) = (other.read(), other.read());
    let dbi = first.open(Some(c"two"), 0).unwrap();
    assert_eq!(second.open(Some(c"two"), 0), Ok(dbi));
    drop(first);
    assert_eq!(second.get(dbi, b"key"), Err(MDB_NOTFOUND));
    drop(second);
    assert_eq!(other.read().get(dbi, b"key"), Err(libc::EINVAL));

    let txn = other.write();
    txn.drop_table(txn.open(Some(c"one"), 0).unwrap(), true).unwrap();
    txn.commit().unwrap();
    assert_eq!(env.read().get(2, b"key"), Err(MDB_BAD_DBI));
}

#[test]
fn readers_past_the_limit_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let mut readers: Vec<_> = (0..4).map(|_| env.read()).collect();
    assert_eq!(env.begin(MDB_RDONLY).err(), Some(MDB_READERS_FULL));
    readers.pop();
    assert!(env.begin(MDB_RDONLY).is_ok());
}

#[test]
fn bad_arguments_leave_the_transaction_usable() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let integers = txn.open(Some(c"integers"), MDB_CREATE | MDB_INTEGERKEY | MDB_DUPSORT).unwrap();
    let nowhere = MDB_val { mv_size: 1, mv_data: null_mut() };
    assert_eq!(txn.put_vals(MAIN, nowhere, nowhere, 0), Err(libc::EINVAL));
    assert_eq!(txn.put(77, b"key", b"", 0), Err(libc::EINVAL));
    assert_eq!(txn.put(0, b"key", b"", 0), Err(libc::EINVAL));
    assert_eq!(txn.put(MAIN, b"key", b"", MDB_CURRENT), Err(libc::EINVAL));
    assert_eq!(txn.put(integers, b"four", b"", MDB_RESERVE), Err(libc::EINVAL));
    assert_eq!(txn.put(integers, b"odd", b"", 0), Err(MDB_BAD_VALSIZE));
    assert_eq!(txn.put(integers, b"four", &[0; 512], 0), Err(MDB_BAD_VALSIZE));
    assert_eq!(txn.put(MAIN, &[0; 512], b"", 0), Err(MDB_BAD_VALSIZE));
    assert_eq!(txn.cursor(MAIN).step(99), Err(libc::EINVAL));
    // SAFETY: null is allowed everywhere.
    assert_eq!(unsafe { lmdb::mdb_get(null_mut(), MAIN, null_mut(), null_mut()) }, libc::EINVAL);
    txn.put(MAIN, &[0; 511], b"", 0).unwrap();
    txn.commit().unwrap();
}
