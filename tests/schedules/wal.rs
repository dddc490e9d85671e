//! The WAL's ring: a block is written again only after a checkpoint that covers it has been named.

use std::sync::Arc;

use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::Relaxed;

use crate::machine::{Machine, assert_caught, explore};
use crate::table::WalPlace;

const OVERWRITTEN: &str = "a record that a replay needs was overwritten";
/// The ring has two blocks, and the record of each commit takes one. So a commit's position is its id.
const BLOCKS: u64 = 2;
const SALT: u64 = 7;

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    /// The WAL is freed before the checkpoint is on disk.
    FreesEarly,
    /// It is freed up to the head, which has moved on since it was pinned.
    FreesUpToTheHead,
}

/// A checkpoint runs beside the commits 2 to 4, each of which is made only if its record has room.
fn log_beside_a_checkpoint(mistake: Option<Mistake>) {
    let machine = Machine::new(1);
    // Plain, so that only the lock table orders it.
    let on_disk = Arc::new(AtomicU64::new(0));
    let slot = on_disk.clone();
    let checkpointer = machine.spawn(move |machine| {
        let id = machine.begin_sync();
        if mistake == Some(Mistake::FreesEarly) {
            machine.table.sync_state().finish_sync(id, WalPlace { salt: SALT, position: id }, 0);
        }
        slot.store(id, Relaxed);
        let position =
            if mistake == Some(Mistake::FreesUpToTheHead) { machine.table.head().version().id() } else { id };
        machine.table.sync_state().finish_sync(id, WalPlace { salt: SALT, position }, 0);
        machine.table.sync_state().unpin();
    });
    let mut id = 2;
    let mut commit_while_there_is_room = || {
        while id <= 4 && id - 1 - machine.table.sync_state().wal_tail(SALT) < BLOCKS {
            // The block held the record of this commit.
            let replaced = id - BLOCKS;
            let covered = on_disk.load(Relaxed).min(machine.table.sync_state().checkpoint().id);
            assert!(replaced <= covered, "a record that a replay needs was overwritten");
            machine.publish(id);
            id += 1;
        }
        machine.reuse_unpinned();
    };
    commit_while_there_is_room();
    checkpointer.join().unwrap();
    commit_while_there_is_room();
    machine.assert_intact(on_disk.load(Relaxed));
}

#[test]
fn the_wal_is_reused_only_up_to_a_named_checkpoint() {
    explore(|| log_beside_a_checkpoint(None));
}

#[test]
fn the_checker_catches_a_wal_that_is_freed_too_early_or_too_far() {
    assert_caught(None, || log_beside_a_checkpoint(Some(Mistake::FreesEarly)), OVERWRITTEN);
    assert_caught(None, || log_beside_a_checkpoint(Some(Mistake::FreesUpToTheHead)), OVERWRITTEN);
}

/// Releasing the WAL publishes a commit again, and a replay skips ids.
#[test]
fn a_reader_keeps_a_whole_record_whatever_id_is_published_next() {
    fn read_beside(id: u64) {
        let machine = Machine::new(1);
        let reader = machine.spawn(|machine| {
            let mut record = Vec::new();
            machine.table.readers().pin(&machine.table.head(), 1, 0, None, &mut record).unwrap();
            record
        });
        machine.publish_record(id, &[9; 20]);
        let record = reader.join().unwrap();
        assert!(record == [2; 2] || record == [9; 20]);
    }
    explore(|| read_beside(1));
    explore(|| read_beside(3));
}
