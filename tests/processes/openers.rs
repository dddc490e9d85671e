//! Several opens of one database, by one process or many, and by any of its names.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use mdbx_store::{CopyOptions, Durability, Env, ErrorKind, Options, TableDef};

use crate::child::Child;
use crate::history::{self, scratch};

#[track_caller]
fn assert_busy(path: &Path, cause: &str) {
    let error = Env::open(path).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Busy(_)) && error.to_string().contains(cause), "{error}");
}

#[test]
fn closing_a_second_handle_leaves_the_first_its_snapshot_and_its_lock() {
    let dir = scratch();
    let path = dir.path().join("db");
    let first = Env::open(&path).unwrap();
    let names = &mut vec!["db", "db/data.mdb", "db/../db"];
    // On Windows it takes a privilege to make them.
    #[cfg(unix)]
    for (name, target) in [("to-directory", path.clone()), ("to-file", path.join("data.mdb"))] {
        std::os::unix::fs::symlink(target, dir.path().join(name)).unwrap();
        names.push(name);
    }
    for name in names.drain(..) {
        let id = history::advance(&first, 1).unwrap();
        let (reader, writer) = (first.read().unwrap(), first.write().unwrap());
        let second = Env::open(dir.path().join(name)).unwrap();
        assert_eq!(history::check(&second).unwrap(), id);
        assert!(second.try_write().unwrap().is_none(), "{name}");
        drop(second);
        assert!(Env::open(&path).unwrap().try_write().unwrap().is_none(), "{name}");
        drop(writer);

        let head = Child::after(&path, &["open"]).run("advance 40");
        assert_eq!(history::verify(&reader).unwrap(), id);
        assert_eq!(history::check(&first).unwrap(), head);
    }
}

#[test]
fn handles_in_one_process_take_turns_to_write() {
    let dir = scratch();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..25 {
                    let env = Env::open(dir.path()).unwrap();
                    history::advance(&env, 2).unwrap();
                    history::check(&env).unwrap();
                }
            });
        }
    });
    let env = Env::open(dir.path()).unwrap();
    assert_eq!((history::check(&env).unwrap(), env.recovery()), (200, None));
}

#[test]
fn processes_that_create_one_database_at_once_all_get_the_same() {
    let dir = scratch();
    let path = dir.path().join("new/db");
    let mut children = [(); 4].map(|()| Child::after(&path, &["pid"]));
    children.iter_mut().for_each(|child| child.send("open\nadvance 1"));
    let mut ids = children.each_mut().map(|child| child.receive().unwrap().and(child.receive().unwrap()));
    ids.sort();
    assert_eq!(ids, [1, 2, 3, 4].map(Ok));
}

#[test]
fn a_hard_link_cannot_get_around_the_lock_file() {
    let dir = scratch();
    let (env, link) = (Env::open(dir.path()).unwrap(), dir.path().join("link"));
    history::advance(&env, 2).unwrap();
    fs::hard_link(env.data_path(), &link).unwrap();
    assert_busy(&link, "another lock file");
    drop(env);
    assert_eq!(history::check(&Env::open(&link).unwrap()).unwrap(), 2);
}

#[test]
#[cfg_attr(windows, ignore = "a file that is mapped cannot be deleted")]
fn deleting_the_lock_file_lets_no_second_writer_in() {
    let dir = scratch();
    let mut child = Child::after(dir.path(), &["open", "advance 2"]);
    fs::remove_file(dir.path().join("lock.mdb")).unwrap();
    assert_busy(dir.path(), "deleted");
    child.run("advance 1");
    child.kill();
    assert_eq!(history::check(&Env::open(dir.path()).unwrap()).unwrap(), 3);
}

#[test]
#[cfg_attr(windows, ignore = "a file that is mapped cannot be replaced")]
fn a_copy_that_replaces_an_open_file_is_refused_until_that_is_closed() {
    let dir = scratch();
    let (env, copy) = (Env::open(dir.path()).unwrap(), dir.path().join("copy"));
    history::advance(&env, 5).unwrap();
    env.read().unwrap().copy_to(&copy, CopyOptions::new().single_file(true)).unwrap();
    history::advance(&env, 5).unwrap();
    fs::rename(&copy, env.data_path()).unwrap();
    assert_busy(dir.path(), "replaced");
    assert_eq!(history::check(&env).unwrap(), 10);
    drop(env);
    assert_eq!(history::check(&Env::open(dir.path()).unwrap()).unwrap(), 5);
}

#[test]
fn a_stale_lock_file_of_any_content_is_made_anew() {
    let dir = scratch();
    history::advance(&Env::open(dir.path()).unwrap(), 1).unwrap();
    for (round, (byte, len)) in (2..).zip([(0, 0), (0xff, 7), (0xff, 300_000), (0x01, 300_000)]) {
        fs::write(dir.path().join("lock.mdb"), vec![byte; len]).unwrap();
        let env = Env::open(dir.path()).unwrap();
        assert!(env.readers().unwrap().is_empty());
        history::advance(&env, 1).unwrap();
        assert_eq!(Child::after(dir.path(), &["open"]).run("check"), round);
    }
}

#[test]
fn deferred_commits_are_synced_though_a_reader_outlives_the_environment() {
    let dir = scratch();
    let observer = Env::open(dir.path()).unwrap();
    let options =
        Options::new().durability(Durability::Deferred).sync_interval(Some(Duration::from_secs(3600)));
    let env = options.open(dir.path()).unwrap();
    history::advance(&env, 2).unwrap();
    let (_reader, mut writer) = (env.read().unwrap(), env.write().unwrap());
    assert_eq!(observer.info().unwrap().durable_id(), 0);
    drop(env);
    assert_eq!(observer.info().unwrap().durable_id(), 2);
    history::write(&mut writer).unwrap();
    writer.commit().unwrap();
    assert_eq!(observer.info().unwrap().durable_id(), 3);
}

#[test]
fn a_writer_sees_what_another_opener_did_to_the_tables_of_its_last_commit() -> mdbx_store::Result<()> {
    const COUNTS: TableDef<u64, u64> = TableDef::new("counts");
    let dir = scratch();
    let (first, second) = (Env::open(dir.path())?, Env::open(dir.path())?);
    let add = |env: &Env| {
        env.batch(|txn| {
            let mut counts = txn.table_mut(COUNTS)?;
            let len = counts.len();
            counts.put(len, len).map(|()| len + 1)
        })
    };
    let lens = [&first, &first, &second, &first, &second, &second, &first].map(|env| add(env).unwrap());
    assert_eq!(lens, [1, 2, 3, 4, 5, 6, 7]);
    second.batch(|txn| txn.rename_table("counts", "old"))?;
    assert_eq!(add(&first)?, 1);
    assert_eq!(first.read()?.table_info("old")?.stats().entries(), 7);
    assert!(first.read()?.check()?.is_clean());
    Ok(())
}
