//! What all the tools have in common.

use crate::shell::Shell;

const TOOLS: [&str; 7] =
    ["mdbx-admin", "mdbx-chk", "mdbx-copy", "mdbx-drop", "mdbx-dump", "mdbx-load", "mdbx-stat"];

#[test]
fn help_version_manual_and_completions() {
    let shell = Shell::new();
    for tool in TOOLS {
        let (in_manual, in_completions) = match tool {
            "mdbx-admin" => ("1.5GiB", "quota"),
            _ => ("single\\-file", "--single-file"),
        };
        assert!(shell.ok(&format!("{tool} --help")).contains(&format!("Examples:\n  {tool} ")));
        assert_eq!(shell.ok(&format!("{tool} -V")), format!("{tool} {}\n", env!("CARGO_PKG_VERSION")));
        let manual = shell.ok(&format!("{tool} --generate man"));
        assert!(manual.contains(&format!(".TH {tool} 1")) && manual.contains(in_manual), "{manual}");
        assert!(
            shell
                .ok(&format!("{tool} --generate bash | tee script; bash -n script"))
                .contains(in_completions)
        );
        assert!(shell.ok(&format!("{tool} --generate zsh; {tool} --generate fish")).contains("#compdef"));
    }
}

#[test]
fn bad_usage_exits_as_lmdbs_tools_do() {
    let shell = Shell::new();
    for (script, status) in [
        ("mdbx-stat", 1),
        ("mdbx-stat -a -s plain lmdb", 1),
        ("mdbx-dump -a -s plain lmdb", 1),
        ("mdbx-copy -z lmdb new", 1),
        ("mdbx-load a b", 1),
        ("mdbx-drop", 1),
        ("mdbx-admin", 1),
        ("mdbx-admin quota", 1),
        ("mdbx-admin lmdb", 1),
        ("mdbx-chk", 2),
    ] {
        let outcome = shell.run(script);
        assert!(
            outcome.status == status && outcome.out.is_empty() && outcome.err.contains("Usage:"),
            "{outcome:?}"
        );
    }
}

#[test]
fn what_is_no_database_gives_one_line_and_creates_nothing() {
    let shell = Shell::new();
    shell.ok("mkdir empty; echo some text >text; cp $FIXTURES/encrypted.mdb .");
    let before = shell.ok("find . | sort");
    for tool in ["mdbx-stat", "mdbx-dump", "mdbx-drop", "mdbx-copy -c", "mdbx-admin quota"] {
        shell.fails(&format!("{tool} missing"), "missing/data.mdb: No such file");
        shell.fails(&format!("{tool} empty"), "empty/data.mdb: No such file");
        shell.fails(&format!("{tool} text"), "text: not a database");
        shell.fails(&format!("{tool} $'two\\nlines'"), "two\\nlines");
    }
    shell.fails("mdbx-copy encrypted.mdb new", "is encrypted");
    shell.fails("mdbx-drop lmdb", "import it with `mdbx-copy");
    shell.fails(
        "mdbx-dump -a lmdb >/dev/null; mdbx-load -f $FIXTURES/v1-64.dump lmdb",
        "import it with `mdbx-copy",
    );
    assert_eq!(shell.ok("find . | sort; cmp lmdb/data.mdb $FIXTURES/v1-64.mdb"), before);
}

#[test]
fn a_single_file_is_recognised_with_and_without_the_flag() {
    let shell = Shell::new();
    shell.ok(
        "mdbx-copy -n lmdb/data.mdb one; mdbx-load -n -f $FIXTURES/v1-64.dump two; test -f one -a -f two",
    );
    for n in ["", "-n"] {
        shell.ok(&format!("mdbx-stat {n} one; mdbx-chk {n} one; mdbx-drop {n} -s plain one"));
        shell.ok(&format!("mdbx-dump {n} -s plain two | mdbx-load {n} one"));
        assert_eq!(shell.content("one"), shell.content("lmdb"));
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_fails() {
    let shell = Shell::with_db();
    for tool in
        ["mdbx-dump -a", "mdbx-dump -l", "mdbx-copy", "mdbx-copy -c", "mdbx-stat -a", "mdbx-stat --json"]
    {
        for db in ["db", "lmdb"] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            // Another test's child may hold the reading end between its fork and its exec.
            while std::io::Write::write(&mut &writer, b"x").is_ok() {
                std::thread::yield_now();
            }
            let output = shell.command(&format!("{tool} {db}")).stdout(writer).output().unwrap();
            assert_eq!((output.status.code(), &output.stderr[..]), (Some(141), &b""[..]), "{tool} {db}");
            shell.fails(&format!("{tool} {db} >/dev/full"), "No space left");
        }
    }
    #[cfg(unix)]
    shell.fails("mdbx-dump -a -f /dev/full db", "/dev/full: No space left");
}

#[test]
fn the_tools_that_read_make_no_lock_file_if_asked() {
    let shell = Shell::with_db();
    for script in ["mdbx-stat -a % db", "mdbx-dump -a % db", "mdbx-chk % db", "mdbx-copy % db | wc -c"] {
        let usual = shell.ok(&script.replace('%', ""));
        std::fs::remove_file(shell.path("db/lock.mdb")).unwrap();
        let unlocked = shell.ok(&script.replace('%', "--unlocked"));
        assert!(!shell.path("db/lock.mdb").exists(), "{script}");
        assert_eq!(unlocked, usual);
    }
}
