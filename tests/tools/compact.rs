//! `mdbx-admin compact`.

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, TableDef};

use crate::shell::Shell;

/// An open database with a small table behind a large one that has been removed.
fn mostly_free(shell: &Shell) -> Env {
    let env = shell.env("db");
    Shell::fill(&env, "gone", 1000, 1000);
    Shell::fill(&env, "kept", 50, 1000);
    env.batch(|txn| txn.remove_table("gone")).unwrap();
    assert!(env.info().unwrap().file_size() > 1 << 20);
    env
}

#[test]
#[cfg_attr(windows, ignore = "a file that is mapped cannot be cut")]
fn it_shrinks_a_database_that_is_open() {
    let shell = Shell::new();
    let env = mostly_free(&shell);
    let before = shell.content("db");
    assert!(shell.ok("mdbx-admin compact db").starts_with("The file had 1."));
    assert!(env.info().unwrap().file_size() < 200 << 10);
    shell.ok("mdbx-chk -q db");
    assert_eq!(shell.content("db"), before);
    shell.fails("mdbx-admin compact missing", "missing/data.mdb: No such file");
    shell.fails("mdbx-admin compact lmdb", "import it with `mdbx-copy");
}

#[test]
fn it_names_the_reader_that_it_gave_up_on() {
    let shell = Shell::new();
    let env = mostly_free(&shell);
    let reader = env.read().unwrap();
    for wait in ["0", "0.01", "30ms"] {
        let outcome = shell.run(&format!("mdbx-admin compact --wait {wait} db"));
        let named = format!("the reader of commit {} in process {}", reader.id(), std::process::id());
        assert!(outcome.status == 2 && outcome.err.contains(&named), "{outcome:?}");
    }
    drop(reader);
    if cfg!(windows) {
        shell.warns("mdbx-admin compact --wait 0 db", "will shrink once all have closed it");
        drop(env);
    } else {
        shell.ok("mdbx-admin compact --wait 0 db");
    }
    assert!(shell.read("db/data.mdb").len() < 200 << 10);
}

#[test]
#[cfg(target_os = "linux")]
fn it_says_why_a_preallocated_file_stays_long() {
    let shell = Shell::new();
    let _env = mostly_free(&shell);
    shell.warns("fallocate -l 4M db/data.mdb; mdbx-admin compact db", "length was set aside");
}

#[test]
fn a_scrub_erases_what_was_deleted() {
    const TABLE: TableDef<u32, Bytes> = TableDef::new("kept");
    let shell = Shell::new();
    let env = shell.env("db");
    Shell::fill(&env, "kept", 50, 1000);
    env.batch(|txn| txn.table_mut(TABLE)?.put(7, &b"a secret"[..])).unwrap();
    env.batch(|txn| txn.table_mut(TABLE)?.delete(7)).unwrap();
    // Or the tool would say that it cannot cut the file.
    #[cfg(windows)]
    drop(env);
    shell.ok("grep -q 'a secret' db/data.mdb; mdbx-admin compact --scrub db");
    assert_eq!(shell.run("grep -q 'a secret' db/data.mdb").status, 1);
}

#[test]
fn every_way_to_pack_takes_a_fill() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 10_000, 40);
    let leaves = |db: &str| shell.env(db).read().unwrap().table_info("t").unwrap().stats().leaf_pages();
    let full = leaves("db");
    shell.ok("mdbx-copy -c --fill 50 db half; mdbx-copy -c half full; mdbx-copy db closed; mdbx-copy --in-place --fill 50% closed");
    shell.ok("mdbx-admin compact --fill 50 db");
    assert_eq!(leaves("full"), full);
    for db in ["half", "closed", "db"] {
        assert!(leaves(db).abs_diff(2 * full) < full / 10, "{db}");
        assert_eq!(shell.content(db), shell.content("full"));
    }
    shell.ok("mdbx-copy lmdb packed; mdbx-copy --fill 50 lmdb roomy");
    assert!(shell.read("roomy/data.mdb").len() > shell.read("packed/data.mdb").len());
    for command in ["mdbx-copy --fill 0.9 db new", "mdbx-admin compact --fill 101 db"] {
        let outcome = shell.run(command);
        assert!(outcome.status == 1 && outcome.err.contains("from 50 to 100"), "{outcome:?}");
    }
}
