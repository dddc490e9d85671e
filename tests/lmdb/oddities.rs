//! What LMDB allows and a conversion could get wrong.

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::dump::LoadOptions;
use mdbx_store::{CopyOptions, Env, ErrorKind, LmdbFile, Multi, Options, Order, StoredOrder, TableDef};
use tempfile::TempDir;

use crate::fixture::{self, content, dump_lmdb, dump_store};

fn import(name: &str) -> (TempDir, Vec<String>) {
    let dir = TempDir::new().unwrap();
    let report = LmdbFile::open(fixture::path(name)).unwrap().import_to(&dir, CopyOptions::new()).unwrap();
    (dir, report.warnings().to_vec())
}

#[test]
fn a_custom_order_is_kept_with_a_warning_and_works_with_its_comparator() {
    let (dir, warnings) = import("oddities.mdb");
    assert!(warnings[0].starts_with("table \"custom keys\": its keys are in a custom order"), "{warnings:?}");
    assert!(warnings[1].starts_with("table \"custom values\": its duplicates are in a custom order"));
    assert_eq!(warnings.len(), 2);

    let env = Env::open(&dir).unwrap();
    let mut txn = env.write().unwrap();
    let def = TableDef::<Str, Str>::new("custom keys");
    let keys: Vec<_> =
        txn.table(def).unwrap().iter().unwrap().map(|entry| entry.unwrap().0.to_owned()).collect();
    assert_eq!(keys, (0..400).rev().map(|key| format!("{key:04}")).collect::<Vec<_>>());
    assert!(matches!(
        txn.table(def).unwrap().get("0007").unwrap_err().kind(),
        ErrorKind::OrderMissing { .. }
    ));

    // Like the program's own, this comparator takes only whole keys.
    let mut table = txn.table_mut(def.key_order(Order::custom("lmdb", &|a, b| b[..4].cmp(&a[..4])))).unwrap();
    assert!(keys.iter().all(|key| table.get(key).unwrap() == Some("value")));
    table.put("9999", "new").unwrap();
    assert_eq!(table.first().unwrap(), Some(("9999", "new")));

    let info = txn.table_info("custom values").unwrap();
    assert_eq!(
        (info.key_order(), info.value_order()),
        (StoredOrder::Bytes, StoredOrder::Custom("lmdb".into()))
    );
}

#[test]
fn plain_keys_between_the_tables_odd_names_and_uneven_widths_survive() {
    let (dir, _) = import("oddities.mdb");
    let txn = Env::open(&dir).unwrap().read().unwrap();
    let main: Vec<_> =
        txn.table(TableDef::<Str, Str>::main()).unwrap().iter().unwrap().map(Result::unwrap).collect();
    assert_eq!(main, [("a plain key", "in the main table"), ("zzz", "too")]);
    assert_eq!(
        txn.table(TableDef::<Str, Str>::new("odd\nname \x1b[2J\\")).unwrap().get("key").unwrap(),
        Some("value")
    );
    let widths = txn.table(TableDef::<Str, Str, Multi>::new("two widths").fixed_width()).unwrap();
    assert_eq!(
        widths.iter().unwrap().map(|entry| entry.unwrap().1).collect::<Vec<_>>(),
        ["11", "22", "333", "444"]
    );
}

#[test]
fn a_dump_in_a_custom_order_is_refused_unless_it_is_appended_or_sorted() {
    let (text, dir) = (dump_lmdb(&fixture::path("oddities.mdb")).unwrap(), TempDir::new().unwrap());
    let load = |name: &str, options| Options::new().load(dir.path().join(name), &text[..], options);
    let error = load("refused", LoadOptions::new()).unwrap_err().to_string();
    assert!(error.starts_with("table \"custom keys\": line 23: the entry is out of order"), "{error}");

    assert_eq!(load("kept", LoadOptions::new().append(true)).unwrap().warnings().len(), 2);
    let imported = dump_store(import("oddities.mdb").0.path());
    assert_eq!(content(&dump_store(&dir.path().join("kept"))), content(&imported));

    assert!(load("sorted", LoadOptions::new().sort(true)).unwrap().warnings().is_empty());
    let txn = Env::open(dir.path().join("sorted")).unwrap().read().unwrap();
    assert_eq!(
        txn.table(TableDef::<Str, Str>::new("custom keys")).unwrap().first().unwrap(),
        Some(("0000", "value"))
    );

    // This store's own dump names the order, so it needs no flag.
    let _ = Options::new().load(dir.path().join("again"), &imported[..], LoadOptions::new()).unwrap();
    assert_eq!(content(&dump_store(&dir.path().join("again"))), content(&imported));
}

#[test]
fn a_long_key_gets_larger_pages() {
    let (dir, warnings) = import("long-key.mdb");
    assert!(warnings[0].contains("8192-byte pages"), "{warnings:?}");
    let txn = Env::open(&dir).unwrap().read().unwrap();
    let (key, value) = txn.table(TableDef::<Bytes, Str>::main()).unwrap().first().unwrap().unwrap();
    assert_eq!((key.len(), value), (3000, "value"));

    let streamed = mdbx_store::parsers::import_lmdb(&fixture::bytes("long-key.mdb")).unwrap();
    assert_eq!(
        content(&dump_store(fixture::directory_of(&streamed).path())),
        content(&dump_store(dir.path()))
    );
}

#[test]
fn flags_whose_widths_the_data_breaks_are_relaxed_with_a_warning() {
    // A table's record follows its name, and has its flags at offset 4.
    let mut file = fixture::bytes("v1-64.mdb");
    for (name, flags) in [(&b"reversed keys"[..], 0x08), (b"dups-reversed", 0x54)] {
        let records: Vec<_> = (0..file.len()).filter(|&at| file[at..].starts_with(name)).collect();
        records.into_iter().for_each(|at| file[at + name.len() + 4] = flags);
    }
    let dir = TempDir::new().unwrap();
    let source = fixture::directory_of(&file);
    let report = LmdbFile::open(&source).unwrap().import_to(&dir, CopyOptions::new()).unwrap();
    assert!(
        report.warnings()[0].contains("two widths") && report.warnings()[1].contains("integer keys"),
        "{report:?}"
    );
    assert_eq!(content(&dump_store(dir.path())), fixture::expected_content());
}
