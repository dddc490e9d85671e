//! `mdbx-admin quota`.

use crate::shell::Shell;

#[test]
fn it_shows_sets_and_lifts_the_quota_of_an_open_database() {
    let shell = Shell::with_db();
    let env = shell.env("db");
    assert_eq!(shell.ok("mdbx-admin quota db"), "none\n");
    for (size, bytes) in [("123456789", 123_456_789), ("500MB", 500_000_000), ("'1.5 GiB'", 3 << 29)] {
        assert_eq!(
            shell.ok(&format!("mdbx-admin quota db {size}; mdbx-admin quota db")),
            format!("{bytes}\n")
        );
        assert_eq!(env.info().unwrap().quota(), Some(bytes));
    }
    shell.warns("mdbx-admin quota db 1KiB", "writes that add a page will fail");
    shell.fails("printf 'k\\nv\\n' | mdbx-load -T db", "the quota of 1024 bytes is used up");
    assert_eq!(shell.ok("mdbx-admin quota db none; mdbx-admin quota db"), "none\n");
    shell.ok("printf 'k\\nv\\n' | mdbx-load -T db");
}

#[test]
fn a_bad_size_changes_nothing() {
    let shell = Shell::with_db();
    shell.ok("mdbx-admin quota db 1GB");
    for size in ["0", "''", "lots", "-- -5", "12parsecs", "99999EiB"] {
        let outcome = shell.run(&format!("mdbx-admin quota db {size}"));
        assert!(outcome.status == 1 && outcome.err.contains("\"none\""), "{size}: {outcome:?}");
    }
    assert_eq!(shell.ok("mdbx-admin quota db"), "1000000000\n");
    shell.fails("mdbx-admin quota missing 1GB", "missing/data.mdb: No such file");
}
