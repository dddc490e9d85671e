//! `mdbx-admin scan`, and the typed keys of `mdbx-dump`.

use mdbx_store::codec::{Bytes, Codec, Json, Native, Str};
use mdbx_store::{Multi, Order, TableDef};

use crate::shell::Shell;

fn put_keys<K: Codec>(shell: &Shell, def: TableDef<K, ()>, keys: Vec<K::In<'_>>) {
    let env = shell.env("db");
    let mut txn = env.write().unwrap();
    keys.into_iter().for_each(|key| txn.table_mut(def).unwrap().put(key, ()).unwrap());
    txn.commit().unwrap();
}

/// Returns the lines of a scan, joined by bars.
#[track_caller]
fn scan(shell: &Shell, arguments: &str) -> String {
    shell.ok(&format!("mdbx-admin scan {arguments}")).lines().collect::<Vec<_>>().join("|")
}

/// Asserts how the keys are printed as text and as JSON, and that each spelling finds its key.
#[track_caller]
fn assert_spelled<K: Codec>(keys: Vec<K::In<'_>>, text: &str, json: &str) {
    let shell = Shell::new();
    put_keys::<K>(&shell, TableDef::main(), keys);
    assert_eq!(scan(&shell, "--keys-only db"), text);
    let again =
        "--keys-only db | while IFS= read -r key; do mdbx-admin scan --keys-only -k \"$key\" db; done";
    assert_eq!(scan(&shell, again), text);
    let lines = shell.ok("mdbx-admin scan --json db");
    lines.lines().for_each(|line| _ = serde_json::from_str::<serde_json::Value>(line).unwrap());
    let expected: String = json.split('|').map(|key| format!("{{\"key\":{key},\"value\":null}}\n")).collect();
    assert_eq!(lines, expected);
}

#[test]
fn keys_are_printed_and_read_exactly() {
    let integers = "-170141183460469231731687303715884105728|-1|7";
    assert_spelled::<i128>(vec![i128::MIN, -1, 7], integers, integers);
    assert_spelled::<f64>(
        vec![f64::NEG_INFINITY, -0.0, 0.0, 0.1 + 0.2, 1e300, f64::from_bits(0x7ff8_0000_0000_0001)],
        "-inf|-0.0|0.0|0.30000000000000004|1e300|NaN(0x7ff8000000000001)",
        r#""-inf"|-0.0|0.0|0.30000000000000004|1e300|"NaN(0x7ff8000000000001)""#,
    );
    assert_spelled::<Str>(
        vec!["", "\0\x1b\n", " a", "\"q", "0x41", "a\\b é", "raw(41)", "\u{202e}"],
        r#"""|"\u0000\u001b\n"|" a"|"\"q"|"0x41"|a\b é|"raw(41)"|"\u202e""#,
        r#"""|"\u0000\u001b\n"|" a"|"\"q"|"0x41"|"a\\b é"|"raw(41)"|"\u202e""#,
    );
    assert_spelled::<Bytes>(
        vec![b"\0\x07", b"0x", b"ada"],
        r#"0x0007|"0x"|ada"#,
        r#"{"hex":"0x0007"}|"0x"|"ada""#,
    );
    assert_spelled::<(Str, Option<Option<char>>, [u8; 2], Bytes, Native<i16>)>(
        vec![("a,\"\0)", Some(Some(',')), b"\0\xff", b"\x01", -2), ("b", Some(None), b"ab", b"", 2)],
        r#"("a,\"\u0000)", Some(Some(",")), 0x00ff, 0x01, -2)|("b", Some(None), 0x6162, "", 2)"#,
        r#"["a,\"\u0000)",[","],"0x00ff",{"hex":"0x01"},-2]|["b",[null],"0x6162","",2]"#,
    );
    assert_spelled::<(bool, Json<Vec<String>>)>(
        vec![(false, &vec!["a".into(), ")".into()]), (true, &vec!["\x7f".into()])],
        r#"(false, ["a",")"])|raw(0x015b227f225d)"#,
        r#"[false,["a",")"]]|[true,["\u007f"]]"#,
    );
}

#[test]
fn it_selects_by_key_prefix_and_range_beside_a_writer() {
    let shell = Shell::new();
    let (env, def) = (shell.env("db"), TableDef::<(Str, u64), i8, Multi>::new("t"));
    let entries = [("ada", 1, -1), ("ada", 1, 1), ("ada", 1_999_999, 2), ("adam", 0, 3)];
    env.batch(|txn| {
        entries.iter().try_for_each(|&(name, id, value)| txn.table_mut(def)?.put((name, id), value))
    })
    .unwrap();
    let mut writer = env.write().unwrap();
    writer.table_mut(def).unwrap().clear().unwrap();
    for (arguments, expected) in [
        ("-k ada,1", "(\"ada\", 1)\t-1|(\"ada\", 1)\t1"),
        ("-p ada --keys-only", "(\"ada\", 1)|(\"ada\", 1999999)"),
        ("--from ada,2 --to adam", "(\"ada\", 1999999)\t2"),
        ("-r -l 2 --keys-only", "(\"adam\", 0)|(\"ada\", 1999999)"),
        ("-x -p 6164616d", "0x6164616d000000000000000000\t0x83"),
        ("-t -p adam --value-type u16", "adam\\00\\00\\00\\00\\00\\00\\00\\00\\00\traw(0x83)"),
        ("--from b --to a", ""),
    ] {
        assert_eq!(scan(&shell, &format!("-s t {arguments} db")), expected, "{arguments}");
    }
    for (arguments, status, words) in [
        ("-s t -k ada,2", 1, "no such key"),
        ("-s t -k ada", 2, "expected 2 parts"),
        ("-s t -k ada,-1", 2, "fits u64"),
        ("-s u", 2, "no such table"),
        ("--key-type u65", 2, "a codec's name"),
    ] {
        let outcome = shell.run(&format!("mdbx-admin scan {arguments} db"));
        assert!(outcome.status == status && outcome.err.contains(words), "{arguments}: {outcome:?}");
    }
}

#[test]
fn other_orders_are_followed() {
    let shell = Shell::new();
    put_keys::<Native<u32>>(
        &shell,
        TableDef::new("integer").key_order(Order::INTEGER),
        vec![1, 255, 256, 1000],
    );
    put_keys::<Str>(
        &shell,
        TableDef::new("custom").key_order(Order::custom("down", &|a, b| b.cmp(a))),
        vec!["a", "ab", "b"],
    );
    assert_eq!(scan(&shell, "--keys-only -s integer --from 2 --to 1000 db"), "255|256");
    assert_eq!(scan(&shell, "--keys-only -s custom -p a db"), "ab|a");
    assert_eq!(scan(&shell, "-s custom -r -k ab db"), "ab\t()");
    let outcome = shell.run("mdbx-admin scan -s custom --from a db");
    assert!(outcome.status == 2 && outcome.err.contains("`down`"), "{outcome:?}");
}

#[test]
fn an_lmdb_file_scans_as_its_import_does() {
    let shell = Shell::with_db();
    shell.ok(r#"mdbx-dump -l lmdb | while IFS= read -r table; do
        for flags in '' '-r -l 3 --keys-only' '--from 0x01 --to 0x6e'; do
            mdbx-admin scan -s "$table" $flags lmdb >>a; mdbx-admin scan -s "$table" $flags db >>b
        done
    done; cmp a b; test -s a"#);
}

#[test]
fn a_closed_pipe_ends_it_silently() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 3000, 100);
    shell.env("empty");
    for command in ["scan -s t db", "diff -e db empty"] {
        let outcome = shell.run(&format!("mdbx-admin {command} | head -c 1"));
        assert_eq!((outcome.status, &*outcome.err), (141, ""));
    }
}

#[test]
fn a_dump_takes_keys_in_their_type_and_as_it_spells_them() {
    let shell = Shell::new();
    put_keys::<u64>(&shell, TableDef::new("numbers"), vec![7, 1_999_999]);
    put_keys::<Str>(&shell, TableDef::new("texts"), vec!["1999999", "ada"]);
    let key = r"\00\00\00\00\00\1e\84\7f";
    for flags in ["-k 1999999", "--from 8", &format!("-k '{key}'"), "-x -k 0x00000000001e847f"] {
        assert_eq!(shell.pairs(&format!("-s numbers {flags} db")), format!("{key},"));
    }
    assert_eq!(shell.pairs("-a -k 1999999 db"), format!("{key},,1999999,"));
    assert_eq!(shell.pairs("-a -k ada db"), "ada,");
    shell.fails("mdbx-dump -s numbers -k ada db", "an integer that fits u64");
}

#[test]
fn a_dump_reads_typed_keys_as_a_scan_does() {
    let shell = Shell::new();
    put_keys::<[u8; 4]>(&shell, TableDef::new("ip"), vec![b"\x7f\0\0\x01", b"\xac\x10\0\x01"]);
    put_keys::<[u8; 8]>(&shell, TableDef::new("id"), vec![b"zzzzzzzz", b"\xff1234567"]);
    put_keys::<(Str, u8)>(&shell, TableDef::new("files"), vec![("\x0c0", 7), (r"C:\data", 7), ("a", 7)]);
    put_keys::<char>(&shell, TableDef::new("char"), vec!['\\', 'a']);
    put_keys::<Str>(&shell, TableDef::new("str"), vec!["\"q\"", "a\tb", r"a\z", "q"]);
    for (arguments, expected) in [
        ("ip --from 0xac", r"\ac\10\00\01,"),
        ("id --from deadbeef", r"\ff1234567,"),
        (r#"files -k '("C:\\data", 7)'"#, r"C:\\data\00\07,"),
        (r"files -k 'C:\data,7'", r"C:\\data\00\07,"),
        (r#"files -k '("\f0", 7)'"#, r"\0c0\00\07,"),
        (r#"char -k '"\\"'"#, r"\00\00\00\\,"),
        (r#"str -k '"a\tb"'"#, r"a\09b,"),
        (r"str -k 'a\z'", r"a\\z,"),
        // These are spelled as a printable dump spells them.
        (r"ip --from '\ac'", r"\ac\10\00\01,"),
        (r"files -k 'a\00\07'", r"a\00\07,"),
        (r"files --from 'a\00'", r"a\00\07,"),
        (r"str -k 'a\09b'", r"a\09b,"),
        (r"str -k 'a\\z'", r"a\\z,"),
        (r#"str -k '"q"'"#, r#""q","#),
    ] {
        assert_eq!(shell.pairs(&format!("-s {arguments} db")), expected, "{arguments}");
    }
}

#[test]
fn a_dump_refuses_a_key_of_another_type() {
    let shell = Shell::new();
    put_keys::<u16>(&shell, TableDef::new("ports"), vec![80, u16::from_be_bytes(*b"ab")]);
    put_keys::<(u64, Str)>(&shell, TableDef::new("events"), vec![(1, "a")]);
    put_keys::<Native<u32>>(&shell, TableDef::new("int").key_order(Order::INTEGER), vec![1]);
    for (arguments, words) in [
        ("-s ports --from -1", "type u16"),
        ("-s int --to 1e06", "type u32le"),
        (r"-s int --to '\01'", "integers of 4 bytes"),
        ("-s events -k 1700000000", "type (u64,str)"),
        ("-s events --from 2024-01-01", "type (u64,str)"),
        ("-a --from 100000", "table \"ports\": --from 100000: not a key of type u16"),
        ("-a -k ab", "type (u64,str)"),
    ] {
        shell.fails(&format!("mdbx-dump {arguments} db"), words);
    }
    put_keys::<Str>(&shell, TableDef::new("texts"), vec!["ab"]);
    put_keys::<u8>(&shell, TableDef::new("down").key_order(Order::custom("down", &|a, b| b.cmp(a))), vec![1]);
    shell.warns("mdbx-dump -a -k ab db", "table \"ports\": --key ab: not a key of type u16");
    assert_eq!(shell.pairs("-a -k ab db"), "ab,");
}

#[test]
fn keys_in_integer_order_need_no_stored_type() {
    let shell = Shell::with_db();
    let keys = [1u32, 255, 256].map(u32::to_le_bytes);
    let def = TableDef::new("t").key_order(Order::INTEGER);
    put_keys::<Bytes>(&shell, def, keys.iter().map(|key| &key[..]).collect());
    assert_eq!(scan(&shell, "--keys-only -s t --from 255 db"), "255|256");
    assert!(shell.run("mdbx-admin diff -e -s t lmdb db").out.contains("+\tt\t256\t"));
    for flags in ["--key-type u64le --from 255", "-x --to ff", "-t -k a"] {
        let outcome = shell.run(&format!("mdbx-admin scan -s t {flags} db"));
        assert!(outcome.status == 2 && outcome.err.contains("integers of 4 bytes"), "{outcome:?}");
    }
}
