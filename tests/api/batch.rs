//! Group commit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use mdbx_store::{Env, Error, ErrorKind, Options, Result};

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
