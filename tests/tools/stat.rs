//! `mdbx-stat`.

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, TableDef};
use serde_json::Value;

use crate::shell::Shell;

fn json(shell: &Shell, arguments: &str) -> Value {
    serde_json::from_str(&shell.ok(&format!("mdbx-stat --json {arguments}"))).unwrap()
}

#[test]
fn an_lmdb_file_prints_as_it_does_in_lmdb() {
    Shell::new().ok("mdbx-stat -a -fff -rr -e lmdb | cmp - $FIXTURES/v1-64.stat");
}

#[test]
fn this_store_prints_the_same_lines_and_counts() {
    let shell = Shell::with_db();
    let labels = |db: &str| shell.ok(&format!("mdbx-stat -efa -rr {db} | sed 's/: [0-9]*$//'"));
    assert_eq!(labels("db"), labels("lmdb"));
    let entries = |db: &str| shell.ok(&format!("mdbx-stat -a {db} | grep -e Status -e Entries"));
    assert_eq!(entries("db"), entries("lmdb"));
    assert_eq!(shell.ok("mdbx-stat -r db"), "Reader Table Status\n(no active readers)\n");
    for db in ["db", "lmdb"] {
        assert!(shell.ok(&format!("mdbx-stat -s dups {db}")).starts_with("Status of dups\n  Tree depth: "));
        shell.fails(&format!("mdbx-stat -s nothing {db}"), "table \"nothing\": no such table");
    }
}

#[test]
fn the_freelists_records_add_up() {
    let shell = Shell::new();
    let env = shell.env("db");
    (0..3).for_each(|_| Shell::fill(&env, "t", 500, 100));
    let text = shell.ok("mdbx-stat -fff db");
    let number = |line: &str, index| line.split_whitespace().nth(index).unwrap().parse::<u64>().unwrap();
    let records: u64 =
        text.lines().filter(|line| line.contains("Transaction")).map(|line| number(line, 2)).sum();
    let total = number(text.lines().find(|line| line.contains("Free pages")).unwrap(), 2);
    assert!(total > 10 && !text.contains("bad sequence"), "{text}");
    assert_eq!((records, total), (total, env.info().unwrap().free_pages()));
}

#[test]
fn it_shows_which_reader_holds_how_much() {
    let shell = Shell::new();
    let env = shell.env("db");
    Shell::fill(&env, "t", 1000, 1000);
    let old = env.read().unwrap();
    (0..4).for_each(|_| Shell::fill(&env, "t", 1000, 1000));
    let new = env.read().unwrap();

    let survey = json(&shell, "db");
    let held = |id: u64| {
        let reader =
            survey["readers"].as_array().unwrap().iter().find(|reader| reader["commit_id"] == id).unwrap();
        assert_eq!((&reader["pid"], &reader["alive"]), (&std::process::id().into(), &true.into()));
        reader["held_bytes"].as_u64().unwrap()
    };
    let visible = (old.table_info("t").unwrap().stats().pages() + old.catalog_stats().pages()) * 4096;
    assert_eq!((held(old.id()), held(new.id())), (visible, 0));

    let human = shell.ok("mdbx-stat -H db");
    let row = [std::process::id().to_string(), "1".into(), "4".into()];
    assert!(
        human.lines().any(|line| line.split_whitespace().take(3).eq(&row) && line.contains("iB ")),
        "{human}"
    );
    let classic = shell.ok("mdbx-stat -r db");
    assert!(
        classic.contains(&format!("    pid     thread     txnid\n{:10} ", std::process::id())),
        "{classic}"
    );
}

fn delete_most(env: &Env) {
    let mut txn = env.write().unwrap();
    let mut table = txn.table_mut(TableDef::<u32, Bytes>::new("t")).unwrap();
    (0..5000).filter(|key| key % 2 == 0).for_each(|key| assert!(table.delete(key).unwrap()));
    txn.commit().unwrap();
}

#[test]
fn it_shows_page_fill_and_what_compaction_saves() {
    let shell = Shell::new();
    let env = shell.env("db");
    Shell::fill(&env, "t", 5000, 100);
    Shell::fill(&env, "large", 20, 5000);
    delete_most(&env);
    shell.ok("mdbx-drop -d -s large db");

    let fill = |survey: &Value| {
        let table = &survey["tables"][1];
        assert_eq!((&table["name"], &table["entries"]), (&"t".into(), &2500.into()));
        table["used_bytes"].as_f64().unwrap() / table["bytes"].as_f64().unwrap()
    };
    let before = json(&shell, "-H db");
    assert!(before["free_pages"].as_u64().unwrap() >= 40 && fill(&before) < 0.8, "{before}");
    shell.ok("mdbx-copy -c db small; mdbx-copy lmdb imported");
    let after = json(&shell, "-H small");
    assert!(after["free_pages"] == 0 && fill(&after) > 0.95, "{after}");
    assert_eq!(before["compacted_size"], after["file_size"]);
    assert_eq!(json(&shell, "-H lmdb")["compacted_size"], json(&shell, "imported")["file_size"]);
    assert!(shell.ok("mdbx-stat -H small").contains("would save 0 B"));
    assert!(
        shell
            .ok("mdbx-stat -H lmdb")
            .contains("LMDB, data version 1, 64-bit, little-endian, 4096-byte pages")
    );
}

#[test]
fn no_view_lets_a_name_reach_the_terminal_raw() {
    let shell = Shell::new();
    for script in ["mdbx-stat -a", "mdbx-stat -H", "mdbx-stat --json", "mdbx-dump -l", "mdbx-dump -a"] {
        let outcome = shell.run(&format!("{script} $FIXTURES/oddities.mdb"));
        assert!(outcome.status == 0 && outcome.out.contains("odd\\"), "{outcome:?}");
        assert!(!outcome.out.contains('\x1b') && !outcome.out.contains("\nname"), "{outcome:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn it_shows_a_live_log_and_the_checker_verifies_it() {
    let shell = Shell::new();
    let mut file =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/log-1/replay.mdb")).unwrap();
    std::fs::write(shell.path("live"), &file).unwrap();
    assert_eq!(json(&shell, "live")["log"], serde_json::json!({ "pages": 16, "commits": 6 }));
    assert!(shell.ok("mdbx-stat -H live").contains("Log:        64.00 KiB, with 6 commits since"));
    assert!(shell.ok("mdbx-chk live").contains("its last 6 commits are only in the log"));
    shell.ok("mdbx-copy live copy");
    assert_eq!(json(&shell, "copy")["log"], Value::Null);

    let last_but_two = file.windows(15).position(|bytes| bytes == b"logged value 27").unwrap();
    file[last_but_two] ^= 1;
    std::fs::write(shell.path("live"), &file).unwrap();
    let outcome = shell.run("mdbx-chk live");
    assert!(
        outcome.status == 1 && outcome.out.contains(&format!("log, page {}:", last_but_two / 4096)),
        "{outcome:?}"
    );
}

#[test]
fn the_view_for_people_carries_on_past_a_bad_page() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "bad", 100, 500);
    Shell::fill(&shell.env("db"), "good", 9, 500);
    shell.ok("cp -r db catalog; cp -r db cut; truncate -s 40960 cut/data.mdb");
    let page = shell.damage("db/data.mdb", &[90; 500]);
    let outcome = shell.run("mdbx-stat -H db");
    assert!(
        outcome.status == 1 && outcome.out.contains("?  bad") && outcome.out.contains("%  good"),
        "{outcome:?}"
    );
    shell.fails("mdbx-stat -H --json db", &format!("table \"bad\": page {page} is damaged"));

    shell.damage("catalog/data.mdb", b"good");
    for db in ["catalog", "cut"] {
        let outcome = shell.run(&format!("mdbx-stat -H {db}"));
        assert!(
            outcome.status == 1 && outcome.out.contains("(main)") && outcome.err.contains("damaged"),
            "{outcome:?}"
        );
    }
}

#[test]
fn no_json_and_no_message_holds_a_raw_control_character() {
    const NAME: &str = "é\u{7f}\u{9b}2J\u{202e}\u{2028}\u{200f}";
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), NAME, 1, 1);
    shell.ok(&format!("mdbx-admin backup db '{NAME}'"));
    let is_safe = |text: &str| text.contains('é') && !text.contains(|c| c > '~' && c != 'é');
    for (command, pointer) in [
        ("mdbx-stat -a --json db".into(), "/tables/1/name"),
        (format!("mdbx-admin list --json '{NAME}'"), "/backups/0/path"),
        (format!("mdbx-admin verify --json '{NAME}'"), "/backups/0/path"),
    ] {
        let text = shell.ok(&command);
        let parsed: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert!(
            is_safe(&text) && parsed.pointer(pointer).unwrap().as_str().unwrap().contains(NAME),
            "{text}"
        );
    }
    assert!(is_safe(&shell.run(&format!("mdbx-stat '{NAME}/missing'")).err));
}
