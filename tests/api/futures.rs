//! Waiting for a commit, and writing from async code. Most futures are polled by hand, to fix the order of events.

use std::fs::File;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{io, thread};

use mdbx_store::{Disk, Env, Error, ErrorKind, Options, Result};

use crate::fixture::{Db, NUMBERS, assert_fails, numbers, panics};

/// Only so that a lost wake-up fails its test instead of hanging it.
const PATIENCE: Duration = Duration::from_secs(120);

/// A future that has been polled once, and is polled again only when it has been woken.
struct Task<T> {
    future: Pin<Box<dyn Future<Output = T> + Send>>,
    waker: Waker,
    wakes: mpsc::Receiver<()>,
    state: Poll<T>,
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

impl<T> Task<T> {
    fn start(future: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let (sender, wakes) = mpsc::channel();
        let waker = Arc::new(Signal(sender)).into();
        let mut task = Task { future: Box::pin(future), waker, wakes, state: Poll::Pending };
        task.poll();
        task
    }

    fn poll(&mut self) {
        self.state = self.future.as_mut().poll(&mut Context::from_waker(&self.waker));
    }

    fn was_woken(&self) -> bool {
        self.wakes.try_recv().is_ok()
    }

    fn finish(mut self) -> T {
        loop {
            if let Poll::Ready(value) = self.state {
                return value;
            }
            self.wakes.recv_timeout(PATIENCE).expect("the task was not woken");
            self.poll();
        }
    }
}

fn put(env: &Env, key: u64) -> Task<Result<()>> {
    Task::start(env.batch_async(move |txn| txn.table_mut(NUMBERS)?.put(key, key)))
}

#[test]
fn a_wait_ends_with_a_later_commit_or_when_the_time_is_up() -> Result<()> {
    let db = Db::with_numbers(0..1);
    assert_eq!(db.wait_for_commit(0, Duration::ZERO)?.unwrap().id(), 1);
    assert!(db.wait_for_commit(1, Duration::ZERO)?.is_none());
    db.write()?.commit()?;
    assert!(db.wait_for_commit(1, Duration::from_millis(5))?.is_none(), "nothing was committed");
    assert!(db.wait_for_commit(u64::MAX, Duration::from_nanos(1))?.is_none());
    Ok(())
}

#[test]
fn two_openers_that_take_turns_miss_no_commit() -> Result<()> {
    let db = Db::new();
    let other = Options::new().durability(mdbx_store::Durability::Deferred).open(&db.dir)?;
    let play = |env: &Env, first: u64, wait: &dyn Fn(u64) -> u64| {
        for id in (first..1000).step_by(2) {
            assert_eq!(wait(id - 1), id);
            env.batch(|txn| txn.table_mut(NUMBERS)?.put(0, id)).unwrap();
        }
    };
    thread::scope(|scope| {
        scope
            .spawn(|| play(&db, 1, &|after| db.wait_for_commit(after, Duration::MAX).unwrap().unwrap().id()));
        scope.spawn(|| {
            play(&other, 2, &|after| Task::start(other.wait_for_commit_async(after)).finish().unwrap().id())
        });
        db.batch(|txn| txn.table_mut(NUMBERS)?.put(0, 0))
    })
}

#[test]
fn each_future_is_woken_by_the_commit_that_it_waits_for() -> Result<()> {
    let db = Db::new();
    let [late, dropped, early] = [2, 0, 0].map(|after| Task::start(db.wait_for_commit_async(after)));
    drop(dropped);
    put(&db, 1).finish()?;
    assert_eq!(early.finish()?.id(), 1);
    let middle = Task::start(db.wait_for_commit_async(1));
    put(&db, 2).finish()?;
    assert_eq!(middle.finish()?.id(), 2);
    assert!(!late.was_woken());
    put(&db, 3).finish()?;
    assert_eq!(numbers(&*late.finish()?)?, [1, 2, 3]);
    assert!(Task::start(db.wait_for_commit_async(2)).state.is_ready());
    Ok(())
}

#[test]
fn a_failed_sync_ends_every_wait_so_that_the_waiters_can_close() -> Result<()> {
    #[derive(Debug, Default)]
    struct Breakable(AtomicBool);
    impl Disk for Breakable {
        fn sync(&self, _: &File) -> io::Result<()> {
            if self.0.load(SeqCst) { Err(io::Error::other("broken")) } else { Ok(()) }
        }
    }
    let (dir, disk) = (tempfile::tempdir()?, Arc::new(Breakable::default()));
    let writer = Options::new().disk(disk.clone()).open(&dir)?;
    let follower = Options::new().read_only(true).open(&dir)?;
    put(&writer, 1).finish()?;
    thread::scope(|scope| {
        let future = Task::start(follower.wait_for_commit_async(1));
        let thread = scope.spawn(|| follower.wait_for_commit(1, PATIENCE));
        // Gives both time to fall asleep.
        thread::sleep(Duration::from_millis(20));
        disk.0.store(true, SeqCst);
        assert_fails!(put(&writer, 2).finish(), ErrorKind::Io(_));
        assert_fails!(future.finish(), ErrorKind::EnvPoisoned);
        assert_fails!(thread.join().unwrap(), ErrorKind::EnvPoisoned);
    });
    assert_fails!(writer.wait_for_commit(1, Duration::ZERO), ErrorKind::EnvPoisoned);
    assert_fails!(Task::start(writer.wait_for_commit_async(1)).finish(), ErrorKind::EnvPoisoned);
    // The commits before the failure are still given.
    assert_eq!(follower.wait_for_commit(0, Duration::ZERO)?.unwrap().id(), 1);
    assert_eq!(Task::start(follower.wait_for_commit_async(0)).finish()?.id(), 1);

    drop((writer, follower));
    put(&Env::open(&dir)?, 3).finish()
}

#[test]
fn the_database_is_closed_when_the_last_user_lets_go() -> Result<()> {
    let dir = tempfile::tempdir()?;
    for key in 0..20 {
        let env = Env::open(&dir)?;
        assert!(env.recovery().is_none());
        let waiting = Task::start(env.wait_for_commit_async(u64::MAX));
        let writing = put(&env, key);
        drop(env);
        writing.finish()?;
        drop(waiting);
        // A copy is as the file was left.
        let copy = tempfile::tempdir()?;
        std::fs::copy(dir.path().join("data.mdb"), copy.path().join("data.mdb"))?;
        assert!(Env::open(&copy)?.recovery().is_none());
    }
    Ok(())
}

#[test]
fn futures_share_a_commit_and_each_failure_undoes_only_its_own_work() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    // Polling would never return if it waited for the lock.
    let lock = env.write()?;
    let call = |key: u64| {
        Task::start(env.batch_async(move |txn| {
            txn.table_mut(NUMBERS)?.put(key, key)?;
            match key % 5 {
                3 => Err(Error::codec("refused")),
                4 => std::panic::resume_unwind(Box::new("in a batch")),
                _ => Ok(key),
            }
        }))
    };
    let tasks: Vec<_> = (0..100).map(call).collect();
    drop(lock);
    for (key, task) in (0..).zip(tasks) {
        match key % 5 {
            3 => drop(assert_fails!(task.finish(), ErrorKind::Codec(_))),
            4 => assert!(panics(|| task.finish())),
            _ => assert_eq!((task.finish()?, env.info()?.durable_id()), (key, 1)),
        }
    }
    assert_eq!(numbers(&*env.read()?)?, (0..100).filter(|key| key % 5 < 3).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn futures_share_commits_with_threads() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    let shares = |key| {
        let (ours, theirs) = env.batch(|txn| {
            txn.table_mut(NUMBERS)?.put(key, key)?;
            let theirs = Task::start(env.batch_async(|txn| Ok::<_, Error>(txn.id())));
            // Gives the future's thread time to get in line.
            thread::sleep(Duration::from_millis(20));
            Ok::<_, Error>((txn.id(), theirs))
        })?;
        Ok::<_, Error>(theirs.finish()? == ours && env.read()?.id() == ours)
    };
    assert!((0..500).any(|key| shares(key).unwrap()));
    Ok(())
}

#[test]
fn a_dropped_future_runs_only_if_it_had_begun_and_spares_the_others() -> Result<()> {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("in a result that nobody awaits"));
        }
    }
    let db = Db::new();
    let ((began, has_begun), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    let running = Task::start(db.batch_async(move |txn| {
        began.send(()).unwrap();
        may_go_on.recv().unwrap();
        txn.table_mut(NUMBERS)?.put(0, 0).map(|()| Bomb)
    }));
    has_begun.recv().unwrap();
    let [before, queued, after] = [1, 2, 3].map(|key| put(&db, key));
    drop((running, queued, db.batch_async(|txn| txn.table_mut(NUMBERS)?.put(4, 4))));
    go_on.send(()).unwrap();
    before.finish().and(after.finish())?;
    put(&db, 5).finish()?;
    assert_eq!(numbers(&*db.read()?)?, [0, 1, 3, 5]);
    Ok(())
}

#[test]
fn a_full_queue_makes_futures_wait_their_turn() -> Result<()> {
    let (db, runs) = (Db::new(), Arc::new(AtomicUsize::new(0)));
    let call = || {
        let runs = runs.clone();
        Task::start(db.batch_async(move |_| Ok::<_, Error>(runs.fetch_add(1, SeqCst))))
    };
    let ((began, has_begun), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    let running = Task::start(db.batch_async(move |_| {
        began.send(()).unwrap();
        may_go_on.recv().map_err(Error::codec)
    }));
    has_begun.recv().unwrap();
    let mut queued: Vec<_> = std::iter::repeat_with(call).take(1024).collect();
    let [first, second, third] = [(); 3].map(|()| call());
    assert!(!first.was_woken());

    // Room goes to the first in line, and on to the next if that is dropped.
    queued.pop();
    assert!(first.was_woken() && !second.was_woken());
    drop(first);
    go_on.send(()).unwrap();
    running.finish()?;
    for (turn, task) in queued.into_iter().enumerate() {
        assert_eq!(task.finish()?, turn);
    }
    assert_eq!(runs.load(SeqCst), 1023, "the others still hold their closures");
    assert_eq!((second.finish()?, third.finish()?), (1023, 1024));
    Ok(())
}

/// As in a loop over a buffered stream of writes whose body awaits another.
#[test]
fn futures_that_are_woken_but_not_polled_hold_up_no_others() -> Result<()> {
    let db = Db::new();
    let call = || Task::start(db.batch_async(|_| Ok::<_, Error>(())));
    let lock = db.write()?;
    let neglected: Vec<_> = std::iter::repeat_with(call).take(4 * 1024).collect();
    let last = put(&db, 1);
    drop(lock);
    last.finish()?;
    put(&db, 2).finish()?;
    neglected.into_iter().try_for_each(Task::finish)
}

#[test]
fn a_read_only_environment_runs_no_work() -> Result<()> {
    let db = Db::new();
    let reader = Options::new().read_only(true).open(&db.dir)?;
    let tasks = [(); 300].map(|()| Task::start(reader.batch_async(|_| -> Result<()> { unreachable!() })));
    tasks.into_iter().for_each(|task| drop(assert_fails!(task.finish(), ErrorKind::ReadOnly)));
    Ok(())
}

#[test]
fn thousands_of_tasks_share_one_thread_of_tokio() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let env = Env::open(&dir)?;
    let count = |txn: &mut mdbx_store::WriteTxn| {
        txn.table_mut(NUMBERS)?.update(0, |old, update| update.set(old.unwrap_or(0) + 1))
    };
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        for task in Vec::from_iter((0..5000).map(|_| tokio::spawn(env.batch_async(count)))) {
            task.await.unwrap().unwrap();
        }
    });
    assert_eq!(env.read()?.table(NUMBERS)?.get(0)?, Some(5000));
    Ok(())
}
