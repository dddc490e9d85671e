//! `get_many` gives what `get` gives.

use mdbx_store::codec::Bytes;
use mdbx_store::{Access, Options, Order, Result, Table, TableDef};

use crate::fixture::{Db, TEXTS};

const BACKWARDS: Order = Order::custom("backwards", &|a, b| b.cmp(a));

/// Neighbours differ early, late or only in length, so some share their leads. Long keys make a deep tree.
fn key(number: u32) -> Vec<u8> {
    let (family, member) = (number / 8, (number % 8) as u8);
    match family % 3 {
        0 => [&family.to_be_bytes()[..], &[member; 200]].concat(),
        1 => [&family.to_be_bytes()[..], &[7; 200], &[member]].concat(),
        _ => [&family.to_be_bytes()[..], &vec![0; member.into()]].concat(),
    }
}

fn assert_agrees(table: &Table<'_, Bytes, Bytes>) -> Result<()> {
    // An absent key may have the leads of a stored one, and differ from it before them or after.
    let near = |mut key: Vec<u8>, at: usize| {
        let at = at.min(key.len() - 1);
        key[at] ^= 0x80;
        key
    };
    let keys = (0..3000).map(|nth| key(nth * 7919 % 3000));
    let keys = Vec::from_iter(keys.flat_map(|key| [near(key.clone(), 0), near(key.clone(), 100), key]));
    let expected = keys.iter().map(|key| table.get(key)).collect::<Result<Vec<_>>>()?;
    assert_eq!(expected.iter().flatten().count(), 2000);
    for len in [1, 3, 5, 32, 77] {
        for (keys, expected) in keys.chunks(len).zip(expected.chunks(len)) {
            assert_eq!(table.get_many(keys.iter().map(Vec::as_slice))?, expected);
        }
    }
    Ok(())
}

#[test]
fn in_deep_trees_of_each_order_before_and_after_the_commit() -> Result<()> {
    const PLAIN: TableDef<Bytes, Bytes> = TableDef::new("table");
    for (def, access) in [
        (PLAIN, Access::Random),
        (PLAIN.key_order(Order::REVERSED), Access::Sequential),
        (PLAIN.key_order(BACKWARDS), Access::Sequential),
    ] {
        let db = Db::with(Options::new().access(access));
        let mut txn = db.write()?;
        let mut table = txn.table_mut(def)?;
        for number in (0..3000u32).filter(|number| number % 3 > 0) {
            table
                .put(&key(number), &number.to_be_bytes().repeat(if number % 50 == 0 { 2000 } else { 100 }))?;
        }
        assert_agrees(&txn.table(def)?)?;
        txn.commit()?;
        assert!(db.read()?.table_info("table")?.stats().depth() >= 3);
        assert_agrees(&db.read()?.table(def)?)?;
    }
    Ok(())
}

#[test]
fn a_custom_order_decides_which_keys_are_equal() -> Result<()> {
    const FIRST_BYTE: Order = Order::custom("first byte", &|a, b| a.first().cmp(&b.first()));
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TEXTS.key_order(FIRST_BYTE))?;
    table.put("apple", "red")?;
    assert_eq!(table.get_many(["avocado", "banana"])?, [Some("red"), None]);
    Ok(())
}

#[test]
fn no_keys_read_no_page() -> Result<()> {
    let db = Db::new();
    db.batch(|txn| txn.table_mut(TEXTS)?.put("MARKMARK", ""))?;
    let txn = db.damaged_at(b"MARKMARK")?.read()?;
    assert!(txn.table(TEXTS)?.get_many([])?.is_empty());
    assert!(txn.table(TEXTS)?.get_many(["a"]).is_err());
    Ok(())
}
