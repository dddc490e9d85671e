//! Tables store the names of their codecs, and refuse others.

use mdbx_store::backup::{BackupOptions, Choice};
use mdbx_store::codec::{
    BigEndian, Bincode, Bytes, Codec, CodecName, Compressed, Json, MessagePack, Native, Scratch, Serde, Str,
    Unchecked,
};
use mdbx_store::dump::{DumpOptions, LoadOptions};
use mdbx_store::{CopyOptions, Env, ErrorKind, Options, Order, Result, TableDef, TableInfo};

use crate::fixture::{Db, NUMBERS, assert_fails};

/// A codec without a name.
enum Own {}

impl Codec for Own {
    type In<'a> = u64;
    type Out<'a> = u64;

    fn encode<'a>(item: &'a u64, scratch: &'a mut Scratch) -> Result<&'a [u8]> {
        u64::encode(item, scratch)
    }

    fn decode(bytes: &[u8]) -> Result<u64> {
        u64::decode(bytes)
    }
}

fn names(info: Result<TableInfo>) -> String {
    let info = info.unwrap();
    format!("{} {}", info.key_codec(), info.value_codec())
}

#[test]
fn names_are_a_stable_format() {
    type Hash = Option<[u8; 32]>;
    for (name, expected) in [
        (<(u8, i128, f32, bool, char, ())>::CODEC_NAME, "(u8,i128,f32,bool,char,())"),
        (
            <(Str, Bytes, [u8; 0], [u8; 100], (u8, Native<i32>))>::CODEC_NAME,
            "(str,bytes,[u8;0],[u8;100],(u8,i32le))",
        ),
        (<Option<BigEndian<i16>>>::CODEC_NAME, "option(i16be)"),
        (<Serde<u8>>::CODEC_NAME, "postcard"),
        (<Bincode<u8>>::CODEC_NAME, "bincode"),
        (<Unchecked<MessagePack<u8>>>::CODEC_NAME, "msgpack"),
        (<Compressed<Json<u8>>>::CODEC_NAME, "deflate(json)"),
        (<(Hash, Hash, Hash, Hash)>::CODEC_NAME, "(option([u8;32]),option([u8;32]),option#9c096470"),
        (<(u8, Option<Own>)>::CODEC_NAME, ""),
    ] {
        assert_eq!(name.to_string(), expected);
    }
    for bad in ["", "a b", "é", &"x".repeat(49)] {
        assert_fails!(bad.parse::<CodecName>(), ErrorKind::InvalidArgument(_));
    }
}

#[test]
fn every_way_to_open_a_table_refuses_other_codecs() -> Result<()> {
    let db = Db::with_numbers(0..9);
    let (signed, narrow) = (TableDef::<u64, i64>::new("numbers"), TableDef::<u32, u64>::new("numbers"));
    let (read, mut txn) = (db.read()?, db.write()?);
    let message = assert_fails!(read.table(signed), ErrorKind::TableMismatch(_));
    assert!(message.ends_with("its values are stored as `u64`, not `i64`"), "{message}");
    let message = assert_fails!(txn.table_mut(narrow), ErrorKind::TableMismatch(_));
    assert!(message.ends_with("its keys are stored as `u64`, not `u32`"), "{message}");
    assert_fails!(read.try_table(signed), ErrorKind::TableMismatch(_));
    assert_fails!(read.loader(signed), ErrorKind::TableMismatch(_));
    assert_fails!(read.changes_since(&read, signed), ErrorKind::TableMismatch(_));
    assert_fails!(txn.split().table(signed), ErrorKind::TableMismatch(_));
    assert_fails!(txn.split().table_mut(signed), ErrorKind::TableMismatch(_));
    assert_fails!(txn.table(TableDef::<Own, i64>::new("numbers")), ErrorKind::TableMismatch(_));
    txn.table_mut(NUMBERS)?.put(9, 9)?;
    txn.commit()
}

#[test]
fn codecs_without_a_name_reach_any_table_and_store_none() -> Result<()> {
    let db = Db::with_numbers(0..9);
    let mut txn = db.write()?;
    assert_eq!(txn.table(TableDef::<Own, Bytes>::new("numbers"))?.get(5)?, Some(&5u64.to_be_bytes()[..]));
    assert_eq!(txn.table(NUMBERS.cast::<u64, i64>())?.get(5)?, Some(i64::MIN + 5));
    let mut loader = txn.loader(TableDef::<Own, Own>::new("numbers"))?;
    loader.put(9, 9)?;
    loader.finish(&mut txn)?;
    assert_eq!(names(txn.table_info("numbers")), "u64 u64");

    txn.table_mut(TableDef::<Bytes, u8>::new("half"))?;
    txn.table_mut(TableDef::<u8, u8>::new("cast").cast::<Str, Str>())?;
    txn.table_mut(TableDef::<Str, u8>::new("half"))?.put("a", 1)?;
    assert_eq!([names(txn.table_info("half")), names(txn.table_info("cast"))], [" u8", " "]);

    txn.table_mut(TableDef::<u8, Json<u8>>::new("json"))?.put(1, &7)?;
    assert_eq!(txn.table(TableDef::<u8, Unchecked<Json<f64>>>::new("json"))?.get(1)?, Some(7.0));
    assert_fails!(txn.table(TableDef::<u8, Serde<u8>>::new("json")), ErrorKind::TableMismatch(_));
    Ok(())
}

#[test]
fn the_main_table_takes_on_names_only_while_it_is_empty() -> Result<()> {
    let (db, texts, numbers) = (Db::new(), TableDef::<Str, Str>::main(), TableDef::<u8, u8>::main());
    db.batch(|txn| txn.table_mut(texts.key_order(Order::REVERSED))?.put("a", "b"))?;
    assert_fails!(db.read()?.table(numbers), ErrorKind::TableMismatch(_));
    db.batch(|txn| txn.table_mut(texts)?.clear())?;
    assert!(db.read()?.table(numbers)?.is_empty());
    db.batch(|txn| txn.table_mut(numbers)?.put(1, 2))?;
    assert_eq!(names(db.read()?.main_table_info()), "u8 u8");
    assert_eq!(db.read()?.table(numbers.key_order(Order::REVERSED))?.get(1)?, Some(2));

    db.batch(|txn| txn.table_mut(numbers)?.clear())?;
    db.batch(|txn| txn.table_mut(TableDef::<Bytes, Bytes>::main())?.put(b"a", b"b"))?;
    db.batch(|txn| txn.table_mut(texts)?.put("c", "d"))?;
    assert_eq!(names(db.read()?.main_table_info()), " ");
    Ok(())
}

#[test]
fn a_name_that_leaves_no_room_makes_a_table_unchecked() -> Result<()> {
    let (db, fits, long) = (Db::with_numbers(0..9), "a".repeat(1824), "b".repeat(1825));
    db.batch(|txn| txn.rename_table("numbers", &fits))?;
    assert_eq!(names(db.read()?.table_info(&fits)), "u64 u64");
    db.batch(|txn| txn.rename_table(&fits, &long))?;
    db.batch(|txn| txn.table_mut(TableDef::<u8, u8>::new(&"c".repeat(1900)))?.put(1, 1))?;
    assert_eq!(names(db.read()?.table_info(&long)), " ");
    db.assert_sound();
    Ok(())
}

#[test]
fn the_feature_bit_is_set_by_the_first_name_even_of_a_table_that_was_closed() -> Result<()> {
    for has_names in [false, true] {
        let Db { env, dir } = Db::with(Options::new().write_budget(1 << 20));
        let mut txn = env.write()?;
        for name in (0..600).map(|number| number.to_string()) {
            let def = TableDef::<u8, u8>::new(&name);
            txn.table_mut(if has_names && name == "100" { def } else { def.cast() })?.put(1, 1)?;
        }
        txn.commit()?;
        env.close()?;
        assert_eq!(std::fs::read(dir.path().join("data.mdb"))?[20], if has_names { 16 } else { 0 });
    }
    Ok(())
}

#[test]
fn a_restored_snapshot_brings_its_names_back() -> Result<()> {
    let db = Db::with_numbers(0..9);
    db.batch(|txn| txn.table_mut(TableDef::<Str, i8>::main())?.put("a", -1))?;
    db.batch(|txn| txn.create_snapshot("before"))?;
    db.batch(|txn| {
        txn.remove_table("numbers")?;
        txn.table_mut(TableDef::<u8, u8>::new("numbers"))?.put(1, 1)?;
        txn.table_mut(TableDef::<Bytes, Bytes>::main())?.clear()?;
        txn.table_mut(TableDef::<u8, u8>::main())?.put(1, 1)
    })?;
    db.batch(|txn| txn.restore_snapshot("before"))?;
    for txn in [db.read()?, db.read_snapshot("before")?] {
        assert_eq!([txn.main_table_info(), txn.table_info("numbers")].map(names), ["str i8", "u64 u64"]);
    }
    db.assert_sound();
    Ok(())
}

#[test]
fn whatever_carries_a_table_carries_its_names() -> Result<()> {
    let (db, dir) = (Db::with_numbers(0..2000), tempfile::tempdir()?);
    let path = |name: &str| dir.path().join(name);
    db.batch(|txn| {
        txn.table_mut(TableDef::<Str, i8>::main())?.put("a", -1)?;
        txn.table_mut(TableDef::<char, ()>::new("old"))?.put('a', ())
    })?;
    db.batch(|txn| txn.table_mut(TableDef::<Bytes, Bytes>::new("old"))?.clear())?;
    db.batch(|txn| txn.rename_table("old", "new"))?;
    db.compaction()?.fill(50).run(|_| {})?;

    let (txn, mut dump) = (db.read()?, Vec::new());
    txn.copy_to(path("copy"), CopyOptions::new())?;
    txn.copy_to(path("packed"), CopyOptions::new().compact(true))?;
    txn.backup_to(path("backups"), BackupOptions::new())?;
    Options::new().restore(path("backups"), Choice::Newest, path("restored"), |_| {})?;
    _ = Options::new().salvage(path("copy"), path("salvaged"), |_| {})?;
    _ = txn.dump(&mut dump, DumpOptions::new().all_tables())?;
    _ = Options::new().load(path("loaded"), &dump[..], LoadOptions::new())?;
    for name in ["copy", "packed", "restored", "salvaged", "loaded"] {
        assert_eq!(std::fs::read(path(name).join("data.mdb"))?[20], 16, "{name}");
        let txn = Env::open(path(name))?.read()?;
        let found = [txn.main_table_info(), txn.table_info("new"), txn.table_info("numbers")].map(names);
        assert_eq!(found, ["str i8", "char ()", "u64 u64"], "{name}");
    }

    let other = Db::new();
    other.batch(|txn| txn.table_mut(TableDef::<u32, u64>::new("numbers")).map(drop))?;
    let message =
        assert_fails!(other.write()?.load(&dump[..], LoadOptions::new()), ErrorKind::BadDump { .. });
    assert!(message.contains("`u32`, not `u64`"), "{message}");
    Ok(())
}
