//! Backups and dumps among copies, rollbacks, wrong clocks, damage and failing commands: the right data, or a refusal.

use std::fs;
use std::os::unix::fs::MetadataExt;

use twox_hash::XxHash3_64;

use crate::shell::Shell;
use crate::skipping::skip;

const FUNCTIONS: &str = r#"umask 022
    put() { printf '%s\n%s\n' "$2" "$3" | mdbx-load -T "$1"; }
    fill() { seq -f 'k%06g' 1 "${2:-3000}" | sed p | mdbx-load -T "$1"; }
    flip() { printf XXXX | dd of="$1" bs=1 seek="$2" conv=notrunc 2>log; }
    save() { mdbx-admin backup "$@" >log; }
"#;

/// Runs a script that may use [`FUNCTIONS`].
#[track_caller]
fn run(shell: &Shell, script: &str) -> String {
    shell.ok(&format!("{FUNCTIONS}{script}"))
}

#[track_caller]
fn after(script: &str) -> Shell {
    let shell = Shell::new();
    run(&shell, script);
    shell
}

#[test]
fn a_copy_or_a_restore_beside_the_database_is_refused_and_locks_nobody_out() {
    let shell = after("fill db; save db b; cp -a db twin; put twin who twin; mdbx-admin restore b drill");
    for other in ["twin", "drill"] {
        shell.fails(&format!("mdbx-admin backup {other} b"), "db/data.mdb; give this one its own directory");
    }
    assert!(run(&shell, "put db a 1; mv db moved; mdbx-admin backup moved b").contains("increment"));
}

#[test]
fn an_increment_after_a_rollback_trusts_no_link_of_the_other_history() {
    // The two values have the same 32-bit checksum.
    let [first, second] = ["0021711", "0038792"].map(|sum| format!("balance={sum}{}", ".".repeat(5000)));
    for target in ["b", "--index i --exec sh -c 'cat >b/$MDBX_BACKUP_NUMBER'"] {
        for more in ["true", "put db z 1"] {
            let shell = after(&format!(
                "mkdir b; fill db 300; cp -a db saved; put db a {first}; save db {target}
                cp saved/data.mdb db; put db a {second}; {more}"
            ));
            shell.warns(&format!("mdbx-admin backup db {target}"), "the database has gone back");
            run(&shell, &format!("put db y 1; save db {target}; mdbx-admin restore b new"));
            assert_eq!(shell.pairs("new"), shell.pairs("db"));
            assert_eq!(shell.ok("mdbx-admin list b").matches("increment").count(), 1);
        }
    }
}

#[test]
fn a_backup_that_is_dated_before_an_earlier_one_is_never_taken_for_old() {
    let shell = after("for v in 1 2 3; do put db v $v; save --full db b; done");
    for (number, days) in [(1, 400u64), (2, 40), (3, 41)] {
        let name = format!("b/{number:010}-full.backup");
        let mut bytes = shell.read(&name);
        let (header, end) =
            (u32::from_le_bytes(*bytes[16..].first_chunk().unwrap()) as usize, bytes.len() - 8);
        bytes[68..76].copy_from_slice(&(days * 86_400_000_000_000).to_le_bytes());
        for (summed, at) in [(16..header, 8), (0..end, end)] {
            let sum = XxHash3_64::oneshot(&bytes[summed]);
            bytes[at..at + 8].copy_from_slice(&sum.to_le_bytes());
        }
        shell.write(&name, bytes);
    }
    for command in [
        "restore --at 1980-01-01 b new",
        "restore --at 1980-01-01 - new < <(cat b/*)",
        "prune --before 1980-01-01 b",
    ] {
        shell.fails(&format!("mdbx-admin {command}"), "a clock was wrong");
    }
    assert_eq!(shell.ok("ls b").lines().count(), 3);
}

#[test]
fn a_command_never_sees_the_end_of_a_backup_that_failed() {
    let shell = after("fill db 30000; cp -a db sound; flip db/data.mdb 400000");
    shell.fails("mdbx-admin backup db --exec sh -c '(cat >part && touch stored); true'", "damaged");
    // The command kills the tool in the middle of the backup.
    shell.run("mdbx-admin backup sound --exec sh -c 'head -c 9 >part; kill -9 $PPID; cat >part && touch stored' | cat");
    assert!(!shell.path("stored").exists());
}

#[test]
fn no_name_is_given_twice_without_an_index_or_after_its_loss() {
    let shell = after(
        r#"mkdir s; send() { put db a $RANDOM; save db "$@" --exec sh -c 'cat >s/$MDBX_BACKUP_NUMBER'; }
        fill db; send; send; send --index i; send --index i; rm -r i; send --index i
        cat s/* | mdbx-admin restore - new"#,
    );
    assert_eq!((shell.ok("ls s").lines().count(), shell.pairs("new")), (5, shell.pairs("db")));
}

#[test]
fn a_commit_of_another_history_does_not_stand_in() {
    let shell = after(
        "fill db; save db b; put db v bad; save db b; rm -r db; mdbx-admin restore --number 1 b db
        save db b; put db v good; save db b",
    );
    let list: serde_json::Value = serde_json::from_str(&shell.ok("mdbx-admin list --json b")).unwrap();
    let restore = format!("mdbx-admin restore --commit {}", list["backups"][1]["commit_id"]);
    shell.fails(&format!("cat b/* >stream; {restore} stream new"), "choose by number");
    run(&shell, "flip b/*4-* 30");
    shell.fails(&format!("{restore} b new"), "choose by number");
    shell.fails(&format!("rm b/*4-*; {restore} b new"), "choose by number");
}

#[test]
fn a_prune_frees_a_full_disk() {
    let shell = after("fill db; mkdir m");
    if shell.run("unshare -m mount -t tmpfs t m").status != 0 {
        return skip("this user cannot mount");
    }
    let script =
        "mount -t tmpfs -o size=1m t m; for i in 1 2 3; do save --full db m/b; done; put db a 1; save db m/b
        cat /dev/zero >m/junk 2>log || true; mdbx-admin prune --keep 1 m/b; mdbx-admin verify m/b >log";
    shell.write("script", format!("{FUNCTIONS}{script}"));
    assert_eq!(shell.ok("unshare -m bash -e script"), "backups removed: 3\n");
}

#[test]
fn missing_oldest_backups_and_damage_in_any_file_are_reported() {
    let shell =
        after("fill db; for i in 1 2 3; do put db a $i; save --full db b; done; cp b/*1-* first; rm b/*1-*");
    shell.fails("mdbx-admin verify b", "backup 1 is missing");
    run(
        &shell,
        "mdbx-admin prune --keep 2 b; mdbx-admin verify b; flip first 9000; cp first b/0000000001-full.backup",
    );
    shell.fails("mdbx-admin verify b", "backup 1 is damaged");
    run(&shell, "rm b/*1-*; cp b/*2-* b/copy; flip b/copy 9000");
    shell.fails("mdbx-admin verify b", "copy: backup 2 is damaged");
    run(&shell, "rm b/copy; flip b/*3-* 9000");
    shell.fails("mdbx-admin prune --keep 9 b", "backup 3 is damaged");
}

#[test]
fn a_prune_replaces_a_cut_copy_of_the_backup_that_it_merges() {
    let shell = after(
        "fill db; save db b; put db a 1; save db b; cp -a b mirror; mdbx-admin prune --keep 1 b
        head -c 9000 b/*2-full* >mirror/0000000002-full.backup",
    );
    shell.fails("mdbx-admin verify mirror", "cut short");
    shell.ok("mdbx-admin prune --keep 1 mirror; diff b/*2-full* mirror/*");
}

#[test]
fn a_prune_removes_only_its_own_files_and_names_old_backups_that_stay() {
    let shell = after(
        "fill db; save db b; cp b/*1-* b/yearly.backup; save --full db b; echo note >b/.pruned-log
        mdbx-admin prune --keep 1 b; test -e b/.pruned-log; mkdir c d; cp b/* c
        fill other; save other o; cp o/* b/*2-* d",
    );
    shell.fails("mdbx-admin prune --keep 1 c", "yearly.backup: backup 1 does not have the name");
    shell.fails("mdbx-admin prune --keep 1 d", "backup 1 is of another database");
    shell.ok("ls c/yearly.backup d/*1-*");
}

#[test]
fn a_dump_keeps_what_it_must_not_replace() {
    let shell = after(
        "fill db; mdbx-dump -f good db; ln -s /dev/stdout out; ln -s second first; ln -s real second
        mdbx-dump -f first db; test -L second; cmp real good
        { echo first; mdbx-dump -f out db; echo last; } >joined; { echo first; cat good; echo last; } | cmp - joined
        flip db/data.mdb 20000",
    );
    assert!(shell.run("mdbx-dump -r -f good db").err.contains("an incomplete dump does not replace"));
    assert_eq!(shell.read("good"), shell.read("real"));
    assert!(shell.run("mdbx-dump -r -f new db").status == 1 && shell.path("new").exists());
}

#[test]
fn a_dump_keeps_a_files_owner_and_fills_one_that_it_cannot_replace() {
    let shell = after("fill db; mdbx-dump db >good; touch mounted place");
    if shell.run("setpriv --reuid 61002 true; unshare -m mount --bind mounted place").status != 0 {
        return skip("this user cannot mount, or become another");
    }
    run(
        &shell,
        "chmod 755 .; cp $(which mdbx-dump) .; chown -R 61001 db; touch owned; chown 61002:61003 owned
        mdbx-dump -f owned db; unshare -m sh -ec 'mount --bind mounted place; mdbx-dump -f place db'
        mkdir fixed; seq 99999 >fixed/dump; chown 61001 fixed/dump; setpriv --reuid 61001 ./mdbx-dump -f fixed/dump db
        for file in owned mounted fixed/dump; do cmp good $file; done",
    );
    let owned = fs::metadata(shell.path("owned")).unwrap();
    assert_eq!((owned.uid(), owned.gid()), (61002, 61003));
}

#[test]
fn a_way_out_of_a_private_directory_through_a_missing_one_opens_nothing() {
    let shell = after(
        "mkdir -m 700 p; mkdir pub; fill p/db; chmod 644 p/db/data.mdb; mdbx-copy p/db p/nx/../../pub/c",
    );
    assert_eq!(fs::metadata(shell.path("pub/c/data.mdb")).unwrap().mode() & 0o777, 0o600);
}

#[test]
#[cfg(target_os = "linux")]
fn a_directorys_default_list_stays_if_it_admits_only_those_who_may_read_the_source() {
    let shell = after("chmod 755 .; fill db; chmod 755 db; chmod 644 db/data.mdb; mkdir b");
    // The list lets user 61005 read, and neither the group nor others.
    let set_list = r#"python3 -c "import os, struct; os.setxattr('b', 'system.posix_acl_default',
        struct.pack('<I' + 'HHi' * 5, 2, 1, 7, -1, 2, 5, 61005, 4, 0, -1, 16, 5, -1, 32, 0, -1))""#;
    if shell.run(&format!("setpriv --reuid 61005 true; {set_list}")).status != 0 {
        return skip("this user cannot set a list, or become another");
    }
    run(&shell, "save db b; chmod 640 db/data.mdb; save db b");
    let read =
        |name| shell.run(&format!("setpriv --reuid 61005 --regid 61005 --clear-groups head -c 1 b/{name}"));
    assert_eq!(["*1-*", "*2-*"].map(|name| read(name).status), [0, 1]);
}
