//! `mdbx-admin`'s backup, restore, list, verify, prune and salvage.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::shell::Shell;

/// `db` is open, and `backups` has three backups of it. Gives the content of each.
fn with_backups(command: &str) -> (Shell, Vec<String>) {
    let shell = Shell::new();
    let env = shell.env("db");
    let contents = [("big", 300), ("small", 1), ("small", 2)].map(|(table, count)| {
        Shell::fill(&env, table, count, 100);
        shell.ok(command);
        shell.content("db")
    });
    (shell, contents.into())
}

#[test]
#[cfg(unix)]
fn a_private_database_stays_private() {
    let shell = Shell::with_db();
    let script = "umask 022; chmod 640 db/data.mdb; mdbx-admin backup db backups; chmod u-w backups/*
        mdbx-admin restore backups new; mdbx-admin restore backups/* single; mdbx-admin salvage db saved 2>&1
        ls -l {new,single,saved}/data.mdb";
    assert_eq!(shell.ok(script).matches("-rw-r-----").count(), 3);
}

#[test]
fn backups_are_listed_chosen_and_pruned() {
    let (shell, contents) = with_backups("mdbx-admin backup db backups");
    let list: Value = serde_json::from_str(&shell.ok("mdbx-admin list --json backups")).unwrap();
    let [first, second, _] = &list["backups"].as_array().unwrap()[..] else { panic!("{list}") };
    assert!(first["full"] == true && second["full"] == false && second["pages"] == 2, "{list}");
    assert_eq!(shell.ok("mdbx-admin verify backups"), shell.ok("mdbx-admin list backups"));
    for (choice, index) in
        [("", 2), ("--number 1", 0), ("--commit 2", 1), (&format!("--at {}", first["time"]), 0)]
    {
        let said = shell.ok(&format!("rm -rf new; mdbx-admin restore backups new {choice}"));
        assert!(said.starts_with(&format!("restored backup {0}: commit {0} at ", index + 1)), "{said}");
        assert_eq!(shell.content("new"), contents[index]);
    }
    shell.fails("mdbx-admin restore backups new", "new/data.mdb: File exists");
    shell.fails("mdbx-admin restore backups other --commit 9", "backups: no backup is of commit 9");
    shell.fails("mdbx-admin restore backups other --at '1h ago'", "no backup is as old as that");
    shell.fails("mdbx-admin restore nowhere other", "nowhere: No such file");
    shell.fails("mdbx-admin verify db", "db: there is no backup");
    shell.fails("mdbx-admin backup nowhere other", "No such file");
    assert!(!shell.path("other").exists());

    for (rule, removed) in
        [("--keep 9", 0), ("--keep 1 --before '1h ago'", 0), ("--keep 2 --before '0s ago'", 1)]
    {
        assert_eq!(
            shell.ok(&format!("mdbx-admin prune backups {rule}")),
            format!("backups removed: {removed}\n")
        );
    }
    assert_eq!(shell.ok("ls backups"), "0000000002-full.backup\n0000000003-incr.backup\n");
    shell.ok("mdbx-admin restore -n backups file");
    assert_eq!(shell.content("file"), contents[2]);

    shell.ok("truncate -s -1 backups/*-incr.backup");
    for command in ["list backups", "verify backups", "restore backups other"] {
        shell
            .fails(&format!("mdbx-admin {command}"), "backups/0000000003-incr.backup: backup 3 is cut short");
    }
    assert!(shell.warns("mdbx-admin backup db backups", "so this backup is a full one").contains("backup 4"));
}

#[test]
#[cfg_attr(windows, ignore = "the command is a shell of the host")]
fn backups_go_through_pipes_under_any_names() {
    let (shell, contents) = with_backups(
        "mkdir -p out; mdbx-admin backup db --index index --exec sh -c 'cat >out/$((${MDBX_BACKUP_NUMBER##*0} - 1))'",
    );
    assert!(shell.read("out/2").len() < shell.read("out/0").len() / 3);
    shell.ok("cat out/* | mdbx-admin verify -; cat out/* | mdbx-admin restore --commit 2 - a; mdbx-admin restore out b");
    shell.ok("mdbx-admin backup db - | mdbx-admin restore - c; mdbx-admin restore out/0 d");
    assert_eq!(
        ["a", "b", "c", "d"].map(|db| shell.content(db)),
        [1, 2, 2, 0].map(|index| contents[index].clone())
    );
    shell.fails("mdbx-admin restore out/2 e", "out/2: backup 3 needs backup 2, which is missing");
    shell.fails("head -c 9000 out/0 | mdbx-admin restore - e", "standard input: backup 1 is cut short");
    shell.fails("mdbx-admin restore db/data.mdb e", "this is not a backup");
    shell.fails("mdbx-admin backup db - >/dev/full", "standard output: No space left");
    shell.fails("mdbx-admin backup db - --index index >out/3", "give --exec");
    for (command, words) in [
        ("sh -c 'cat >/dev/null; exit 3'", "sh failed"),
        ("true", "before it had read"),
        ("nowhere", "cannot run nowhere"),
    ] {
        shell.fails(&format!("mdbx-admin backup db --index index --exec {command}"), words);
    }
    assert_eq!(shell.ok("ls index | wc -l").trim(), "3");
    shell.fails("mdbx-admin backup db out --index index", "--index is for");
}

#[test]
#[cfg_attr(windows, ignore = "files have no modes")]
fn backups_are_as_private_as_the_database() {
    let shell = Shell::with_db();
    assert!(
        shell.ok("chmod 600 db/data.mdb; mdbx-admin backup db b >log; ls -l b/*").starts_with("-rw-------")
    );
}

#[test]
fn every_goes_on_until_it_is_stopped() {
    let shell = Shell::with_db();
    let mut child = shell
        .command("exec mdbx-admin backup --every 0.01 db backups")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("full"));
    Shell::fill(&shell.env("db"), "later", 1, 1);
    assert!(lines.find(|line| line.contains("commit 2 ")).unwrap().contains("increment"));
    child.kill().and_then(|()| child.wait()).unwrap();
    shell.ok("mdbx-admin verify backups; mdbx-admin restore backups new");
    assert_eq!(shell.content("new"), shell.content("db"));
}

#[test]
fn a_rescue_that_cannot_start_points_to_the_salvage() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 300, 100);
    let content = shell.content("db");
    shell.ok("dd if=/dev/zero of=db/data.mdb bs=4096 count=4 conv=notrunc 2>log");
    shell.fails("mdbx-dump -a --rescue db", "not a database; `mdbx-admin salvage`");
    assert_eq!(
        shell.warns("mdbx-admin salvage db new || test $? = 2", "may bring back old versions"),
        "salvaged 300 entries in 1 tables\n"
    );
    assert_eq!(shell.content("new"), content);
    shell.fails("mdbx-admin salvage db new", "File exists");
}

#[test]
fn times_are_read_with_their_offsets_and_periods_are_never_months() {
    let (shell, _) = with_backups("mdbx-admin backup db backups");
    let list: Value = serde_json::from_str(&shell.ok("mdbx-admin list --json backups")).unwrap();
    let second: jiff::Timestamp = list["backups"][1]["time"].as_str().unwrap().parse().unwrap();
    for hours in [2, -5] {
        let time = second.display_with_offset(jiff::tz::offset(hours)).to_string().replace('T', " ");
        assert!(
            shell
                .ok(&format!("rm -rf new; mdbx-admin restore backups new --at '{time}'"))
                .contains("backup 2:")
        );
    }
    for time in [
        "2001-05-17",
        "2001-05-17 14:30",
        "2001-05-17T14:30Z",
        "2001-05-17 14:30:00+00",
        "20010517T143000Z",
        "2 hours ago",
        "1 month ago",
    ] {
        assert_eq!(shell.ok(&format!("mdbx-admin prune --before '{time}' backups")), "backups removed: 0\n");
    }
    for time in ["2091-05-17T14:30[Europe/Paris]", "30d", "14:30"] {
        assert!(
            shell.run(&format!("mdbx-admin prune --before '{time}' backups")).err.contains("give a time")
        );
    }
    assert!(shell.run("mdbx-admin backup --every 15M db backups").err.contains("a period such as 15min"));
}

#[test]
fn a_directory_takes_one_database_and_whatever_carries_that_on() {
    let (shell, _) = with_backups("mdbx-admin backup db backups");
    shell.ok("mdbx-copy lmdb other; mdbx-copy db copy");
    for db in ["other", "copy"] {
        shell.fails(&format!("mdbx-admin backup {db} backups"), "backups of another database");
    }
    // Each starts its commit ids again, or uses them a second time, so equal links prove nothing.
    for (change, db) in [
        ("mdbx-copy --in-place db", "db"),
        ("mdbx-copy -c db packed; rm -r db; mv packed db", "db"),
        ("mdbx-admin restore backups new >log; mv db old", "new"),
    ] {
        assert!(shell.ok(&format!("{change}; mdbx-admin backup {db} backups")).contains("full"), "{change}");
    }
    shell.fails("mdbx-admin backup old backups", "gone on with another file");
}

#[test]
fn a_missing_backup_is_reported_and_none_stands_in_for_the_newest() {
    let (shell, _) = with_backups("mdbx-admin backup --full db backups");
    shell.ok("cp -r backups gap; rm gap/*2-full*; cp -r backups lost; rm lost/*3-full*
        rm backups/.backup-state; mv backups/*3-full* backups/monday; printf XXXX | dd of=backups/monday bs=1 seek=100 conv=notrunc 2>log");
    shell.fails("mdbx-admin verify gap", "backup 2 is missing");
    for command in ["verify %", "list %", "restore % new", "restore --at '0s ago' % new", "prune --keep 2 %"]
    {
        shell.fails(
            &format!("mdbx-admin {}", command.replace('%', "lost")),
            "the newest backup, 3, is missing",
        );
        shell.fails(
            &format!("mdbx-admin {}", command.replace('%', "backups")),
            "monday: the backup's header is damaged",
        );
    }
}

/// Only a file of more than 64 MiB is given its length beforehand.
#[test]
#[cfg(target_os = "linux")]
fn a_restore_needs_no_room_for_what_the_database_once_held() {
    let shell = Shell::new();
    for (table, count) in [("kept", 1), ("dropped", 66)] {
        Shell::fill(&shell.env("db"), table, count, 1 << 20);
    }
    shell.ok("mdbx-admin backup db backups; mdbx-drop -d -s dropped db; mdbx-admin compact db");
    shell.ok("mdbx-admin backup db backups; ls backups/*-incr.backup");
    shell.ok("trap '' XFSZ; ulimit -f 10000; mdbx-admin restore backups new");
    assert!(shell.content("new") == shell.content("db"));
}
