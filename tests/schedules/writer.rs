//! The writer lock: it has one holder, who sees all that the last one did.

use crate::atomic::{Fault, Ordering::SeqCst};
use crate::machine::{Machine, assert_caught, explore};

const DEAD: u16 = 9;

/// Both find the holder dead, and clear its word before they try for it.
fn two_writers_succeed_a_dead_one() {
    let take_over = |machine: &Machine, owner| {
        machine.table.writer_lock().unlock(DEAD);
        machine.table.writer_lock().try_lock(owner)
    };
    let machine = Machine::new(1);
    assert!(machine.table.writer_lock().try_lock(DEAD));
    let other = machine.spawn(move |machine| take_over(machine, 1));
    assert!(take_over(&machine, 2) != other.join().unwrap(), "there is not exactly one writer");
}

#[test]
fn one_writer_takes_over_from_a_dead_one() {
    explore(two_writers_succeed_a_dead_one);
}

#[test]
fn a_writer_sees_what_the_last_one_left() {
    explore(|| {
        let machine = Machine::new(1);
        assert!(machine.table.writer_lock().try_lock(1));
        let next = machine.spawn(|machine| {
            assert!(!machine.table.writer_lock().try_lock(2) || machine.table.sync_state().is_poisoned());
        });
        machine.table.sync_state().set_poisoned(true);
        machine.table.writer_lock().unlock(1);
        next.join().unwrap();
    });
}

#[test]
fn the_checker_catches_a_takeover_that_does_not_compare() {
    assert_caught(
        Some(Fault::BlindExchange),
        two_writers_succeed_a_dead_one,
        "there is not exactly one writer",
    );
}

/// The waiter does not sleep for good: it gets the lock, or its place has changed.
fn a_holder_leaves_as_a_waiter_comes() {
    let machine = Machine::new(1);
    assert!(machine.table.writer_lock().try_lock(1));
    let holder = machine.spawn(|machine| {
        machine.table.writer_lock().unlock(1);
        if machine.table.writer_lock().is_contended() {
            machine.table.writer_lock().call_first(|_| ());
        }
    });
    let (place, value) =
        machine.table.writer_lock().enqueue(machine.table.writer_lock().take_ticket(2)).unwrap();
    let is_locked = machine.table.writer_lock().try_lock(2);
    holder.join().unwrap();
    assert!(is_locked || place.load(SeqCst) != value, "the waiter was not called");
}

#[test]
fn a_waiter_gets_the_lock_or_a_call() {
    explore(a_holder_leaves_as_a_waiter_comes);
}

#[test]
fn the_queue_is_in_the_order_of_tickets_whatever_the_places() {
    explore(|| {
        let machine = Machine::new(1);
        let lock = machine.table.writer_lock();
        let waiters = [7, 5, 6].map(|owner| lock.take_ticket(owner));
        waiters.iter().rev().for_each(|&waiter| assert!(lock.enqueue(waiter).is_some()));
        // One that was taken for stopped comes back.
        lock.dequeue(waiters[0]);
        lock.enqueue(waiters[0]);
        for owner in [7, 5, 6] {
            let first = lock.first_waiter().unwrap();
            assert_eq!((first.owner(), lock.is_contended()), (owner, true));
            lock.dequeue(first);
        }
        assert_eq!((lock.first_waiter(), lock.is_contended()), (None, false));
    });
}
