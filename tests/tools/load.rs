//! `mdbx-load`: one transaction, its flags, and what it refuses.

use mdbx_store::codec::{Bytes, Native, Str};
use mdbx_store::dump::LoadOptions;
use mdbx_store::{ErrorKind, StoredOrder, TableDef};

use crate::shell::{PRINT, Shell};

#[test]
fn a_dump_cut_anywhere_inside_a_section_changes_nothing() {
    let shell = Shell::new();
    let env = shell.env("db");
    let first = format!("{PRINT}database=a\nHEADER=END\n k\n v\\00\nDATA=END\n");
    let text = format!("{first}VERSION=3\nformat=bytevalue\ndatabase=b\nHEADER=END\n 6b\n 7676\nDATA=END");
    let mut txn = env.write().unwrap();
    for len in (0..text.len()).filter(|len| !(first.len() - 1..=first.len()).contains(len)) {
        let error = txn.load(&text.as_bytes()[..len], LoadOptions::new()).unwrap_err();
        let last_line = text[..len].lines().count().max(1) as u64;
        assert!(
            matches!(error.kind(), ErrorKind::BadDump { line, .. } if *line == last_line),
            "{len}: {error}"
        );
        assert!(txn.table_names().unwrap().is_empty());
    }
    assert_eq!(txn.load(text.as_bytes(), LoadOptions::new()).unwrap().entries(), 2);
    txn.commit().unwrap();
    assert!(env.read().unwrap().check().unwrap().is_clean());
}

#[test]
fn each_fault_is_named_with_its_line_and_changes_nothing() {
    let shell = Shell::with_db();
    let (before, long) = (shell.ok("mdbx-stat -e db | grep Last"), "k".repeat(1983));
    for (rest, words) in [
        ("HEADER=END\n k\n a\\4z\nDATA=END\n", "line 13: a backslash must be followed"),
        ("HEADER=END\n k\n a\\\nDATA=END\n", "line 13: a backslash must be followed"),
        ("HEADER=END\n k\nDATA=END\n", "line 13: expected a value"),
        ("HEADER=END\nk\n v\nDATA=END\n", "line 12: expected DATA=END or a key"),
        ("HEADER=END\n k\n v\n", "line 13: unexpected end of input: DATA=END is missing"),
        ("HEADER=END\nDATA=END\njunk\n", "line 13: unexpected format"),
        ("format=bytevalue\nHEADER=END\n 6b\n 7\nDATA=END\n", "line 14: the number of hex digits is odd"),
        ("format=bytevalue\nHEADER=END\n 6g\n 76\nDATA=END\n", "line 13: 'g' is not a hex digit"),
        ("format=base64\n", "line 11: unsupported FORMAT base64"),
        ("VERSION=4\n", "line 11: unsupported VERSION 4"),
        ("type=recno\n", "line 11: unsupported type recno"),
        ("mapsize=1GB\n", "line 11: invalid mapsize 1GB"),
        ("value_alignment=3\nHEADER=END\nDATA=END\n", "line 12: invalid value_alignment 3"),
        ("database=plain\ndupsort=1\nHEADER=END\nDATA=END\n", "line 13: it has no sorted duplicates"),
        (
            "database=i\nintegerkey=1\nHEADER=END\n 1234\n v\n 12345\n v\nDATA=END\n",
            "line 17: the key's length is 5",
        ),
        (
            "database=f\ndupsort=1\ndupfixed=1\nHEADER=END\n k\n a\n k\n bb\nDATA=END\n",
            "line 18: the value's length is 2",
        ),
        (
            "database=f\ndupsort=1\ndupfixed=1\nHEADER=END\n k\n a\n j\n a\n k\n bb\nDATA=END\n",
            "line 21: among the entries up to here, for the key \"k\": the value's length is 2",
        ),
        (
            "database=i\nintegerkey=1\nHEADER=END\n 2222\n v\n 1111\n v\n 12345\n v\nDATA=END\n",
            "line 19: the key's length is 5",
        ),
        (
            &format!("HEADER=END\n {long}\n v\nDATA=END\n"),
            "line 12: the key is longer than the limit of 1982",
        ),
    ] {
        shell.write("in", format!("{PRINT}HEADER=END\n good\n pair\nDATA=END\n{PRINT}{rest}"));
        shell.fails("mdbx-load -f in db", words);
        assert_eq!(shell.ok("mdbx-stat -e db | grep Last"), before);
        if !rest.contains("plain") {
            shell.fails("mdbx-load new/db <in", words);
            shell.fails("mdbx-load -n new <in", words);
            assert_eq!(shell.ok("ls"), "db\nin\nlmdb\n");
        }
    }
    assert_eq!(shell.content("db"), shell.content("lmdb"));
}

#[test]
fn what_is_no_dump_is_named() {
    let shell = Shell::new();
    shell.fails("mdbx-load db", "line 1: the input is empty");
    shell.fails("mdbx-load -f missing db", "missing: No such file");
    shell.fails("mdbx-load -f lmdb db", "lmdb: Is a directory");
    shell.fails("mdbx-load -f lmdb/data.mdb db", "copied with mdbx-copy");
    shell.fails("gzip <$FIXTURES/v1-64.dump >in; mdbx-load db <in", "compressed");
    shell.fails("echo key | mdbx-load db", "need -T");
    shell.fails("echo key | mdbx-load -T db", "line 1: unexpected end of input");
    assert!(!shell.path("db").exists());
}

#[test]
fn an_endless_line_is_refused() {
    let shell = Shell::new();
    let endless = "tr '\\0' a </dev/zero 2>/dev/null";
    for (start, flags, words) in [
        ("", "", "line 1: a line that is not data is longer"),
        ("HEADER=END\\n ", "", "line 2: the key is longer"),
        ("dupsort=1\\nHEADER=END\\n 61\\n ", "", "line 4: the value is longer than the limit of 1982"),
        (
            "HEADER=END\\n 61\\n ",
            "--max-value 1000000",
            "line 3: the value is longer than the limit of 1000000",
        ),
    ] {
        shell.fails(&format!("mdbx-load {flags} db < <(printf '{start}'; {endless})"), words);
    }
}

#[test]
fn a_full_disk_fails_and_leaves_nothing() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 2000, 1000);
    shell.ok("mdbx-dump -a db >in");
    shell.fails("trap '' XFSZ; ulimit -f 1000; mdbx-load -f in new", "new/data.mdb: File too large");
    assert!(!shell.path("new").exists());
}

#[test]
fn flags_apply_to_each_section_and_the_tables_work_afterwards() {
    let shell = Shell::new();
    let keys: String = (1..=1000u32).map(|key| format!(" {:08x}\n 00\n", key.swap_bytes())).collect();
    let text = format!(
        "database=a\nintegerkey=1\nHEADER=END\n{keys}DATA=END\ndatabase=b\nHEADER=END\n 61\n 62\nDATA=END\n"
    );
    shell.write("in", text);
    shell.ok("mdbx-load -f in db");
    let env = shell.env("db");
    let mut txn = env.write().unwrap();
    let orders = ["a", "b"].map(|name| txn.table_info(name).unwrap().key_order());
    assert_eq!(orders, [StoredOrder::Integer, StoredOrder::Bytes]);
    let mut table = txn.table_mut(TableDef::<Native<u32>, Bytes>::new("a")).unwrap();
    assert_eq!(table.last().unwrap().unwrap().0, 1000);
    table.append(1001, b"").unwrap();
}

#[test]
fn input_in_any_order_is_packed() {
    let shell = Shell::new();
    let text = |keys: &mut dyn Iterator<Item = u32>| {
        keys.map(|key| format!("{key:06}\nvalue {key}\n")).collect::<String>()
    };
    shell.write("sorted", text(&mut (0..20_000)));
    shell.write(
        "mixed",
        text(&mut (0..10_000).map(|key| key * 2).chain((0..10_000).map(|key| key * 7919 % 10_000 * 2 + 1))),
    );
    shell.ok("mdbx-load -Tf sorted a; mdbx-load -Tf mixed b; mdbx-chk a; mdbx-chk b; mdbx-copy -c a packed");
    assert!(shell.content("a") == shell.content("b"));
    assert_eq!(shell.ok("mdbx-stat -f a"), shell.ok("mdbx-stat -f packed"));
    assert_eq!(shell.ok("mdbx-stat -f b"), shell.ok("mdbx-stat -f packed"));
    let txn = shell.env("b").read().unwrap();
    assert_eq!(txn.table(TableDef::<Str, Str>::main()).unwrap().get("012345").unwrap(), Some("value 12345"));
}

#[test]
fn among_unsorted_repeats_the_last_value_stays_or_with_no_overwrite_the_first() {
    let shell = Shell::new();
    let pairs = |value: &str, step: u32| {
        String::from_iter((0..2000).map(|n| format!("{:04}\n{value}\n", n * step % 2000)))
    };
    shell.write("old", pairs("old", 1));
    shell.write("in", [pairs("first", 1), pairs("second", 7919), pairs("last", 1999)].concat());
    for budget in ["0", "1MiB"] {
        for (before, flags, kept) in
            [("", "", "last"), ("", "-N", "first"), ("old", "", "last"), ("old", "-N", "old")]
        {
            shell.ok(&format!("rm -rf db; cat /dev/null {before} | mdbx-load -T db"));
            shell.ok(&format!("mdbx-load -T {flags} --write-budget {budget} -f in db; mdbx-chk db"));
            assert_eq!(shell.pairs("db"), pairs(kept, 1).trim_end().replace('\n', ","), "{before} {flags}");
        }
    }
}

#[test]
fn a_few_stray_entries_are_put_into_the_table_that_was_built() {
    let shell = Shell::new();
    let sorted = String::from_iter((1..1000).map(|key| format!("{key:03}\n{key:0500}\n")));
    shell.write("in", format!("{sorted}500\nnew\n000\nfirst\n"));
    shell.ok("mdbx-load -Tf in db; mdbx-chk db");
    let txn = shell.env("db").read().unwrap();
    let table = txn.table(TableDef::<Str, Str>::main()).unwrap();
    assert_eq!(
        (table.len(), table.get_many(["000", "500"]).unwrap()),
        (1000, vec![Some("first"), Some("new")])
    );
}

#[cfg(unix)]
#[test]
fn unsorted_input_loads_where_no_spill_file_can_be_made() {
    let shell = Shell::new();
    let env = mdbx_store::Options::new().write_budget(0).open(shell.path("db")).unwrap();
    let mut txn = env.write().unwrap();
    shell.ok("rm -r db");
    let text = String::from_iter((0..2000).map(|n| format!("{:04}\nvalue\n", n * 7919 % 2000)));
    assert_eq!(txn.load(text.as_bytes(), LoadOptions::new().plain_text(true)).unwrap().entries(), 2000);
    let keys = txn.table(TableDef::<Str, Str>::main()).unwrap().iter().unwrap();
    assert!(keys.map(|entry| entry.unwrap().0.parse::<u32>().unwrap()).eq(0..2000));
}

/// Lines for `mdbx-load -T`, in which each value tells its entry's position.
#[cfg(unix)]
fn entries_of_size(len: usize, keys: impl Iterator<Item = usize>) -> String {
    keys.enumerate().map(|(nth, key)| format!("{key:04}\n{nth:04}{}\n", "v".repeat(len))).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn overflow_values_are_written_once_if_they_are_sorted_or_fit_in_memory() {
    let shell = Shell::new();
    let sorted = entries_of_size(100_000, 1000..1040);
    shell.write("stray", sorted.clone() + "0\nx\n");
    shell.write("strays", sorted + &entries_of_size(1, 0..200));
    shell.write("reversed", entries_of_size(100_000, (0..40).rev()));
    for input in ["stray --write-budget 1MiB", "strays --write-budget 1MiB", "reversed"] {
        let script = format!(
            "rm -rf db; mdbx-load -Tf {input} db; sed -n 's/wchar: //p' /proc/$$/io; mdbx-chk db >/dev/null"
        );
        let written: u64 = shell.ok(&script).trim().parse().unwrap();
        assert!((4_000_000..5_000_000).contains(&written), "{input}: {written} bytes");
    }
}

#[cfg(unix)]
#[test]
fn a_load_goes_on_when_its_spill_file_cannot_grow() {
    let shell = Shell::new();
    for (len, keys, count) in [(40_000, 3, 100), (500, 101, 8000)] {
        shell.write("in", entries_of_size(len, (0..count).map(|nth| (count - nth) % keys)));
        for (flags, budget) in [("", "0"), ("", "400KiB"), ("-N", "400KiB")] {
            shell.ok(&format!("rm -rf db roomy; mdbx-load -Tf in {flags} roomy"));
            shell.ok(&format!(
                "trap '' XFSZ; ulimit -f 1500; mdbx-load -Tf in {flags} --write-budget {budget} db"
            ));
            assert!(shell.content("db") == shell.content("roomy"), "{len} {flags} {budget}");
        }
    }
}

#[test]
fn it_merges_and_overwrites_unless_told_not_to() {
    let shell = Shell::new();
    let load =
        |flags: &str, text: &str| shell.ok(&format!("printf '{text}' | mdbx-load -Q -T -s t {flags} db"));
    load("", "a\\n1\\nb\\n2\\nb\\n3");
    load("-N", "b\\nnew\\nc\\n4\\n");
    assert_eq!(shell.pairs("-s t db"), "a,1,b,3,c,4");
    load("", "a\\nnew\\n");
    load("-a", "d\\n5\\n");
    load("-aN", "d\\nnew\\ne\\n6\\n");
    shell.fails("printf 'f\\n7\\nb\\n8\\n' | mdbx-load -aT -s t db", "line 4: the entry does not sort after");
    assert_eq!(shell.pairs("-s t db"), "a,new,b,3,c,4,d,5,e,6");
}

#[test]
fn an_existing_table_keeps_its_flags_and_every_duplicate_arrives() {
    let shell = Shell::with_db();
    shell.ok("mdbx-drop -s dups db; printf 'k\\n2\\nk\\n1\\n' | mdbx-load -T -s dups db");
    shell.ok("printf 'k\\n1\\nk\\n3\\nl\\n1\\nl\\n2\\n' | mdbx-load -NT -s dups db");
    assert_eq!(shell.pairs("-s dups db"), "k,1,k,2,k,3,l,1,l,2");
}

#[test]
fn append_keeps_the_inputs_order() {
    let shell = Shell::new();
    shell.warns(
        "printf 'b\\n1\\nc\\n2\\na\\n3\\n' | mdbx-load -aT db",
        "main table: the input is in a custom order",
    );
    assert_eq!(shell.pairs("db"), "b,1,c,2,a,3");
    shell.fails("printf 'd\\n4\\n' | mdbx-load -T db", "the custom order `lmdb` was not supplied");
    shell.fails("printf 'b\\n1\\na\\n2\\na\\n3\\n' | mdbx-load -aT other", "line 6: ");
    shell.ok("mdbx-chk db");
}

#[test]
fn nothing_surprising_happens_in_silence() {
    let shell = Shell::new();
    let load = |flags: &str, rest: &str, words: &str| {
        shell.write("in", format!("{PRINT}{rest}DATA=END\n"));
        shell.warns(&format!("rm -rf db; mdbx-load {flags} -f in db"), words);
    };
    load("", "HEADER=END\n k\n 1\n k\n 2\n", "a key repeats in a table without duplicates (first at line 7)");
    load("", "HEADER=END\n b\n 1\n a\n 2\n", "not in the table's order (first at line 7), and was sorted");
    load("", "colour=blue\nHEADER=END\n", "line 4: unrecognized keyword ignored: colour");
    load("", "dupfixed=1\nHEADER=END\n", "a flag that has no effect");
}
