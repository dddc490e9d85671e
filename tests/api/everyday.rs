//! Keys alone, counting, popping, retaining, the nearest entry, and ranges of bytes.

use std::collections::BTreeSet;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Entry, Error, ErrorKind, Multi, Options, Order, Result, TableDef, byte_range};

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, TEXTS, assert_fails, numbers, panics};

#[test]
fn keys_come_from_either_end_of_any_range() -> Result<()> {
    let db = Db::with_numbers(0..5000);
    let txn = db.read()?;
    // No value would decode.
    let table = txn.table(NUMBERS)?.cast::<u64, ()>();
    assert!(table.iter()?.keys().map(Result::unwrap).eq(0..5000));
    assert!(table.range(10..4000)?.keys().rev().map(Result::unwrap).eq((10..4000).rev()));

    let (mut keys, mut expected) = (table.range(10..4000)?.keys(), 10..4000);
    for skip in [0, 1, 700, 0, 1290, 3, 5000] {
        assert_eq!(keys.nth(skip).transpose()?, expected.nth(skip));
        assert_eq!(keys.nth_back(skip).transpose()?, expected.nth_back(skip));
        assert_eq!(keys.clone().count(), expected.clone().count());
        assert_eq!(keys.clone().last().transpose()?, expected.clone().next_back());
    }
    Ok(())
}

#[test]
fn a_key_comes_once_for_each_duplicate() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| [(1, 1), (1, 2), (2, 1)].iter().try_for_each(|&(k, v)| txn.table_mut(SETS)?.put(k, v)))?;
    assert_eq!(db.read()?.table(SETS)?.iter()?.keys().collect::<Result<Vec<_>>>()?, [1, 1, 2]);
    Ok(())
}

#[test]
fn keys_and_counts_verify_no_large_value() -> Result<()> {
    let db = Db::new();
    let blob = [&b"needle"[..], &[0; 9000]].concat();
    db.batch(|txn| (0..3).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &blob)))?;
    let db = db.damaged_at(b"needle")?;
    let txn = db.read()?;
    let blobs = txn.table(BLOBS)?;
    assert_fails!(blobs.iter()?.next().unwrap(), ErrorKind::Damaged { .. });
    assert_eq!(blobs.iter()?.keys().collect::<Result<Vec<_>>>()?, [0, 1, 2]);
    assert_eq!(blobs.iter()?.count(), 3);
    Ok(())
}

#[test]
fn counting_reads_no_leaf_between_the_ends() -> Result<()> {
    let db = Db::new();
    let value = |key| if key == 2500 { &b"needle"[..] } else { b"hay" };
    db.batch(|txn| (0..5000).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, value(key))))?;
    let db = db.damaged_at(b"needle")?;
    let txn = db.read()?;
    let mut entries = txn.table(BLOBS)?.range(5..4990)?;
    assert_fails!(entries.clone().keys().collect::<Result<Vec<_>>>(), ErrorKind::Damaged { .. });
    assert_eq!(entries.clone().count(), 4985);
    entries.next();
    assert_eq!(entries.clone().count(), 4984);
    entries.next_back();
    assert_eq!(entries.count(), 4983);
    Ok(())
}

#[test]
fn an_iterator_counts_what_it_has_left() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| (0..3000).try_for_each(|n| txn.table_mut(SETS)?.put(n / 1000, n)))?;
    let txn = db.read()?;
    let sets = txn.table(SETS)?;
    assert_eq!(sets.values(1, 1500..)?.count(), 500);
    for forwards in [true, false] {
        let mut entries = sets.iter()?;
        for left in (0..=3000).rev() {
            assert_eq!(entries.clone().count(), left);
            let _ = if forwards { entries.next() } else { entries.next_back() };
        }
        assert_eq!(entries.count(), 0);
    }
    Ok(())
}

#[test]
fn popping_drains_a_table_from_both_ends() -> Result<()> {
    let db = Db::with(Options::new().write_budget(4 * 4096));
    let mut txn = db.write()?;
    let mut blobs = txn.table_mut(BLOBS.align(64))?;
    let value =
        |key: u64| vec![key as u8; if key.is_multiple_of(50) { 70_000 } else { 1 + key as usize % 90 }];
    (0..1000).try_for_each(|key| blobs.put(key, &value(key)))?;
    for low in 0..500 {
        let entry: Option<Entry<u64, Bytes>> = blobs.pop_first()?;
        assert_eq!(entry, Some((low, &*value(low))));
        assert!(entry.unwrap().1.as_ptr().addr().is_multiple_of(64));
        assert_eq!(blobs.pop_last()?, Some((999 - low, &*value(999 - low))));
    }
    assert_eq!(blobs.pop_first()?, None);
    assert_eq!(blobs.pop_last()?, None);
    txn.commit()?;
    db.assert_sound();
    Ok(())
}

#[test]
fn popping_takes_one_duplicate() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut sets = txn.table_mut(SETS)?;
    (0..3).try_for_each(|value| sets.put(7, value))?;
    assert_eq!(sets.pop_first()?, Some((7, 0)));
    assert_eq!(sets.pop_last()?, Some((7, 2)));
    assert_eq!(sets.iter()?.collect::<Result<Vec<_>>>()?, [(7, 1)]);
    Ok(())
}

#[test]
fn retain_keeps_what_it_is_told_to() -> Result<()> {
    let db = Db::with(Options::new().write_budget(4 * 4096));
    let mut rng = fastrand::Rng::with_seed(1);
    for percent in [100, 99, 50, 1, 0] {
        db.batch(|txn| (0..4000).try_for_each(|n| txn.table_mut(SETS)?.put(n / 700, n)))?;
        db.batch(|txn| (0..4000).try_for_each(|n| txn.table_mut(NUMBERS)?.put(n, n)))?;
        let kept: BTreeSet<u64> = (0..4000).filter(|_| rng.u32(..100) < percent).collect();
        let mut txn = db.write()?;
        assert_eq!(txn.table_mut(NUMBERS)?.retain(|key, _| kept.contains(&key))?, 4000 - kept.len() as u64);
        assert_eq!(txn.table_mut(SETS)?.retain(|_, value| kept.contains(&value))?, 4000 - kept.len() as u64);
        assert!(numbers(&txn)?.iter().eq(&kept));
        assert!(txn.table(SETS)?.iter()?.map(|entry| entry.unwrap().1).eq(kept));
        txn.commit()?;
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn a_retain_that_panics_changes_nothing() -> Result<()> {
    let db = Db::with_numbers(0..10);
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    assert!(panics(|| table.retain(|key, _| key == 9 && panic!("in retain"))));
    txn.commit()?;
    assert_eq!(db.read()?.table(NUMBERS)?.len(), 10);
    Ok(())
}

#[test]
fn the_nearest_entry_is_found_on_either_side_of_any_key() -> Result<()> {
    let db = Db::new();
    let entries: Vec<_> = (1..400).flat_map(|key| (0..5).map(move |value| (2 * key, value))).collect();
    let mut txn = db.write()?;
    let mut sets = txn.table_mut(SETS)?;
    assert_eq!((sets.below(1)?, sets.at_or_above(1)?), (None, None));
    entries.iter().try_for_each(|&(key, value)| sets.put(key, value))?;
    for key in 0..802 {
        let all = || entries.iter().copied();
        assert_eq!(sets.below(key)?, all().rfind(|entry| entry.0 < key));
        assert_eq!(sets.at_or_below(key)?, all().rfind(|entry| entry.0 <= key));
        assert_eq!(sets.at_or_above(key)?, all().find(|entry| entry.0 >= key));
        assert_eq!(sets.above(key)?, all().find(|entry| entry.0 > key));
    }
    Ok(())
}

#[test]
fn a_custom_order_decides_what_is_near_and_must_be_supplied() -> Result<()> {
    const DESCENDING: TableDef<u64, u64> = NUMBERS.key_order(Order::custom("descending", &|a, b| b.cmp(a)));
    let db = Db::new();
    db.batch(|txn| (1..4).try_for_each(|key| txn.table_mut(DESCENDING)?.put(key, key)))?;
    let mut txn = db.write()?;
    assert_eq!(txn.table(DESCENDING)?.below(2)?, Some((3, 3)));
    let mut table = txn.table_mut(NUMBERS)?;
    assert_fails!(table.below(2), ErrorKind::OrderMissing { .. });
    assert_fails!(table.pop_first(), ErrorKind::OrderMissing { .. });
    assert_fails!(table.retain(|_, _| false), ErrorKind::OrderMissing { .. });
    assert_eq!(table.len(), 3);
    Ok(())
}

#[test]
fn an_update_with_its_own_error_changes_nothing_when_it_fails() -> Result<()> {
    #[derive(Debug, PartialEq)]
    enum Refusal {
        Overdrawn,
        Store(String),
    }
    impl From<Error> for Refusal {
        fn from(error: Error) -> Refusal {
            Refusal::Store(error.kind().to_string())
        }
    }
    let db = Db::with_numbers(5..6);
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    let mut pay = |amount| {
        table.try_update(5, |old, update| {
            update.delete();
            let left = old.unwrap().checked_sub(amount).ok_or(Refusal::Overdrawn)?;
            update.set(left)?;
            Ok(left)
        })
    };
    assert_eq!((pay(9), pay(2)), (Err(Refusal::Overdrawn), Ok(3)));
    let undecodable = table.cast::<u64, ()>().try_update(5, |_, _| Ok(()));
    assert_eq!(undecodable, Err(Refusal::Store("codec: expected 0 bytes, found 8".into())));
    assert_eq!(table.get(5)?, Some(3));
    Ok(())
}

#[test]
fn a_range_of_bytes_takes_every_form() -> Result<()> {
    const WORDS: TableDef<Bytes, Bytes, Multi> = TableDef::new("words");
    let db = Db::new();
    let mut txn = db.write()?;
    let mut words = txn.table_mut(WORDS)?;
    [&b"a"[..], b"ab", b"b", b"c"].into_iter().try_for_each(|word| words.put(word, word))?;
    let (owned, text) = (b"ab".to_vec(), String::from("b"));
    assert_eq!(words.range(byte_range!(b"a"..b"b"))?.count(), 2);
    assert_eq!(words.count(byte_range!(b"ab"..=b"b"))?, 2);
    assert_eq!(words.count(byte_range!(owned[..1]..text.as_str()))?, 2);
    assert_eq!(words.count(byte_range!(owned..))?, 3);
    assert_eq!(words.count(byte_range!(..[b'c']))?, 3);
    assert_eq!(words.count(byte_range!(..=&text))?, 3);
    assert_eq!(words.count(byte_range!(..))?, 4);
    assert_eq!(words.values(&owned, byte_range!(b"a"..b"b"))?.count(), 1);
    Ok(())
}

#[test]
fn facts_print_under_the_names_of_their_methods() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| txn.table_mut(TEXTS.cast::<Str, ()>())?.put("a", ()))?;
    let (txn, info) = (db.read()?, db.info()?);
    let expected = format!(
        "EnvInfo {{ page_size: 4096, commit_id: 1, durable_id: {0}, checkpoint_id: {0}, last_commit_time: {4:?}, last_sync_time: {5:?}, pages: {1}, log_pages: 0, free_pages: {2}, file_size: {3}, ",
        info.durable_id(),
        info.pages(),
        info.free_pages(),
        info.file_size(),
        info.last_commit_time(),
        info.last_sync_time(),
    );
    assert!(format!("{info:?}").starts_with(&expected), "{info:?}");
    let all = format!("{info:?} {:?} {:?} {:?}", db.limits(), db.readers()?, txn.table_info("texts")?);
    assert!(
        ["Meta", "Link", "Record", "owner", "PageSize"].iter().all(|inner| !all.contains(inner)),
        "{all}"
    );
    Ok(())
}
