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

#[track_caller]
fn assert_text_is_refused(texts: &[&str], words: &str) {
    let shell = Shell::new();
    for text in texts {
        shell.write("in", text);
        shell.fails("mdbx-load -T -f in db", words);
        assert!(!shell.path("db").exists());
    }
}

#[track_caller]
fn assert_text_loads(cases: &[(&str, &str)]) {
    let shell = Shell::new();
    for (text, pairs) in cases {
        shell.write("in", text);
        shell.ok("rm -rf db; mdbx-load -T -f in db");
        assert_eq!(shell.pairs("db"), *pairs, "{text:?}");
    }
}

#[test]
fn a_blank_line_that_may_be_a_gap_or_an_empty_key_is_refused() {
    let texts = [
        "ada\n1\n\nbob\n2\n\n",
        "ada\n1\n\nbob\n2\n",
        "ada\r\n1\r\n\r\nbob\r\n2\r\n\r\ncy\r\n3",
        "ada\n\n\nbob\n2\n\n\n\n",
        "ada\n1\n\nbob\n2\ncy\n3\n\n",
    ];
    assert_text_is_refused(&texts, "line 3: this blank line may be a gap");
    assert_text_is_refused(&["\nada\n1\n\n", "\nada\n1\n"], "line 1: this blank line may be a gap");
}

#[test]
fn blank_lines_with_one_reading_load() {
    assert_text_loads(&[
        ("a\n1\n\n", "a,1"),
        ("a\n1\n\n\n", "a,1"),
        ("a\n1\n  \n", "a,1"),
        ("a\r\n1\r\n\r\n\r\n\r\n", "a,1"),
        ("\n\na\n1\n\n\nb\n2\n", "a,1,b,2"),
        ("a\n\nb\n\nc\n\n\n", "a,,b,,c,"),
        ("a\n1\n\nx\n", ",x,a,1"),
        ("\nx\na\n1\n", ",x,a,1"),
    ]);
}

#[test]
fn rows_of_columns_are_refused_as_bare_text() {
    let tabs =
        ["ada\t1815\nbob\t1906\n", "ada\t1815\n", "Born\n\nada\t1815\r\nbob\t\r\n", "a\t1\nb\t2\nc\t3"];
    assert_text_is_refused(&tabs, "parted by a tab");
    assert_text_is_refused(&["ada,1815\n\"b, c\",1906\n\n", "Born\na,1\nb,2\nc,3\n"], "parted by ','");
    assert_text_is_refused(&["ada;1,5\r\nbob;2\r\ncy;3\r\n"], "parted by ';'");
    assert_text_is_refused(&["ada=1815\nbob=1906\n"], "write it there as \\3d");
}

#[test]
fn separators_inside_keys_and_values_load() {
    assert_text_loads(&[
        ("a\n1\t2\nb\n3\t4\n", "a,1\\092,b,3\\094"),
        ("a\tb\n1\n", "a\\09b,1"),
        ("a\\09b\n1\t2\n", "a\\09b,1\\092"),
        ("a\n1;2\n", "a,1;2"),
        ("a\\3bb\n1;2\n", "a;b,1;2"),
        ("YQ==\nYg==\n", "YQ==,Yg=="),
        ("BZh\nHEADER=END\n", "BZh,HEADER=END"),
    ]);
}

#[test]
fn a_dump_is_refused_as_bare_text() {
    let dump = section("", "k,v");
    let texts = [&dump, &dump.replace('\n', "\r\n"), &format!("\u{feff}\n{dump}"), "HEADER=END\nDATA=END\n"];
    assert_text_is_refused(&texts, "the input is a dump");
    let shell = Shell::new();
    shell.write("in", b"\x1f\x8b\x08\0\0\0");
    shell.fails("mdbx-load -T -f in db", "the input is compressed");
}

#[test]
fn the_table_that_is_asked_for_is_the_only_one_that_changes() {
    let shell = Shell::new();
    shell.write("old", section("", "a,old"));
    shell.write("live", section("", "a,live"));
    shell.ok("mdbx-load -f live db; cat old old | mdbx-load -s t_old db");
    assert_eq!([shell.pairs("-s t db"), shell.pairs("-s t_old db")], ["a,live", "a,old"]);

    let before = shell.content("db");
    for other in ["database=u\n", ""] {
        shell.write("two", section("", "b,2").replace("database=t\n", other) + &section("", "a,old"));
        shell.fails("mdbx-load -s t_old -f two db", "the dump holds more than one table");
        assert_eq!(shell.content("db"), before);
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
