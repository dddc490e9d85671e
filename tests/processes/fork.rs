//! A forked child neither keeps nor releases what its parent holds, and can use the database itself.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::time::Duration;

use mdbx_store::{CopyOptions, Durability, Env, ErrorKind, Options, Result};

use crate::child::{Child, alone};
use crate::history::{self, ROWS, scratch};
use crate::system::fork;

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
        // Alone, this opener may shorten the lock file that the child still maps.
        history::advance(&Options::new().reader_slots(1).open(dir.path()).unwrap(), 1).unwrap();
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
