//! The file grows and shrinks under readers, and borrowed bytes stay where they are.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Disk, Durability, Env, Options, Result, SystemDisk, TableDef};

use crate::child::{Child, alone};
use crate::history::{self, CYCLE, HEAVY, ROWS, scratch};
use crate::system::{address_space, fork, limit_address_space, limit_data};

const BULK: TableDef<u64, Bytes> = TableDef::new("bulk");
const BULK_MIB: u64 = 24;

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

/// Holds a value and a cursor across `grow`, which gets a writer and the reader. A writer's map grows where it is, and a
/// small one of a reader is replaced.
fn read_across(grow: impl Fn(&Env, &Env)) {
    for read_only in [false, true] {
        let dir = scratch();
        let writer = Env::open(dir.path()).unwrap();
        history::advance(&writer, 20).unwrap();
        let env = Options::new().read_only(read_only).open(dir.path()).unwrap();
        let txn = env.read().unwrap();
        let mut cursor = txn.table(ROWS).unwrap().cursor().unwrap();
        let (_, value) = cursor.seek(10).unwrap().unwrap();
        let copy = value.to_vec();
        grow(&writer, &env);
        assert_has_bulk(&env);
        let later = env.read().unwrap();
        let has_moved = later.table(ROWS).unwrap().get(10).unwrap().unwrap().as_ptr() != value.as_ptr();
        // With 32 bits, only a process's first map has room after it.
        assert!(has_moved == read_only || usize::BITS < 64);
        assert_eq!((value, cursor.next().unwrap().unwrap().0), (&copy[..], 11));
        assert_eq!(history::verify(&txn).unwrap(), 20);
    }
}

#[test]
fn another_thread_outgrows_the_map() {
    alone(|| {
        read_across(|env, _| thread::scope(|scope| scope.spawn(|| add_bulk(env)).join()).unwrap().unwrap())
    });
}

#[test]
fn a_map_that_cannot_grow_is_an_error_and_the_old_one_stays() {
    alone(|| {
        read_across(|writer, env| {
            fork((), |()| add_bulk(writer).unwrap()).1.join();
            limit_address_space(Some(16 << 20));
            let errors = [env.read().map(drop), writer.write().map(drop)];
            limit_address_space(None);
            assert_eq!(errors.map(|result| result.unwrap_err().os_code()), [Some(libc::ENOMEM); 2]);
            assert_eq!(env.readers().unwrap().len(), 1);
            assert!(writer.try_write().unwrap().is_some());
        });
    });
}

/// Damage after a page was verified goes unseen, which shows that it is not verified again.
#[test]
fn growth_forgets_no_page_that_was_verified() {
    for read_only in [false, true] {
        let dir = scratch();
        let writer = Env::open(dir.path()).unwrap();
        writer.batch(|txn| txn.table_mut(ROWS)?.put(1, b"MARKMARK")).unwrap();
        let env = Options::new().read_only(read_only).open(dir.path()).unwrap();
        let value = || env.read().unwrap().table(ROWS).unwrap().get(1).unwrap().unwrap().to_vec();
        assert_eq!(value(), b"MARKMARK");
        let at =
            fs::read(env.data_path()).unwrap().windows(8).position(|bytes| bytes == b"MARKMARK").unwrap();
        writer.batch(|txn| txn.table_mut(BULK)?.put(1, &vec![0; 4 << 20])).unwrap();
        File::options().write(true).open(env.data_path()).unwrap().write_all_at(b"m", at as u64).unwrap();
        assert_eq!(value(), b"mARKMARK");
    }
}

#[test]
#[cfg_attr(target_pointer_width = "32", ignore = "there the tags take all their addresses at once")]
fn small_environments_take_little_address_space() {
    alone(|| {
        let dir = scratch();
        let open = |number: u32| {
            let env = Options::new().open(dir.path().join(number.to_string())).unwrap();
            env.batch(|txn| txn.table_mut(ROWS)?.put(1, b"value")).unwrap();
            env
        };
        // The first starts the thread that syncs the receipts of all. The C library gives that a heap once it runs.
        let _first = open(50);
        std::thread::spawn(|| drop(vec![0u8; 100])).join().unwrap();
        let before = address_space();
        let envs = Vec::from_iter((0..50).map(open));
        let each = (address_space() - before) / envs.len() as u64;
        assert!(each < 1 << 20, "{each} bytes");
    });
}

#[test]
fn a_forked_child_does_not_map_the_file_again() {
    alone(|| {
        let dir = scratch();
        add_bulk(&Env::open(dir.path()).unwrap()).unwrap();
        for options in [Options::new(), Options::new().read_only(true), Options::new().unlocked(true)] {
            let env = options.open(dir.path()).unwrap();
            env.read().unwrap();
            let read = |()| {
                limit_address_space(Some(8 << 20));
                assert_eq!(env.read().unwrap().table(BULK).unwrap().len(), BULK_MIB);
            };
            fork((), read).1.join();
        }
    });
}

#[test]
fn many_environments_share_the_threads_that_sync_them() {
    alone(|| {
        let (dir, interval) = (scratch(), Some(Duration::from_millis(100)));
        let options = Options::new().durability(Durability::Deferred).sync_interval(interval).reader_slots(1);
        let write = |env: &Env| env.batch(|txn| txn.table_mut(ROWS)?.put(1, b"value")).unwrap();
        let await_sync = |env: &Env| {
            while env.info().is_ok_and(|info| info.durable_id() < info.commit_id()) {
                thread::sleep(Duration::from_millis(5));
            }
        };
        let open = |number: u32| options.open(dir.path().join(number.to_string())).unwrap();
        let mut envs = Vec::from_iter((0..200).map(open).inspect(write));
        assert!(fs::read_dir("/proc/self/task").unwrap().count() < 140);
        // The later ones go on after those that started their threads have closed.
        envs.drain(..150);
        envs.iter().for_each(write);
        envs.iter().for_each(await_sync);
        fork((), |()| [write, await_sync].iter().for_each(|step| step(&envs[0]))).1.join();
    });
}

#[test]
fn a_file_grows_to_most_of_the_address_limit_and_what_does_not_fit_is_refused() {
    alone(|| {
        let (dir, value) = (scratch(), vec![7; 1 << 20]);
        let options = Options::new().durability(Durability::Deferred).sync_interval(None);
        limit_address_space(Some(48 << 20));
        let env = options.open(dir.path()).unwrap();
        let put = |key| env.batch(|txn| txn.table_mut(BULK)?.put(key, &value));
        put(0).unwrap();
        let _oldest = env.read().unwrap();
        let (stored, error) = (1..64).find_map(|key| Some((key, put(key).err()?))).unwrap();
        assert!(stored >= 40 && error.os_code() == Some(libc::ENOMEM), "{stored} MiB: {error}");
        assert_eq!(env.read().unwrap().table(BULK).unwrap().len(), stored);
    });
}

#[test]
fn a_replay_fits_the_data_limit_that_its_writer_had() {
    alone(|| {
        let (dir, killed) = (scratch(), scratch());
        let policy = WalPolicy { first_size: 32 << 20, allowance: 1 << 20, ..history::roomy_wal() };
        limit_data(16 << 20);
        let env = Options::new().wal_policy(policy).open(dir.path()).unwrap();
        add_bulk(&env).unwrap();
        (0..5).for_each(|key| env.batch(|txn| txn.table_mut(ROWS)?.put(key, b"value")).unwrap());
        fs::copy(env.data_path(), killed.path().join("data.mdb")).unwrap();
        for is_read_only in [true, false] {
            let env = Options::new().read_only(is_read_only).open(killed.path()).unwrap();
            assert!(env.recovery().unwrap().replayed_commits() > 0);
            assert_eq!(env.read().unwrap().table(ROWS).unwrap().len(), 5);
        }
    });
}

#[test]
fn the_file_shrinks_only_once_readers_in_other_processes_have_let_go() {
    shrink_beside_a_reader(Options::new().commit_log(false));
    // A checkpoint on a thread could come at any commit, and so could the cut that waits for it.
    let policy = WalPolicy { in_background: false, cache_from: 0, ..history::short_wal() };
    shrink_beside_a_reader(Options::new().wal_policy(policy));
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

#[test]
fn a_lack_of_address_space_does_not_fail_the_sync_of_a_receipt() {
    alone(|| {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        limit_address_space(Some(0));
        let synced = SystemDisk.sync_range(&file, 0..1 << 20);
        limit_address_space(None);
        synced.unwrap();
    });
}

#[test]
fn an_idle_environment_keeps_no_thread() {
    alone(|| {
        let (dir, threads) = (scratch(), || fs::read_dir("/proc/self/task").unwrap().count());
        let before = threads();
        let env = Options::new().sync_interval(Some(Duration::from_millis(10))).open(dir.path()).unwrap();
        for durability in [Durability::Synced, Durability::Deferred] {
            let mut txn = env.write().unwrap();
            txn.set_durability(durability);
            txn.table_mut(ROWS).unwrap().put(1, b"value").unwrap();
            txn.commit().unwrap();
        }
        for _ in (0..6000).take_while(|_| threads() > before) {
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(threads(), before);
    });
}
