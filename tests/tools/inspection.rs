//! `mdbx-admin diff` and `mdbx-admin checksum`.

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Multi, Order, TableDef};

use crate::shell::Shell;

const DOWN: Order = Order::custom("down", &|a, b| b.cmp(a));

#[track_caller]
fn differences(shell: &Shell, arguments: &str) -> String {
    let outcome = shell.run(&format!("mdbx-admin diff {arguments}"));
    assert_eq!((outcome.status, &*outcome.err), (1, ""), "{arguments}");
    outcome.out
}

#[test]
fn a_database_equals_its_lmdb_source_and_its_packed_copy() {
    let shell = Shell::with_db();
    shell.ok("mdbx-copy --fill 60 db packed");
    let sums = shell.ok("mdbx-admin checksum lmdb");
    for other in ["lmdb", "db", "packed"] {
        assert_eq!(shell.ok(&format!("mdbx-admin checksum {other}")), sums);
        assert_eq!(shell.ok(&format!("mdbx-admin diff lmdb {other}; mdbx-admin diff {other} db")), "");
    }
    shell.env("db").batch(|txn| txn.table_mut(TableDef::<Bytes, Bytes>::main())?.put(b"new", b"\0")).unwrap();
    assert_ne!(shell.ok("mdbx-admin checksum db").lines().last(), sums.lines().last());
    assert_eq!(differences(&shell, "-e lmdb db"), "+\t(main)\tnew\t0x00\n");
}

#[test]
fn the_checksum_is_as_specified() {
    let shell = Shell::new();
    let env = shell.env("db");
    let mut txn = env.write().unwrap();
    txn.table_mut(TableDef::<Str, Str>::main()).unwrap().put("k", "v").unwrap();
    let mut table = txn.table_mut(TableDef::<Str, Str>::new("t").key_order(DOWN)).unwrap();
    table.put("a", "1").and_then(|()| table.put("b", "")).unwrap();
    txn.commit().unwrap();
    // These were computed from the manual's definition, with the reference implementation of XXH3.
    let sums = "26f1ed876d509da36ce5efe9f0a1052c\t1\t(main)\na9b2e54cc2bc98c8726f81595233d64d\t2\tt\nb046e35ba8c6ab56ed96e4611881e87c\t3\t(all)\n";
    assert_eq!(shell.ok("mdbx-admin checksum db"), sums);
    assert_eq!(shell.ok("mdbx-admin checksum -s t db").lines().next(), sums.lines().nth(1));
}

#[test]
fn differences_are_the_same_in_any_order() {
    for (a, b) in [(Order::BYTES, Order::BYTES), (DOWN, DOWN), (Order::REVERSED, DOWN)] {
        let shell = Shell::new();
        for (path, order, missing, value) in [("a", a, 5, 1), ("b", b, -5, 2)] {
            let env = shell.env(path);
            let mut txn = env.write().unwrap();
            for key in (-3000..3000).filter(|&key| key != missing) {
                let mut table = txn.table_mut(TableDef::<i32, u8>::new("t").key_order(order)).unwrap();
                table.put(key, if key == 0 { value } else { 0 }).unwrap();
            }
            let mut sets = txn.table_mut(TableDef::<Str, u8, Multi>::new("sets").value_order(order)).unwrap();
            sets.put("k", 0).and_then(|()| sets.put("k", value)).unwrap();
            txn.table_mut(TableDef::<u8, u8>::new(path)).unwrap();
            txn.commit().unwrap();
        }
        assert_eq!(
            differences(&shell, "a b"),
            "a: only in A, 0 removed\nb: only in B, 0 added\nsets: 1 removed, 1 added, 0 changed\nt: 1 removed, 1 added, 1 changed\n"
        );
        assert_eq!(differences(&shell, "-e -s t a b"), "-\tt\t-5\t0\n-\tt\t0\t1\n+\tt\t0\t2\n+\tt\t5\t0\n");
        assert_eq!(differences(&shell, "-q a b"), "");
    }
}

#[test]
fn trouble_is_not_taken_for_a_difference() {
    let shell = Shell::new();
    shell
        .env("db")
        .batch(|txn| txn.table_mut(TableDef::<u8, Str>::new("t"))?.put(1, &"needle".repeat(2000)))
        .unwrap();
    shell.ok("mdbx-copy -c db bad");
    shell.damage("bad/data.mdb", b"needle");
    for arguments in ["db missing", "db", "-s none db db", "db bad"] {
        let outcome = shell.run(&format!("mdbx-admin diff {arguments}"));
        assert!(outcome.status == 2 && !outcome.err.is_empty(), "{arguments}: {outcome:?}");
    }
    let outcome = shell.run("mdbx-admin checksum bad");
    assert!(
        outcome.status == 1 && outcome.err.contains("damaged") && !outcome.out.contains("(all)"),
        "{outcome:?}"
    );
}
