//! What a write transaction lends stays valid through every call that changes nothing, even past the write budget.

use crate::client::*;

const BUDGET: usize = 1 << 20;
const BODY: [u8; 3000] = [b'v'; 3000];

/// Runs `work` with a value that was returned while the transaction is past its budget. The value's table is the
/// main one, and the other has a duplicate. Afterwards the value must be unchanged, and reserved room must be stored.
fn past_the_budget(work: impl FnOnce(&Transaction<'_>, MDB_dbi, &[u8])) {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::with_budget(dir.path(), BUDGET);
    let txn = env.write();
    let other = txn.open(Some(c"other"), MDB_CREATE | MDB_DUPSORT).unwrap();
    txn.put(other, b"key", b"value", 0).unwrap();
    txn.put(MAIN, b"lent", &BODY, 0).unwrap();
    let room = txn.reserve(MAIN, b"room", 2 * BUDGET).unwrap();
    let lent = txn.get(MAIN, b"lent").unwrap();
    work(&txn, other, lent);
    assert_eq!(lent, BODY);
    assert!(dir.path().join("data.mdb").metadata().unwrap().len() < BUDGET as u64, "it has flushed");
    room.fill(b'r');
    txn.commit().unwrap();
    assert!(env.read().get(MAIN, b"room").unwrap().iter().all(|&byte| byte == b'r'));
}

#[test]
fn returned_values_outlast_a_child_that_changes_nothing() {
    past_the_budget(|txn, _, _| drop(txn.nested(0).unwrap()));
    past_the_budget(|txn, _, _| txn.nested(0).unwrap().commit().unwrap());
}

#[test]
fn a_child_can_store_a_value_that_its_parent_was_lent() {
    past_the_budget(|txn, _, lent| {
        let child = txn.nested(0).unwrap();
        for key in [b"copy 1", b"copy 2"] {
            child.put(MAIN, key, lent, 0).unwrap();
            assert_eq!(child.get(MAIN, key).unwrap(), BODY);
        }
    });
}

#[test]
fn returned_values_outlast_changes_that_are_refused_or_needless() {
    past_the_budget(|txn, other, _| {
        assert_eq!(txn.put(MAIN, b"lent", b"", MDB_NOOVERWRITE), Err(MDB_KEYEXIST));
        assert_eq!(txn.put(MAIN, b"lent", b"", MDB_NOOVERWRITE | MDB_RESERVE), Err(MDB_KEYEXIST));
        assert_eq!(txn.put(MAIN, b"a", b"", MDB_APPEND), Err(MDB_KEYEXIST));
        assert_eq!(txn.put(other, b"key", b"value", MDB_NODUPDATA), Err(MDB_KEYEXIST));
        assert_eq!(txn.put(other, b"key", b"value", 0), Ok(()));
        assert_eq!(txn.delete(MAIN, b"absent"), Err(MDB_NOTFOUND));
        assert_eq!(txn.cursor(MAIN).delete(), Err(libc::EINVAL));
        assert_eq!(txn.open(Some(c"other"), MDB_CREATE), Ok(other));
    });
}

#[test]
fn a_name_outlasts_a_child_and_a_new_table() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    txn.open(Some(c"customers"), MDB_CREATE).unwrap();
    let cursor = txn.cursor(MAIN);
    let (name, record) = cursor.step(MDB_FIRST).unwrap();
    let copy = record.to_vec();
    drop(txn.nested(0).unwrap());
    txn.open(Some(c"suppliers"), MDB_CREATE).unwrap();
    assert_eq!(txn.keys(MAIN), ["customers", "suppliers"]);
    assert_eq!((name, record), (&b"customers"[..], &copy[..]));
    assert_eq!(cursor.step(MDB_GET_CURRENT).unwrap().0.as_ptr(), name.as_ptr());
}

#[test]
fn the_last_entries_returned_outlast_flushes_for_another_table() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::with_budget(dir.path(), BUDGET);
    let txn = env.write();
    let [source, index] = [c"source", c"index"].map(|name| txn.open(Some(name), MDB_CREATE).unwrap());
    (0..100).for_each(|byte| txn.put(source, &[byte], &[byte; 1000], 0).unwrap());
    let cursor = txn.cursor(source);
    let ((key, value), found) = (cursor.seek(MDB_SET_KEY, &[20]).unwrap(), txn.get(source, &[70]).unwrap());
    (0..4000u32).for_each(|number| txn.put(index, &number.to_be_bytes(), &[255; 1000], 0).unwrap());
    assert!(dir.path().join("data.mdb").metadata().unwrap().len() > 2 * BUDGET as u64, "it has not flushed");
    assert_eq!((key, value, found), (&[20][..], &[20; 1000][..], &[70; 1000][..]));
}

#[test]
fn reservations_and_children_stay_within_the_budget() {
    for is_nested in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::with_budget(dir.path(), BUDGET);
        let txn = env.write();
        for byte in 0..200 {
            let child = is_nested.then(|| txn.nested(0).unwrap());
            child.as_ref().unwrap_or(&txn).reserve(MAIN, &[byte], 50_000).unwrap().fill(byte);
            child.map(Transaction::commit).transpose().unwrap();
        }
        let stored = dir.path().join("data.mdb").metadata().unwrap().len() as usize;
        assert!(stored > 200 * 50_000 - 2 * BUDGET, "only {stored} bytes were flushed");
        (0..200).for_each(|byte| assert!(txn.get(MAIN, &[byte]).unwrap() == [byte; 50_000]));
    }
}
