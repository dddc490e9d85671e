//! Readers that need no lock file. They are protected from writers, or keep them out.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mdbx_store::{Env, ErrorKind, Options, Result};

use crate::child::{Child, alone};
use crate::history::{self, scratch};
use crate::system::{self, fork};
use crate::unprotected::{make, make_bare};

fn unlocked(path: &Path) -> Env {
    Options::new().unlocked(true).open(path).unwrap()
}

fn is_busy(opened: Result<Env>) -> bool {
    opened.is_err_and(|error| matches!(error.kind(), ErrorKind::Busy(_)))
}

#[test]
fn shards_take_one_descriptor_each_and_no_file_is_made() {
    alone(|| {
        let dir = scratch();
        make(dir.path(), 1);
        for number in 0..200 {
            fs::copy(dir.path().join("data.mdb"), dir.path().join(format!("bare-{number}"))).unwrap();
            fs::copy(dir.path().join("data.mdb"), dir.path().join(format!("full-{number}"))).unwrap();
            File::create(dir.path().join(format!("full-{number}-lock"))).unwrap();
        }
        let files = || fs::read_dir(dir.path()).unwrap().count();
        let before = files();
        for (kind, descriptors) in [("full", 256), ("bare", 210)] {
            system::limit_descriptors(descriptors);
            let envs =
                Vec::from_iter((0..200).map(|number| unlocked(&dir.path().join(format!("{kind}-{number}")))));
            assert!(envs.iter().all(|env| env.read().unwrap().id() == 1));
            assert!(matches!(envs[0].write().unwrap_err().kind(), ErrorKind::ReadOnly));
        }
        assert_eq!(files(), before);
    });
}

#[test]
fn a_forked_child_reads_through_an_inherited_transaction_and_begins_its_own() {
    alone(|| {
        for make in [make, make_bare] {
            let dir = scratch();
            make(dir.path(), 3);
            let env = unlocked(dir.path());
            let (txn, child) = fork(env.read().unwrap(), |txn| {
                assert_eq!(history::verify(&txn).unwrap(), 3);
                drop(txn);
                assert_eq!(history::check(&env).unwrap(), 3);
            });
            child.join();
            assert_eq!((env.readers().unwrap().len(), history::verify(&txn).unwrap()), (1, 3));
        }
    });
}

#[test]
fn any_number_of_snapshots_are_open_without_a_lock_file() {
    let dir = scratch();
    make_bare(dir.path(), 1);
    let env = unlocked(dir.path());
    let snapshots = Vec::from_iter((0..3000).map(|_| env.read().unwrap()));
    assert_eq!([&snapshots[0], &snapshots[2999]].map(|txn| history::verify(txn).unwrap()), [1, 1]);
}

#[test]
fn with_a_lock_file_every_snapshot_is_pinned_even_after_that_file_is_deleted() {
    let dir = scratch();
    let writer = Options::new().reader_slots(1).open(dir.path()).unwrap();
    history::advance(&writer, 3).unwrap();
    let env = unlocked(dir.path());
    let txn = env.read().unwrap();
    assert!(matches!(env.read().unwrap_err().kind(), ErrorKind::ReadersFull { slots: 1, .. }));
    history::advance(&writer, 20).unwrap();
    drop(writer);
    fs::remove_file(dir.path().join("lock.mdb")).unwrap();
    assert!(is_busy(Env::open(dir.path())));
    assert_eq!(history::verify(&txn).unwrap(), 3);
}

#[test]
fn without_a_lock_file_writers_stay_out_until_the_last_snapshot_has_gone() {
    alone(|| {
        let dir = scratch();
        make_bare(dir.path(), 3);
        let txn = unlocked(dir.path()).read().unwrap();
        assert!(is_busy(Env::open(dir.path())));
        assert_eq!(history::verify(&txn).unwrap(), 3);
        drop(txn);
        assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap(), 4);
    });
}

#[test]
fn a_lock_file_that_is_passed_over_for_want_of_descriptors_lets_no_writer_in() {
    alone(|| {
        let dir = scratch();
        make(dir.path(), 3);
        system::limit_descriptors(64);
        let _taken = Vec::from_iter((0..20).map(|_| File::open("/dev/null").unwrap()));
        let _env = unlocked(dir.path());
        assert!(is_busy(Env::open(dir.path())));
    });
}

#[test]
fn a_reader_that_cannot_join_is_refused_beside_a_writer() {
    let dir = scratch();
    let _writer = Child::after(dir.path(), &["open", "advance 1"]);
    fs::set_permissions(dir.path().join("lock.mdb"), Permissions::from_mode(0o444)).unwrap();
    let refusal = Child::after(dir.path(), &["drop-privileges"]).attempt("open-unlocked").unwrap_err();
    assert!(refusal.contains("a writer has the database open"), "{refusal}");
}

#[test]
fn a_reader_without_a_lock_file_keeps_out_a_writer_whose_caller_locks() {
    let dir = scratch();
    make_bare(dir.path(), 1);
    let (reader, write) = (unlocked(dir.path()), || Options::new().caller_locks(true).open(dir.path()));
    assert!(is_busy(write()));
    drop(reader);
    write().unwrap();
}
