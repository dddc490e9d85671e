//! The file grows and shrinks under readers, and borrowed bytes stay where they are.

use std::path::Path;
use std::{fs, thread};

use mdbx_store::codec::Bytes;
use mdbx_store::raw::LogPolicy;
use mdbx_store::{Env, Options, Result, TableDef};

use crate::child::{Child, alone};
use crate::history::{self, CYCLE, HEAVY, ROWS, scratch};
use crate::system::{fork, limit_address_space};

const BULK: TableDef<u64, Bytes> = TableDef::new("bulk");
const BULK_MIB: u64 = 48;

/// Opens the database with so little address space that its map ends before the bulk does.
fn open_with_small_map(path: &Path) -> Env {
    limit_address_space(Some(16 << 20));
    let env = Env::open(path).unwrap();
    history::advance(&env, 20).unwrap();
    limit_address_space(None);
    env
}

fn add_bulk(env: &Env) -> Result<()> {
    let mut txn = env.write()?;
    (0..BULK_MIB).try_for_each(|key| txn.table_mut(BULK)?.put(key, &vec![key as u8; 1 << 20]))?;
    txn.commit()
}

fn assert_has_bulk(env: &Env) {
    let txn = env.read().unwrap();
    assert!(txn.table(BULK).unwrap().last().unwrap().unwrap().1 == vec![BULK_MIB as u8 - 1; 1 << 20]);
    assert!(txn.check().unwrap().is_clean());
}

fn maps_of(env: &Env) -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().matches(env.data_path().to_str().unwrap()).count()
}

/// Holds a value and a cursor across `grow`.
fn read_across(grow: impl FnOnce(&Env)) {
    let dir = scratch();
    let env = open_with_small_map(dir.path());
    let txn = env.read().unwrap();
    let mut cursor = txn.table(ROWS).unwrap().cursor().unwrap();
    let (_, value) = cursor.seek(10).unwrap().unwrap();
    let copy = value.to_vec();
    grow(&env);
    assert_has_bulk(&env);
    assert_eq!(maps_of(&env), 2, "the first map was not outgrown");
    assert_eq!((value, cursor.next().unwrap().unwrap().0), (&copy[..], 11));
    assert_eq!(history::verify(&txn).unwrap(), 20);
}

#[test]
fn another_thread_outgrows_the_map() {
    alone(|| {
        read_across(|env| thread::scope(|scope| scope.spawn(|| add_bulk(env)).join()).unwrap().unwrap())
    });
}

#[test]
fn another_process_outgrows_the_map() {
    alone(|| read_across(|env| fork((), |()| add_bulk(env).unwrap()).1.join()));
}

#[test]
fn a_map_that_cannot_grow_is_an_error_and_the_old_one_stays() {
    alone(|| {
        read_across(|env| {
            fork((), |()| add_bulk(env).unwrap()).1.join();
            limit_address_space(Some(16 << 20));
            let errors = [env.read().map(drop), env.write().map(drop)];
            limit_address_space(None);
            assert_eq!(errors.map(|result| result.unwrap_err().os_code()), [Some(libc::ENOMEM); 2]);
            assert_eq!(env.readers().unwrap().len(), 1);
            assert!(env.try_write().unwrap().is_some());
        });
    });
}

#[test]
fn the_file_shrinks_only_once_readers_in_other_processes_have_let_go() {
    shrink_beside_a_reader(Options::new().commit_log(false));
    // A checkpoint on a thread could come at any commit, and so could the cut that waits for it.
    shrink_beside_a_reader(
        Options::new().log_policy(LogPolicy { in_background: false, ..LogPolicy::default() }),
    );
}

fn shrink_beside_a_reader(options: Options) {
    let dir = scratch();
    let env = options.open(dir.path()).unwrap();
    let size = || env.info().unwrap().file_size();
    let mut reader = Child::after(dir.path(), &["open-read-only"]);
    history::advance(&env, HEAVY.start).unwrap();
    for _ in 0..3 {
        let (held, heavy) = (reader.run("hold"), size());
        history::advance(&env, 30).unwrap();
        assert!(size() >= heavy);
        assert_eq!(reader.run("verify"), held);
        reader.run("release");
        for _ in 30..CYCLE - 1 {
            // A new snapshot at every commit, through the one that cuts the file.
            let held = reader.run("hold");
            history::advance(&env, 1).unwrap();
            assert_eq!(reader.run("verify"), held);
        }
        assert!(size() < heavy / 2, "{:?}", env.info());
        assert_eq!(history::advance(&env, 1).unwrap(), reader.run("check"));
    }
}
