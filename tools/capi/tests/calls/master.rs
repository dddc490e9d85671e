//! What `lmdb-master-sys`, built with `longer-keys`, adds to the C library.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on pointers that the client's types own")]

use std::path::Path;
use std::ptr::null_mut;

use lmdb_master_sys as sys;

use crate::client::*;

fn open(path: &Path) -> Env {
    let mut env = null_mut();
    outcome(unsafe { sys::mdb_env_create(&mut env) }).unwrap();
    Env(env.cast()).opened(path, 0, 1 << 30).unwrap()
}

#[test]
fn the_longest_key_takes_the_longest_duplicate() {
    let dir = tempfile::tempdir().unwrap();
    let env = open(dir.path());
    let longest = unsafe { sys::mdb_env_get_maxkeysize(env.0.cast()) } as usize;
    assert_eq!(longest, unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.min(32 << 10) as usize / 2 - 66);
    let txn = env.write();
    let dbi = txn.open(Some(c"table"), MDB_CREATE | MDB_DUPSORT).unwrap();
    (0..40).for_each(|byte| txn.put(dbi, &vec![byte / 4; longest], &vec![byte; longest], 0).unwrap());
    assert_eq!(txn.put(dbi, &vec![1; longest + 1], b"", 0), Err(MDB_BAD_VALSIZE));
    assert_eq!(txn.put(dbi, b"key", &vec![1; longest + 1], 0), Err(MDB_BAD_VALSIZE));
    txn.commit().unwrap();
    assert_eq!(env.read().get(dbi, &vec![3; longest]), Ok(&vec![12; longest][..]));
    assert_sound(dir.path());
}

#[test]
fn a_database_with_the_usual_pages_takes_longer_keys_too() {
    let dir = tempfile::tempdir().unwrap();
    let usual = Env::open(dir.path());
    assert_eq!(unsafe { lmdb::mdb_env_get_maxkeysize(usual.0) }, 511);
    let env = open(dir.path());
    assert_eq!(unsafe { sys::mdb_env_get_maxkeysize(env.0.cast()) }, 1982);
    let txn = env.write();
    txn.put(MAIN, &[1; 1982], b"value", 0).unwrap();
    txn.commit().unwrap();
    assert_eq!(usual.read().get(MAIN, &[1; 1982]), Ok(&b"value"[..]));
}

#[test]
fn only_this_branch_lets_one_transaction_go_unsynced() {
    let dir = tempfile::tempdir().unwrap();
    let (released, master) = (Env::open_with(dir.path(), 0, 1 << 30).unwrap(), open(dir.path()));
    let engine = mdbx_store::Env::open(dir.path()).unwrap();
    for (env, flags, is_durable) in
        [(&master, MDB_NOSYNC, false), (&master, 0, true), (&released, MDB_NOSYNC, true)]
    {
        let txn = env.begin(flags).unwrap();
        txn.put(MAIN, b"key", b"value", 0).unwrap();
        txn.commit().unwrap();
        let info = engine.info().unwrap();
        assert_eq!(info.durable_id() == info.commit_id(), is_durable);
    }
}
