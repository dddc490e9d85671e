//! A change is either refused before it touches anything, or it poisons its transaction.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mdbx_store::codec::Bytes;
use mdbx_store::dump::LoadOptions;
use mdbx_store::{Disk, Env, ErrorKind, Multi, Options, Order, Result, SystemDisk, TableDef, Verify};

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, assert_fails, panics};
use crate::platform::FileExt;

const ROWS: TableDef<u64, Bytes> = TableDef::new("rows");

fn leave_room(env: &Env, pages: u64) -> Result<()> {
    let info = env.info()?;
    env.batch(|txn| txn.set_quota(Some((info.pages() - info.free_pages() + pages) * info.page_size() as u64)))
}

/// Leaves a freelist tree of many leaves, whose holes are too short for a value of two pages.
fn fragment(env: &Env) -> Result<()> {
    env.batch(|txn| (0..12_000).try_for_each(|key| txn.table_mut(ROWS)?.put(key, &[1; 1900])))?;
    let mut scattered = (0..12_000).filter(|key| key % 4 == 0 || key % 400 == 2);
    env.batch(|txn| scattered.try_for_each(|key| txn.table_mut(ROWS)?.put(key, &[2; 1900])))?;
    env.sync()?;
    env.batch(|txn| txn.table_mut(ROWS)?.put(0, &[3; 1900]))?;
    env.sync()
}

#[test]
fn the_quota_never_refuses_the_freelists_own_upkeep() -> Result<()> {
    let db = Db::with(Options::new().write_budget(256 << 10));
    db.batch(|txn| (0..1000).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[1; 6000])))?;
    fragment(&db)?;
    leave_room(&db, 0)?;
    let mut txn = db.write()?;
    (0..1000).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[key as u8; 6000]))?;
    txn.commit()?;
    let txn = db.read()?;
    assert!(
        txn.table(BLOBS)?.iter()?.all(|entry| entry.is_ok_and(|(key, value)| value == [key as u8; 6000]))
    );
    db.assert_sound();
    Ok(())
}

#[test]
fn a_load_past_the_quota_is_refused_early_and_leaves_the_transaction_usable() -> Result<()> {
    let db = Db::with_numbers(0..10);
    fragment(&db)?;
    leave_room(&db, 50)?;
    let text = String::from_iter((0..2000).map(|key| format!("{key:08}\n{}\n", "v".repeat(6000))));
    let (mut txn, mut input) = (db.write()?, text.as_bytes());
    txn.table_mut(NUMBERS)?.put(3, 33)?;
    let loaded = txn.load(&mut input, LoadOptions::new().plain_text(true).table("loaded"));
    assert_fails!(loaded, ErrorKind::QuotaExceeded { .. });
    assert!(input.len() > text.len() * 3 / 4, "{} bytes were read", text.len() - input.len());
    txn.commit()?;
    assert_fails!(db.read()?.table_info("loaded"), ErrorKind::TableNotFound);
    assert_eq!(db.read()?.table(NUMBERS)?.get(3)?, Some(33));
    db.assert_sound();
    Ok(())
}

#[test]
fn a_refusal_copies_no_page_and_leaves_the_cursor_in_place() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| (0..2000).try_for_each(|value| txn.table_mut(SETS)?.put(1, value * 2)))?;
    leave_room(&db, 0)?;
    let id = db.info()?.commit_id();
    let mut txn = db.write()?;
    assert_fails!(txn.table_mut(SETS)?.put(1, 11), ErrorKind::QuotaExceeded { .. });
    txn.commit()?;
    assert_eq!(db.info()?.commit_id(), id);

    let mut txn = db.write()?;
    let mut table = txn.table_mut(SETS)?;
    let mut cursor = table.cursor_mut()?;
    cursor.seek_value_exact(1, 10)?;
    assert_fails!(cursor.put(1, 11), ErrorKind::QuotaExceeded { .. });
    assert!(cursor.replace(10)?);
    assert_eq!((cursor.current()?, cursor.next()?), (Some((1, 10)), Some((1, 12))));
    assert_eq!(table.len(), 2000);
    txn.commit()?;
    db.assert_sound();
    Ok(())
}

#[test]
fn a_comparator_that_panics_in_a_commit_aborts_the_transaction() -> Result<()> {
    thread_local!(static IS_ARMED: Cell<bool> = const { Cell::new(false) });
    let def = BLOBS.key_order(Order::custom("armed", &|a, b| {
        if IS_ARMED.get() { std::panic::resume_unwind(Box::new(())) } else { a.cmp(b) }
    }));
    let db = Db::new();
    db.batch(|txn| txn.table_mut(def)?.put(1, b"old"))?;
    for (is_armed, expected) in [(true, b"old"), (false, b"new")] {
        let mut txn = db.write()?;
        txn.table_mut(def)?.put_with(1, 3, |room| room.copy_from_slice(b"new"))?;
        IS_ARMED.set(is_armed);
        assert_eq!(panics(|| txn.commit().unwrap()), is_armed);
        IS_ARMED.set(false);
        assert_eq!(db.read()?.table(def)?.get(1)?, Some(&expected[..]));
    }
    db.assert_sound();
    Ok(())
}

#[test]
fn a_comparator_that_panics_at_any_call_of_a_replace_changes_nothing() -> Result<()> {
    thread_local!(static CALLS_LEFT: Cell<u32> = const { Cell::new(u32::MAX) });
    fn fused(a: &[u8], b: &[u8]) -> Ordering {
        CALLS_LEFT
            .set(CALLS_LEFT.get().checked_sub(1).unwrap_or_else(|| std::panic::resume_unwind(Box::new(()))));
        a.cmp(b)
    }
    let def = TableDef::<u8, u64, Multi>::new("fused").value_order(Order::custom("fused", &fused));
    let db = Db::new();
    db.batch(|txn| (1..1200).try_for_each(|value| txn.table_mut(def)?.put(1, value * 4)))?;
    let mut txn = db.write()?;
    let mut table = txn.table_mut(def)?;
    let mut cursor = table.cursor_mut()?;
    // The first value of each leaf moves to the leaf before.
    while let Some((_, old)) = cursor.next()? {
        for calls in 0.. {
            CALLS_LEFT.set(calls);
            let has_panicked = panics(|| cursor.replace(old - 1).unwrap());
            CALLS_LEFT.set(u32::MAX);
            assert_eq!(cursor.current()?, Some((1, if has_panicked { old } else { old - 1 })));
            if !has_panicked {
                break;
            }
        }
    }
    let values: Result<Vec<_>> = table.values(1, ..)?.collect();
    assert_eq!(values?, Vec::from_iter((1..1200).map(|value| value * 4 - 1)));
    txn.commit()?;
    db.assert_sound();
    Ok(())
}

#[test]
fn a_child_that_the_file_cannot_hold_leaves_its_parent_usable() -> Result<()> {
    #[derive(Debug)]
    struct Small;
    impl Disk for Small {
        fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
            if len > 2 << 20 {
                Err(io::ErrorKind::FileTooLarge.into())
            } else {
                SystemDisk.set_len(file, len)
            }
        }
    }
    for (count, len) in [(1, 3 << 20), (3000, 1000), (300, 10_000)] {
        let db = Db::with(Options::new().disk(Arc::new(Small)).write_budget(1 << 20));
        let (mut txn, value) = (db.write()?, vec![1; len]);
        (0..100).try_for_each(|key| txn.table_mut(ROWS)?.put(key, &[1; 1000]))?;
        let mut child = txn.nested()?;
        assert_fails!(
            (0..count).try_for_each(|key| child.table_mut(BLOBS)?.put(key, &value)),
            ErrorKind::Io(_)
        );
        assert_fails!(child.table(ROWS), ErrorKind::TxnPoisoned);
        child.abort();
        txn.commit()?;
        assert_eq!(db.read()?.table(ROWS)?.len(), 100);
        assert!(db.info()?.pages() < 64, "{:?}", db.info()?);
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn a_write_cursor_keeps_its_place_while_another_thread_of_its_split_passes_the_budget() -> Result<()> {
    const KEYS: u64 = 60_000;
    let db = Db::with(Options::new().write_budget(64 << 10));
    db.batch(|txn| (0..KEYS).try_for_each(|key| txn.table_mut(NUMBERS)?.put(key, 0)))?;
    for round in 1..=8 {
        let mut txn = db.write()?;
        let (mut split, stop) = (txn.split(), AtomicBool::new(false));
        let (mut walked, mut filled) = (split.table_mut(NUMBERS)?, split.table_mut(ROWS)?);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (0..)
                    .take_while(|_| !stop.load(Relaxed))
                    .for_each(|key| filled.put(key % 2000, &[7; 1000]).unwrap())
            });
            let result = walked.cursor_mut().and_then(|mut cursor| {
                while let Some((_, old)) = cursor.next()? {
                    cursor.replace(old + 1)?;
                }
                Ok(())
            });
            stop.store(true, Relaxed);
            result
        })?;
        assert!(txn.table(NUMBERS)?.iter()?.map(Result::unwrap).eq((0..KEYS).map(|key| (key, round))));
        txn.commit()?;
    }
    db.assert_sound();
    Ok(())
}

#[test]
fn damage_under_a_cursor_gets_no_fresh_checksum_whatever_the_setting() -> Result<()> {
    let db = Db::with(Options::new().verify(Verify::Never));
    db.batch(|txn| [1, 2].into_iter().try_for_each(|key| txn.table_mut(ROWS)?.put(key, b"MARKMARK")))?;
    let mut txn = db.write()?;
    let mut table = txn.table_mut(ROWS)?;
    let mut cursor = table.cursor_mut()?;
    cursor.first()?;
    let at = std::fs::read(db.data_path())?.windows(8).position(|bytes| bytes == b"MARKMARK").unwrap();
    File::options().write(true).open(db.data_path())?.write_all_at(b"m", at as u64)?;
    assert_fails!(cursor.replace(b"new"), ErrorKind::Damaged { .. });
    assert_fails!(txn.commit(), ErrorKind::TxnPoisoned);
    Ok(())
}
