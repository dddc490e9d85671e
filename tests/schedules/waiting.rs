//! Waiting for a commit: no wake-up is lost, and a request costs one call at most.

use std::sync::Arc;

use loom::sync::Mutex;

use crate::atomic::{AtomicU64, Fault, Ordering::SeqCst};
use crate::machine::{Machine, assert_caught, explore};

/// The system's list of sleepers. It compares the word and adds to the list in one step.
#[derive(Clone)]
struct Kernel(Arc<Mutex<Vec<u64>>>);

impl Kernel {
    fn new() -> Kernel {
        Kernel(Arc::new(Mutex::new(Vec::new())))
    }

    /// Goes as far as falling asleep. One that wakes, or does not sleep, would start again.
    fn wait(&self, machine: &Machine, after: u64) {
        if let Some(signal) =
            machine.table.commit_signal().listen(|| machine.table.head().version().id() > after)
        {
            let mut sleepers = self.0.lock().unwrap();
            if machine.table.commit_signal().word().load(SeqCst) == signal {
                sleepers.push(after);
            }
        }
    }

    fn wake(&self, _: &AtomicU64) {
        self.0.lock().unwrap().clear();
    }

    fn commit(&self, machine: &Machine, id: u64) {
        machine.publish(id);
        machine.table.commit_signal().notify(|signal| self.wake(signal));
    }

    fn assert_none_missed(&self, head: u64) {
        assert!(
            self.0.lock().unwrap().iter().all(|&after| after >= head),
            "a waiter sleeps through its commit"
        );
    }
}

fn two_wait_for_two_commits() {
    let (machine, kernel) = (Machine::new(1), Kernel::new());
    let waiters = [1, 2].map(|after| {
        let kernel = kernel.clone();
        machine.spawn(move |machine| kernel.wait(machine, after))
    });
    kernel.commit(&machine, 2);
    kernel.commit(&machine, 3);
    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    kernel.assert_none_missed(3);
}

#[test]
fn no_waiter_sleeps_through_its_commit() {
    explore(two_wait_for_two_commits);
}

#[test]
fn a_connection_that_notifies_as_it_closes_takes_no_wake_up_away() {
    explore(|| {
        let (machine, kernel) = (Machine::new(1), Kernel::new());
        let (waiting, closing) = (kernel.clone(), kernel.clone());
        machine.table.commit_signal().listen(|| true);
        let waiter = machine.spawn(move |machine| waiting.wait(machine, 1));
        let closer =
            machine.spawn(move |machine| machine.table.commit_signal().notify(|signal| closing.wake(signal)));
        kernel.commit(&machine, 2);
        waiter.join().and(closer.join()).unwrap();
        kernel.assert_none_missed(2);
    });
}

#[test]
fn a_waiter_that_is_gone_costs_one_call() {
    explore(|| {
        let (machine, mut calls) = (Machine::new(1), 0);
        machine.table.commit_signal().notify(|_| calls += 1);
        assert_eq!(calls, 0);
        machine.table.commit_signal().listen(|| false);
        (0..3).for_each(|_| machine.table.commit_signal().notify(|_| calls += 1));
        assert_eq!(calls, 1);
    });
}

#[test]
fn the_next_writer_makes_up_for_one_that_died_as_it_notified() {
    explore(|| {
        let (machine, kernel) = (Machine::new(1), Kernel::new());
        kernel.wait(&machine, 1);
        machine.publish(2);
        let dying =
            || machine.table.commit_signal().notify(|_| std::panic::resume_unwind(Box::new("killed")));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(dying)).is_err());
        kernel.commit(&machine, 3);
        kernel.assert_none_missed(3);
    });
}

#[test]
fn the_checker_catches_a_request_that_the_writer_overtakes() {
    assert_caught(Some(Fault::NoTotalOrder), two_wait_for_two_commits, "a waiter sleeps through its commit");
}
