//! Commits that wait at the same time share a sync, and nobody acts on a commit before it is durable.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::Duration;
use std::{io, thread};

use mdbx_store::{Disk, Durability, Env, Options, Result, SystemDisk, raw};

use crate::child::Child;
use crate::history::{self, META_PAGES_END, scratch};

/// The commits that make the WAL and anchor it.
const FIRST: u64 = 4;
/// Long enough for a thread that should be waiting to go on if it is not. A test that is slower only shows less.
const A_MOMENT: Duration = Duration::from_millis(30);

/// Holds up syncs of the WAL, or those of meta pages, while it is shut.
#[derive(Debug, Default)]
struct Gate {
    is_shut: Mutex<bool>,
    opened: Condvar,
    is_reached: AtomicBool,
    fails: AtomicBool,
    holds_meta_pages: AtomicBool,
}

/// Opens the gate when it is dropped, so that a test that fails does not hang.
struct Shut<'g>(&'g Gate);

impl Drop for Shut<'_> {
    fn drop(&mut self) {
        *self.0.is_shut.lock().unwrap() = false;
        self.0.opened.notify_all();
    }
}

impl Gate {
    /// Makes a commit on a new thread, and returns once that is in its sync.
    fn hold_a_commit<'s>(
        &'s self,
        scope: &'s thread::Scope<'s, '_>,
        env: &'s Env,
    ) -> (Shut<'s>, thread::ScopedJoinHandle<'s, Result<u64>>) {
        *self.is_shut.lock().unwrap() = true;
        self.is_reached.store(false, SeqCst);
        let held = (Shut(self), scope.spawn(|| history::advance(env, 1)));
        wait_until(|| self.is_reached.load(SeqCst));
        held
    }

    fn is_open(&self) -> bool {
        !*self.is_shut.lock().unwrap()
    }
}

impl Disk for Gate {
    fn allocate(&self, file: &File, range: Range<u64>) -> io::Result<bool> {
        SystemDisk.allocate(file, range)
    }

    fn sync_range(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        if (range.start < META_PAGES_END) == self.holds_meta_pages.load(SeqCst) {
            self.is_reached.store(true, SeqCst);
            drop(self.opened.wait_while(self.is_shut.lock().unwrap(), |is_shut| *is_shut));
            if self.fails.swap(false, SeqCst) {
                return Err(io::Error::other("the disk has failed"));
            }
        }
        SystemDisk.sync_range(file, range)
    }
}

#[track_caller]
fn wait_until(is_true: impl Fn() -> bool) {
    let is_true_soon = |_| is_true() || (thread::sleep(Duration::from_millis(1)), false).1;
    assert!((0..60_000).any(is_true_soon), "it never happened");
}

fn open(options: Options, path: &Path) -> (Env, Arc<Gate>) {
    let gate = Arc::new(Gate::default());
    let env =
        options.wal_policy(history::roomy_wal()).sync_interval(None).disk(gate.clone()).open(path).unwrap();
    history::advance(&env, FIRST).unwrap();
    (env, gate)
}

fn await_commits(env: &Env, commits: u64) {
    wait_until(|| env.counters().unwrap().commits() == commits);
}

#[test]
fn threads_and_processes_that_wait_at_the_same_time_share_one_sync() -> Result<()> {
    for (threads, processes) in [(8, 0), (0, 4), (3, 3)] {
        let dir = scratch();
        let (env, gate) = open(Options::new(), dir.path());
        let mut children = Vec::from_iter((0..processes).map(|_| Child::after(dir.path(), &["open"])));
        let (before, last) = (env.counters()?.syncs(), FIRST + 1 + threads + processes);
        thread::scope(|scope| {
            let _shut = gate.hold_a_commit(scope, &env);
            (0..threads).for_each(|_| _ = scope.spawn(|| history::advance(&env, 1).unwrap()));
            children.iter_mut().for_each(|child| child.send("advance 1"));
            await_commits(&env, last);
        });
        children.iter_mut().for_each(|child| assert!(child.receive().unwrap().is_ok()));
        assert_eq!((env.counters()?.syncs() - before, env.info()?.durable_id()), (2, last));
        assert_eq!(history::check(&env)?, last);
    }
    Ok(())
}

#[test]
fn no_reader_sees_a_synced_commit_before_its_sync_has_returned() {
    let dir = scratch();
    let (env, gate) = open(Options::new(), dir.path());
    let mut reader = Child::after(dir.path(), &["open-read-only"]);
    thread::scope(|scope| {
        let _shut = gate.hold_a_commit(scope, &env);
        // These reuse the pages of pending commits, and none of the head's. The deferred one must not publish them.
        (0..6).for_each(|_| _ = scope.spawn(|| history::advance(&env, 1).unwrap()));
        await_commits(&env, FIRST + 7);
        scope.spawn(|| {
            let mut txn = env.write().unwrap();
            txn.set_durability(Durability::Deferred);
            history::write(&mut txn).and_then(|_| txn.commit()).unwrap();
        });
        assert!(env.wait_for_commit(FIRST, A_MOMENT).unwrap().is_none());
        let late = Options::new().read_only(true).open(dir.path()).unwrap();
        let seen = [history::check(&env).unwrap(), history::check(&late).unwrap(), reader.run("check")];
        assert_eq!((seen, env.info().unwrap().durable_id()), ([FIRST; 3], FIRST));
    });
    assert_eq!(reader.run("check"), FIRST + 8);
}

#[test]
fn a_transaction_that_saw_a_pending_commit_ends_only_once_that_is_durable() {
    for aborts in [true, false] {
        let dir = scratch();
        let (env, gate) = open(Options::new(), dir.path());
        let (tell, told) = mpsc::channel();
        thread::scope(|scope| {
            let _shut = gate.hold_a_commit(scope, &env);
            scope.spawn(|| {
                let txn = env.write().unwrap();
                tell.send(history::verify_steps(&txn).unwrap()).unwrap();
                if aborts {
                    txn.abort()
                } else {
                    txn.commit().unwrap()
                }
                assert!(gate.is_open() && env.info().unwrap().durable_id() > FIRST);
            });
            assert_eq!(told.recv(), Ok(FIRST + 1));
            // It waits without the writer lock.
            scope.spawn(|| history::advance(&env, 1).unwrap());
            await_commits(&env, FIRST + 2);
            thread::sleep(A_MOMENT);
        });
    }
}

#[test]
fn a_failed_sync_fails_all_who_wait() -> Result<()> {
    let dir = scratch();
    let (env, gate) = open(Options::new(), dir.path());
    let (mut child, (tell, told)) = (Child::after(dir.path(), &["open"]), mpsc::channel());
    thread::scope(|scope| {
        let (shut, leader) = gate.hold_a_commit(scope, &env);
        let mut waiters = Vec::from_iter((0..3).map(|_| scope.spawn(|| history::advance(&env, 1))));
        child.send("advance 1");
        await_commits(&env, FIRST + 5);
        waiters.push(scope.spawn(|| {
            let txn = env.write().unwrap();
            tell.send(()).unwrap();
            txn.commit().map(|()| 0)
        }));
        told.recv().unwrap();
        gate.fails.store(true, SeqCst);
        drop(shut);
        assert!(waiters.into_iter().chain([leader]).all(|waiter| waiter.join().unwrap().is_err()));
    });
    assert!(child.receive().unwrap().is_err() && env.write().is_err());
    assert_eq!(history::check(&env)?, FIRST);
    drop((env, child));
    assert!((FIRST..=FIRST + 5).contains(&history::check(&Env::open(dir.path())?)?));
    Ok(())
}

/// The failure may have been that of its record, and a new description is not told of it.
#[test]
fn a_first_commit_does_not_overtake_a_checkpoint_that_fails() -> Result<()> {
    let dir = scratch();
    let (env, gate) = open(Options::new(), dir.path());
    let (tell, told) = mpsc::channel();
    let options = Options::new().on_long_wait(A_MOMENT, move |holder| _ = tell.send(holder.pid()));
    let newcomer = options.wal_policy(history::roomy_wal()).open(dir.path())?;
    gate.holds_meta_pages.store(true, SeqCst);
    gate.is_reached.store(false, SeqCst);
    *gate.is_shut.lock().unwrap() = true;
    thread::scope(|scope| {
        let (shut, checkpoint) = (Shut(&gate), scope.spawn(|| raw::checkpoint(&env)));
        wait_until(|| gate.is_reached.load(SeqCst));
        let commit = scope.spawn(|| history::advance(&newcomer, 1));
        assert_eq!(told.recv_timeout(Duration::from_secs(60)), Ok(std::process::id()));
        gate.fails.store(true, SeqCst);
        drop(shut);
        assert!(checkpoint.join().unwrap().is_err() && commit.join().unwrap().is_err());
    });
    Ok(())
}

#[test]
fn a_snapshot_beside_the_threads_own_write_transaction_shows_its_base() {
    let dir = scratch();
    let (env, gate) = open(Options::new(), dir.path());
    let (tell, told) = mpsc::channel();
    thread::scope(|scope| {
        let _shut = gate.hold_a_commit(scope, &env);
        scope.spawn(|| {
            // This leaves a snapshot of the old head for reuse.
            drop(env.read().unwrap());
            let txn = env.write().unwrap();
            tell.send(()).unwrap();
            assert_eq!((history::check(&env).unwrap(), txn.id()), (FIRST + 1, FIRST + 2));
            assert!(gate.is_open());
        });
        told.recv().unwrap();
        thread::sleep(A_MOMENT);
        // No other thread waits.
        assert_eq!(history::check(&env).unwrap(), FIRST);
    });
}

#[test]
#[cfg(unix)]
fn a_stopped_leader_is_named_and_a_killed_one_is_replaced() -> Result<()> {
    let (dir, (tell, told)) = (scratch(), mpsc::channel());
    let options = Options::new().on_long_wait(A_MOMENT, move |holder| _ = tell.send(holder.pid()));
    let (env, _) = open(options, dir.path());
    thread::scope(|scope| {
        let mut leader = Child::after(dir.path(), &["open", "stop-in-sync"]);
        leader.send("advance 1");
        crate::system::await_stop(leader.pid());
        assert!(env.write_timeout(A_MOMENT).unwrap().is_none() && env.try_write().unwrap().is_none());
        let waiter = scope.spawn(|| history::advance(&env, 1).unwrap());
        assert_eq!(told.recv_timeout(Duration::from_secs(60)), Ok(leader.pid()));
        wait_until(|| env.writer().unwrap().is_some_and(|holder| holder.pid() == leader.pid()));
        assert!(env.write_timeout(A_MOMENT).unwrap().is_none() && env.try_write().unwrap().is_none());
        assert_eq!((history::check(&env).unwrap(), waiter.is_finished()), (FIRST, false));
        leader.kill();
        assert_eq!(waiter.join().unwrap(), FIRST + 2);
    });
    assert!(env.writer()?.is_none());
    assert_eq!((history::check(&env)?, env.info()?.durable_id()), (FIRST + 2, FIRST + 2));
    Ok(())
}

/// Nobody waits for its commit, so only the next writer can publish it.
#[test]
#[cfg(unix)]
fn the_next_writer_takes_over_from_a_leader_that_died_alone() -> Result<()> {
    let dir = scratch();
    let (env, _) = open(Options::new(), dir.path());
    let mut leader = Child::after(dir.path(), &["open", "stop-in-sync"]);
    leader.send("advance 1");
    crate::system::await_stop(leader.pid());
    leader.kill();
    assert_eq!(history::check(&env)?, FIRST);
    env.try_write()?.unwrap().abort();
    assert_eq!((history::check(&env)?, env.info()?.durable_id()), (FIRST + 1, FIRST + 1));
    Ok(())
}
