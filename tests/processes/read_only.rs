//! A user who may read the files but not write them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mdbx_store::{Env, ErrorKind};

use crate::child::Child;
use crate::history::{self, scratch};

/// Takes the right to write from a directory and its files, until it is dropped.
struct Protected<'p>(&'p Path);

impl Protected<'_> {
    fn new(dir: &Path) -> Protected<'_> {
        set_modes(dir, 0o444);
        Protected(dir)
    }
}

impl Drop for Protected<'_> {
    fn drop(&mut self) {
        set_modes(self.0, 0o644);
    }
}

fn set_modes(dir: &Path, mode: u32) {
    fs::set_permissions(dir, Permissions::from_mode(mode | 0o111)).unwrap();
    for file in fs::read_dir(dir).unwrap() {
        fs::set_permissions(file.unwrap().path(), Permissions::from_mode(mode)).unwrap();
    }
}

fn contents(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_protected_directory_is_read_without_a_write() {
    for (has_lock_file, was_closed) in [(true, true), (true, false), (false, true), (false, false)] {
        let dir = scratch();
        let mut writer = Child::after(dir.path(), &["open-deferred", "advance 20"]);
        if was_closed {
            writer.run("close");
        }
        writer.kill();
        if !has_lock_file {
            fs::remove_file(dir.path().join("lock.mdb")).unwrap();
        }
        let (_protected, before) = (Protected::new(dir.path()), contents(dir.path()));
        let mut readers = [(); 2].map(|()| Child::after(dir.path(), &["drop-privileges", "open-read-only"]));
        for reader in &mut readers {
            assert_eq!(reader.run("check"), 20);
            assert!(reader.attempt("begin").unwrap_err().contains("read-only"));
            reader.run("close");
            assert!(reader.attempt("open").unwrap_err().contains("data.mdb: Permission denied"));
        }
        assert!(contents(dir.path()) == before);
    }
}

#[test]
fn a_reader_without_the_lock_file_is_refused_while_a_writer_has_it_open() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    history::advance(&env, 2).unwrap();
    let _protected = Protected::new(dir.path());
    let mut reader = Child::after(dir.path(), &["drop-privileges"]);
    let error = reader.attempt("open-read-only").unwrap_err();
    assert!(error.contains("lock.mdb: busy: a writer has the database open"), "{error}");
    drop(env);
    reader.run("open-read-only");
    assert_eq!(reader.run("check"), 2);
}

#[test]
fn a_reader_without_the_lock_file_keeps_writers_out_until_it_dies() {
    let dir = scratch();
    history::advance(&Env::open(dir.path()).unwrap(), 2).unwrap();
    let protected = Protected::new(dir.path());
    let reader = Child::after(dir.path(), &["drop-privileges", "open-read-only", "hold"]);
    drop(protected);
    assert!(matches!(Env::open(dir.path()).unwrap_err().kind(), ErrorKind::Busy(_)));
    assert_eq!(Child::after(dir.path(), &["open-read-only"]).run("check"), 2);
    reader.kill();
    assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap(), 3);
}

#[test]
fn a_reader_that_may_write_only_the_lock_file_reads_beside_a_writer() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    history::advance(&env, 20).unwrap();
    let _protected = Protected::new(dir.path());
    fs::set_permissions(dir.path().join("lock.mdb"), Permissions::from_mode(0o666)).unwrap();
    let mut reader = Child::after(dir.path(), &["drop-privileges", "open-read-only", "hold"]);
    history::advance(&env, 50).unwrap();
    assert_eq!((reader.run("verify"), reader.run("check")), (20, 70));
}
