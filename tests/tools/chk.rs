//! `mdbx-chk`.

use crate::shell::Shell;

#[test]
fn a_clean_database_exits_with_0() {
    let shell = Shell::with_db();
    assert!(shell.ok("mdbx-chk db").starts_with("clean: 8 named tables, 1253 entries"));
    assert_eq!(shell.ok("mdbx-chk -q db"), "");
}

#[test]
fn each_problem_is_listed_by_table_and_page_and_the_file_is_not_changed() {
    let shell = Shell::with_db();
    let pages =
        [shell.damage("db/data.mdb", b"every byte"), shell.damage("db/data.mdb", b"is value number 149")];
    let before = shell.read("db/data.mdb");
    let outcome = shell.run("mdbx-chk db");
    assert_eq!(outcome.status, 1);
    for (table, page) in ["plain", "dups"].into_iter().zip(pages) {
        let names_both =
            |line: &str| line.contains(&format!("\"{table}\"")) && line.contains(&format!("page {page}"));
        assert!(outcome.out.lines().any(names_both), "{outcome:?}");
    }
    assert!(shell.read("db/data.mdb") == before);
}

#[test]
fn a_file_that_does_not_open_is_damaged_too() {
    let shell = Shell::with_db();
    for len in [40_000, 100] {
        let outcome = shell.run(&format!("truncate -s {len} db/data.mdb; mdbx-chk db"));
        assert!(outcome.status == 1 && outcome.out.contains("damaged"), "{outcome:?}");
    }
}

#[test]
fn what_cannot_be_checked_exits_with_2() {
    let shell = Shell::new();
    for (path, cause) in
        [("missing", "No such file"), ("lmdb", "LMDB"), ("$FIXTURES/generate.c", "not a database")]
    {
        let outcome = shell.run(&format!("mdbx-chk {path}"));
        assert!(outcome.status == 2 && outcome.err.contains(cause), "{outcome:?}");
    }
}
