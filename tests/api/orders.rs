//! The orders of keys and duplicates.

use std::collections::{BTreeMap, BTreeSet};

use mdbx_store::codec::{Bytes, Native, Str};
use mdbx_store::{CopyOptions, Env, ErrorKind, Field, Multi, Order, Result, StoredOrder, TableDef};

use crate::fixture::{Db, NUMBERS, TEXTS, assert_fails};

/// Keys that differ in case or in trailing spaces are equal.
const LOOSE: Order = Order::custom("loose", &|a, b| {
    a.trim_ascii_end()
        .iter()
        .map(u8::to_ascii_lowercase)
        .cmp(b.trim_ascii_end().iter().map(u8::to_ascii_lowercase))
});

#[test]
fn reversed_keys_sort_by_their_ends() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TEXTS.key_order(Order::REVERSED))?;
    ["b.org", "z.com", "a.org", "org"].into_iter().try_for_each(|key| table.put(key, ""))?;
    txn.commit()?;
    // The order is stored, so it need not be named again.
    let txn = db.read()?;
    let table = txn.table(TEXTS)?;
    assert!(table.iter()?.map(|entry| entry.unwrap().0).eq(["org", "a.org", "b.org", "z.com"]));
    assert_eq!(table.rank("b.org")?, 2);
    assert_fails!(table.prefix("a"), ErrorKind::InvalidArgument(_));
    let message = assert_fails!(txn.table(TEXTS.key_order(Order::BYTES)), ErrorKind::TableMismatch(_));
    assert!(message.ends_with("its keys are in reversed order, not byte order"), "{message}");
    Ok(())
}

#[test]
fn native_integers_sort_as_numbers_and_keep_one_width() -> Result<()> {
    const TABLE: TableDef<Native<u32>, Native<u64>, Multi> =
        TableDef::new("integers").key_order(Order::INTEGER).value_order(Order::INTEGER);
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TABLE)?;
    assert_fails!(table.cast::<u16, u64>().put(1, 1), ErrorKind::WrongWidth { field: Field::Key, .. });
    let entries = [(1, 255), (1, 256), (1, u64::MAX), (255, 0), (256, 0), (u32::MAX, 0)];
    entries.into_iter().rev().try_for_each(|(key, value)| table.put(key, value))?;
    assert_fails!(table.cast::<u64, u64>().put(1, 1), ErrorKind::WrongWidth { field: Field::Key, .. });
    assert_fails!(
        table.cast::<Native<u32>, u32>().put(1, 1),
        ErrorKind::WrongWidth { field: Field::Value, .. }
    );
    assert_eq!(table.iter()?.collect::<Result<Vec<_>>>()?, entries);
    Ok(())
}

#[test]
fn without_its_comparator_a_table_can_be_scanned_and_copied_but_not_searched_or_changed() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| {
        ["B", "a", "c"].into_iter().try_for_each(|key| txn.table_mut(TEXTS.key_order(LOOSE))?.put(key, ""))
    })?;
    let mut txn = db.write()?;
    assert_eq!(txn.table_info("texts")?.key_order(), StoredOrder::Custom("loose".into()));
    assert_fails!(
        txn.table(TEXTS.key_order(Order::custom("other", &|a, b| a.cmp(b)))),
        ErrorKind::TableMismatch(_)
    );
    let mut table = txn.table_mut(TEXTS)?;
    assert!(table.iter()?.rev().map(|entry| entry.unwrap().0).eq(["c", "B", "a"]));
    assert_eq!((table.nth(1)?, table.count(..)?), (Some(("B", "")), 3));
    assert_fails!(table.get("a"), ErrorKind::OrderMissing { name, .. } if name == "loose");
    assert_fails!(table.range("a"..), ErrorKind::OrderMissing { .. });
    assert_fails!(table.cursor()?.seek("a"), ErrorKind::OrderMissing { .. });
    assert_fails!(table.put("d", ""), ErrorKind::OrderMissing { .. });
    assert_fails!(table.delete("a"), ErrorKind::OrderMissing { .. });

    let copy = db.dir.path().join("copy");
    db.read()?.copy_to(&copy, CopyOptions::new().compact(true))?;
    assert!(Env::open(copy)?.read()?.table(TEXTS.key_order(LOOSE))?.contains("b")?);
    Ok(())
}

#[test]
fn keys_that_compare_equal_are_one_key_with_its_first_spelling() -> Result<()> {
    const GROUPS: TableDef<Str, u32, Multi> = TableDef::new("groups").key_order(LOOSE);
    let db = Db::new();
    let mut txn = db.write()?;
    let mut expected = BTreeMap::<u32, (String, BTreeSet<u32>)>::new();
    for turn in 0..30_000u32 {
        let random = turn.wrapping_mul(0x9e37_79b9) >> 8;
        let (group, member) = (random % 7, random % 5003);
        let key = format!("{}{group}{}", ["g", "G"][turn as usize % 2], " ".repeat(turn as usize % 3 * 200));
        let (_, members) = expected.entry(group).or_insert_with(|| (key.clone(), BTreeSet::new()));
        // Deleting runs of members leaves separators behind that match no entry.
        if turn % 500 == 499 {
            let doomed = member + 1..member + 900;
            txn.table_mut(GROUPS)?.delete_values(&key, doomed.clone())?;
            members.retain(|member| !doomed.contains(member));
        }
        assert_eq!(txn.table_mut(GROUPS)?.insert(&key, member)?, members.insert(member));
        txn.table_mut(TEXTS.key_order(LOOSE))?.put(&key, &"v".repeat(1800 + turn as usize % 300))?;
    }
    txn.commit()?;
    let txn = db.read()?;
    let entries =
        expected.values().flat_map(|(key, members)| members.iter().map(move |&member| (&**key, member)));
    assert!(txn.table(GROUPS)?.iter()?.map(Result::unwrap).eq(entries));
    assert!(
        txn.table(TEXTS)?.iter()?.map(|entry| entry.unwrap().0).eq(expected.values().map(|(key, _)| key))
    );
    db.assert_sound();
    Ok(())
}

#[test]
fn put_replaces_a_duplicate_that_compares_equal_and_insert_does_not() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TableDef::<(), Str, Multi>::new("tags").value_order(LOOSE))?;
    assert!(table.insert((), "rust")? && !table.insert((), "RUST")?);
    assert_eq!(table.get(())?, Some("rust"));
    table.put((), "Rust ")?;
    assert_eq!((table.get(())?, table.len()), (Some("Rust "), 1));
    Ok(())
}

#[test]
fn prefixes_that_end_in_ff_bytes_are_exact() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS.cast::<Bytes, ()>())?;
    let keys: [&[u8]; 6] = [b"a", b"a\xff", b"a\xff\xff", b"b", b"\xff", b"\xff\xff"];
    keys.into_iter().try_for_each(|key| table.append(key, ()))?;
    for (prefix, expected) in [(&b"a\xff"[..], &keys[1..3]), (b"\xff", &keys[4..]), (b"", &keys), (b"c", &[])]
    {
        assert_eq!(table.prefix(prefix)?.map(|entry| entry.unwrap().0).collect::<Vec<_>>(), expected);
    }
    Ok(())
}
