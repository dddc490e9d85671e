//! No output is more open than its source, or replaces a good file before it is whole.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::shell::Shell;
use crate::skipping::skip;

/// Makes one file of each kind from `db` and `lmdb`, in the directory `out`.
const MAKE_ALL: &str = "mdbx-copy db out/copy; mdbx-copy -c db out/packed; mdbx-copy lmdb out/import
    mdbx-dump -a -f out/dump db; mdbx-load -f out/dump out/load
    for full in --full ''; do mdbx-admin backup $full db out/backups; done; mdbx-admin prune --keep 1 out/backups
    mdbx-admin restore out/backups out/restore; mdbx-admin restore out/backups/* out/from-file
    mdbx-admin salvage db out/salvage 2>/dev/null";
const OUTPUTS: [&str; 9] = [
    "copy/data.mdb",
    "packed/data.mdb",
    "import/data.mdb",
    "dump",
    "load/data.mdb",
    "backups/0000000002-full.backup",
    "restore/data.mdb",
    "from-file/data.mdb",
    "salvage/data.mdb",
];

/// Runs `prepare` and then makes every output. Returns the owner, group and mode that they all have.
fn access_after(shell: &Shell, prepare: &str, runner: &str) -> (u32, u32, u32) {
    shell.write("script", MAKE_ALL);
    shell.ok(&format!("umask 022; rm -rf out; mkdir -m 777 out; {prepare}; {runner} bash -e script"));
    let each = OUTPUTS.map(|name| {
        let metadata = fs::metadata(shell.path("out").join(name)).unwrap();
        (metadata.uid(), metadata.gid(), metadata.mode() & 0o777)
    });
    assert_eq!(each, [each[0]; 9], "{prepare}");
    each[0]
}

#[test]
fn an_output_has_its_sources_mode_within_the_umask_and_the_sources_directory() {
    let shell = Shell::with_db();
    for (prepare, mode) in [
        ("chmod 600 {db,lmdb}/data.mdb", 0o600),
        ("chmod 440 {db,lmdb}/data.mdb", 0o640),
        ("chmod 666 {db,lmdb}/data.mdb", 0o644),
        ("umask 077", 0o600),
        ("chmod 750 db lmdb", 0o640),
        ("chmod 700 db lmdb", 0o600),
    ] {
        assert_eq!(access_after(&shell, &format!("chmod 755 db; {prepare}"), "").2, mode, "{prepare}");
    }
}

#[test]
fn an_output_without_a_source_is_private() {
    let shell = Shell::with_db();
    shell.ok(
        "umask 022; mdbx-dump -a db | mdbx-load load; mdbx-admin backup db - | mdbx-admin restore - restore",
    );
    for name in ["load/data.mdb", "restore/data.mdb"] {
        assert_eq!(fs::metadata(shell.path(name)).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn root_gives_an_output_to_its_sources_owner_and_others_keep_its_group() {
    let shell = Shell::with_db();
    if shell.run("setpriv --reuid 61002 true").status != 0 {
        return skip("this user cannot become another");
    }
    // The tools may lie where other users cannot reach them.
    shell.ok("chmod 755 . db lmdb; mkdir -m 755 bin; cp $(which mdbx-{copy,dump,load,admin}) bin
        chown -R 61001:61010 db lmdb; chmod 640 {db,lmdb}/data.mdb; chmod 666 db/lock.mdb 2>/dev/null || true");
    let as_user =
        |user, groups| format!("PATH=$PWD/bin:$PATH setpriv --reuid {user} --regid 61100 --groups {groups}");
    assert_eq!(access_after(&shell, "true", ""), (61001, 61010, 0o640));
    // After root's backups and prune, the owner's own go on.
    shell.ok(&format!("{} mdbx-admin backup db out/backups", as_user(61001, 61100)));
    assert_eq!(access_after(&shell, "true", &as_user(61002, 61010)), (61002, 61010, 0o640));
    // The owner is not in the file's group, and the output's group is not to read it.
    assert_eq!(access_after(&shell, "true", &as_user(61001, 61100)), (61001, 61100, 0o600));
}

#[test]
fn a_dump_replaces_an_older_one_only_when_it_is_whole() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 3000, 100);
    shell.ok("umask 022; touch old; chmod 600 old; ln -s old latest; mdbx-dump -a -f latest db");
    let before = shell.read("old");
    assert!(shell.path("latest").is_symlink() && before.ends_with(b"DATA=END\n"));
    assert_eq!(fs::metadata(shell.path("old")).unwrap().mode() & 0o777, 0o600);
    shell.ok("printf XXXX | dd of=db/data.mdb bs=1 seek=$((4096 * 60 + 2000)) conv=notrunc 2>log");
    shell.fails("mdbx-dump -a -f latest db", "is damaged");
    assert!(shell.read("old") == before && !shell.ok("ls -A").contains("tmp"));
}

#[test]
fn a_closed_terminal_leaves_nothing_unless_it_is_ignored() {
    for (start, is_left) in [("", false), ("trap '' HUP;", true)] {
        let shell = Shell::new();
        // The writer gets past the pipe's buffer only once the tool is reading.
        shell.run(&format!(
            "mkfifo in; ({start} exec mdbx-load -T db <in) & exec 8>in; seq 100000 >&8; kill -HUP $!; exec 8>&-; wait $! || true"
        ));
        assert_eq!(shell.path("db").exists(), is_left);
    }
}
