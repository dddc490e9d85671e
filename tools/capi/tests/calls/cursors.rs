//! Cursors, where comparing with LMDB cannot test them.

use std::collections::{BTreeMap, BTreeSet};

use crate::client::*;

#[test]
fn cursors_keep_their_places_when_a_large_transaction_flushes() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::with_budget(dir.path(), 1 << 20);
    let txn = env.write();
    let bulk = txn.open(Some(c"bulk"), MDB_CREATE).unwrap();
    (0..3000u32).for_each(|number| txn.put(MAIN, &number.to_be_bytes(), &[1; 50], 0).unwrap());
    let (bystander, writer) = (txn.cursor(MAIN), txn.cursor(bulk));
    bystander.seek(MDB_SET, &1500u32.to_be_bytes()).unwrap();
    let value = vec![9; 16 << 10];
    for number in 0..270u32 {
        writer.put(&number.to_be_bytes(), &value, 0).unwrap();
        assert_eq!(writer.step(MDB_GET_CURRENT).unwrap().0, number.to_be_bytes());
    }
    assert!(dir.path().join("data.mdb").metadata().unwrap().len() > 2 << 20, "nothing was flushed");
    assert_eq!(bystander.step(MDB_NEXT).unwrap(), (&1501u32.to_be_bytes()[..], &[1; 50][..]));
}

#[test]
fn a_returned_pointer_can_be_passed_to_a_put_that_moves_it() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    txn.put(MAIN, b"z", b"the value that is passed on", 0).unwrap();
    for number in 0..500u32 {
        let lent = MDB_val::of(txn.get(MAIN, b"z").unwrap());
        txn.put_vals(MAIN, MDB_val::of(&number.to_be_bytes()), lent, 0).unwrap();
        assert_eq!(txn.get(MAIN, &number.to_be_bytes()), Ok(&b"the value that is passed on"[..]));
    }
}

#[test]
fn a_cursor_sees_duplicates_that_others_add_and_delete() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(None, MDB_DUPSORT).unwrap();
    [b"a", b"b"].into_iter().for_each(|key| txn.put(dbi, key, b"2", 0).unwrap());
    let (first, last) = (txn.cursor(dbi), txn.cursor(dbi));
    first.step(MDB_FIRST).unwrap();
    last.step(MDB_LAST).unwrap();
    [b"1", b"3"].into_iter().for_each(|value| txn.put(dbi, b"b", value, 0).unwrap());
    first.delete().unwrap();
    assert_eq!(last.count(), Ok(3));
    assert_eq!(last.step(MDB_NEXT), Ok((&b"b"[..], &b"3"[..])));
    assert_eq!(first.step(MDB_NEXT), Ok((&b"b"[..], &b"1"[..])));
}

#[test]
fn a_replacement_that_would_break_the_order_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(None, MDB_DUPSORT | MDB_DUPFIXED).unwrap();
    [b"1", b"5"].into_iter().for_each(|value| txn.put(dbi, b"key", value, 0).unwrap());
    let cursor = txn.cursor(dbi);
    assert_eq!(cursor.put(b"key", b"2", MDB_CURRENT), Err(libc::EINVAL));
    cursor.step(MDB_FIRST).unwrap();
    assert_eq!(cursor.put(b"key", b"7", MDB_CURRENT), Err(libc::EINVAL));
    assert_eq!(cursor.put(b"other", b"2", MDB_CURRENT), Err(libc::EINVAL));
    assert_eq!(cursor.put(b"key", b"22", 0), Err(MDB_BAD_VALSIZE));
    cursor.put(b"key", b"2", MDB_CURRENT).unwrap();
    assert_eq!(cursor.step(MDB_GET_MULTIPLE).unwrap().1, b"25");
}

#[test]
fn a_cursor_keeps_its_key_after_the_last_duplicate_is_deleted() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(None, MDB_DUPSORT).unwrap();
    [b"a1", b"a2", b"b1"].into_iter().for_each(|pair| txn.put(dbi, &pair[..1], &pair[1..], 0).unwrap());
    let cursor = txn.cursor(dbi);
    cursor.step(MDB_FIRST).and_then(|_| cursor.step(MDB_LAST_DUP)).unwrap();
    cursor.delete().unwrap();
    assert_eq!(cursor.key(), Ok(&b"a"[..]));
    assert_eq!(cursor.step(MDB_GET_CURRENT), Err(MDB_NOTFOUND));
    assert_eq!(cursor.step(MDB_NEXT), Ok((&b"b"[..], &b"1"[..])));
}

#[test]
fn a_cursor_keeps_its_place_when_its_transaction_is_renewed() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    env.fill(1000..2000).unwrap();
    let txn = env.read();
    let cursor = txn.cursor(MAIN);
    let step = |op| cursor.step(op).map(|(key, _)| u32::from_be_bytes(key.try_into().unwrap()));
    assert_eq!(step(MDB_FIRST), Ok(1000));
    txn.renew().unwrap();
    assert_eq!(step(MDB_NEXT), Ok(1001));
    // The cursor rests through several snapshots, and the pages that it was on are reused.
    for _ in 0..5 {
        env.fill(0..2000).and_then(|()| txn.renew()).unwrap();
    }
    assert_eq!(step(MDB_NEXT), Ok(1002));
    let writer = env.write();
    writer.delete(MAIN, &1002u32.to_be_bytes()).and_then(|()| writer.commit()).unwrap();
    txn.renew().unwrap();
    assert_eq!(step(MDB_NEXT), Ok(1003));
    assert_eq!((step(MDB_LAST), step(MDB_NEXT)), (Ok(1999), Err(MDB_NOTFOUND)));
    env.fill(2000..2001).and_then(|()| txn.renew()).unwrap();
    assert_eq!(step(MDB_NEXT), Ok(2000));
}

#[test]
fn a_renewed_cursor_goes_on_from_a_duplicate_that_was_deleted() {
    for (gone, next) in [(&b"2"[..], b"a3"), (b"23", b"b1"), (b"123", b"b1")] {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::open(dir.path());
        let writer = env.write();
        writer.open(None, MDB_DUPSORT).unwrap();
        for pair in [b"a1", b"a2", b"a3", b"b1", b"b2"] {
            writer.put(MAIN, &pair[..1], &pair[1..], 0).unwrap();
        }
        writer.commit().unwrap();
        let (txn, writer) = (env.read(), env.write());
        let cursor = txn.cursor(MAIN);
        cursor.step(MDB_FIRST).and_then(|_| cursor.step(MDB_NEXT)).unwrap();
        writer.delete(MAIN, b"a").unwrap();
        for value in b"123".iter().filter(|value| !gone.contains(value)) {
            writer.put(MAIN, b"a", &[*value], 0).unwrap();
        }
        writer.commit().and_then(|()| txn.renew()).unwrap();
        assert_eq!(cursor.step(MDB_NEXT), Ok(next.split_at(1)));
    }
}

#[test]
fn names_are_keys_of_the_main_table_in_its_own_order_and_cannot_be_harmed() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    txn.open(None, MDB_REVERSEKEY).unwrap();
    for name in [c"a3", c"b1"] {
        txn.open(Some(name), MDB_CREATE).unwrap();
    }
    txn.put(MAIN, b"c2", b"", 0).unwrap();
    assert_eq!(txn.keys(MAIN), ["b1", "c2", "a3"]);
    assert_eq!(txn.put(MAIN, b"a3", b"", 0), Err(MDB_INCOMPATIBLE));
    assert_eq!(txn.delete(MAIN, b"a3"), Err(MDB_INCOMPATIBLE));
    assert_eq!(txn.open(None, MDB_DUPSORT), Err(MDB_INCOMPATIBLE));
    txn.drop_table(MAIN, false).unwrap();
    txn.commit().unwrap();
    assert_eq!(env.read().keys(MAIN), ["b1", "a3"]);
}

#[test]
fn handle_zero_lists_the_free_pages() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    (0..3).for_each(|_| env.fill(0..2000).unwrap());
    let txn = env.read();
    let (cursor, mut listed) = (txn.cursor(0), 0);
    while let Ok((_, pages)) = cursor.step(MDB_NEXT) {
        assert_eq!(u64::from_ne_bytes(*pages.first_chunk().unwrap()), pages.len() as u64 / 8 - 1);
        listed += pages.len() as u64 / 8 - 1;
    }
    assert!(listed > 0);
    assert_eq!(listed, mdbx_store::Env::open(dir.path()).unwrap().info().unwrap().free_pages());
}

/// OpenLDAP's calls, on keys whose duplicates fill many leaves. Two cursors take turns, so each is parked now and then.
#[test]
fn puts_and_counts_after_a_search_are_right_at_the_edges_of_leaves() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(Some(c"index"), MDB_CREATE | MDB_DUPSORT).unwrap();
    let (cursors, mut rng) = ([txn.cursor(dbi), txn.cursor(dbi)], fastrand::Rng::with_seed(1));
    let mut model = BTreeMap::<_, BTreeSet<_>>::new();
    for step in 0..6000u16 {
        let key = (300f64.powf(rng.f64()) as u16).to_be_bytes();
        let (cursor, values) = (&cursors[usize::from(rng.u8(..8) == 0)], model.entry(key).or_default());
        let value = rng.u16(step.saturating_sub(200)..=step).to_be_bytes().repeat(100);
        if rng.u8(..4) > 0 && cursor.seek(MDB_SET_KEY, &key).is_ok() {
            assert_eq!(cursor.count(), Ok(values.len()), "{step}");
        }
        let (flags, is_taken) = match rng.bool() {
            true => (MDB_NODUPDATA | MDB_APPENDDUP, values.last().is_none_or(|last| *last < value)),
            false => (MDB_NODUPDATA, !values.contains(&value)),
        };
        assert_eq!(
            cursor.put(&key, &value, flags),
            if is_taken { Ok(()) } else { Err(MDB_KEYEXIST) },
            "{step}"
        );
        if is_taken {
            assert_eq!(cursor.step(MDB_GET_CURRENT), Ok((&key[..], &value[..])), "{step}");
            values.insert(value);
            assert_eq!(cursor.count(), Ok(values.len()), "{step}");
        }
    }
    let reader = txn.cursor(dbi);
    for (key, values) in &model {
        values.iter().for_each(|value| assert_eq!(reader.step(MDB_NEXT), Ok((&key[..], &value[..]))));
    }
    drop((cursors, reader));
    txn.commit().unwrap();
    drop(env);
    assert_sound(dir.path());
}

#[test]
fn thousands_of_write_cursors_each_keep_their_place() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    let dbi = txn.open(None, 0).unwrap();
    (0..3000u16).for_each(|key| txn.put(dbi, &key.to_be_bytes(), b"", 0).unwrap());
    let placed = |key: u16| {
        let cursor = txn.cursor(dbi);
        cursor.seek(MDB_SET, &key.to_be_bytes()).unwrap();
        (key, cursor)
    };
    let mut cursors = Vec::from_iter((0..2000).map(placed));
    cursors.retain(|(key, _)| key % 3 == 0);
    cursors.extend((0..3000).map(placed));
    for (key, cursor) in &cursors {
        assert_eq!(cursor.step(MDB_GET_CURRENT).unwrap().0, key.to_be_bytes());
    }
}
