//! `mdbx-copy`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mdbx_store::{Multi, Options, StoredOrder, TableDef};

use crate::shell::Shell;

#[test]
fn every_way_to_copy_gives_the_same_content() {
    let shell = Shell::with_db();
    let expected = shell.content("lmdb");
    for source in ["db", "lmdb"] {
        for c in ["", "-c"] {
            shell.ok(&format!("mdbx-copy {c} {source} a/b/dir; mdbx-copy {c} -n {source} file"));
            shell
                .ok(&format!("mkdir made; mdbx-copy {c} {source} made; mdbx-copy {c} {source} | cat >piped"));
            for copy in ["a/b/dir", "file", "made", "piped"] {
                assert_eq!(shell.content(copy), expected, "{source} {c} {copy}");
                shell.ok(&format!("mdbx-chk -q {copy}"));
            }
            shell.ok("rm -r a file* made piped*");
        }
    }
}

#[test]
fn it_never_replaces_anything() {
    let shell = Shell::with_db();
    shell.ok("echo precious >file; cp db/data.mdb before");
    for script in ["db db", "lmdb db", "-c db lmdb", "-n db file", "db file"] {
        shell.fails(&format!("mdbx-copy {script}"), "File exists");
    }
    assert_eq!(
        shell.ok("cmp before db/data.mdb; cmp lmdb/data.mdb $FIXTURES/v1-64.mdb; cat file"),
        "precious\n"
    );
}

#[test]
fn a_failed_copy_leaves_nothing_that_opens() {
    let shell = Shell::with_db();
    // Held open, so that the lock file is not made under the limit.
    let env = shell.env("db");
    for source in ["db", "-c db", "lmdb"] {
        shell.fails(&format!("trap '' XFSZ; ulimit -f 40; mdbx-copy {source} new"), "File too large");
        assert!(!shell.path("new").exists());
        shell.ok(&format!("mdbx-copy {source} >whole; head -c -4096 whole >cut"));
        shell.fails("mdbx-stat cut", "cut short");
    }
    drop(env);
    let page = shell.damage("db/data.mdb", b"every byte");
    for c in ["", "-c"] {
        shell.fails(&format!("mdbx-copy {c} db new"), &format!("table \"plain\": page {page} is damaged"));
        assert!(!shell.path("new").exists());
    }
}

#[test]
fn an_empty_database_keeps_its_flags() {
    let shell = Shell::new();
    shell.ok(
        "printf 'dupsort=1\\nreversekey=1\\nHEADER=END\\nDATA=END\\n' | mdbx-load db; mdbx-copy -c db new",
    );
    assert!(shell.content("new").contains("duplicates=1\nreversekey=1\ndupsort=1\n"));
}

#[test]
fn a_copy_under_a_live_writer_is_one_commit() {
    const VALUES: TableDef<u8, u64, Multi> = TableDef::new("values");
    let (shell, done) = (Shell::new(), AtomicBool::new(false));
    let env = shell.env("db");
    let commit = || {
        let mut txn = env.write().unwrap();
        let (id, mut table) = (txn.id(), txn.table_mut(VALUES).unwrap());
        table.clear().unwrap();
        (0..3000).for_each(|index| assert!(table.insert((index % 3) as u8, id << 32 | index).unwrap()));
        txn.commit().unwrap();
    };
    commit();
    let copied = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                commit();
            }
        });
        let copied = shell
            .run("for i in 0 1 2; do mdbx-copy db plain$i; mdbx-copy -c db packed$i; mdbx-chk -q db; done");
        done.store(true, Relaxed);
        copied
    });
    assert_eq!((copied.status, &*copied.err), (0, ""));
    for name in ["plain0", "plain1", "plain2", "packed0", "packed1", "packed2"] {
        let txn = shell.env(name).read().unwrap();
        let ids: Vec<_> =
            txn.table(VALUES).unwrap().iter().unwrap().map(|entry| entry.unwrap().1 >> 32).collect();
        assert_eq!(ids, vec![ids[0]; 3000]);
        assert!(txn.check().unwrap().is_clean());
    }
}

#[test]
fn compacting_in_place_shrinks_the_file_unless_it_is_open() {
    let shell = Shell::with_db();
    let env = shell.env("db");
    Shell::fill(&env, "index", 2000, 1000);
    Shell::fill(&env, "last", 200, 1000);
    shell.ok("mdbx-drop -d -s index db; chmod 640 db/data.mdb");
    let expected = shell.content("db");
    shell.fails("mdbx-copy --in-place db", "busy: the database is open elsewhere");
    drop(env);
    shell.fails("ln db/data.mdb link; mdbx-copy --in-place db", "other hard links");
    shell.fails("trap '' XFSZ; ulimit -f 200; mdbx-copy --in-place db", "File too large");
    assert!(shell.read("db/data.mdb").len() > 2_000_000);

    shell.ok("rm link; mdbx-copy --in-place db; mdbx-chk db");
    assert!(shell.read("db/data.mdb").len() < 400_000 && shell.content("db") == expected);
    assert_eq!(shell.ok("ls db"), "data.mdb\nlock.mdb\n");
    #[cfg(unix)]
    assert_eq!(shell.ok("stat -c %a db/data.mdb"), "640\n");
    shell.fails("mdbx-copy --in-place lmdb", "import it with");
}

#[test]
#[cfg_attr(windows, ignore = "it watches the other process through `/proc`")]
fn whoever_opens_during_a_compaction_writes_to_the_new_file() {
    let shell = Shell::with_db();
    let old = shell.path("db/data.mdb").canonicalize().unwrap();
    let mut loader = None;
    let start_loader = |_| {
        let script = "exec mdbx-load -T -s late db < <(printf 'key\\nvalue')";
        let pid = loader.get_or_insert_with(|| shell.command(script).spawn().unwrap()).id();
        let has_old_file = || {
            let mut descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            descriptors.any(|entry| entry.path().read_link().is_ok_and(|target| target == old))
        };
        // Until its exec, the child has this process's descriptors.
        let is_loader = || std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "mdbx-load\n";
        let waits = (0..6000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            is_loader() && has_old_file()
        });
        assert!(waits);
    };
    Options::new().compact(shell.path("db"), start_loader).unwrap();
    assert!(loader.unwrap().wait().unwrap().success());
    assert_eq!(shell.pairs("-s late db"), "key,value");
}

#[test]
fn an_import_records_the_orders_that_are_named() {
    let shell = Shell::with_db();
    let orders = "--key-order empty --key-order =mine --key-order dups=outer --value-order dups=inner";
    shell.ok(&format!("mdbx-copy {orders} lmdb new; mdbx-copy {orders} lmdb >piped; mdbx-chk -q new"));
    let custom = |name: &str| StoredOrder::Custom(name.into());
    for copy in ["new", "piped"] {
        let txn = shell.env(copy).read().unwrap();
        let [empty, dups, plain] = ["empty", "dups", "plain"].map(|name| txn.table_info(name).unwrap());
        assert_eq!([empty.key_order(), plain.key_order()], [custom("lmdb"), StoredOrder::Bytes]);
        assert_eq!([dups.key_order(), dups.value_order()], [custom("outer"), custom("inner")]);
        assert_eq!(txn.main_table_info().unwrap().key_order(), custom("mine"));
    }
    assert_eq!(shell.pairs("-s dups new"), shell.pairs("-s dups lmdb"));

    // An order that the entries show takes the name too, and needs no warning.
    shell.ok(
        "mdbx-copy --key-order 'custom keys=down' --value-order 'custom values' $FIXTURES/oddities.mdb odd",
    );
    assert_eq!(
        shell.env("odd").read().unwrap().table_info("custom keys").unwrap().key_order(),
        custom("down")
    );

    for (arguments, words) in [
        ("--key-order absent lmdb", "lmdb: table \"absent\": no such table"),
        ("--value-order plain lmdb", "no sorted duplicates"),
        ("--key-order plain= lmdb", "must not be empty"),
        ("--key-order plain db", "not LMDB's"),
    ] {
        shell.fails(&format!("mdbx-copy {arguments} refused"), words);
        assert!(!shell.path("refused").exists());
    }
}
