//! `mdbx-dump`, and the way back through `mdbx-load`.

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Multi, Options, Order, TableDef};

use crate::shell::{Shell, without_settings};

#[test]
fn an_lmdb_file_dumps_as_it_does_in_lmdb() {
    let shell = Shell::new();
    shell.ok("mdbx-dump -a lmdb | cmp - $FIXTURES/v1-64.dump");
    shell.ok("mdbx-dump --all --print --file out lmdb; cmp out $FIXTURES/v1-64.print.dump");
    assert_eq!(shell.ok("mdbx-dump -l lmdb"), shell.ok("sed -n 's/^database=//p' out"));
}

#[test]
fn all_bytes_and_all_flags_survive_in_both_encodings() {
    let shell = Shell::with_db();
    for (p, lmdbs) in [("", "v1-64.dump"), ("-p", "v1-64.print.dump")] {
        let expected = without_settings(&shell.ok(&format!("cat $FIXTURES/{lmdbs}")));
        shell.ok(&format!(
            "rm -rf a b; mdbx-load a <$FIXTURES/{lmdbs}; mdbx-dump -a {p} a | mdbx-load b; mdbx-chk b"
        ));
        assert_eq!(without_settings(&shell.ok(&format!("mdbx-dump -a {p} b"))), expected);

        let txn = shell.env("b").read().unwrap();
        let table = txn.table(TableDef::<Bytes, Bytes>::new("plain")).unwrap();
        assert_eq!(table.get(b"every byte").unwrap().unwrap(), (0..=255).collect::<Vec<u8>>());
        assert_eq!(table.get(b"\\\n\r\0\xff").unwrap().unwrap(), [0x61, 0x5c, 0x34, 0x31, 0x62, 0x00]);
    }
}

#[test]
fn the_main_tables_own_records_come_first_in_a_dump_of_all() {
    let shell = Shell::new();
    shell.warns("mdbx-copy $FIXTURES/oddities.mdb db", "custom order");
    for db in ["db", "$FIXTURES/oddities.mdb"] {
        let dump = without_settings(&shell.warns(&format!("mdbx-dump -ap {db}"), "custom order"));
        let main = "VERSION=3\nformat=print\ntype=btree\nHEADER=END\n a plain key\n in the main table\n zzz\n too\nDATA=END\n";
        assert!(dump.starts_with(main), "{dump}");
        shell.warns(&format!("mdbx-dump {db}"), "named tables (4) are not in this dump");
    }
}

#[test]
fn any_name_survives() {
    let shell = Shell::new();
    let names: [&[u8]; 8] =
        [b"", b" spaces ", b"a\\0ab", b"a\nb", b"cr\r", b"\0\xff", b"x\nHEADER=END", "größe".as_bytes()];
    let env = shell.env("db");
    let mut txn = env.write().unwrap();
    names.iter().for_each(|name| {
        txn.table_mut(TableDef::<Str, Bytes>::from_bytes(name)).unwrap().put("name", name).unwrap()
    });
    txn.commit().unwrap();

    shell.ok("mdbx-dump -a db | mdbx-load new");
    let txn = shell.env("new").read().unwrap();
    assert_eq!(txn.table_names().unwrap().len(), names.len());
    for name in names {
        assert_eq!(
            txn.table(TableDef::<Str, Bytes>::from_bytes(name)).unwrap().get("name").unwrap(),
            Some(name)
        );
    }
    assert_eq!(shell.ok("mdbx-dump -l db").lines().count(), names.len());
}

#[test]
fn options_that_lmdb_lacks_survive() {
    let shell = Shell::new();
    let env = Options::new().page_size(16384).open(shell.path("db")).unwrap();
    let descending = Order::custom("descending", &|a, b| b.cmp(a));
    let (aligned, custom) =
        (TableDef::<Bytes, Bytes>::new("a").align(16), TableDef::<u8, u8, Multi>::new("c"));
    let mut txn = env.write().unwrap();
    txn.table_mut(aligned).unwrap().put(&[1; 5000][..], b"value").unwrap();
    let mut table = txn.table_mut(custom.key_order(descending).value_order(descending)).unwrap();
    (0..9).for_each(|item| assert!(table.insert(item / 3, item).unwrap()));
    txn.commit().unwrap();

    shell.warns(
        "mdbx-dump -a db | mdbx-load new",
        "a key of 5000 bytes, and a stock LMDB 0.9 loads at most 511",
    );
    assert_eq!(shell.content("new"), shell.content("db"));
    let txn = shell.env("new").read().unwrap();
    assert_eq!(txn.table_info("a").unwrap().align(), 16);
    assert_eq!(
        txn.table(custom.key_order(descending).value_order(descending)).unwrap().get(1).unwrap(),
        Some(5)
    );
}

#[test]
fn an_empty_key_is_dumped_with_a_warning_about_lmdb() {
    let shell = Shell::new();
    shell.ok("printf 'b\\n\\n\\nempty\\n' | mdbx-load -T db");
    shell.warns("mdbx-dump db | mdbx-load new", "main table: it has an empty key, which LMDB cannot load");
    assert_eq!(shell.pairs("new"), ",empty,b,");
}

#[test]
fn a_mistake_costs_neither_an_older_dump_nor_the_database() {
    let shell = Shell::with_db();
    shell.ok("echo older >out; mdbx-load -T empty");
    shell.fails("mdbx-dump -f out missing", "No such file");
    shell.fails("mdbx-dump -f out -s typo db", "table \"typo\": no such table");
    shell.fails("mdbx-dump -f out -a empty", "empty does not contain multiple databases");
    shell.fails("mdbx-dump -f out -l empty", "empty does not contain multiple databases");
    shell.fails("mdbx-dump -af db/data.mdb db", "would overwrite the database");
    shell.fails("mdbx-dump -af db/lock.mdb db/data.mdb", "would overwrite the database");
    assert_eq!(shell.ok("mdbx-chk -q db; cat out"), "older\n");
}

#[test]
fn damage_fails_a_dump_and_a_rescue_saves_the_rest() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "small", 3000, 100);
    Shell::fill(&shell.env("db"), "wide", 10, 9000);
    let pages = [shell.damage("db/data.mdb", &[200; 100]), shell.damage("db/data.mdb", &[7; 9000])];
    shell.fails("mdbx-dump -a db >partial", &format!("table \"small\": page {} is damaged", pages[0]));
    shell.fails("mdbx-load new <partial", "line ");

    let rescue = shell.run("mdbx-dump -a --rescue db >saved");
    assert_eq!(rescue.status, 1);
    let lines: Vec<_> = rescue.err.lines().collect();
    for (line, (table, page)) in lines.iter().zip(["small", "wide"].into_iter().zip(pages)) {
        assert!(line.contains(&format!("table \"{table}\": page {page} is damaged")), "{line}");
    }
    let lost: u64 =
        lines[0].split("entries lost: ").nth(1).unwrap().split(';').next().unwrap().parse().unwrap();
    shell.ok("mdbx-load new <saved");
    let txn = shell.env("new").read().unwrap();
    for (name, count, len) in [("small", 3000 - lost, 100), ("wide", 9, 9000)] {
        let table = txn.table(TableDef::<u32, Bytes>::new(name)).unwrap();
        assert_eq!(table.len(), count);
        assert!(table.iter().unwrap().map(Result::unwrap).all(|(key, value)| value == vec![key as u8; len]));
    }
    assert!(lost < 40);
}

#[test]
fn a_rescue_reads_a_file_that_was_cut_short() {
    let shell = Shell::new();
    Shell::fill(&shell.env("whole"), "late", 50, 20_000);
    // A compacted file has its main table first, and its catalog last.
    shell.ok(
        "printf 'early\\nbird' | mdbx-load -T whole; mdbx-copy -c whole db; truncate -s -200K db/data.mdb",
    );
    shell.fails("mdbx-dump -a db", "damaged");
    let rescue = shell.run("mdbx-dump -ar db >saved");
    assert!(rescue.status == 1 && rescue.err.contains("not dumped: page "), "{rescue:?}");
    shell.ok("mdbx-load new <saved");
    assert_eq!(shell.pairs("-a new"), "early,bird");
}
