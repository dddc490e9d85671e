//! The writer lock belongs to a transaction, and dies with its process.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{io, thread};

use mdbx_store::{Disk, Durability, Env, Options, TableDef};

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

/// Returns once so many waiters have drawn a ticket and the queue is not empty. The words are those of `src/lock/table`.
fn await_line(dir: &Path, tickets: u64) {
    let word =
        |index: usize| u64::from_ne_bytes(fs::read(dir.join("lock.mdb")).unwrap().as_chunks().0[index]);
    while word(19) < tickets || word(17) == 0 {
        thread::sleep(Duration::from_millis(1));
    }
}

/// The median of the commits that pass a waiter. A few rounds may be spoilt by a waiter that does not get to run.
fn commits_that_pass(busy: &Env, waiting: &Env, timeout: Duration) -> u64 {
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                let mut txn = busy.write().unwrap();
                txn.table_mut(TableDef::<u8, u8>::main()).unwrap().put(1, 1).unwrap();
                thread::sleep(Duration::from_millis(1));
                txn.commit().unwrap();
            }
        });
        let mut passed = [(); 21].map(|()| {
            let seen = waiting.read().unwrap().id();
            let before = waiting.wait_for_commit(seen, Duration::MAX).unwrap().unwrap().id();
            waiting.write_timeout(timeout).unwrap().map_or(u64::MAX, |txn| txn.id() - before - 1)
        });
        stop.store(true, SeqCst);
        passed.sort();
        passed[10]
    })
}

#[test]
fn a_writer_that_commits_back_to_back_lets_a_waiter_in() {
    let dir = scratch();
    let [busy, other] = [(); 2].map(|()| Options::new().durability(Durability::Deferred).open(&dir).unwrap());
    for (waiting, timeout) in [&other, &busy].into_iter().flat_map(|env| [(env, 200), (env, u64::MAX)]) {
        let passed = commits_that_pass(&busy, waiting, Duration::from_secs(timeout));
        assert!(passed <= 3, "{passed} commits went first");
    }
}

#[cfg(unix)]
#[test]
fn waiters_that_are_stopped_or_dead_hold_nobody_up() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    let txn = env.write().unwrap();
    let [mut stopped, dead] = [1, 2].map(|ticket| {
        let mut child = Child::after(dir.path(), &["open"]);
        child.send("advance 1");
        await_line(dir.path(), ticket);
        child
    });
    crate::system::stop(stopped.pid());
    dead.kill();
    drop(txn);
    assert!(env.try_write().unwrap().is_some());
    assert_eq!(history::advance(&env, 2).unwrap(), 2);
    crate::system::resume(stopped.pid());
    assert_eq!(stopped.receive(), Some(Ok(3)));
}

/// Once it is armed, the next sync meets the test at the barrier twice.
#[derive(Debug)]
struct Stalling(AtomicBool, Barrier);

impl Disk for Stalling {
    fn sync(&self, _: &File) -> io::Result<()> {
        if self.0.swap(false, SeqCst) {
            self.1.wait();
            self.1.wait();
        }
        Ok(())
    }
}

#[test]
fn an_opener_that_wrote_nothing_closes_while_another_stands_still_in_a_sync() {
    let (dir, disk) = (scratch(), Arc::new(Stalling(AtomicBool::new(false), Barrier::new(2))));
    let env = Options::new().disk(disk.clone()).open(&dir).unwrap();
    history::advance(&env, 1).unwrap();
    let idle = Env::open(&dir).unwrap();
    idle.write().unwrap().commit().unwrap();
    disk.0.store(true, SeqCst);
    thread::scope(|scope| {
        scope.spawn(|| history::advance(&env, 1).unwrap());
        disk.1.wait();
        let closed = idle.close();
        disk.1.wait();
        closed.unwrap();
    });
    drop(env);
    let env = Env::open(&dir).unwrap();
    assert_eq!((history::check(&env).unwrap(), env.recovery()), (2, None));
}
