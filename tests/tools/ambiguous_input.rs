//! Input that can be read in two ways is loaded rightly or refused, and what has one reading still loads.

use crate::shell::Shell;

const GEOMETRY: &str = "geometry=l262144,u1073741824,s0,g65536\nmapsize=1073741824\n";

/// A section for the table `t`. `lines` are parted by commas, and each gets the usual leading space.
fn section(words: &str, lines: &str) -> String {
    let lines = String::from_iter(lines.split(',').map(|line| format!(" {line}\n")));
    format!("VERSION=3\nformat=print\ndatabase=t\ntype=btree\n{words}HEADER=END\n{lines}DATA=END\n")
}

#[track_caller]
fn loaded(input: &str) -> String {
    let shell = Shell::new();
    shell.write("in", input);
    shell.ok("mdbx-load -f in db");
    shell.pairs("-s t db")
}

#[test]
fn libmdbxs_concise_duplicates_load() {
    let words = format!("{GEOMETRY}duplicates=1\ndupsort=1\n");
    assert_eq!(loaded(&section(&words, "k,a, b, c")), "k,a,k,b,k,c");
    assert_eq!(
        loaded(&section(&words, "k,,  a, b,l,a,m,x, y").replace('\n', "\r\n")),
        "k,,k, a,k,b,l,a,m,x,m,y"
    );
    assert_eq!(loaded(&section(&format!("{words}format=bytevalue\n"), ",61, 62,6b,61, 62")), ",a,,b,k,a,k,b");
    // Only the first section has the geometry.
    let first = section(GEOMETRY, "a,1").replace("database=t", "database=s");
    assert_eq!(loaded(&(first + &section("dupsort=1\n", "k,a, b"))), "k,a,k,b");
}

#[test]
fn keys_that_start_with_a_space_still_load() {
    assert_eq!(loaded(&section("dupsort=1\n", " a,1, b,2")), " a,1, b,2");
    assert_eq!(loaded(&section(GEOMETRY, " a,1, b,2")), " a,1, b,2");
    let words = format!("{GEOMETRY}dupsort=1\n");
    assert_eq!(loaded(&section(&words, " a,x, a,y, b, z")), " a,x, a,y, b, z");
    assert_eq!(loaded(&section(&words, "\\20a,1,\\20b,2")), " a,1, b,2");
    // A dump of LMDB's that was joined to one of libmdbx's.
    let first = section(GEOMETRY, "a,1").replace("database=t", "database=s");
    assert_eq!(loaded(&(first + &section("mapsize=1048576\ndupsort=1\n", " a,1, b,2"))), " a,1, b,2");
}

#[test]
fn a_line_that_could_be_a_key_or_a_duplicate_is_refused() {
    let shell = Shell::new();
    shell.write("in", section(&format!("{GEOMETRY}dupsort=1\n"), "\\01,a, b, c"));
    shell.fails("mdbx-load -f in db", "line 11: a second leading space");
    assert!(!shell.path("db").exists());
}

#[test]
fn blank_lines_between_all_pairs_are_refused() {
    let shell = Shell::new();
    for text in [
        "ada\n1\n\nbob\n2\n\n",
        "ada\n1\n\nbob\n2\n",
        "ada\r\n1\r\n\r\nbob\r\n2\r\n\r\ncy\r\n3",
        "ada\n1\n\n\nbob\n2\n",
        "ada\n\n\nbob\n2\n\n\n\n",
    ] {
        shell.write("in", text);
        shell.fails("mdbx-load -T -f in db", "line 3: blank lines part the pairs");
        assert!(!shell.path("db").exists());
    }
    shell.write("in", "\nada\n1\n\nbob\n2\n\ncy\n3\n\n");
    shell.fails("mdbx-load -T -f in db", "line 4: blank lines part the pairs");
}

#[test]
fn other_blank_lines_are_empty_keys_and_values() {
    let shell = Shell::new();
    for (text, pairs) in [
        ("a\n\nb\n\nc\n\n", "a,,b,,c,"),
        ("a\n1\n\nx\n", ",x,a,1"),
        ("\nx\na\n1\n", ",x,a,1"),
        ("a\n1\n\nx\nb\n2\nc\n\n", ",x,a,1,b,2,c,"),
    ] {
        shell.write("in", text);
        shell.ok("rm -rf db; mdbx-load -T -f in db");
        assert_eq!(shell.pairs("db"), pairs);
    }
    for (text, warning, pairs) in [
        ("a\n1\nb\n2\n\n\n", "line 5: the blank lines at the end", ",,a,1,b,2"),
        ("\nx\na\n\nb\n2\n", "line 4: blank lines were loaded as empty keys", ",x,a,,b,2"),
    ] {
        shell.write("in", text);
        shell.warns("rm -rf db; mdbx-load -T -f in db", warning);
        assert_eq!(shell.pairs("db"), pairs);
    }
}

#[test]
fn a_listed_name_works_after_the_literal_one() {
    let shell = Shell::new();
    Shell::fill(&shell.env("db"), "a\tb", 2, 1);
    assert_eq!(shell.ok("mdbx-dump -l db"), "a\\09b\n");
    let entries =
        |name: &str| shell.env("db").read().unwrap().table_info(name).ok().map(|info| info.stats().entries());
    shell.ok(r"printf 'k\nv\n' | mdbx-load -T -s 'a\09b' db");
    assert_eq!((entries("a\tb"), entries("a\\09b")), (Some(3), None));
    assert!(shell.pairs(r"-s 'a\09b' db").contains("k,v"));
    assert!(shell.ok(r"mdbx-stat -s 'a\09b' db").contains("Entries: 3"));

    Shell::fill(&shell.env("db"), "a\\09b", 1, 1);
    assert!(shell.ok(r"mdbx-stat -s 'a\09b' db").contains("Entries: 1"));
    shell.ok(r"mdbx-drop -d -s 'a\09b' db");
    assert_eq!((entries("a\tb"), entries("a\\09b")), (Some(3), None));
    shell.ok(r"mdbx-drop -d -s 'a\09b' db");
    assert_eq!(entries("a\tb"), None);
}
