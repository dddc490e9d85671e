//! A comparator's first argument is the caller's own `MDB_val`, since OpenLDAP's reads what lies after it.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on pointers to live values")]

use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::ptr::{null, null_mut};

use lmdb::*;

use crate::client::*;

thread_local! {
    /// Where the caller keeps its key and its value.
    static OWN: Cell<[*const MDB_val; 2]> = const { Cell::new([null(); 2]) };
    /// The comparisons that began with those, and with any other.
    static CALLS: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

unsafe extern "C" fn descending<const SIDE: usize>(a: *const MDB_val, b: *const MDB_val) -> c_int {
    let (own, strangers) = CALLS.get();
    CALLS.set(if a == OWN.get()[SIDE] { (own + 1, strangers) } else { (own, strangers + 1) });
    unsafe { bytes(&*b).cmp(bytes(&*a)) as c_int }
}

/// Makes a call that must compare, and gives its result.
fn call(key: &[u8], value: &[u8], call: impl FnOnce(*mut MDB_val, *mut MDB_val) -> c_int) -> c_int {
    let (mut key, mut data) = (MDB_val::of(key), [MDB_val::of(value); 2]);
    OWN.set([&raw const key, data.as_ptr()]);
    let before = CALLS.get().0;
    let code = call(&raw mut key, data.as_mut_ptr());
    assert_eq!((CALLS.get().0 > before, CALLS.get().1), (true, 0));
    code
}

#[test]
fn every_call_that_compares_passes_on_the_callers_values() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(Some(c"table"), MDB_CREATE | MDB_DUPSORT | MDB_DUPFIXED).unwrap();
    txn.set_compare(dbi, descending::<0>).and(txn.set_dupsort(dbi, descending::<1>)).unwrap();
    let value = |number: u32| number.to_be_bytes().repeat(20);
    txn.put(dbi, b"a", &value(0), 0).unwrap();
    // Each key goes on through several leaves.
    for (key, number) in (0..900).map(|number| ([b'a' + (number % 3) as u8], 2 * (number / 3))) {
        assert_eq!(call(&key, &value(number), |key, data| unsafe { mdb_put(txn.0, dbi, key, data, 0) }), 0);
    }

    let place = txn.cursor(dbi);
    let get = |key: &[u8], number, op| {
        call(key, &value(number), |key, data| unsafe { mdb_cursor_get(place.0, key, data, op) })
    };
    let put = |key: &[u8], number, flags: c_uint| {
        call(key, &value(number), |key, data| unsafe { mdb_cursor_put(place.0, key, data, flags) })
    };
    assert_eq!([MDB_SET, MDB_SET_KEY, MDB_SET_RANGE].map(|op| get(b"b", 0, op)), [0; 3]);
    assert_eq!([MDB_GET_BOTH, MDB_GET_BOTH_RANGE].map(|op| get(b"b", 301, op)), [MDB_NOTFOUND, 0]);
    assert_eq!([put(b"b", 301, MDB_CURRENT), put(b"b", 301, MDB_NODUPDATA)], [0, MDB_KEYEXIST]);
    assert_eq!(
        [MDB_APPEND, MDB_APPENDDUP, MDB_NOOVERWRITE].map(|flag| put(b"b", 9, flag)),
        [MDB_KEYEXIST; 3]
    );
    assert_eq!(call(b"b", b"", |key, data| unsafe { mdb_get(txn.0, dbi, key, data) }), 0);
    assert_eq!(call(b"b", &value(301), |key, data| unsafe { mdb_del(txn.0, dbi, key, data) }), 0);
    assert_eq!(call(b"a", b"b", |a, b| unsafe { mdb_cmp(txn.0, dbi, a, b) }), 1);
    assert_eq!(call(b"a", b"b", |b, a| unsafe { mdb_dcmp(txn.0, dbi, a, b) }), -1);
    let array = [value(7), value(5), value(11)].concat();
    let several = |key, data: *mut MDB_val| unsafe {
        ((*data).mv_size, (*data.add(1)).mv_size) = (80, 3);
        let code = mdb_cursor_put(place.0, key, data, MDB_MULTIPLE);
        assert_eq!((bytes(&*data).as_ptr(), (*data.add(1)).mv_size), (array.as_ptr(), 3));
        code
    };
    assert_eq!(call(b"b", &array, several), 0);

    // These have no argument to compare.
    let before = CALLS.get();
    assert_eq!(place.count(), Ok(302));
    assert_eq!(place.step(MDB_NEXT_NODUP), Ok((&b"a"[..], &value(598)[..])));
    assert_eq!(place.step(MDB_PREV_NODUP), Ok((&b"b"[..], &value(0)[..])));
    assert_eq!(place.step(MDB_FIRST_DUP).unwrap().1, value(598));
    assert_eq!(place.step(MDB_PREV_NODUP), Ok((&b"c"[..], &value(0)[..])));
    assert_eq!(place.step(MDB_PREV_NODUP), Err(MDB_NOTFOUND));
    place.delete().unwrap();
    assert_eq!(place.step(MDB_NEXT).unwrap().0, b"b");
    assert_eq!(unsafe { mdb_cursor_del(place.0, MDB_NODUPDATA) }, 0);
    assert_eq!(place.step(MDB_NEXT).unwrap().0, b"a");
    assert_eq!(place.step(MDB_NEXT_NODUP), Err(MDB_NOTFOUND));
    assert_eq!(CALLS.get(), before);

    assert_eq!(call(b"a", b"", |key, _| unsafe { mdb_del(txn.0, dbi, key, null_mut()) }), 0);
    drop(place);
    txn.commit().unwrap();
    let txn = env.read();
    assert_eq!(call(b"c", b"", |key, data| unsafe { mdb_get(txn.0, dbi, key, data) }), 0);
    assert_eq!(txn.keys(dbi).len(), 299);
}
