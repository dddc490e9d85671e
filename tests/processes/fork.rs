//! A forked child neither keeps nor releases what its parent holds, and can use the database itself.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use mdbx_store::{CopyOptions, Durability, Env, ErrorKind, Options, Result, TableDef};

use crate::child::{Child, alone};
use crate::history::{self, ROWS, scratch};
use crate::system::{self, fork};
use crate::unprotected::make;

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>) {
    assert!(matches!(result.as_ref().map_err(|error| error.kind()), Err(ErrorKind::Forked)), "{result:?}");
}

#[test]
fn a_child_that_drops_everything_leaves_the_parent_its_reader_and_writer() {
    alone(|| {
        let dir = scratch();
        let env = Options::new().durability(Durability::Deferred).open(dir.path()).unwrap();
        history::advance(&env, 20).unwrap();
        let (reader, mut writer) = (env.read().unwrap(), env.write().unwrap());
        history::write(&mut writer).unwrap();
        let ((env, reader, writer), child) = fork((env, reader, writer), drop);
        child.join();

        assert!(Env::open(dir.path()).unwrap().try_write().unwrap().is_none());
        writer.commit().unwrap();
        Child::after(dir.path(), &["open", "advance 100"]);
        assert_eq!(history::verify(&reader).unwrap(), 20);
        assert_eq!(history::check(&env).unwrap(), 121);
    });
}

#[test]
fn all_that_an_inherited_reader_lent_is_refused() {
    alone(|| {
        let dir = scratch();
        let env = Env::open(dir.path()).unwrap();
        history::advance(&env, 20).unwrap();
        let reader = env.read().unwrap();
        let table = reader.table(ROWS).unwrap();
        let (mut iter, mut cursor) = (table.iter().unwrap(), table.cursor().unwrap());
        assert_eq!(iter.next().unwrap().unwrap(), cursor.next().unwrap().unwrap());
        let (_, child) = fork((), |()| {
            assert_refused(reader.table(ROWS));
            assert_refused(reader.table_names());
            assert_refused(reader.check());
            assert_refused(reader.freelist());
            assert_refused(reader.copy_to_writer(io::sink(), CopyOptions::new()));
            assert_refused(table.get(1));
            assert_refused(table.get_many([1, 2]));
            assert_refused(table.nth(1));
            assert_refused(table.count(1..9));
            assert_refused(table.last());
            assert_refused(cursor.clone().seek(30));
            // A scan gives what is left of the leaf that it had borrowed, and enters no other.
            assert_refused((0..40).try_for_each(|_| cursor.next().map(drop)));
            assert_refused(iter.take(40).try_for_each(|entry| entry.map(drop)));
        });
        child.join();
    });
}

#[test]
fn an_inherited_writer_can_neither_change_nor_commit() {
    alone(|| {
        let dir = scratch();
        let env = Options::new().write_budget(0).open(dir.path()).unwrap();
        let mut writer = env.write().unwrap();
        history::write(&mut writer).unwrap();
        let (_, child) = fork(writer.table_mut(ROWS).unwrap(), |mut table| {
            assert_refused(table.put(1, &[7; 100_000]));
            assert_refused(table.delete(1));
            assert_refused(table.clear());
        });
        child.join();
        let (writer, child) = fork(writer, |mut writer| {
            assert_refused(writer.nested());
            assert_refused(writer.commit());
            assert!(env.try_write().unwrap().is_none());
        });
        child.join();
        assert_eq!(history::check(&env).unwrap(), 0);
        writer.commit().unwrap();
        assert_eq!(history::check(&env).unwrap(), 1);
    });
}

#[test]
fn children_and_grandchildren_use_the_inherited_environment_or_open_their_own() {
    alone(|| {
        let dir = scratch();
        let options = Options::new().durability(Durability::Deferred);
        let env = options.sync_interval(Some(Duration::from_millis(1))).open(dir.path()).unwrap();
        history::advance(&env, 1).unwrap();
        let (env, child) = fork(env, |env| {
            assert_eq!(history::advance(&env, 1).unwrap(), 2);
            let (env, grandchild) = fork(env, |env| assert_eq!(history::advance(&env, 1).unwrap(), 3));
            grandchild.join();
            assert_eq!(history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap(), 4);
            assert_eq!(history::check(&env).unwrap(), 4);
        });
        child.join();
        assert_eq!(history::check(&env).unwrap(), 4);
    });
}

#[test]
fn a_child_carries_on_after_its_parent_has_closed() {
    alone(|| {
        let dir = scratch();
        let env = Env::open(dir.path()).unwrap();
        history::advance(&env, 2).unwrap();
        let (mut closed, mut signal) = io::pipe().unwrap();
        let (env, child) = fork(env, |env| {
            closed.read_exact(&mut [0]).unwrap();
            assert_eq!(history::advance(&env, 1).unwrap(), 4);
        });
        drop(env);
        // Alone, this connection lengthens the lock file that the child still maps.
        history::advance(&Options::new().reader_slots(3000).open(dir.path()).unwrap(), 1).unwrap();
        signal.write_all(&[0]).unwrap();
        child.join();
        assert_eq!(history::check(&Env::open(dir.path()).unwrap()).unwrap(), 4);
    });
}

#[test]
fn a_child_does_not_keep_the_locks_of_its_dead_parent() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    let mut parent = Child::after(dir.path(), &["open", "hold", "begin", "fork-and-linger"]);
    assert!(env.try_write().unwrap().is_none());
    parent.kill_but_keep_socket();
    assert!(env.write_timeout(Duration::from_secs(200)).unwrap().is_some());
    assert_eq!(env.readers().unwrap().len(), 0);
}

#[test]
fn a_child_goes_on_with_the_files_that_were_opened_whatever_has_their_names() {
    alone(|| {
        for (is_deleted, is_parent_open) in [(false, false), (false, true), (true, false), (true, true)] {
            let dir = scratch();
            let [db, next, previous] = ["db", "next", "previous"].map(|name| dir.path().join(name));
            make(&db, 2);
            make(&next, 7);
            let reader = Options::new().read_only(true).open(&db).unwrap();
            let writer = Options::new().wal_policy(history::eager_wal()).open(&db).unwrap();
            if is_deleted { fs::remove_dir_all(&db) } else { fs::rename(&db, &previous) }.unwrap();
            fs::rename(&next, &db).unwrap();
            let (mut go, mut signal) = io::pipe().unwrap();
            let (envs, child) = fork((reader, writer), |(reader, writer)| {
                go.read_exact(&mut [0]).unwrap();
                assert_eq!(history::check(&reader).unwrap(), 2);
                assert_eq!(history::advance(&writer, 3).unwrap(), 5);
                assert!(writer.info().unwrap().log_pages() > 0);
                assert_eq!(history::check(&reader).unwrap(), 5);
            });
            let envs = is_parent_open.then_some(envs);
            signal.write_all(&[0]).unwrap();
            child.join();
            assert!(envs.is_none_or(|(reader, _)| history::check(&reader).unwrap() == 5));
            assert_eq!(history::check(&Env::open(&db).unwrap()).unwrap(), 7);
        }
    });
}

#[test]
fn a_child_that_drops_its_privileges_reads_and_writes() {
    alone(|| {
        let dir = scratch();
        let env = Options::new().wal_policy(history::eager_wal()).open(dir.path()).unwrap();
        history::advance(&env, 2).unwrap();
        let set_mode = |mode| {
            let permissions: fs::Permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
            let set = |name| fs::set_permissions(dir.path().join(name), permissions.clone()).unwrap();
            ["data.mdb", "lock.mdb"].into_iter().for_each(set);
        };
        set_mode(0o600);
        let (_, child) = fork((), |()| {
            // This bars the owner too, where the test cannot become another user.
            set_mode(0);
            system::drop_privileges();
            assert!(Env::open(dir.path()).is_err());
            assert_eq!(history::advance(&env, 3).unwrap(), 5);
            assert_eq!(history::check(&env).unwrap(), 5);
        });
        child.join();
        assert_eq!(history::check(&env).unwrap(), 5);
    });
}

#[test]
fn a_child_does_not_write_to_a_file_that_was_replaced_while_nobody_had_it_open() {
    alone(|| {
        let dir = scratch();
        make(dir.path(), 2);
        let envs = [true, false].map(|read_only| Options::new().read_only(read_only).open(&dir).unwrap());
        let (mut go, mut signal) = io::pipe().unwrap();
        let (envs, child) = fork(envs, |[reader, writer]| {
            go.read_exact(&mut [0]).unwrap();
            assert!(writer.write().unwrap_err().to_string().contains("was replaced"));
            assert_eq!(history::check(&reader).unwrap(), 2);
            assert_eq!(Env::open(&dir).unwrap().read().unwrap().id(), 1);
        });
        drop(envs);
        Options::new().compact(&dir, |_| {}).unwrap();
        signal.write_all(&[0]).unwrap();
        child.join();
    });
}

#[test]
fn a_child_that_is_forked_among_waiting_writers_writes_from_threads_of_its_own() {
    alone(|| {
        for durability in [Durability::Deferred, Durability::Synced] {
            let (dir, stop) = (scratch(), AtomicBool::new(false));
            let env = Options::new().durability(durability).open(dir.path()).unwrap();
            let put = || {
                let put =
                    |txn: &mut mdbx_store::WriteTxn| txn.table_mut(TableDef::<u8, u8>::main())?.put(1, 1);
                env.batch(|txn| put(txn).map(|()| thread::yield_now())).unwrap()
            };
            thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| std::iter::repeat_with(put).find(|()| stop.load(SeqCst)));
                }
                for _ in 0..15 {
                    let work = |()| {
                        thread::scope(|scope| {
                            (0..4).for_each(|_| drop(scope.spawn(|| [(); 3].map(|()| put()))))
                        })
                    };
                    fork((), work).1.join();
                }
                stop.store(true, SeqCst);
            });
            assert!(env.read().unwrap().check().unwrap().is_clean());
        }
    });
}

/// Past 64 MiB, a thread caches the file's new pages ahead of the load.
#[cfg(target_os = "linux")]
#[test]
fn a_child_that_is_forked_during_a_load_can_close_the_data_file() {
    alone(|| {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let options = Options::new().durability(Durability::Deferred).sync_interval(None).commit_log(false);
        let mut env = options.open(dir.path()).unwrap();
        let data = fs::canonicalize(env.data_path()).unwrap();
        for start in (0..100_000).step_by(500) {
            let mut txn = env.write().unwrap();
            let mut table = txn.table_mut(TableDef::<u32, mdbx_store::codec::Bytes>::main()).unwrap();
            (start..start + 500).try_for_each(|key| table.put(key, &[7; 900])).unwrap();
            txn.commit().unwrap();
            let child;
            (env, child) = fork(env, |env| {
                drop(env);
                let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
                assert!(!descriptors.any(|entry| entry.path().read_link().is_ok_and(|file| file == data)));
            });
            child.join();
        }
    });
}
