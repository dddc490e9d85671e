//! Waiting for the commits of other processes.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fs, thread};

use mdbx_store::{Env, ErrorKind, Options};

use crate::child::{Child, alone};
use crate::history::{self, scratch};
use crate::skipping::skip;
use crate::system::fork;

/// The times that each thread of a process has gone to sleep, once one of them sleeps on a word that processes share.
fn sleeps_once_waiting(pid: u32) -> Vec<String> {
    // The call's number, an address, and the operation, which no lock within one process uses.
    let is_waiting = |call: &str| {
        let words: Vec<_> = call.split(' ').collect();
        words[0] == libc::SYS_futex.to_string() && words[2] == format!("{:#x}", libc::FUTEX_WAIT)
    };
    let of_threads = |file: &str| -> Vec<_> {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        threads.map(|thread| fs::read_to_string(thread.unwrap().path().join(file))).collect()
    };
    // Some systems let nobody see the call.
    while !of_threads("syscall").iter().any(|call| call.as_deref().ok().is_none_or(is_waiting)) {
        thread::sleep(Duration::from_millis(1));
    }
    let sleeps =
        |status: String| status.lines().find(|line| line.starts_with("voluntary")).map(str::to_owned);
    of_threads("status").into_iter().flatten().filter_map(sleeps).collect()
}

#[test]
fn a_waiter_sleeps_until_another_process_commits_in_either_way() {
    for opening in ["open", "open-deferred"] {
        let dir = scratch();
        let mut writer = Child::after(dir.path(), &[opening, "advance 1"]);
        let mut waiters = ["open", "open-read-only"].map(|opening| Child::after(dir.path(), &[opening]));
        for id in 2..5 {
            for waiter in &mut waiters {
                waiter.send(&format!("wait-after {}", id - 1));
                sleeps_once_waiting(waiter.pid());
            }
            writer.run("advance 1");
            waiters.iter_mut().for_each(|waiter| assert_eq!(waiter.receive(), Some(Ok(id))));
        }
    }
}

#[test]
fn a_waiter_does_not_poll() {
    let dir = scratch();
    let mut waiter = Child::after(dir.path(), &["open"]);
    waiter.send("wait-after 0");
    // One that polled would never show the same counts twice.
    let is_still = |_| {
        let before = sleeps_once_waiting(waiter.pid());
        thread::sleep(Duration::from_millis(250));
        before == sleeps_once_waiting(waiter.pid())
    };
    assert!((0..20).any(is_still));
}

#[test]
fn a_killed_waiter_holds_up_nobody() {
    let dir = scratch();
    let env = Env::open(dir.path()).unwrap();
    let [mut killed, mut other] = [(); 2].map(|()| Child::after(dir.path(), &["open-read-only"]));
    killed.send("wait-after 0");
    other.send("wait-after 2");
    sleeps_once_waiting(killed.pid());
    sleeps_once_waiting(other.pid());
    killed.kill();
    history::advance(&env, 3).unwrap();
    assert_eq!(other.receive(), Some(Ok(3)));
}

#[test]
fn a_waiter_sees_the_commit_of_a_writer_that_died_before_waking_it() {
    let dir = scratch();
    let _env = Env::open(dir.path()).unwrap();
    let mut writer = Child::after(dir.path(), &["open"]);
    if writer.run("die-before-waking") == 0 {
        return skip("this system has no seccomp");
    }
    let mut waiter = Child::after(dir.path(), &["open-read-only"]);
    waiter.send("wait-after 0");
    sleeps_once_waiting(waiter.pid());
    writer.send("advance 1");
    writer.receive();
    assert_eq!(waiter.receive(), Some(Ok(1)));
}

#[test]
fn a_forked_child_waits_and_writes_with_threads_of_its_own() {
    alone(|| {
        let dir = scratch();
        let env = Options::new().open(dir.path()).unwrap();
        let run = || tokio::runtime::Builder::new_current_thread().build().unwrap();
        let write = |env: &Env| env.batch_async(history::write);
        let mut context = Context::from_waker(Waker::noop());
        run().block_on(write(&env)).unwrap();

        // The parent's threads are both busy: one listens, and the other waits for the lock.
        let (mut waiting, mut writing, lock) =
            (pin!(env.wait_for_commit_async(3)), pin!(write(&env)), env.write());
        assert!(
            waiting.as_mut().poll(&mut context).is_pending()
                && writing.as_mut().poll(&mut context).is_pending()
        );
        let (_, child) = fork((), |()| {
            let inherited = [
                waiting.as_mut().poll(&mut context).map_ok(drop),
                writing.as_mut().poll(&mut context).map_ok(drop),
            ];
            for polled in inherited {
                assert!(
                    matches!(polled, Poll::Ready(Err(error)) if matches!(error.kind(), ErrorKind::Forked))
                );
            }
            assert_eq!(env.wait_for_commit(1, Duration::MAX).unwrap().unwrap().id(), 2);
            run().block_on(async {
                let next = tokio::spawn(env.wait_for_commit_async(3));
                write(&env).await.and(write(&env).await).unwrap();
                assert_eq!(next.await.unwrap().unwrap().id(), 4);
            });
        });
        drop(lock);
        run().block_on(writing).unwrap();
        assert_eq!(run().block_on(waiting).unwrap().id(), 4);
        child.join();
    });
}
