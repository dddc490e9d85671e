//! Creating, finding, renaming and removing tables.

use mdbx_store::codec::Str;
use mdbx_store::{Env, ErrorKind, Multi, Order, Result, StoredOrder, TableDef};

use crate::fixture::{Db, NUMBERS, SETS, TEXTS, assert_fails, numbers};

#[test]
fn a_definition_outlives_every_transaction_and_opener() -> Result<()> {
    let db = Db::new();
    // A second connection shares nothing with the first but the files, like another process.
    let other = Env::open(&db.dir)?;
    let before = other.read()?;
    db.write()?.table_mut(NUMBERS)?.put(0, 0)?;
    assert!(other.read()?.try_table(NUMBERS)?.is_none());
    db.batch(|txn| txn.table_mut(NUMBERS)?.put(1, 1))?;
    for _ in 0..2 {
        assert_eq!(numbers(&*other.read()?)?, [1]);
    }
    assert_fails!(before.table(NUMBERS), ErrorKind::TableNotFound);

    let held = other.read()?;
    assert!(db.batch(|txn| txn.remove_table("numbers"))?);
    let error = other.read()?.table(NUMBERS).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::TableNotFound));
    assert_eq!((error.table(), error.path()), (Some(&b"numbers"[..]), Some(db.data_path())));
    assert_eq!(numbers(&held)?, [1]);
    Ok(())
}

#[test]
fn there_may_be_thousands_of_tables_with_names_made_at_run_time() -> Result<()> {
    let db = Db::new();
    let names: Vec<_> = (0..3000).map(|number| format!("shard {number:04}")).collect();
    let mut txn = db.write()?;
    for name in &names {
        txn.table_mut(TableDef::<(), Str>::new(name))?.put((), name)?;
    }
    txn.commit()?;
    let txn = db.read()?;
    assert!(txn.table_names()?.iter().map(|name| name.as_str().unwrap()).eq(&names));
    for name in &names {
        assert_eq!(txn.table(TableDef::<(), Str>::new(name))?.get(())?, Some(&**name));
    }
    db.assert_sound();
    Ok(())
}

#[test]
fn names_are_any_bytes_and_are_not_keys_of_the_main_table() -> Result<()> {
    const MAIN: TableDef<Str, Str> = TableDef::main();
    let db = Db::new();
    let mut txn = db.write()?;
    txn.table_mut(MAIN)?.put("texts", "a value")?;
    txn.table_mut(TEXTS)?;
    txn.table_mut(TableDef::<(), ()>::from_bytes(b"\0\xff"))?;
    txn.commit()?;
    let txn = db.read()?;
    assert_eq!(format!("{:?}", txn.table_names()?), r#"["\x00\xff", "texts"]"#);
    assert_eq!(txn.table(MAIN)?.iter()?.collect::<Result<Vec<_>>>()?, [("texts", "a value")]);
    Ok(())
}

#[test]
fn the_main_table_takes_any_options_while_it_is_empty() -> Result<()> {
    const PLAIN: TableDef<Str, Str> = TableDef::main();
    const SORTED: TableDef<Str, Str, Multi> = TableDef::main().key_order(Order::REVERSED);
    let db = Db::new();
    assert_fails!(db.read()?.table(SORTED)?.prefix(""), ErrorKind::InvalidArgument(_));
    let mut txn = db.write()?;
    txn.table_mut(PLAIN.whole_separators())?;
    assert!(txn.main_table_info()?.has_whole_separators());
    txn.table_mut(SORTED)?.put("a", "b")?;
    assert_eq!(txn.main_table_info()?.key_order(), StoredOrder::Reversed);
    assert_fails!(txn.table_mut(PLAIN), ErrorKind::TableMismatch(_));
    txn.table_mut(SORTED)?.clear()?;
    txn.table_mut(PLAIN)?.put("a", "b")?;
    assert!(!txn.main_table_info()?.is_multi());
    Ok(())
}

#[test]
fn a_table_is_refused_as_the_wrong_kind_until_it_is_removed() -> Result<()> {
    let db = Db::with_numbers(0..3);
    let as_multi = TableDef::<u64, u64, Multi>::new("numbers");
    let mut txn = db.write()?;
    assert_fails!(txn.table(as_multi), ErrorKind::TableMismatch(_));
    assert_fails!(txn.table_mut(as_multi), ErrorKind::TableMismatch(_));
    txn.table_mut(SETS)?;
    assert_fails!(txn.table(SETS.fixed_width()), ErrorKind::TableMismatch(_));
    assert!(txn.remove_table("numbers")? && !txn.remove_table("numbers")?);
    assert!(txn.table_mut(as_multi)?.is_empty());
    txn.commit()?;
    db.assert_sound();
    Ok(())
}

#[test]
fn renaming_never_replaces_a_table() -> Result<()> {
    let db = Db::with_numbers(0..3);
    let mut txn = db.write()?;
    txn.table_mut(TEXTS)?;
    let message = assert_fails!(txn.rename_table("texts", "numbers"), ErrorKind::TableExists);
    assert!(message.contains("\"numbers\""), "{message}");
    assert_fails!(txn.rename_table("absent", "other"), ErrorKind::TableNotFound);
    txn.rename_table("numbers", "old")?;
    txn.commit()?;
    let txn = db.read()?;
    assert_eq!(txn.table_names()?, ["old", "texts"]);
    assert_eq!(txn.table(TableDef::<u64, u64>::new("old"))?.len(), 3);
    Ok(())
}
