//! Group commit.

use std::fs::File;
use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::task::{Context, Waker};
use std::thread;

use mdbx_store::{Disk, Env, Error, ErrorKind, Options, Result, SystemDisk, WriteTxn};

use crate::fixture::{Db, NUMBERS, assert_fails, numbers, panics};

#[test]
fn a_lone_caller_commits_at_once_and_durably() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    assert!(env.batch(|txn| txn.table_mut(NUMBERS)?.insert(1, 1))?);
    assert_eq!(numbers(&*env.read()?)?, [1]);
    assert_eq!(env.info()?.durable_id(), 1);
    Ok(())
}

#[test]
fn callers_share_commits_and_each_failure_undoes_only_its_own_work() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (env, runs) = (Env::open(&dir)?, AtomicU64::new(0));
    let call = |key: u64| {
        env.batch(|txn| {
            runs.fetch_add(1, Relaxed);
            txn.table_mut(NUMBERS)?.put(key, key)?;
            // Lets the other threads join the queue, however few cores there are.
            thread::yield_now();
            match key % 5 {
                3 => Err(Error::codec("refused")),
                4 => panic!("in a batch"),
                _ => Ok(key),
            }
        })
    };
    let caller = |first: u64| {
        for key in first..first + 20 {
            match key % 5 {
                3 => drop(assert_fails!(call(key), ErrorKind::Codec(_))),
                4 => assert!(panics(|| call(key))),
                _ => {
                    assert_eq!(call(key).unwrap(), key);
                    assert!(env.read().unwrap().table(NUMBERS).unwrap().contains(key).unwrap());
                }
            }
        }
    };
    thread::scope(|scope| (0..16).for_each(|thread| drop(scope.spawn(move || caller(thread * 20)))));

    assert_eq!(runs.into_inner(), 320);
    let txn = env.read()?;
    assert_eq!(numbers(&txn)?, (0..320).filter(|key| key % 5 < 3).collect::<Vec<_>>());
    assert!(txn.id() < 192, "each of the successful calls had a commit of its own");
    assert!(txn.check()?.is_clean());
    Ok(())
}

#[test]
fn a_caller_that_poisons_its_transaction_spares_the_next() -> Result<()> {
    let db = Db::with_numbers(0..2);
    let result = db.batch(|txn| {
        let mut table = txn.table_mut(NUMBERS)?;
        assert!(panics(|| table.put_with(7, 8, |_| panic!("in fill"))));
        Ok(())
    });
    assert_fails!(result, ErrorKind::TxnPoisoned);
    db.batch(|txn| txn.table_mut(NUMBERS)?.put(2, 2))?;
    assert_eq!(numbers(&*db.read()?)?, [0, 1, 2]);
    Ok(())
}

#[test]
fn a_caller_may_have_its_own_error_type() {
    let result: Result<(), Box<dyn std::error::Error>> = Db::new().batch(|_| Err("overdrawn".into()));
    assert_eq!(result.unwrap_err().to_string(), "overdrawn");
}

#[test]
fn a_read_only_environment_runs_no_work() -> Result<()> {
    let db = Db::new();
    let reader = Options::new().read_only(true).open(&db.dir)?;
    for _ in 0..2 {
        assert_fails!(reader.batch(|_| -> Result<()> { unreachable!() }), ErrorKind::ReadOnly);
    }
    Ok(())
}

/// Refuses every write once it is full.
#[derive(Debug, Default)]
struct Filling {
    is_full: AtomicBool,
}

impl Disk for Filling {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.is_full.load(Relaxed) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        SystemDisk.write(file, offset, parts)
    }
}

fn open_on_full_disk(dir: &tempfile::TempDir) -> Result<Env> {
    let disk = Arc::new(Filling::default());
    let env = Options::new().disk(disk.clone()).open(dir)?;
    env.batch(|txn| txn.table_mut(NUMBERS)?.put(0, 0))?;
    disk.is_full.store(true, Relaxed);
    Ok(env)
}

/// Stores an entry, or fails and sets `was_refused` if it is there.
fn register(txn: &mut WriteTxn, was_refused: &AtomicBool) -> Result<()> {
    if txn.table_mut(NUMBERS)?.insert(7, 7)? {
        return Ok(());
    }
    was_refused.store(true, Relaxed);
    Err(Error::codec("already stored"))
}

#[test]
fn no_caller_is_refused_for_an_entry_that_was_never_committed() -> Result<()> {
    let (dir, was_refused, both) = (tempfile::tempdir()?, AtomicBool::new(false), Barrier::new(2));
    let env = open_on_full_disk(&dir)?;
    // It is repeated until the second caller has come in time to share the first one's commit.
    while !was_refused.load(Relaxed) {
        thread::scope(|scope| {
            let second = scope.spawn(|| {
                both.wait();
                env.batch(|txn| register(txn, &was_refused))
            });
            let first = env.batch(|txn| {
                both.wait();
                thread::sleep(std::time::Duration::from_millis(5));
                register(txn, &was_refused)
            });
            assert_fails!(first, ErrorKind::Io(_));
            assert_fails!(second.join().unwrap(), ErrorKind::Io(_));
        });
    }
    Ok(())
}

#[test]
fn no_future_is_refused_for_an_entry_that_was_never_committed() -> Result<()> {
    static WAS_REFUSED: AtomicBool = AtomicBool::new(false);
    let (dir, runtime) = (tempfile::tempdir()?, tokio::runtime::Runtime::new()?);
    let env = open_on_full_disk(&dir)?;
    let call = || env.batch_async(|txn| register(txn, &WAS_REFUSED));
    let (mut futures, txn) = ([pin!(call()), pin!(call())], env.write()?);
    for future in &mut futures {
        assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    txn.abort();
    for future in futures {
        assert_fails!(runtime.block_on(future), ErrorKind::Io(_));
    }
    assert!(WAS_REFUSED.load(Relaxed));
    Ok(())
}
