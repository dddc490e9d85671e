//! The least and the most that a key, value or name can be.

use mdbx_store::codec::Bytes;
use mdbx_store::{ErrorKind, Field, Multi, Options, Order, Result, TableDef};

use crate::fixture::{Db, NUMBERS, assert_fails};

const PLAIN: TableDef<Bytes, Bytes> = TableDef::new("plain");
const SORTED: TableDef<Bytes, Bytes, Multi> = TableDef::new("sorted");

#[track_caller]
fn assert_one_over<T>(result: Result<T>, expected: Field, most: usize) {
    let message = assert_fails!(result, ErrorKind::TooLarge { field, size, limit, .. }
        if (*field, *size, *limit) == (expected, most as u64 + 1, most as u64));
    assert!(message.ends_with(&format!("is {}, over the limit of {most}", most + 1)), "{message}");
}

#[test]
fn the_limits_are_frozen() {
    for (page_size, max_key) in [(4096, 1982), (8192, 4030), (16384, 8126), (32768, 16318), (65536, 32702)] {
        let limits = Db::with(Options::new().page_size(page_size)).limits();
        assert_eq!((limits.max_key(), limits.max_duplicate()), (max_key, max_key));
        assert_eq!(
            (limits.max_value(), limits.max_table_name()),
            (usize::try_from((1u64 << 39) - 1).unwrap_or(isize::MAX as usize), 1900)
        );
        assert_eq!(limits.max_nesting(), 1 << 20);
    }
}

#[test]
fn passing_a_limit_names_it_and_leaves_the_transaction_usable() -> Result<()> {
    for page_size in [4096, 65536] {
        let db = Db::with(Options::new().page_size(page_size));
        let (limits, long) = (db.limits(), vec![7; page_size]);
        let (key, duplicate, name) = (limits.max_key(), limits.max_duplicate(), limits.max_table_name());
        let mut txn = db.write()?;

        let mut table = txn.table_mut(PLAIN)?;
        assert_one_over(table.put(&long[..=key], b""), Field::Key, key);
        assert_one_over(table.insert(&long[..=key], b""), Field::Key, key);
        assert_one_over(table.append(&long[..=key], b""), Field::Key, key);
        assert_one_over(table.update(&long[..=key], |_, update| update.set(b"")), Field::Key, key);
        assert_one_over(table.cursor_mut()?.put(&long[..=key], b""), Field::Key, key);
        assert_one_over(
            table.put_with(b"", limits.max_value() + 1, |_| {}),
            Field::Value,
            limits.max_value(),
        );
        assert_fails!(table.put_with(b"", usize::MAX, |_| {}), ErrorKind::TooLarge { .. });
        table.put(&long[..key], &long)?;
        // A key that cannot be stored is simply absent.
        assert_eq!((table.get(&long)?, table.rank(&long)?), (None, 1));
        assert!(!table.delete(&long)?);

        let mut table = txn.table_mut(SORTED)?;
        assert_one_over(table.put(b"k", &long[..duplicate]), Field::Duplicate, duplicate);
        for len in [511, 512, 960, duplicate - 1] {
            table.put(b"k", &long[..len])?;
            table.put(&long[..len], b"v")?;
        }

        assert_one_over(
            txn.table_mut(TableDef::<(), ()>::from_bytes(&long[..=name])),
            Field::TableName,
            name,
        );
        assert_one_over(txn.rename_table("plain", &long[..=name]), Field::TableName, name);
        txn.rename_table("plain", &long[..name])?;
        let order = Order::custom("a name of thirty-three characters", &|a, b| a.cmp(b));
        assert_one_over(txn.table_mut(NUMBERS.key_order(order)), Field::OrderName, 32);
        txn.commit()?;

        let txn = db.read()?;
        assert_eq!(txn.table(TableDef::<Bytes, Bytes>::from_bytes(&long[..name]))?.len(), 1);
        assert_eq!((txn.table(SORTED)?.len(), txn.table_names()?.len()), (8, 2));
        db.assert_sound();
    }
    Ok(())
}

#[test]
fn the_empty_key_and_the_empty_duplicate_sort_first() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(PLAIN)?;
    table.put(b"\0", b"zero")?;
    table.put(b"", b"empty")?;
    assert_eq!(table.get(b"")?, Some(&b"empty"[..]));
    assert_eq!(table.cursor()?.seek(b"")?, Some((&b""[..], &b"empty"[..])));
    assert!(table.delete(b"")?);
    assert_eq!((table.get(b"")?, table.len()), (None, 1));

    let mut table = txn.table_mut(SORTED)?;
    assert!(table.insert(b"", b"\0")? && table.insert(b"", b"")? && !table.insert(b"", b"")?);
    txn.commit()?;
    assert_eq!(db.read()?.table(SORTED)?.values(b"", ..)?.collect::<Result<Vec<_>>>()?, [&b""[..], b"\0"]);
    Ok(())
}
