//! The writer lock belongs to a transaction, and dies with its process.

use std::thread;
use std::time::Duration;

use mdbx_store::Env;

use crate::child::Child;
use crate::history::{self, scratch};

#[test]
fn a_transaction_may_end_on_another_thread() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    let mut txn = thread::scope(|scope| scope.spawn(|| env.write().unwrap()).join().unwrap());
    assert!(env.try_write().unwrap().is_none());
    assert!(env.write_timeout(Duration::from_millis(5)).unwrap().is_none());
    history::write(&mut txn).unwrap();
    thread::spawn(|| txn.commit().unwrap()).join().unwrap();
    assert_eq!(env.try_write().unwrap().unwrap().id(), 2);
}

#[test]
fn a_writer_in_another_process_stops_writers_and_no_reader() {
    let dir = scratch();
    let mut child = Child::after(dir.path(), &["open", "advance 2", "begin"]);
    let env = Env::open(dir.path()).unwrap();
    assert!(env.try_write().unwrap().is_none());
    assert!(env.write_timeout(Duration::from_millis(5)).unwrap().is_none());
    assert_eq!(history::check(&env).unwrap(), 2);
    child.run("commit");
    assert_eq!(env.try_write().unwrap().unwrap().id(), 4);
}

#[test]
fn killing_the_holder_wakes_all_who_wait() {
    let dir = scratch();
    let holder = Child::after(dir.path(), &["open", "advance 2", "begin"]);
    let (env, mut waiter) = (Env::open(dir.path()).unwrap(), Child::after(dir.path(), &["open"]));
    waiter.send("advance 1");
    thread::scope(|scope| {
        scope.spawn(|| history::advance(&env, 1).unwrap());
        scope.spawn(|| env.write_timeout(Duration::from_secs(3600)).unwrap().unwrap().abort());
        holder.kill();
    });
    waiter.receive().unwrap().unwrap();
    assert_eq!(history::check(&env).unwrap(), 4);
}
