//! Publishing and pinning: whoever pins a commit gets its whole record, and the writer sees the pin.

use crate::atomic::Fault;
use crate::machine::{Machine, assert_caught, explore};
use crate::table::WalPlace;

const REUSED: &str = "a page in use was reused";
const TORN: &str = "the record is not that of the pinned commit";

fn read_beside_a_commit(known: Option<u64>) {
    let machine = Machine::new(1);
    let reader = machine.spawn(move |machine| machine.begin_read(1, known).unwrap());
    machine.publish(2);
    machine.reuse_unpinned();
    machine.assert_intact(reader.join().unwrap().1);
}

/// The second commit overwrites the record that the reader may be copying.
fn read_beside_two_commits() {
    let machine = Machine::new(1);
    let reader = machine.spawn(|machine| machine.begin_read(1, None).unwrap());
    machine.publish(2);
    machine.publish(3);
    machine.reuse_unpinned();
    machine.assert_intact(reader.join().unwrap().1);
}

fn sync_beside_a_commit(unpins_early: bool) {
    let machine = Machine::new(1);
    let syncer = machine.spawn(move |machine| {
        let durable = machine.begin_sync();
        if unpins_early {
            machine.table.sync_state().unpin();
        }
        machine.table.sync_state().finish_sync(durable, WalPlace::default(), 0);
        machine.table.sync_state().unpin();
    });
    machine.publish(2);
    machine.reuse_unpinned();
    syncer.join().unwrap();
    machine.assert_intact(machine.table.sync_state().checkpoint().id);
    machine.assert_intact(0);
}

#[test]
fn the_writer_sees_the_pin_of_a_new_or_renewed_reader() {
    explore(|| read_beside_a_commit(None));
    explore(|| read_beside_a_commit(Some(1)));
}

#[test]
fn a_reader_never_keeps_a_torn_record() {
    explore(read_beside_two_commits);
}

#[test]
fn a_reader_is_done_with_its_pages_before_they_are_reused() {
    explore(|| {
        let machine = Machine::new(1);
        let reader = machine.spawn(|machine| {
            let (slot, id) = machine.begin_read(1, None).unwrap();
            machine.assert_intact(id);
            machine.table.readers().unpin(slot);
        });
        machine.publish(2);
        machine.reuse_unpinned();
        reader.join().unwrap();
        assert_eq!(machine.table.readers().list().count(), 0);
    });
}

#[test]
fn a_pin_on_its_way_from_the_syncer_to_the_durable_id_or_on_to_the_fallback_is_never_missed() {
    explore(|| sync_beside_a_commit(false));
}

#[test]
fn the_checker_catches_a_pin_without_a_total_order() {
    assert_caught(Some(Fault::NoTotalOrder), || read_beside_a_commit(None), REUSED);
}

#[test]
fn the_checker_catches_a_copy_without_fences() {
    assert_caught(Some(Fault::NoFences), read_beside_two_commits, TORN);
}

#[test]
fn the_checker_catches_a_syncer_that_unpins_too_early() {
    assert_caught(None, || sync_beside_a_commit(true), REUSED);
}
