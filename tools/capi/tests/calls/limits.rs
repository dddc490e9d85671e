//! The map size, the limits on handles and readers, and bad arguments.

use std::cell::Cell;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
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

#[test]
fn the_pages_shown_stay_within_the_map_while_readers_make_the_file_grow() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open_with(dir.path(), MDB_NOSYNC, 256 << 10).unwrap();
    let pin = |_| {
        let txn = env.write();
        txn.put(MAIN, b"key", &[0; 100 << 10], 0).and_then(|()| txn.commit()).unwrap();
        env.read()
    };
    let _readers = [1, 2, 3, 4].map(pin);
    assert!(dir.path().join("data.mdb").metadata().unwrap().len() > 256 << 10);
    assert_eq!((env.info().me_mapsize, env.info().me_last_pgno), (256 << 10, 63));
    env.set_map_size(1 << 20).unwrap();
    assert!((100..255).contains(&env.info().me_last_pgno));
}

#[test]
fn a_wal_counts_neither_as_pages_taken_nor_towards_the_least_map_size() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open_with(dir.path(), MDB_NOSYNC, 128 << 10).unwrap();
    for round in 0..100 {
        let txn = env.write();
        txn.put(MAIN, b"key", &[round], 0).and_then(|()| txn.commit()).unwrap();
    }
    assert!(dir.path().join("data.mdb").metadata().unwrap().len() > 256 << 10);
    env.set_map_size(128 << 10).unwrap();
    assert!(env.info().me_mapsize == 128 << 10 && env.info().me_last_pgno < 10);
}

#[test]
fn flags_that_cannot_be_honoured_are_refused_before_anything_is_made() {
    let dir = tempfile::tempdir().unwrap();
    for flags in [MDB_FIXEDMAP, MDB_PREVSNAPSHOT, MDB_PREVSNAPSHOT | MDB_RDONLY] {
        assert_eq!(Env::open_with(dir.path(), flags, 0).err(), Some(libc::ENOTSUP));
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_copy_to_a_broken_pipe_fails_and_raises_no_signal() {
    thread_local!(static SIGNALS: Cell<u32> = const { Cell::new(0) });
    extern "C" fn count(_: libc::c_int) {
        SIGNALS.set(SIGNALS.get() + 1);
    }
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    env.fill(0..100).unwrap();
    // A socket that is shut down breaks as a pipe does, even if another test's child has a copy of its ends.
    let (broken, _peer) = UnixStream::pair().unwrap();
    broken.shutdown(Shutdown::Write).unwrap();
    // SAFETY: the handler only counts, and the descriptor and the byte are live.
    unsafe {
        libc::signal(libc::SIGPIPE, count as *const () as libc::sighandler_t);
        for flags in [0, MDB_CP_COMPACT] {
            assert_eq!(lmdb::mdb_env_copyfd2(env.0, broken.as_raw_fd(), flags), libc::EPIPE);
        }
        assert_eq!(SIGNALS.get(), 0);
        libc::write(broken.as_raw_fd(), c"".as_ptr().cast(), 1);
    }
    assert_eq!(SIGNALS.get(), 1, "the caller's own writes still raise it");
}

#[test]
fn a_put_that_follows_others_like_it_is_checked_as_the_first_was() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open_with(dir.path(), MDB_NOSYNC, 64 << 10).unwrap();
    let txn = env.write();
    let [plain, multi] = [(c"plain", 0), (c"multi", MDB_DUPSORT)]
        .map(|(name, flags)| txn.open(Some(name), MDB_CREATE | flags).unwrap());
    let second =
        |dbi, key: &[u8], value: &[u8]| txn.put(dbi, b"a", b"", 0).and_then(|()| txn.put(dbi, key, value, 0));
    assert_eq!([second(plain, b"", b""), second(plain, &[1; 512], b"")], [Err(MDB_BAD_VALSIZE); 2]);
    assert_eq!(second(multi, b"b", &[1; 512]), Err(MDB_BAD_VALSIZE));
    assert_eq!(second(MAIN, b"plain", b""), Err(MDB_INCOMPATIBLE));

    let cursor = txn.cursor(plain);
    assert_eq!(
        [b"c", b"e", b"d"].map(|key| cursor.put(key, b"", MDB_APPEND)),
        [Ok(()), Ok(()), Err(MDB_KEYEXIST)]
    );
    second(plain, b"b", b"").unwrap();
    assert_eq!(cursor.step(MDB_GET_CURRENT).unwrap().0, b"e");
    drop(cursor);
    txn.commit().unwrap();

    let txn = env.write();
    let child = txn.nested(0).unwrap();
    child.put(plain, b"f", b"", 0).unwrap();
    assert_eq!(txn.put(plain, b"g", b"", 0), Err(MDB_BAD_TXN));
    drop(child);
    txn.put(multi, b"h", b"", 0).unwrap();
    // SAFETY: the environment is open.
    unsafe { lmdb::mdb_dbi_close(env.0, multi) };
    assert_eq!(txn.put(multi, b"i", b"", 0), Err(libc::EINVAL));
    txn.put(plain, b"j", b"", 0).unwrap();
    assert_eq!(txn.put(plain, b"large", &[0; 64 << 10], 0), Err(MDB_MAP_FULL));
    assert_eq!(txn.put(plain, b"k", b"", 0), Err(MDB_BAD_TXN));
}
