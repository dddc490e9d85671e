//! Comparators, and the orders that tables record.

use std::ffi::c_int;
use std::path::Path;

use mdbx_store::{StoredOrder, TableDef};

use crate::client::*;

unsafe extern "C" fn descending(a: *const MDB_val, b: *const MDB_val) -> c_int {
    // SAFETY: the library passes live values.
    let (a, b) = unsafe { (bytes(&*a), bytes(&*b)) };
    assert_eq!((a.len(), b.len()), (4, 4), "only whole keys are compared");
    b.cmp(a) as c_int
}

extern "C" fn always_greater(_: *const MDB_val, _: *const MDB_val) -> c_int {
    1
}

fn orders(path: &Path) -> [StoredOrder; 2] {
    let info = mdbx_store::Env::open(path).unwrap().read().unwrap().main_table_info().unwrap();
    [info.key_order(), info.value_order()]
}

#[test]
fn a_table_in_a_custom_order_can_be_scanned_but_not_searched_without_it() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    env.read().set_compare(MAIN, descending).unwrap();
    env.fill(0..3000).unwrap();
    assert_eq!(env.read().get(MAIN, &[0, 0, 1, 0]), Ok(&[7; 100][..]));
    assert_eq!(orders(dir.path()), [StoredOrder::Custom("lmdb".into()), StoredOrder::Bytes]);
    assert_sound(dir.path());

    let without = Env::open(dir.path());
    assert_eq!(without.read().keys(MAIN), env.read().keys(MAIN));
    assert_eq!(without.read().get(MAIN, &[0; 4]), Err(MDB_INCOMPATIBLE));
    assert_eq!(without.fill(0..1), Err(MDB_INCOMPATIBLE));

    let txn = without.read();
    let cursor = txn.cursor(MAIN);
    cursor.step(MDB_LAST).unwrap();
    txn.set_compare(MAIN, descending).unwrap();
    assert_eq!(cursor.step(MDB_PREV).unwrap().0, [0, 0, 0, 1]);
    assert!(cursor.seek(MDB_SET, &[0, 0, 1, 0]).is_ok());
}

#[test]
fn loading_by_appending_records_a_custom_order_only_if_the_input_has_one() {
    let (bytes, custom) = (StoredOrder::Bytes, StoredOrder::Custom("lmdb".into()));
    for (keys, values, expected) in [
        (b"ab", b"12", [&bytes, &bytes]),
        (b"ba", b"12", [&custom, &bytes]),
        (b"ab", b"21", [&bytes, &custom]),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::open(dir.path());
        let txn = env.write();
        txn.open(None, MDB_DUPSORT).unwrap();
        txn.set_compare(MAIN, always_greater).and(txn.set_dupsort(MAIN, always_greater)).unwrap();
        let cursor = txn.cursor(MAIN);
        for key in keys.chunks(1) {
            cursor.put(key, &values[..1], MDB_APPEND).unwrap();
            cursor.put(key, &values[1..], MDB_CURRENT | MDB_APPENDDUP).unwrap();
        }
        drop(cursor);
        txn.commit().unwrap();
        let txn = env.read();
        assert_eq!(txn.cursor(MAIN).step(MDB_LAST), Ok((&keys[1..], &values[1..])));
        assert_eq!(orders(dir.path()).each_ref(), expected);
        assert_sound(dir.path());
    }
}

#[test]
fn a_table_with_shortened_separators_takes_no_comparator() {
    let dir = tempfile::tempdir().unwrap();
    let engine = mdbx_store::Env::open(dir.path()).unwrap();
    let mut txn = engine.write().unwrap();
    let mut table = txn.table_mut(TableDef::<u32, u64>::main()).unwrap();
    for number in 0..3000 {
        table.put(number, 0).unwrap();
    }
    txn.commit().unwrap();

    let env = Env::open(dir.path());
    assert_eq!(env.read().set_compare(MAIN, descending), Err(MDB_INCOMPATIBLE));
    env.fill(3000..4000).unwrap();
    assert_eq!(env.read().keys(MAIN).len(), 4000);
    assert_sound(dir.path());
}

#[test]
fn an_order_that_a_reader_gives_the_main_table_holds_for_later_writers() {
    for (flag, sorted) in
        [(MDB_INTEGERKEY, ["baaa", "aaab"]), (MDB_REVERSEKEY, ["baaa", "aaab"]), (0, ["aaab", "baaa"])]
    {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::open(dir.path());
        env.read().open(None, flag).unwrap();
        drop(env.write());
        let txn = env.write();
        [b"aaab", b"baaa"].iter().for_each(|key| txn.put(MAIN, *key, b"", 0).unwrap());
        txn.commit().unwrap();
        assert_eq!(env.write().keys(MAIN), sorted);
        drop(env);
        assert_eq!(Env::open(dir.path()).read().keys(MAIN), sorted);
    }
}
