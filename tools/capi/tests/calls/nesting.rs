//! Read transactions inside a write transaction, and how transactions and their cursors end.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on pointers that the client's types own")]

use std::ptr::null_mut;

use lmdb::*;

use crate::client::*;

#[test]
fn nested_readers_see_uncommitted_changes_on_any_thread() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    env.fill(0..500).unwrap();
    let txn = env.write();
    let new = txn.open(Some(c"new"), MDB_CREATE).unwrap();
    (0..500u32).for_each(|number| txn.put(new, &number.to_be_bytes(), &number.to_le_bytes(), 0).unwrap());
    txn.put(new, b"large", &[3; 100_000], 0).unwrap();
    txn.delete(MAIN, &7u32.to_be_bytes()).unwrap();

    let read = |reader: Transaction<'_>| {
        assert_eq!(reader.get(new, &499u32.to_be_bytes()), Ok(&499u32.to_le_bytes()[..]));
        assert_eq!(reader.get(new, b"large"), Ok(&[3; 100_000][..]));
        assert_eq!(reader.get(MAIN, &7u32.to_be_bytes()), Err(MDB_NOTFOUND));
        assert_eq!((reader.keys(new).len(), reader.keys(MAIN).len()), (501, 500));
        assert_eq!(reader.open(Some(c"new"), 0), Ok(new));
        assert_eq!(reader.put(new, b"key", b"", 0), Err(libc::EACCES));
    };
    // They are more than the reader table has slots for.
    let readers: Vec<_> = (0..6).map(|_| txn.nested(MDB_RDONLY).unwrap()).collect();
    std::thread::scope(|scope| readers.into_iter().for_each(|reader| drop(scope.spawn(|| read(reader)))));
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..5).for_each(|_| read(txn.nested(MDB_RDONLY).unwrap())))));
    });
    assert_eq!(env.read().get(new, b"large"), Err(libc::EINVAL));
    txn.put(new, b"after", b"", 0).unwrap();
    txn.commit().unwrap();
    assert_eq!(env.read().keys(new).len(), 502);
}

#[test]
fn a_parent_waits_for_its_last_reader_and_keeps_its_cursors() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let outer = env.write();
    [b"a", b"b"].into_iter().for_each(|key| outer.put(MAIN, key, b"", 0).unwrap());
    let cursor = outer.cursor(MAIN);
    cursor.step(MDB_FIRST).unwrap();
    let txn = outer.nested(0).unwrap();
    txn.put(MAIN, b"c", b"", 0).unwrap();
    assert_eq!(outer.nested(MDB_RDONLY).err(), Some(MDB_BAD_TXN));

    let (first, second) = (txn.nested(MDB_RDONLY).unwrap(), txn.nested(MDB_RDONLY).unwrap());
    assert_eq!(first.nested(MDB_RDONLY).err(), Some(libc::EINVAL));
    assert_eq!(unsafe { mdb_txn_id(first.0) }, 1);
    first.commit().unwrap();
    let refusals = [
        txn.put(MAIN, b"d", b"", 0),
        txn.get(MAIN, b"a").map(drop),
        txn.drop_table(MAIN, false),
        txn.nested(0).map(drop),
        cursor.delete(),
        cursor.step(MDB_NEXT).map(drop),
    ];
    assert_eq!(refusals, [Err(MDB_BAD_TXN); 6]);
    assert_eq!(second.renew(), Err(libc::EINVAL));
    assert_eq!(second.keys(MAIN), ["a", "b", "c"]);
    drop(second);
    drop(txn);
    assert_eq!(cursor.step(MDB_NEXT).unwrap().0, b"b");
    assert_eq!(outer.keys(MAIN), ["a", "b"]);
}

#[test]
fn a_reader_that_outlives_its_parent_refuses_calls_and_holds_up_no_writer() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    txn.put(MAIN, b"key", b"value", 0).unwrap();
    let reader = txn.nested(MDB_RDONLY).unwrap();
    let cursor = reader.cursor(MAIN);
    cursor.step(MDB_FIRST).unwrap();
    txn.commit().unwrap();
    env.fill(0..10).unwrap();
    assert_eq!(reader.get(MAIN, b"key"), Err(libc::EINVAL));
    assert_eq!(cursor.step(MDB_GET_CURRENT), Err(MDB_BAD_TXN));
    assert_eq!(env.read().get(MAIN, b"key"), Ok(&b"value"[..]));
}

#[test]
fn a_reset_reader_can_be_committed() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.read();
    unsafe { mdb_txn_reset(txn.0) };
    assert_eq!(txn.commit(), Ok(()));
}

#[test]
fn closing_a_write_cursor_after_its_transaction_harms_no_later_one() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let open = |txn: &Transaction<'_>| {
        let mut cursor = null_mut();
        outcome(unsafe { mdb_cursor_open(txn.0, MAIN, &mut cursor) }).map(|()| cursor).unwrap()
    };
    let (committed, aborted) = (env.write(), |txn: Transaction<'_>| open(&txn));
    let mut ended: Vec<_> = (0..600).map(|_| open(&committed)).collect();
    ended.push(aborted(committed.nested(0).unwrap()));
    committed.commit().unwrap();
    ended.push(aborted(env.write()));

    let txn = env.write();
    txn.put(MAIN, b"key", b"", 0).unwrap();
    let later: Vec<_> = (0..600).map(|_| txn.cursor(MAIN)).collect();
    for &cursor in &ended {
        assert_eq!(unsafe { mdb_cursor_get(cursor, null_mut(), null_mut(), MDB_FIRST) }, libc::EINVAL);
        assert_eq!(unsafe { mdb_cursor_del(cursor, 0) }, libc::EINVAL);
        unsafe { mdb_cursor_close(cursor) };
    }
    assert!(later.iter().all(|cursor| cursor.step(MDB_FIRST).unwrap().0 == b"key"));
    drop(later);
    let last = open(&txn);
    txn.commit().unwrap();
    drop(env);
    unsafe { mdb_cursor_close(last) };
}
