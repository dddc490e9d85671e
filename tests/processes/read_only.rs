//! A user who may read the files but not write them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Durability, Env, ErrorKind, Options};

use crate::child::{Child, alone_under};
use crate::history::{self, scratch};
use crate::namespaces::is_allowed;
use crate::power_cut::{PRIVATE_MOUNTS, succeeds};
use crate::skipping::skip;

/// Takes the right to write from a directory and its files, until it is dropped.
pub struct Protected<'p>(&'p Path);

impl Protected<'_> {
    pub fn new(dir: &Path) -> Protected<'_> {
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

/// Hides the lock file from all but its owner.
fn hide_lock_file(dir: &Path) {
    fs::set_permissions(dir.join("lock.mdb"), Permissions::from_mode(0o000)).unwrap();
}

pub fn observer(dir: &Path, orders: &[&str]) -> Child {
    Child::after(dir, &[&["drop-privileges", "open-read-only"], orders].concat())
}

/// Its cache is so small that frames are reused all the time.
fn logging_writer(dir: &Path) -> Env {
    let policy = WalPolicy { cache_size: 256 << 10, ..history::eager_wal() };
    Options::new().wal_policy(policy).durability(Durability::Deferred).open(dir).unwrap()
}

#[test]
fn a_reader_that_may_not_read_the_lock_file_is_refused_while_a_writer_has_it_open() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    history::advance(&env, 2).unwrap();
    let _protected = Protected::new(dir.path());
    hide_lock_file(dir.path());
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
    fs::remove_file(dir.path().join("lock.mdb")).unwrap();
    let protected = Protected::new(dir.path());
    let reader = observer(dir.path(), &["hold"]);
    drop(protected);
    assert!(matches!(Env::open(dir.path()).unwrap_err().kind(), ErrorKind::Busy(_)));
    assert_eq!(Child::after(dir.path(), &["open-read-only"]).run("check"), 2);
    reader.kill();
    assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap(), 3);
}

#[test]
fn observers_keep_their_snapshots_beside_a_writer_until_they_end_or_die() {
    let dir = scratch();
    let env = logging_writer(dir.path());
    history::advance(&env, 20).unwrap();
    let (_protected, mut readers) = (Protected::new(dir.path()), Vec::new());
    for _ in 0..3 {
        readers.push(observer(dir.path(), &["hold"]));
        history::advance(&env, 1).unwrap();
    }
    let pinned = || Vec::from_iter(env.readers().unwrap().iter().map(|reader| reader.commit_id()));
    assert_eq!(pinned(), [20, 21, 22]);
    let pids = Vec::from_iter(env.readers().unwrap().iter().map(|reader| reader.pid()));
    assert_eq!(pids, Vec::from_iter(readers.iter().map(Child::pid)));
    for last in [223, 423] {
        history::advance(&env, 200).unwrap();
        for (id, reader) in (20..).zip(&mut readers) {
            assert_eq!((reader.run("verify"), reader.run("check")), (id, last));
        }
    }
    readers[0].run("release");
    readers.remove(1).kill();
    assert_eq!(pinned(), [22]);
    // The write cache stays for as long as anyone may read it.
    drop(env);
    assert_eq!((readers[1].run("verify"), readers[1].run("check")), (22, 423));
}

#[test]
fn an_observer_that_came_first_lets_writers_in_and_sees_their_commits() {
    for was_killed in [false, true] {
        let dir = scratch();
        let mut first = Child::after(dir.path(), &["open-logging", "advance 20"]);
        if !was_killed {
            first.run("close");
        }
        first.kill();
        let protected = Protected::new(dir.path());
        let [mut holder, mut waiter] = [(); 2].map(|()| observer(dir.path(), &["hold"]));
        drop(protected);
        waiter.send("wait-after 20");
        history::advance(&logging_writer(dir.path()), 1).unwrap();
        assert_eq!(waiter.receive(), Some(Ok(21)));
        history::advance(&logging_writer(dir.path()), 200).unwrap();
        assert_eq!((holder.run("verify"), holder.run("check")), (20, 221));
        let env = logging_writer(dir.path());
        for last in [321, 421] {
            history::advance(&env, 100).unwrap();
            assert_eq!((holder.run("verify"), holder.run("check")), (20, last));
        }
        holder.send("wait-after 421");
        history::advance(&env, 1).unwrap();
        assert_eq!(holder.receive(), Some(Ok(422)));
    }
}

#[test]
fn observers_that_keep_opening_let_a_writer_open() {
    let dir = scratch();
    let env = logging_writer(dir.path());
    history::advance(&env, 20).unwrap();
    let mut readers = [(); 6].map(|()| Child::after(dir.path(), &["drop-privileges"]));
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for reader in &mut readers {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    ["open-read-only", "close"].into_iter().for_each(|order| _ = reader.run(order));
                }
            });
        }
        let (tell, told) = mpsc::channel();
        let path = dir.path();
        scope.spawn(move || tell.send((0..20).all(|_| Env::open(path).is_ok())));
        let opened = told.recv_timeout(Duration::from_secs(60));
        is_done.store(true, Relaxed);
        assert_eq!(opened, Ok(true));
    });
}

#[test]
fn no_write_cache_stays_behind_when_an_observer_closes_last() {
    let dir = scratch();
    let env = logging_writer(dir.path());
    let lock_file_len = || fs::metadata(dir.path().join("lock.mdb")).unwrap().len();
    let table_len = lock_file_len();
    history::advance(&env, 20).unwrap();
    let _protected = Protected::new(dir.path());
    let mut reader = observer(dir.path(), &["check"]);
    assert!(lock_file_len() > table_len);
    env.close().unwrap();
    assert_eq!((lock_file_len(), reader.run("check")), (table_len, 20));
}

#[test]
fn a_scrub_does_not_pass_over_an_observer() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    history::advance(&env, 20).unwrap();
    let _protected = Protected::new(dir.path());
    let _reader = observer(dir.path(), &["hold"]);
    let mut scrub = env.compaction().unwrap().scrub(true).wait_for_readers(Duration::ZERO);
    while scrub.step().unwrap() {}
    assert_eq!(scrub.held_by().map(|reader| reader.commit_id()), Some(20));
}

#[test]
fn an_unprotected_reader_that_may_not_write_the_lock_file_observes_a_writer() {
    let dir = scratch();
    let env = logging_writer(dir.path());
    history::advance(&env, 20).unwrap();
    let _protected = Protected::new(dir.path());
    let mut reader = Child::after(dir.path(), &["drop-privileges", "open-unprotected", "hold"]);
    history::advance(&env, 200).unwrap();
    assert_eq!((reader.run("verify"), reader.run("check")), (20, 220));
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

#[test]
fn an_observer_of_an_overlays_lower_file_is_told_when_a_writer_has_copied_it_up() {
    if !is_allowed(PRIVATE_MOUNTS) {
        return;
    }
    alone_under(PRIVATE_MOUNTS, || {
        let dir = scratch();
        let [lower, upper, work, merged] =
            ["lower", "upper", "work", "merged"].map(|name| dir.path().join(name));
        [&lower, &upper, &work, &merged].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        history::advance(&Env::open(&lower).unwrap(), 2).unwrap();
        let layers =
            format!("lowerdir={},upperdir={},workdir={}", lower.display(), upper.display(), work.display());
        if !succeeds("mount", &["-t", "overlay", "-o", &layers, "none"], &[&merged]) {
            return skip("this machine does not mount an overlay");
        }
        let mut reader = observer(&merged, &["check"]);
        let writer = Env::open(&merged).unwrap();
        history::advance(&writer, 3).unwrap();
        match reader.attempt("check") {
            // Some kernels give a new map of the copy.
            Ok(seen) => assert_eq!(seen, 5),
            Err(error) => assert!(error.contains("overlay"), "{error}"),
        }
        drop((reader, writer));
        assert!(succeeds("umount", &[], &[&merged]));
    });
}
