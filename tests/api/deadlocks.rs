//! A closure of `batch` that would wait for its own transaction gets an error.

use std::sync::mpsc;
use std::thread;

use mdbx_store::dump::LoadOptions;
use mdbx_store::{Durability, Env, Error, ErrorKind, Options, Result};

use crate::fixture::{Db, NUMBERS, assert_fails, numbers, panics};

fn put(env: &Env, key: u64) -> Result<()> {
    env.batch(|txn| txn.table_mut(NUMBERS)?.put(key, key))
}

/// Tries every call that waits for the writer lock.
fn assert_all_refused(env: &Env) -> Result<()> {
    assert_fails!(env.write(), ErrorKind::Deadlock);
    assert_fails!(put(env, 9), ErrorKind::Deadlock);
    assert_fails!(env.compaction().and_then(|mut compaction| compaction.step()), ErrorKind::Deadlock);
    let (dir, text) = (env.data_path().parent().unwrap(), LoadOptions::new().plain_text(true));
    assert_fails!(Options::new().load(dir, &b"a\nb\n"[..], text), ErrorKind::Deadlock);
    let future = env.batch_async(|txn| txn.table_mut(NUMBERS)?.put(9, 9));
    assert_fails!(
        tokio::runtime::Builder::new_current_thread().build()?.block_on(future),
        ErrorKind::Deadlock
    );
    assert!(env.try_write()?.is_none());
    env.sync()
}

#[test]
fn a_closure_cannot_write_to_its_own_database_but_can_to_another() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let (dir, other) = (tempfile::tempdir()?, Db::new());
        let open = || Options::new().durability(durability).open(&dir);
        let (env, second) = (open()?, open()?);
        put(&env, 0)?;
        env.batch(|txn| {
            assert_all_refused(&env)?;
            assert_all_refused(&second)?;
            other.batch(|_| assert_all_refused(&env))?;
            txn.table_mut(NUMBERS)?.put(1, 1)
        })?;
        assert!(panics(|| env.batch(|_| -> Result<()> { panic!("in a batch") })));
        put(&second, 2)?;
        assert_eq!(numbers(&*env.read()?)?, [0, 1, 2]);
    }
    Ok(())
}

#[test]
fn a_closure_of_batch_async_cannot_write_either() -> Result<()> {
    let db = Db::with_numbers(0..1);
    let env = db.env.clone();
    tokio::runtime::Runtime::new()?.block_on(db.batch_async(move |_| assert_all_refused(&env)))
}

#[test]
fn a_thread_may_wait_for_a_transaction_that_it_sent_to_another() -> Result<()> {
    let (db, (sender, receiver)) = (Db::new(), mpsc::channel());
    let worker = thread::spawn(move || {
        for (key, mut txn) in (0..).zip::<mpsc::Receiver<mdbx_store::WriteTxn>>(receiver) {
            txn.table_mut(NUMBERS)?.put(key, key)?;
            txn.commit()?;
        }
        Ok::<_, Error>(())
    });
    (0..50).try_for_each(|_| db.write().map(|txn| sender.send(txn).unwrap()))?;
    drop(sender);
    worker.join().unwrap()?;
    assert_eq!(numbers(&*db.read()?)?.len(), 50);
    Ok(())
}
