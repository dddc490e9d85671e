//! Taking and reclaiming: a reader slot has one owner, and only a dead owner loses it.

use crate::atomic::Fault;
use crate::machine::{Machine, assert_caught, explore};

const LOST: &str = "a live reader does not own its slot";
const DEAD: u16 = 9;

fn assert_owns(machine: &Machine, owner: u16, taken: Option<(usize, u64)>) {
    let listed = machine.table.readers().list().find(|reader| reader.owner == owner);
    assert!(listed.map(|reader| (reader.slot, reader.id)) == taken, "a live reader does not own its slot");
}

fn two_readers_pin(slots: usize) {
    let machine = Machine::new(slots);
    let other = machine.spawn(|machine| machine.begin_read(1, Some(1)));
    let taken = [machine.begin_read(2, Some(1)), other.join().unwrap()];
    assert_owns(&machine, 2, taken[0]);
    assert_owns(&machine, 1, taken[1]);
    assert_eq!(taken.iter().flatten().count(), slots);
}

/// One of the two then takes the reader slot, which the other may still believe to be the dead owner's.
fn two_processes_reclaim() {
    let machine = Machine::new(1);
    machine.begin_read(DEAD, Some(1)).unwrap();
    let other = machine.spawn(|machine| {
        machine.table.readers().clear_owner(DEAD);
        machine.begin_read(1, Some(1))
    });
    machine.table.readers().clear_owner(DEAD);
    assert_owns(&machine, 1, other.join().unwrap());
    assert_owns(&machine, DEAD, None);
}

#[test]
fn readers_that_race_get_a_slot_each() {
    explore(|| two_readers_pin(2));
}

#[test]
fn only_one_reader_gets_the_last_slot() {
    explore(|| two_readers_pin(1));
}

#[test]
fn reclaiming_twice_never_frees_a_live_slot() {
    explore(two_processes_reclaim);
}

#[test]
fn the_writer_sees_a_reader_in_a_slot_that_was_never_used() {
    explore(|| {
        let machine = Machine::new(2);
        machine.begin_read(DEAD, Some(1)).unwrap();
        let reader = machine.spawn(|machine| machine.begin_read(1, Some(1)).unwrap());
        machine.publish(2);
        machine.table.readers().clear_owner(DEAD);
        machine.reuse_unpinned();
        machine.assert_intact(reader.join().unwrap().1);
    });
}

/// The reader takes the upper slot as the writer finds it free.
fn read_as_the_scan_limit_is_lowered() {
    let machine = Machine::new(2);
    machine.begin_read(DEAD, Some(1)).unwrap();
    machine.table.readers().unpin(machine.begin_read(DEAD, Some(1)).unwrap().0);
    let reader = machine.spawn(|machine| machine.begin_read(1, Some(1)).unwrap());
    machine.table.pins(&mut Vec::new(), |_| ());
    let (slot, _) = reader.join().unwrap();
    assert!(slot < machine.table.readers().scan_limit(), "a writer would miss a reader");
}

#[test]
fn no_reader_is_left_above_the_scan_limit() {
    explore(read_as_the_scan_limit_is_lowered);
    assert_caught(
        Some(Fault::NoTotalOrder),
        read_as_the_scan_limit_is_lowered,
        "a writer would miss a reader",
    );
}

#[test]
fn the_checker_catches_a_taking_or_a_reclaim_that_does_not_compare() {
    assert_caught(Some(Fault::BlindExchange), || two_readers_pin(2), LOST);
    assert_caught(Some(Fault::BlindExchange), two_processes_reclaim, LOST);
}
