//! What recovery makes of commits that are only in the WAL.

use std::ffi::c_int;
use std::fs;

use crate::client::*;

unsafe extern "C" fn descending(a: *const MDB_val, b: *const MDB_val) -> c_int {
    // SAFETY: the library passes live values.
    unsafe { bytes(&*b).cmp(bytes(&*a)) as c_int }
}

/// The main table has no comparator, the first named one has one for keys, and the second has duplicates and both.
fn open_tables(env: &Env) -> [MDB_dbi; 2] {
    let txn = env.write();
    let [unique, sets] = [(c"unique", 0), (c"sets", MDB_DUPSORT)]
        .map(|(name, flags)| txn.open(Some(name), MDB_CREATE | flags).unwrap());
    txn.set_compare(unique, descending).and(txn.set_compare(sets, descending)).unwrap();
    txn.set_dupsort(sets, descending).and_then(|()| txn.commit()).unwrap();
    [unique, sets]
}

fn change(env: &Env, [unique, sets]: [MDB_dbi; 2], random: &mut fastrand::Rng) {
    let txn = env.write();
    for _ in 0..6 {
        let (key, byte) = (random.u16(..400).to_be_bytes(), random.u8(..));
        let (value, dbi) = (vec![byte; random.usize(1..300)], if random.bool() { unique } else { MAIN });
        let cursor = txn.cursor(dbi);
        match random.u8(..7) {
            0 => txn.put(dbi, &key, &value, 0).unwrap(),
            1 | 2 => txn.reserve(dbi, &key, value.len() * if byte < 8 { 30 } else { 1 }).unwrap().fill(byte),
            3 => _ = txn.delete(dbi, &key),
            4 if cursor.seek(MDB_SET, &key).is_ok() => cursor.put(&key, &value, MDB_CURRENT).unwrap(),
            _ => txn.put(sets, &[key[1] % 5], &value, 0).unwrap(),
        }
    }
    txn.commit().unwrap();
}

/// Each entry is also searched for, which shows that the separators suit the comparators.
fn entries(env: &Env, [unique, sets]: [MDB_dbi; 2]) -> [Vec<(Vec<u8>, Vec<u8>)>; 3] {
    let txn = env.read();
    [MAIN, unique, sets].map(|dbi| {
        let cursor = txn.cursor(dbi);
        let all = std::iter::from_fn(|| cursor.step(MDB_NEXT).ok()).filter(|(key, _)| key.len() <= 2);
        let is_found = |&(key, value): &(&[u8], &[u8])| match dbi == sets {
            true => assert_eq!(txn.cursor(dbi).seek_both(key, value), Ok(())),
            false => assert_eq!(txn.get(dbi, key), Ok(value)),
        };
        all.inspect(is_found).map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
    })
}

#[test]
fn puts_under_comparators_and_reserved_values_are_logged_and_replayed() {
    let mut replayed = 0;
    for (flags, seed) in [(0, 1), (MDB_NOSYNC, 2), (MDB_NOSYNC | MDB_WRITEMAP, 3)] {
        let (dir, random) = (tempfile::tempdir().unwrap(), &mut fastrand::Rng::with_seed(seed));
        let env = Env::open_with(dir.path(), flags, 1 << 30).unwrap();
        let (tables, engine) = (open_tables(&env), mdbx_store::Env::open(dir.path()).unwrap());
        // The WAL is made, and then moved to a size that the rest cannot fill.
        while engine.info().unwrap().log_pages() < 1024 {
            change(&env, tables, random);
        }
        for _ in 0..3 {
            mdbx_store::raw::checkpoint(&engine).unwrap();
            (0..50).for_each(|_| change(&env, tables, random));
            // Without its unsynced meta pages, the copy is replayed from the checkpoint.
            let copy = tempfile::tempdir().unwrap();
            let mut file = fs::read(dir.path().join("data.mdb")).unwrap();
            file[2 * 4096..4 * 4096].fill(0);
            fs::write(copy.path().join("data.mdb"), file).unwrap();

            let recovery = mdbx_store::Env::open(copy.path()).unwrap().recovery().unwrap();
            assert_eq!(recovery.commit_id(), engine.info().unwrap().commit_id());
            replayed += recovery.replayed_commits();
            let recovered = Env::open(copy.path());
            assert!(entries(&recovered, open_tables(&recovered)) == entries(&env, tables));
            assert_sound(copy.path());
        }
    }
    assert_eq!(replayed, 3 * 3 * 50);
}
