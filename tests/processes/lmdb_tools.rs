//! LMDB's tools find files of the same names here. They must fail, and harm nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use mdbx_store::{Disk, Env, Options, SystemDisk};

use crate::child::Child;
use crate::history::{self, scratch};
use crate::skipping::skip;

fn are_installed() -> bool {
    let found = Command::new("mdb_stat").arg("-V").output().is_ok();
    if !found {
        skip("LMDB's tools are not installed (Debian: lmdb-utils)");
    }
    found
}

fn assert_all_fail(dir: &Path) {
    let input = scratch();
    let dump = input.path().join("dump");
    fs::write(&dump, "VERSION=3\nformat=print\ntype=btree\nHEADER=END\n key\n value\nDATA=END\n").unwrap();
    let load = ["mdb_load", "-f", dump.to_str().unwrap()];
    for tool in [&["mdb_stat", "-e"][..], &["mdb_stat", "-rr"], &["mdb_dump", "-a"], &["mdb_copy"], &load] {
        let output = Command::new(tool[0]).args(&tool[1..]).arg(dir).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains("MDB_INVALID"), "{tool:?}: {output:?}");
    }
}

#[test]
fn they_change_neither_file_of_a_live_database() {
    if !are_installed() {
        return;
    }
    let dir = scratch();
    let mut child = Child::after(dir.path(), &["open", "advance 20", "hold", "begin"]);
    let files = || ["data.mdb", "lock.mdb"].map(|name| fs::read(dir.path().join(name)).unwrap());
    let before = files();
    assert_all_fail(dir.path());
    assert!(files() == before);
    child.run("commit");
    assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 30).unwrap(), 51);
    assert_eq!(child.run("verify"), 20);
}

#[test]
fn a_database_that_nobody_has_open_survives_them() {
    if !are_installed() {
        return;
    }
    let dir = scratch();
    Child::after(dir.path(), &["open-deferred", "advance 20", "hold"]).kill();
    assert_all_fail(dir.path());
    let env = Env::open(dir.path()).unwrap();
    assert_eq!(history::advance(&env, 1).unwrap(), 21);
    assert_eq!(Child::after(dir.path(), &["open"]).run("check"), 21);
}

#[test]
fn they_cannot_take_the_lock_file_from_an_opener_that_is_recovering() {
    #[derive(Debug)]
    struct ToolsAtEachSync(PathBuf);

    impl Disk for ToolsAtEachSync {
        fn sync(&self, file: &fs::File) -> std::io::Result<()> {
            assert_all_fail(&self.0);
            SystemDisk.sync(file)
        }
    }

    if !are_installed() {
        return;
    }
    let dir = scratch();
    Child::after(dir.path(), &["open-deferred", "advance 20"]).kill();
    let env = Options::new().disk(Arc::new(ToolsAtEachSync(dir.path().into()))).open(dir.path()).unwrap();
    assert_eq!(history::check(&env).unwrap(), 20);
    assert_eq!(Child::after(dir.path(), &["open"]).run("check"), 20);
}
