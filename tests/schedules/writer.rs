//! The writer's word: it has one holder, who sees all that the last one did.

use crate::atomic::Fault;
use crate::board::Flag;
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
