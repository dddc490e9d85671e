//! Every data version and word size reads and imports to the same content.

use std::fs;

use mdbx_store::codec::{Bytes, Native, Str};
use mdbx_store::{CopyOptions, Env, LmdbFile, Multi, StoredOrder, TableDef};
use tempfile::TempDir;

use crate::fixture::{self, VARIANTS, content, dump_lmdb, dump_store, expected_content};
use crate::platform::EEXIST;

#[test]
fn each_variant_is_named_and_dumps_as_lmdb_dumps_it() {
    for (name, version, bits, page_size) in VARIANTS {
        let variant = LmdbFile::open(fixture::path(name)).unwrap().variant();
        assert_eq!(
            variant,
            format!("data version {version}, {bits}-bit, little-endian, {page_size}-byte pages")
        );
        assert_eq!(content(&dump_lmdb(&fixture::path(name)).unwrap()), expected_content(), "{name}");
    }
}

#[test]
fn each_variant_imports_to_a_path_and_to_a_stream() {
    for (name, ..) in VARIANTS {
        let (dir, file) = (TempDir::new().unwrap(), LmdbFile::open(fixture::path(name)).unwrap());
        let report = file.import_to(dir.path().join("new"), CopyOptions::new()).unwrap();
        assert_eq!((report.tables(), report.entries(), report.warnings()), (8, 1253, &[][..]), "{name}");
        assert_eq!(content(&dump_store(&dir.path().join("new"))), expected_content(), "{name}");

        let stream = fs::File::create(dir.path().join("streamed")).unwrap();
        let _ = file.import_to_writer(stream, CopyOptions::new()).unwrap();
        assert_eq!(content(&dump_store(&dir.path().join("streamed"))), expected_content(), "{name}");
    }
}

#[test]
fn trees_and_free_list_account_for_every_page() {
    for (name, _, _, page_size) in VARIANTS {
        let file = LmdbFile::open(fixture::path(name)).unwrap();
        let tables = file.tables().unwrap().into_iter().map(|(_, table)| table).chain(file.main_table());
        let in_tables: u64 = tables.map(|table| table.measure().unwrap().bytes() / page_size as u64).sum();
        let free = file.freelist().unwrap();
        assert_eq!(2 + in_tables + free.stats().pages() + free.pages(), file.pages(), "{name}");
    }
}

#[test]
fn an_import_can_be_searched_and_changed() {
    let dir = TempDir::new().unwrap();
    let _ = LmdbFile::open(fixture::path("v1-32.mdb")).unwrap().import_to(&dir, CopyOptions::new()).unwrap();
    let env = Env::open(&dir).unwrap();
    assert_eq!((env.info().unwrap().free_pages(), env.info().unwrap().quota()), (0, None));

    let mut txn = env.write().unwrap();
    assert_eq!(txn.table_info("reversed keys").unwrap().key_order(), StoredOrder::Reversed);
    assert_eq!(txn.table(TableDef::<Str, Str>::new("reversed keys")).unwrap().get("za").unwrap(), Some("2"));
    let mut integers = txn.table_mut(TableDef::<Native<u32>, Bytes>::new("an integer table")).unwrap();
    assert!((1..=300).all(|key| integers.contains(key).unwrap()));
    integers.append(301, b"").unwrap();
    let mut values = txn.table_mut(TableDef::<Str, Native<u64>, Multi>::new("dups-integer")).unwrap();
    assert!(!values.insert("many", 258).unwrap());
    assert!(values.insert("many", 256).unwrap());
    txn.commit().unwrap();
    assert!(env.read().unwrap().check().unwrap().is_clean());
}

#[test]
fn the_source_and_its_lock_file_are_left_alone() {
    let (source, out) = (fixture::directory_of(&fixture::bytes("v1-64.mdb")), TempDir::new().unwrap());
    let file = LmdbFile::open(&source).unwrap();
    assert!(file.readers().unwrap().is_empty());
    assert_eq!(fs::read_dir(&source).unwrap().count(), 1);

    let lock = vec![7; 128 + 64 * 500];
    fs::write(source.path().join("lock.mdb"), &lock).unwrap();
    let _ = file.import_to(&out, CopyOptions::new()).unwrap();
    assert!(file.readers().unwrap().is_empty(), "nobody holds the lock file, so its content is stale");
    assert!(file.reader_slots() >= 499);
    assert_eq!(file.import_to(&source, CopyOptions::new()).unwrap_err().os_code(), Some(EEXIST));
    assert_eq!(fs::read(source.path().join("lock.mdb")).unwrap(), lock);
    assert_eq!(fs::read(source.path().join("data.mdb")).unwrap(), fixture::bytes("v1-64.mdb"));
}
