//! Readers and writers whose callers do the locking.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::{Durability, Env, ErrorKind, Options, TableDef};

use crate::child::Child;
use crate::history::{self, scratch};
use crate::system;

fn unprotected(path: &Path) -> Env {
    // SAFETY: where these tests write beside a snapshot, it is pinned or the writer spares it, as each one shows.
    unsafe { Options::new().unprotected() }.open(path).unwrap()
}

/// A closed database at this commit.
pub fn make(path: &Path, commits: u64) {
    history::advance(&Env::open(path).unwrap(), commits).unwrap();
}

pub fn make_bare(path: &Path, commits: u64) {
    make(path, commits);
    fs::remove_file(path.join("lock.mdb")).unwrap();
}

#[test]
fn a_file_that_is_renamed_over_an_open_one_is_read_and_written_beside_it() {
    let dir = scratch();
    let [db, next] = ["db", "next"].map(|name| dir.path().join(name));
    make(&db, 2);
    make(&next, 5);
    let old = unprotected(&db);
    fs::rename(next.join("data.mdb"), db.join("data.mdb")).unwrap();
    let new = unprotected(&db);
    assert_eq!([&old, &new].map(|env| history::check(env).unwrap()), [2, 5]);
    history::advance(&Env::open(&db).unwrap(), 1).unwrap();
    assert_eq!([&old, &new].map(|env| history::check(env).unwrap()), [2, 6]);
}

#[test]
fn a_snapshot_is_pinned_where_there_is_a_lock_file_or_once_a_commit_shows_one() {
    for make in [make, make_bare] {
        let dir = scratch();
        make(dir.path(), 3);
        let has_lock_file = dir.path().join("lock.mdb").exists();
        let (env, writer) = (unprotected(dir.path()), Env::open(dir.path()).unwrap());
        let id = if has_lock_file { 3 } else { history::advance(&writer, 1).unwrap() };
        let txn = env.read().unwrap();
        assert_eq!(writer.readers().unwrap().len(), 1);
        let head = history::advance(&writer, 20).unwrap();
        assert_eq!((history::verify(&txn).unwrap(), history::check(&env).unwrap()), (id, head));
    }
}

#[test]
fn a_reader_that_cannot_join_follows_every_kind_of_commit_and_keeps_no_writer_out() {
    let dir = scratch();
    make(dir.path(), 1);
    let mut reader = Child::after(dir.path(), &["drop-privileges"]);
    let set_mode =
        |mode| fs::set_permissions(dir.path().join("lock.mdb"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o444);
    reader.run("open-unprotected");
    for order in ["open", "open-deferred", "open-logging"] {
        set_mode(0o644);
        let mut writer = Child::after(dir.path(), &[order]);
        set_mode(0o444);
        for _ in 0..4 {
            assert_eq!(writer.run("advance 1"), reader.run("check"));
        }
        writer.kill();
    }
    assert_eq!(reader.run("check"), 13);
}

#[test]
fn commits_that_are_only_in_the_log_are_replayed() {
    let (dir, copy) = (scratch(), scratch());
    let log = mdbx_store::raw::WalPolicy { in_background: false, ..history::eager_wal() };
    let writer = Options::new().wal_policy(log).open(dir.path()).unwrap();
    history::advance(&writer, 3).unwrap();
    let data = copy.path().join("data.mdb");
    let lose_power = || {
        let mut file = fs::read(writer.data_path()).unwrap();
        file[8192..16384].fill(0);
        std::io::Write::write_all(&mut File::options().write(true).open(&data).unwrap(), &file).unwrap();
    };
    File::create(&data).unwrap();
    lose_power();
    let env = unprotected(copy.path());
    assert_eq!(history::check(&env).unwrap(), 3);
    mdbx_store::raw::checkpoint(&writer).unwrap();
    history::advance(&writer, 1).unwrap();
    assert_eq!(writer.info().unwrap().checkpoint_id(), 3);
    lose_power();
    assert_eq!(history::check(&env).unwrap(), 4);
}

/// The reader is out of the writer's sight, since its name for the file has no lock file.
#[test]
fn a_writer_whose_caller_locks_spares_the_last_two_commits_and_does_not_cut_as_it_closes() {
    const BLOBS: TableDef<u64, Bytes> = TableDef::new("blobs");
    for durability in [Durability::Synced, Durability::Deferred] {
        let dir = scratch();
        let open = || Options::new().caller_locks(true).durability(durability).open(dir.path()).unwrap();
        let (mut writer, link) = (open(), dir.path().join("link"));
        fs::hard_link(writer.data_path(), &link).unwrap();
        let (reader, len) = (unprotected(&link), || fs::metadata(&link).unwrap().len());
        let (mut held, mut longest) = (Vec::new(), 0);
        for round in 0..14u8 {
            let mut txn = writer.write().unwrap();
            txn.table_mut(BLOBS)
                .unwrap()
                .put(0, &vec![round; if round == 2 { 2 << 20 } else { 80 << 10 }])
                .unwrap();
            txn.commit().unwrap();
            if round % 4 == 3 {
                let before = len();
                drop(writer);
                writer = open();
                assert_eq!(len(), before);
            }
            held.push((round, reader.read().unwrap()));
            for (round, txn) in held.iter().rev().take(3) {
                assert_eq!(txn.table(BLOBS).unwrap().get(0).unwrap().unwrap().last(), Some(round));
            }
            longest = len().max(longest);
        }
        assert!(len() < longest, "commits still cut the file");
    }
}

fn caller_locks(path: &Path) -> Env {
    Options::new().caller_locks(true).wal_policy(history::eager_wal()).open(path).unwrap()
}

#[test]
fn a_reader_follows_a_writer_who_comes_after_the_lock_file_was_deleted() {
    let dir = scratch();
    make(dir.path(), 1);
    let env = unprotected(dir.path());
    for id in 2..5 {
        fs::remove_file(dir.path().join("lock.mdb")).unwrap();
        let writer = Env::open(dir.path()).unwrap();
        history::advance(&writer, 1).unwrap();
        let txn = env.read().unwrap();
        assert_eq!((history::verify(&txn).unwrap(), writer.readers().unwrap().len()), (id, 1));
    }
}

#[test]
fn a_lock_file_that_only_a_reader_holds_neither_hides_commits_nor_lets_in_a_second_writer() {
    for is_clean in [true, false] {
        let dir = scratch();
        let mut maker = Child::after(dir.path(), &["open-deferred", "advance 1"]);
        if is_clean {
            maker.run("close");
        }
        maker.kill();
        let (env, link) = (unprotected(dir.path()), dir.path().join("link"));
        fs::hard_link(env.data_path(), &link).unwrap();
        let writer = Env::open(&link).unwrap();
        history::advance(&writer, 1).unwrap();
        assert_eq!(history::check(&env).unwrap(), 2);
        assert!(matches!(Env::open(dir.path()).unwrap_err().kind(), ErrorKind::Busy(_)));
        drop(writer);
        assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap(), 3);
        assert_eq!(history::check(&env).unwrap(), 3);
    }
}

#[test]
fn a_file_that_is_overwritten_between_snapshots_is_read_anew() {
    for (make, is_restored) in [(make as fn(&Path, u64), false), (make, true), (make_bare, false)] {
        let (dir, other) = (scratch(), scratch());
        let [data, source] = [&dir, &other].map(|dir| dir.path().join("data.mdb"));
        make(other.path(), 2);
        if is_restored {
            fs::copy(&source, &data).unwrap();
        }
        make(dir.path(), 2);
        let env = unprotected(dir.path());
        let stamp = |env: &Env| env.read().unwrap().table(history::STAMPS).unwrap().last().unwrap();
        stamp(&env);
        fs::copy(&source, &data).unwrap();
        assert_eq!(stamp(&env), stamp(&unprotected(other.path())));
        assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap(), 3);
        assert_eq!(history::check(&env).unwrap(), 3);
    }
}

#[test]
fn a_writer_whose_caller_locks_undoes_no_commit_that_went_through_another_lock_file() {
    for writes_again in [false, true] {
        let dir = scratch();
        let first = caller_locks(dir.path());
        history::advance(&first, 3).unwrap();
        fs::remove_file(dir.path().join("lock.mdb")).unwrap();
        assert_eq!(history::advance(&caller_locks(dir.path()), 2).unwrap(), 5);
        assert!(!writes_again || history::advance(&first, 1).unwrap() == 6);
        drop(first);
        assert_eq!(history::check(&Env::open(dir.path()).unwrap()).unwrap(), 5 + u64::from(writes_again));
    }
}

#[test]
fn a_writer_whose_caller_locks_leaves_the_name_to_a_file_that_is_renamed_over_its_own() {
    let dir = scratch();
    let [db, next] = ["db", "next"].map(|name| dir.path().join(name));
    make(&next, 5);
    let old = caller_locks(&db);
    fs::rename(next.join("data.mdb"), db.join("data.mdb")).unwrap();
    assert_eq!([&caller_locks(&db), &old].map(|env| history::advance(env, 1).unwrap()), [6, 1]);
}

/// The reader has no lock file, and the next connection may come at any time.
#[test]
fn opening_after_a_kill_changes_no_page_of_a_reader_where_callers_lock() {
    for step in 1..12 {
        let dir = scratch();
        let mut writer = Child::after(dir.path(), &["open-caller-locks", "advance 6"]);
        let link = dir.path().join("link");
        fs::hard_link(dir.path().join("data.mdb"), &link).unwrap();
        let txn = unprotected(&link).read().unwrap();
        writer.run(&format!("die-at {step}"));
        writer.send("advance 1");
        writer.receive();
        writer.kill();
        drop(caller_locks(dir.path()));
        assert!(txn.check().unwrap().is_clean(), "step {step}");
    }
}

#[test]
fn a_full_reader_table_refuses_no_snapshot() {
    let dir = scratch();
    let writer = Options::new().reader_slots(2).open(dir.path()).unwrap();
    let env = unprotected(dir.path());
    for _ in 0..2 {
        let id = history::advance(&writer, 1).unwrap();
        let mut snapshots = Vec::from_iter((0..6).map(|_| env.read().unwrap()));
        assert!(snapshots.iter().all(|txn| history::verify(txn).unwrap() == id));
        snapshots.truncate(2);
        assert_eq!(writer.readers().unwrap().len(), 2);
    }
    assert_eq!(writer.readers().unwrap().len(), 0);
}

#[test]
fn a_writer_that_closes_leaves_the_write_cache_to_a_snapshot_without_a_slot() {
    let dir = scratch();
    let writer = Options::new().wal_policy(history::roomy_wal()).reader_slots(2).open(dir.path()).unwrap();
    let env = unprotected(dir.path());
    history::advance(&writer, 20).unwrap();
    let [first, second, slotless] = [(); 3].map(|()| env.read().unwrap());
    drop((first, second));
    let lock_file_len = || fs::metadata(dir.path().join("lock.mdb")).unwrap().len();
    let before = lock_file_len();
    writer.close().unwrap();
    assert_eq!((lock_file_len(), history::verify(&slotless).unwrap()), (before, 20));
}

/// The bytes are all of them, the one that LMDB locks, and the one that a stopped connection would hold.
#[test]
fn a_lock_file_that_someone_has_locked_is_passed_over() {
    let dir = scratch();
    make(dir.path(), 1);
    for (start, len) in [(0, 0), (0, 1), (1, 1)] {
        let _locked = system::lock_bytes(&dir.path().join("lock.mdb"), start, len);
        assert_eq!(history::check(&unprotected(dir.path())).unwrap(), 1);
    }
}
