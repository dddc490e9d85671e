//! Dumps as people really have them load the same as clean ones.

use crate::shell::Shell;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn data_lines(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines()
        .map(|line| if line.starts_with(' ') { change(line) + "\n" } else { format!("{line}\n") })
        .collect()
}

#[test]
fn editors_and_shells_do_not_change_the_meaning() {
    let shell = Shell::new();
    let expected = shell.content("lmdb");
    for flags in ["-a", "-ap"] {
        let clean = shell.ok(&format!("mdbx-dump {flags} lmdb"));
        let crlf = clean.replace('\n', "\r\n");
        let mut variants = vec![
            crlf.clone().into_bytes(),
            format!("\u{feff}{crlf}").into_bytes(),
            clean.replace("VERSION=", "\u{feff}VERSION=").into_bytes(),
            utf16(&crlf, u16::to_le_bytes),
            utf16(&clean, u16::to_be_bytes),
            clean.trim_end().into(),
            format!("\n{}\n\n", clean.replace("DATA=END\n", "DATA=END\n\n \r\n")).into_bytes(),
            clean.replace("=END\n", "=END  \n").replace("dupsort=1", "dupsort = 1 ").into_bytes(),
        ];
        if flags == "-a" {
            variants.push(data_lines(&clean, str::to_uppercase).into_bytes());
            variants.push(data_lines(&clean, |line| line.trim_end().into()).into_bytes());
            variants.push(data_lines(&clean, |line| format!("{line} \t")).into_bytes());
        }
        for (index, variant) in variants.iter().enumerate() {
            shell.write("in", variant);
            shell.ok("rm -rf db; mdbx-load db <in");
            assert!(shell.content("db") == expected, "{flags}, variant {index}");
        }
    }
}

#[test]
fn berkeley_dbs_headers_load() {
    let shell = Shell::new();
    let btree = "VERSION=3\nformat=print\ndatabase=b\ntype=btree\nduplicates=1\nbt_minkey=4\ndb_pagesize=512\nHEADER=END\n";
    let hash = "VERSION=3\nformat=print\ndatabase=h\ntype=hash\nh_nelem=2\ndb_pagesize=4096\nHEADER=END\n";
    shell.write("hash", format!("{hash} z\n 1\n a\n \\FF\nDATA=END\n"));
    shell.write("btree", format!("{btree} k\n 2\n k\n 1\nDATA=END\n"));
    shell.ok("mdbx-load -f hash db");
    shell.warns("mdbx-load -f btree db", "was sorted");
    assert_eq!(shell.pairs("-a db"), "k,1,k,2,a,\\ff,z,1");
}

#[test]
fn libmdbxs_headers_load() {
    let shell = Shell::new();
    let start = "VERSION=3\ngeometry=l12288,c65536,u1048576,s0,g65536\nmapsize=1048576\ncanary=v1,x0,y0,z0\nformat=print\n";
    let named = "database=t\ntype=btree\ndb_pagesize=4096\nduplicates=1\ndupsort=1\ndupfix=1\nsequence=7\nHEADER=END\n";
    let main =
        "VERSION=3\nformat=print\ntype=btree\ndb_pagesize=4096\nduplicates=0\nreversekey=0\nHEADER=END\n";
    shell.write("in", format!("{start}{named} k\n 1\n k\n 2\nDATA=END\n{main} m\n 3\nDATA=END\n"));
    shell.ok("mdbx-load -f in db");
    let header = "VERSION=3\nformat=bytevalue\n";
    let expected = format!(
        "{header}type=btree\nHEADER=END\n 6d\n 33\nDATA=END\n{header}database=t\ntype=btree\nduplicates=1\ndupsort=1\n\
         dupfixed=1\nHEADER=END\n 6b\n 31\n 6b\n 32\nDATA=END\n"
    );
    assert_eq!(shell.content("db"), expected);
}
