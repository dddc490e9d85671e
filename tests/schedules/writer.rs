//! The writer's word: it has one holder, who sees all that the last one did.

use crate::atomic::{Fault, Ordering::SeqCst};
use crate::board::{Flag, Word};
use crate::machine::{Machine, assert_caught, explore};

const DEAD: u16 = 9;

/// Both find the holder dead, and clear its word before they try for it.
fn two_writers_succeed_a_dead_one() {
    let take_over = |machine: &Machine, owner| {
        machine.board.unlock_writer(DEAD);
        machine.board.lock_writer(owner).is_ok()
    };
    let machine = Machine::new(1);
    machine.board.lock_writer(DEAD).unwrap();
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
        machine.board.lock_writer(1).unwrap();
        let next = machine.spawn(|machine| {
            assert!(machine.board.lock_writer(2).is_err() || machine.board.is(Flag::Poisoned));
        });
        machine.board.mark(Flag::Poisoned, true);
        machine.board.unlock_writer(1);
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
    machine.board.lock_writer(1).unwrap();
    let holder = machine.spawn(|machine| {
        machine.board.unlock_writer(1);
        if machine.board.get(Word::Contended) != 0 {
            machine.board.call_first(|_| ());
        }
    });
    let (place, value) = machine.board.stand_in_line(machine.board.take_ticket(2)).unwrap();
    let is_locked = machine.board.lock_writer(2).is_ok();
    holder.join().unwrap();
    assert!(is_locked || place.load(SeqCst) != value, "the waiter was not called");
}

#[test]
fn a_waiter_gets_the_lock_or_a_call() {
    explore(a_holder_leaves_as_a_waiter_comes);
}

#[test]
fn the_line_is_in_the_order_of_tickets_whatever_the_places() {
    explore(|| {
        let board = &Machine::new(1).board;
        let waiters = [7, 5, 6].map(|owner| board.take_ticket(owner));
        waiters.iter().rev().for_each(|&waiter| assert!(board.stand_in_line(waiter).is_some()));
        // One that was taken for stopped comes back.
        board.remove_from_line(waiters[0]);
        board.stand_in_line(waiters[0]);
        for owner in [7, 5, 6] {
            let first = board.first_in_line().unwrap();
            assert_eq!((first.owner(), board.get(Word::Contended)), (owner, 1));
            board.remove_from_line(first);
        }
        assert_eq!((board.first_in_line(), board.get(Word::Contended)), (None, 0));
    });
}
