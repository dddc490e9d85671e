//! `mdbx-drop`.

use mdbx_store::TableDef;

use crate::shell::Shell;

#[test]
fn it_empties_a_table_and_keeps_its_flags_or_removes_it() {
    let shell = Shell::with_db();
    shell.ok("mdbx-drop -s dups-integer db; mdbx-drop -d -s plain db; mdbx-chk -q db");
    assert!(shell.content("db").contains("dupfixed=1\nintegerdup=1\nHEADER=END\nDATA=END\n"));
    assert!(!shell.ok("mdbx-dump -l db").contains("plain"));
    assert_eq!(shell.pairs("-s dups db"), shell.pairs("-s dups lmdb"));
    shell.fails("mdbx-drop -s plain db", "table \"plain\": no such table");
    shell.fails("mdbx-drop -d -s plain db", "table \"plain\": no such table");
}

#[test]
fn without_a_name_it_empties_only_the_main_table() {
    let shell = Shell::with_db();
    shell.ok("printf 'key\\nvalue\\n' | mdbx-load -T db");
    shell.warns("mdbx-drop -d db", "named tables (8) were kept");
    assert_eq!(shell.content("db"), shell.content("lmdb"));
}

#[test]
fn it_needs_no_comparator() {
    let shell = Shell::new();
    shell.warns("mdbx-copy $FIXTURES/oddities.mdb db", "custom order");
    shell.ok("mdbx-drop -s 'custom keys' db; mdbx-drop -d -s 'custom values' db; mdbx-chk -q db");
    assert_eq!(shell.pairs("-s 'custom keys' db"), "");
}

#[test]
fn an_empty_main_table_keeps_its_codec_names() {
    let shell = Shell::new();
    shell.env("db").batch(|txn| txn.table_mut(TableDef::<u64, i8>::main())?.put(1, 2)).unwrap();
    shell.ok("mdbx-drop db; mdbx-drop db; mdbx-dump -a db | mdbx-load loaded");
    for db in ["db", "loaded"] {
        assert!(shell.content(db).contains("key_codec=u64\nvalue_codec=i8\n"), "{db}");
    }
}
