//! The harness must notice when the engine's safeguards are taken away. To the disk, a sync that does nothing
//! is the same as one that was never made, so this needs no switch in the engine.

use mdbx_store::Durability::{Deferred, Synced};

use crate::content::Change;
use crate::crash::{Breach, Simulator};
use crate::machine::{Call, Fault};
use crate::wal_crashes::{self, PRELUDE, simulator};
use crate::workload::{Safeguard, Step};

const DEFERRED: Step = Step::Commit(Deferred, Change::Random(10));
const SYNCED: Step = Step::Commit(Synced, Change::Random(10));

/// Omits the calls of one kind whose numbers are in `omitted`.
fn breach(steps: &[Step], kind: Call, omitted: std::ops::Range<usize>) -> Option<Breach> {
    breach_in(Simulator::new(), steps, kind, omitted)
}

fn breach_in(
    mut simulator: Simulator,
    steps: &[Step],
    kind: Call,
    omitted: std::ops::Range<usize>,
) -> Option<Breach> {
    simulator.outcomes = if omitted.is_empty() { 2 } else { 60 };
    let (script, mut calls): (Vec<_>, _) = (steps.iter().map(|&step| (0, step)).collect(), 0..);
    let log = simulator.play(&script, |machine| {
        machine.set_faults(move |call| {
            (call == kind && omitted.contains(&calls.next()?)).then_some(Fault::Omit)
        });
    });
    simulator.crash(&log, 0).err().map(|(breach, _)| breach)
}

#[test]
fn every_single_sync_is_missed() {
    // The number of syncs, of which the first is that of creation.
    let scripts: [(&[Step], usize); 4] = [
        (&[SYNCED, SYNCED], 3),
        (&[DEFERRED, Step::Sync], 2),
        (&[DEFERRED, Step::Close, SYNCED], 5),
        (&[DEFERRED, Step::Die, SYNCED], 5),
    ];
    for (steps, syncs) in scripts {
        assert!(breach(steps, Call::Sync, 0..0).is_none());
        for sync in 0..syncs {
            assert!(breach(steps, Call::Sync, sync..sync + 1).is_some(), "sync {sync} of {steps:?}");
        }
    }
}

#[test]
fn the_directory_sync_is_missed() {
    assert!(matches!(breach(&[SYNCED], Call::SyncDir, 0..usize::MAX), Some(Breach::LostCommit)));
}

#[test]
fn the_durable_pin_is_missed() {
    let script = |step| [SYNCED, SYNCED, step, step, step, step];
    assert!(breach(&script(DEFERRED), Call::Sync, 0..0).is_none());
    assert!(
        breach(&script(Step::CommitWithout(Safeguard::CheckpointsPin, Deferred)), Call::Sync, 0..0).is_some()
    );
}

#[test]
fn the_sync_of_each_record_is_missed() {
    assert!(breach_in(simulator(), &PRELUDE, Call::SyncWal, 0..0).is_none());
    for record in 0..2 {
        assert!(breach_in(simulator(), &PRELUDE, Call::SyncWal, record..record + 1).is_some());
    }
}

/// Creating the file takes one sync, and the two commits that are not logged one each.
#[test]
fn the_sync_of_a_checkpoints_pages_is_missed() {
    let steps = [&PRELUDE[..], &[Step::Checkpoint]].concat();
    assert!(breach_in(simulator(), &steps, Call::Sync, 4..5).is_none());
    assert!(breach_in(simulator(), &steps, Call::Sync, 3..4).is_some());
}

#[test]
fn the_checkpoints_pin_is_missed() {
    let script = |step| [&PRELUDE[..], &[step; 4]].concat();
    assert!(breach_in(simulator(), &script(wal_crashes::SYNCED), Call::Sync, 0..0).is_none());
    assert!(
        breach_in(
            simulator(),
            &script(Step::CommitWithout(Safeguard::CheckpointsPin, Synced)),
            Call::Sync,
            0..0
        )
        .is_some()
    );
}
