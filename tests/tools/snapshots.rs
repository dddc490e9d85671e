//! `mdbx-admin snapshot`, and `--snapshot` in the tools that read.

use crate::shell::Shell;

/// The snapshot "old" equals the LMDB database, and the last commit lacks a table of it.
fn with_snapshot() -> Shell {
    let shell = Shell::with_db();
    assert_eq!(shell.ok("mdbx-admin snapshot create db old"), "Snapshot old holds commit 1.\n");
    shell.ok("mdbx-drop -d -s plain db");
    shell
}

#[track_caller]
fn fails_with(shell: &Shell, script: &str, message: &str) {
    let outcome = shell.run(script);
    assert!(outcome.status != 0 && outcome.err.contains(message), "{script}: {}", outcome.err);
}

#[test]
fn every_tool_that_reads_can_read_a_snapshot() {
    let shell = with_snapshot();
    shell.ok("mdbx-copy lmdb same");
    for tool in [
        "mdbx-dump -l",
        "mdbx-dump -s plain",
        "mdbx-stat -a",
        "mdbx-chk",
        "mdbx-admin checksum",
        "mdbx-admin scan -s plain",
    ] {
        let content = |database| shell.ok(&format!("{tool} {database} | grep -v ^mapsize"));
        assert_eq!(content("--snapshot old db"), content("same"), "{tool}");
        fails_with(&shell, &format!("{tool} --snapshot new db"), r#"there is no snapshot "new""#);
    }
    for script in ["mdbx-copy --snapshot old db copy", "mdbx-admin backup --snapshot old db backups"] {
        shell.warns(script, "holds commit 1 alone; named snapshots left out: 1");
    }
    shell.ok("mdbx-admin restore backups restored");
    shell.ok("mdbx-admin diff lmdb copy && mdbx-admin diff lmdb restored && mdbx-admin diff --to-snapshot old lmdb db");
    let changed = shell.run("mdbx-admin diff --snapshot old db db");
    assert!(changed.status == 1 && changed.out.starts_with("plain: "), "{}", changed.out);
    fails_with(&shell, "mdbx-dump --snapshot old lmdb", "a database of LMDB has no named snapshots");
}

#[test]
fn a_snapshot_is_listed_restored_and_deleted() {
    let shell = with_snapshot();
    shell.ok("mdbx-admin snapshot create db \"$(printf 'a\\033b')\"");
    fails_with(&shell, "mdbx-admin snapshot create db old", "exists already");
    for lister in ["mdbx-admin snapshot list", "mdbx-stat -H"] {
        let list = shell.ok(&format!("{lister} db"));
        assert!(list.contains("iB  old\n") && list.contains("  a\\1bb\n"), "{list}");
    }
    for lister in ["mdbx-admin snapshot list", "mdbx-stat"] {
        let object: serde_json::Value =
            serde_json::from_str(&shell.ok(&format!("{lister} --json db"))).unwrap();
        let [old, escaped] = [0, 1].map(|index| &object["snapshots"][index]);
        assert!(
            old["held_bytes"].as_u64() > Some(4096) && old["commit_id"] == 1 && escaped["name"] == "a\x1bb"
        );
    }
    shell.ok("mdbx-admin snapshot restore db old && mdbx-admin diff lmdb db && mdbx-admin snapshot delete db old && mdbx-chk db");
    for command in ["delete", "restore"] {
        fails_with(&shell, &format!("mdbx-admin snapshot {command} db old"), r#"there is no snapshot "old""#);
    }
}

#[test]
fn no_tool_drops_a_snapshot_unnoticed() {
    let shell = with_snapshot();
    for script in ["mdbx-copy db copy", "mdbx-copy -c db >stream", "mdbx-admin backup db backups"] {
        let outcome = shell.run(script);
        assert!(
            outcome.status == 0
                && outcome.err.ends_with("holds commit 3 alone; named snapshots left out: 1\n"),
            "{}",
            outcome.err
        );
    }
    for script in ["mdbx-copy --in-place db", "mdbx-admin compact db", "mdbx-admin compact --scrub db"] {
        fails_with(&shell, script, r#"the snapshot "old" is in the way"#);
    }
    shell.ok("mdbx-admin diff --snapshot old db lmdb");
}

#[test]
fn a_name_is_taken_as_it_is_listed() {
    let shell = Shell::with_db();
    shell.ok(r#"mdbx-admin snapshot create db "$(printf 'a\tb')"; mdbx-drop -d -s plain db"#);
    shell.ok(r"mdbx-admin diff --snapshot 'a\09b' db lmdb");
    shell.ok(r"mdbx-admin snapshot restore db 'a\09b'; mdbx-admin diff db lmdb");
    // A snapshot of exactly that name comes first.
    shell.ok(r"mdbx-admin snapshot create db 'a\09b'; mdbx-admin snapshot delete db 'a\09b'");
    assert!(shell.ok("mdbx-admin snapshot list --json db").contains(r#""a\tb""#));
    shell.ok(r"mdbx-admin snapshot delete db 'a\09b'");
    assert_eq!(shell.ok("mdbx-admin snapshot list db").lines().count(), 1);
}
