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
    let last_key = lines[1].split('"').nth(3).unwrap();
    assert_eq!(shell.ok(&format!("mdbx-dump -s wide -k '{last_key}' new | grep -c '^ 00000006$'")), "1\n");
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

#[test]
fn a_key_or_a_range_is_dumped_in_the_tables_own_order() {
    let shell = Shell::new();
    let section = |name: &str, words: &str, lines: &str| {
        let lines = String::from_iter(lines.split(',').map(|line| format!(" {line}\n")));
        format!("{}database={name}\n{words}HEADER=END\n{lines}DATA=END\n", crate::shell::PRINT)
    };
    let plain = section("plain", "", r",0,\00\ff,1,a,2,ab,3,b,4");
    let others = section("multi", "dupsort=1\n", "a,1,b,1,b,2,c,1")
        + &section("reversed", "reversekey=1\n", "za,1,yb,2,xc,3");
    shell.write("in", plain + &others + &section("custom", "", "c,1,a,2,b,3"));
    shell.run("mdbx-load -a -f in db");
    for (arguments, pairs) in [
        ("-s plain -k a", "a,2"),
        ("-s plain -k ''", ",0"),
        ("-s plain -k c", ""),
        (r"-s plain -k '\00\ff'", r"\00\ff,1"),
        ("-s plain -x -k 00FF", r"\00\ff,1"),
        ("-s plain --from a --to b", "a,2,ab,3"),
        ("-s plain --from aa", "ab,3,b,4"),
        (r"-s plain --to '\00'", ",0"),
        ("-s plain --from b --to a", ""),
        ("-s multi -k b", "b,1,b,2"),
        ("-s reversed --from b", "yb,2,xc,3"),
        ("-s custom -k a", "a,2"),
        ("-a -k b", "b,3,b,1,b,2,b,4"),
    ] {
        assert_eq!(shell.pairs(&format!("{arguments} db")), pairs, "{arguments}");
        assert_eq!(shell.pairs(&format!("--rescue {arguments} db")), pairs, "{arguments}");
    }
    shell.fails("mdbx-dump -s custom --from a db", "table \"custom\": the custom order");
    shell.fails("mdbx-dump -x -k ada db", "--key ada: with -x, a key is pairs of hex digits");
    shell.fails(r"mdbx-dump --to 'a\b' db", "write a backslash as");

    shell.ok("mdbx-copy lmdb imported");
    let [ours, theirs] = ["imported", "lmdb"].map(|db| shell.pairs(&format!("-s plain --from k {db}")));
    assert!(ours == theirs && !ours.is_empty() && ours.len() < shell.pairs("-s plain lmdb").len());
}

#[test]
fn a_range_reads_only_its_own_pages() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 100, 500);
    shell.damage("db/data.mdb", &[90; 500]);
    assert_eq!(shell.ok("mdbx-dump -s t -x --from 00000002 --to 00000004 db").matches("\n ").count(), 4);
    shell.fails("mdbx-dump -s t -x -k 0000005a db", "table \"t\": page ");
}
