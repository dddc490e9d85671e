//! A lone cursor that deletes adjacent entries has them removed together. No caller may be able to tell.

use std::ffi::c_uint;

use crate::client::*;

/// Makes random calls, most of them a cursor's deletes and steps, and gives all that they answer. A second cursor
/// in the table makes each delete take effect at once.
fn answers(seed: u64, flags: c_uint, has_bystander: bool) -> Vec<Outcome<Vec<u8>>> {
    let dir = tempfile::tempdir().unwrap();
    let (env, mut random) = (Env::open(dir.path()), fastrand::Rng::with_seed(seed));
    let (txn, has_duplicates) = (env.write(), flags & MDB_DUPSORT != 0);
    let dbi = txn.open(Some(c"table"), MDB_CREATE | flags).unwrap();
    let key = |number: u32| if has_duplicates { number.isqrt() } else { number }.to_be_bytes();
    let put = |txn: &Transaction<'_>, number: u32| {
        let len = if number.is_multiple_of(37) && !has_duplicates { 1500 } else { 5 + number % 40 };
        txn.put(dbi, &key(number), &number.to_be_bytes().repeat(len as usize), 0)
    };
    (0..700).for_each(|number| put(&txn, number).unwrap());
    txn.commit().unwrap();

    let mut answers = Vec::new();
    let joined = |(key, value): (&[u8], &[u8])| [key, value].concat();
    let outer = env.write();
    for _ in 0..8 {
        let txn = outer.nested(0).unwrap();
        let (cursor, bystander) = (txn.cursor(dbi), txn.cursor(dbi));
        for _ in 0..6 {
            if has_bystander {
                let _ = bystander.step(MDB_LAST);
            }
            let number = random.u32(..700);
            answers.push(match random.u8(..7) {
                0 => txn.get(dbi, &key(number)).map(<[u8]>::to_vec),
                1 => put(&txn, number).map(|()| Vec::new()),
                2 => cursor.step(MDB_PREV).map(joined),
                3 => cursor.step(MDB_NEXT).map(joined),
                4 => Ok(txn.nested(MDB_RDONLY).unwrap().keys(dbi).concat().into()),
                _ => cursor.seek(MDB_SET_RANGE, &key(number)).map(joined),
            });
            for _ in 0..random.u8(..40) {
                answers.push(cursor.delete().map(|()| Vec::new()));
                let step = random.choice([None, Some(MDB_GET_CURRENT), Some(MDB_NEXT), Some(MDB_NEXT_DUP)]);
                answers.extend(step.flatten().map(|op| cursor.step(op).map(joined)));
            }
        }
        // The cursors are closed before it ends, or after.
        if random.bool() {
            drop((cursor, bystander));
        } else {
            std::mem::forget((cursor, bystander));
        }
        if random.u8(..4) > 0 { txn.commit().unwrap() } else { drop(txn) }
    }
    outer.commit().unwrap();
    let txn = env.read();
    let cursor = txn.cursor(dbi);
    answers.extend(std::iter::from_fn(|| cursor.step(MDB_NEXT).ok()).map(|entry| Ok(joined(entry))));
    assert_sound(dir.path());
    answers
}

#[test]
fn a_lone_cursor_answers_as_one_that_has_company() {
    for (seed, flags) in (0..8).zip([0, MDB_DUPSORT].repeat(4)) {
        assert!(answers(seed, flags, false) == answers(seed, flags, true), "seed {seed}");
    }
}

#[test]
fn what_a_cursor_gave_after_deleting_outlasts_later_reads_and_the_deletes_are_committed() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let txn = env.write();
    (0..100u8).for_each(|byte| txn.put(MAIN, &[byte], &[byte; 10], 0).unwrap());
    let cursor = txn.cursor(MAIN);
    let delete_twenty = || (0..20).for_each(|_| cursor.step(MDB_NEXT).and_then(|_| cursor.delete()).unwrap());
    delete_twenty();
    let first = cursor.step(MDB_NEXT).unwrap();
    let second = cursor.step(MDB_NEXT).unwrap();
    assert_eq!(txn.get(MAIN, &[19]), Err(MDB_NOTFOUND));
    assert_eq!([first, second], [(&[20][..], &[20; 10][..]), (&[21][..], &[21; 10][..])]);
    delete_twenty();
    drop(cursor);
    txn.commit().unwrap();
    assert_eq!(env.read().keys(MAIN).len(), 60);

    let txn = env.write();
    let cursor = txn.cursor(MAIN);
    (0..20).for_each(|_| cursor.step(MDB_NEXT).and_then(|_| cursor.delete()).unwrap());
    drop(cursor);
    drop(txn);
    assert_eq!(env.write().keys(MAIN).len(), 60);
}
