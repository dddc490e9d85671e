//! Comparisons with LMDB's own tools, which are in the directory `$LMDB_TOOLS`, and with other projects' files.

use std::io::Write;
use std::process::Stdio;

use mdbx_store::codec::Bytes;
use mdbx_store::{Multi, TableDef};

use crate::shell::{Shell, without_settings};

fn is_0_9_24(shell: &Shell) -> bool {
    shell.ok("$LMDB_TOOLS/mdb_dump -V").contains("0.9.24")
}

/// Runs both tools with the same arguments. Ours goes first, since LMDB's creates a lock file.
#[track_caller]
fn assert_same(shell: &Shell, tool: &str, arguments: &str) {
    let ours = shell.run(&format!("mdbx-{tool} {arguments}"));
    let theirs = shell.run(&format!("$LMDB_TOOLS/mdb_{tool} {arguments}"));
    assert!(ours.status == 0 && !ours.out.is_empty(), "{tool} {arguments}: {}", ours.err);
    assert!(ours.out == theirs.out, "{tool} {arguments}:\n{:.2000}\n{:.2000}", ours.out, theirs.out);
}

fn assert_same_stat(shell: &Shell, db: &str) {
    for flags in ["", "-e", "-r", "-rr", "-er", "-f", "-ff", "-fff", "-a", "-ra", "-rf", "-efffrra"] {
        assert_same(shell, "stat", &format!("{flags} {db}"));
    }
}

#[test]
#[ignore = "needs LMDB's tools"]
fn stat_and_dump_print_the_same() {
    let shell = Shell::new();
    // Hundreds of commits in random order give a deeper tree and a real free list.
    let pairs = (0..30_000u64).map(|i| {
        format!(
            " {:016x}\n {}\n",
            i.wrapping_mul(0x9e37_79b9_7f4a_7c15),
            "ab".repeat(if i % 500 == 0 { 9000 } else { 40 })
        )
    });
    shell.write(
        "in",
        format!(
            "mapsize=100000000\nmaxreaders=300\ndatabase=plain\nHEADER=END\n{}DATA=END\n",
            pairs.collect::<String>()
        ),
    );
    shell.ok("mkdir grown empty; $LMDB_TOOLS/mdb_load -f in grown; $LMDB_TOOLS/mdb_load empty </dev/null; cp lmdb/data.mdb file");
    for db in ["lmdb", "grown", "-n file"] {
        assert_same_stat(&shell, db);
        assert_same(&shell, "stat", &format!("-s plain {db}"));
        // 0.9.24 does not double a backslash.
        for flags in ["", "-a", "-l", "-s plain", "-ap"]
            .into_iter()
            .filter(|&flags| flags != "-ap" || !is_0_9_24(&shell))
        {
            assert_same(&shell, "dump", &format!("{flags} {db}"));
        }
    }
    assert_same_stat(&shell, "empty");
    assert_same(&shell, "dump", "empty");
    shell.ok("mdbx-copy grown new; mdbx-chk new");
    assert!(shell.content("new") == without_settings(&shell.ok("$LMDB_TOOLS/mdb_dump -a grown")));
}

#[test]
#[ignore = "needs LMDB's tools"]
fn a_live_reader_is_shown_the_same() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "t", 1000, 1000);
    shell.ok("mkdir live; mdbx-dump -a db | $LMDB_TOOLS/mdb_load live 2>/dev/null");
    // It blocks on its full pipe, inside its transaction.
    let mut reader =
        shell.command("exec $LMDB_TOOLS/mdb_dump -a live").stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(reader.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    assert!(shell.ok("mdbx-stat -r live").contains(&format!("{:10} ", reader.id())));
    assert_same(&shell, "stat", "-er live");
    reader.kill().and_then(|()| reader.wait()).unwrap();
}

#[test]
#[ignore = "needs LMDB's tools"]
fn our_dumps_load_into_lmdb_and_come_back() {
    let shell = Shell::with_db();
    let env = shell.env("db");
    // Data that takes far more room in LMDB, so that the dump's map size is put to the test.
    Shell::fill(&env, "pages", 2000, 4096);
    let mut txn = env.write().unwrap();
    let mut tiny = txn.table_mut(TableDef::<u16, Bytes, Multi>::new("tiny")).unwrap();
    (0..200_000u32).for_each(|i| assert!(tiny.insert((i / 200) as u16, &[(i % 200) as u8][..]).unwrap()));
    // From 0.9.28, mdb_load drops the flags of the first section. The main table has none.
    txn.table_mut(TableDef::<Bytes, Bytes>::main()).unwrap().put(b"own", b"record").unwrap();
    txn.commit().unwrap();

    // LMDB does not store the names of codecs.
    let expected = shell.content("db");
    let expected = String::from_iter(expected.split_inclusive('\n').filter(|line| !line.contains("_codec=")));
    // 0.9.24 stores a wrong byte for a doubled backslash.
    for p in ["", "-p"].into_iter().filter(|p| p.is_empty() || !is_0_9_24(&shell)) {
        shell.ok(&format!(
            "rm -rf back again; mkdir back; mdbx-dump -a {p} db | $LMDB_TOOLS/mdb_load back 2>/dev/null"
        ));
        assert!(shell.content("back") == expected, "{p}");
        shell.ok(&format!(
            "$LMDB_TOOLS/mdb_dump -a {p} back | mdbx-load again; printf 'own\\nrecord' | mdbx-load -T again"
        ));
        assert!(shell.content("again") == expected, "{p}");
    }
}

#[test]
#[ignore = "needs LMDB's tools"]
fn an_import_under_a_real_writer_is_one_commit_or_busy() {
    let shell = Shell::new();
    shell.ok("mkdir live; printf 'mapsize=100000000\\nHEADER=END\\nDATA=END\\n' | $LMDB_TOOLS/mdb_load live");
    // mdb_load commits after every 100 pairs, so each commit rewrites all keys with one value.
    let mut writer =
        shell.command("exec $LMDB_TOOLS/mdb_load -T live").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = writer.stdin.take().unwrap();
    let feeder = std::thread::spawn(move || {
        for round in 0..1500 {
            let value = format!("{round:04}").repeat(400);
            (0..100).for_each(|key| writeln!(input, "{key:03}\n{value}").unwrap());
        }
    });
    let import = || {
        let outcome = shell.run("rm -rf new; mdbx-copy live new");
        if outcome.status != 0 {
            assert!(outcome.err.contains("busy") && !shell.path("new").exists(), "{outcome:?}");
            return None;
        }
        let txn = shell.env("new").read().unwrap();
        let table = txn.table(TableDef::<Bytes, Bytes>::main()).unwrap();
        let values: Vec<_> = table.iter().unwrap().map(|entry| entry.unwrap().1).collect();
        assert!(values.len() % 100 == 0 && values.iter().all(|value| *value == values[0]));
        values.first().map(|value| value[..4].to_vec())
    };
    while !feeder.is_finished() {
        import();
    }
    assert!(writer.wait().unwrap().success());
    assert_eq!(import().unwrap(), b"1499");
}

#[test]
#[ignore = "needs LMDB's tools"]
fn an_empty_first_section_protects_the_flags_of_the_first_table() {
    let shell = Shell::with_db();
    let text = "{ printf 'mapsize=10000000\\nHEADER=END\\nDATA=END\\n'; mdbx-dump -a db; }";
    shell.ok(&format!("mkdir back; {text} | $LMDB_TOOLS/mdb_load back 2>/dev/null"));
    assert!(shell.content("back") == shell.content("lmdb"));
}

#[test]
#[ignore = "needs LMDB's tools, and a directory of LMDB directories in $LMDB_SAMPLES"]
fn samples_import_with_identical_content() {
    let shell = Shell::new();
    let names = shell.ok("cp -r $LMDB_SAMPLES samples; chmod -R u+w samples; cd samples; ls -d */");
    assert!(!names.is_empty());
    for name in names.lines().map(|name| name.trim_end_matches('/')) {
        shell.ok(&format!("mdbx-copy samples/{name} {name}; mdbx-chk {name}"));
        assert!(shell.content(name) == shell.content(&format!("samples/{name}")), "{name}");
        if shell.ok(&format!("mdbx-stat -H samples/{name}")).contains("data version 1, 64-bit") {
            assert_same_stat(&shell, &format!("samples/{name}"));
            let has_tables = shell.run(&format!("mdbx-dump -l {name}")).status == 0;
            assert_same(&shell, "dump", &format!("{} samples/{name}", if has_tables { "-a" } else { "" }));
        }
    }
    for stem in names.lines().filter_map(|name| name.strip_suffix("-32bit/")) {
        assert!(shell.content(&format!("{stem}-32bit")) == shell.content(&format!("{stem}-64bit")), "{stem}");
    }
}
