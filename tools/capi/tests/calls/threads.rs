//! Transactions whose thread ends, or whose environment is closed.

use std::thread;

use crate::client::*;

/// Begins a transaction with one put on a thread that then ends.
fn orphan(env: &Env) -> Transaction<'_> {
    let begin = || {
        let txn = env.write();
        txn.put(MAIN, b"orphan", b"", 0).map(|()| txn).unwrap()
    };
    thread::scope(|scope| scope.spawn(begin).join().unwrap())
}

#[test]
fn the_next_writer_aborts_the_transaction_of_a_thread_that_has_ended() {
    let dir = tempfile::tempdir().unwrap();
    let (env, other) = (Env::open(dir.path()), Env::open(dir.path()));
    // Another environment waits in the lock file, as another process would.
    for next in [&env, &other] {
        let txn = orphan(&env);
        next.fill(0..1).unwrap();
        assert_eq!(txn.put(MAIN, b"late", b"", 0), Err(MDB_BAD_TXN));
        assert_eq!(txn.commit(), Err(MDB_BAD_TXN));
        assert_eq!(env.read().get(MAIN, b"orphan"), Err(MDB_NOTFOUND));
    }
}

#[test]
fn an_aborted_orphan_refuses_calls_on_its_child_and_its_cursor() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = orphan(&env);
    let begin = || (txn.cursor(MAIN), txn.nested(0).unwrap());
    let (cursor, child) = thread::scope(|scope| scope.spawn(begin).join().unwrap());
    env.fill(0..1).unwrap();
    assert_eq!(cursor.step(MDB_FIRST), Err(MDB_BAD_TXN));
    assert_eq!(cursor.delete(), Err(MDB_BAD_TXN));
    drop(child);
    assert_eq!(txn.get(MAIN, b"orphan"), Err(MDB_BAD_TXN));
}

#[test]
fn another_thread_can_finish_it_while_nobody_waits() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    orphan(&env).commit().unwrap();
    assert_eq!(env.read().keys(MAIN), ["orphan"]);
}

#[test]
fn it_outlives_a_thread_that_only_used_it() {
    let dir = tempfile::tempdir().unwrap();
    let (env, other) = (Env::open(dir.path()), mdbx_store::Env::open(dir.path()).unwrap());
    let txn = env.write();
    thread::scope(|scope| scope.spawn(|| txn.put(MAIN, b"key", b"", 0)).join().unwrap()).unwrap();
    assert!(other.write_timeout(std::time::Duration::from_millis(100)).unwrap().is_none());
    assert_eq!(txn.commit(), Ok(()));
}

#[test]
fn a_reader_slot_is_freed_when_its_thread_ends_unless_the_caller_asked_otherwise() {
    for (flags, outcome) in [(0, Err(libc::EINVAL)), (MDB_NOTLS, Ok(100))] {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::open_with(dir.path(), MDB_NOSYNC | flags, 1 << 20).unwrap();
        env.fill(0..1).unwrap();
        let txn = thread::scope(|scope| scope.spawn(|| env.read()).join().unwrap());
        assert_eq!(readers(dir.path()), usize::from(flags == MDB_NOTLS));
        assert_eq!(txn.get(MAIN, &[0; 4]).map(<[u8]>::len), outcome);
        txn.renew().unwrap();
        assert!(txn.get(MAIN, &[0; 4]).is_ok());
    }
}

fn readers(path: &std::path::Path) -> usize {
    mdbx_store::Env::open(path).unwrap().readers().unwrap().len()
}

#[test]
fn closing_the_environment_frees_its_reader_slots() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    std::mem::forget(env.read());
    assert_eq!(readers(dir.path()), 1);
    drop(env);
    assert_eq!(readers(dir.path()), 0);
}

#[test]
fn closing_the_environment_frees_the_writer_lock() {
    let dir = tempfile::tempdir().unwrap();
    let (env, other) = (Env::open(dir.path()), Env::open(dir.path()));
    std::mem::forget(env.write());
    drop(env);
    other.fill(0..1).unwrap();
}
