//! The harness must notice when the engine's safeguards are taken away. To the disk, a sync that does nothing
//! is the same as one that was never made, so this needs no switch in the engine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mdbx_store::Durability::{Deferred, Synced};

use crate::content::Change;
use crate::crash::{Breach, Simulator};
use crate::deferred_records::kills_with_an_unsynced_base;
use crate::machine::{Call, Fault};
use crate::script::{FOLLOWER, Follower, Safeguard, Step};
use crate::wal_crashes::{self, PRELUDE, by, roomy_simulator, simulator};

const DEFERRED: Step = Step::Commit(Deferred, Change::Random(10));
const SYNCED: Step = Step::Commit(Synced, Change::Random(10));

/// Omits the calls of one kind whose numbers are in `omitted`.
fn breach(steps: &[Step], kind: Call, omitted: std::ops::Range<usize>) -> Option<Breach> {
    breach_in(Simulator::new(), steps, kind, omitted)
}

fn breach_in(
    simulator: Simulator,
    steps: &[Step],
    kind: Call,
    omitted: std::ops::Range<usize>,
) -> Option<Breach> {
    let (simulator, mut calls) = (if omitted.is_empty() { simulator } else { thorough(simulator) }, 0..);
    let omit = move |call| (call == kind && omitted.contains(&calls.next()?)).then_some(Fault::Omit);
    breach_with(simulator, &by(0, steps), omit)
}

fn breach_with(
    mut simulator: Simulator,
    script: &[(usize, Step)],
    faults: impl FnMut(Call) -> Option<Fault> + Send + 'static,
) -> Option<Breach> {
    let log = simulator.play(script, |machine| machine.set_faults(faults));
    simulator.crash(&log, 0).err().map(|(breach, _)| breach)
}

/// Tries so many outcomes of each moment that a missing safeguard shows.
fn thorough(mut simulator: Simulator) -> Simulator {
    simulator.outcomes = 60;
    simulator
}

/// What a run finds wrong while the power stays on.
fn complaint(mut simulator: Simulator, script: &[(usize, Step)]) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(|| simulator.play(script, |_| {}))).err()?;
    Some(*panic.downcast().unwrap())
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
    let script = |step| [&PRELUDE[..], &[[step, Step::WriteBack]; 4].concat()].concat();
    assert!(breach_in(simulator(), &script(wal_crashes::SYNCED), Call::Sync, 0..0).is_none());
    let unpinned = Step::CommitWithout(Safeguard::CheckpointsPin, Synced);
    assert!(breach_in(simulator(), &script(unpinned), Call::Sync, 0..0).is_some());
}

#[test]
fn the_sync_of_deferred_records_is_missed() {
    let steps = [&PRELUDE[..], &[wal_crashes::DEFERRED, Step::Sync]].concat();
    assert!(breach_in(roomy_simulator(), &steps, Call::SyncWal, 0..0).is_none());
    assert!(breach_in(roomy_simulator(), &steps, Call::SyncWal, 2..3).is_some());
}

/// The followers' records were written after the first sync began.
#[test]
fn the_second_sync_of_a_group_is_missed() {
    let script = [by(1, &PRELUDE), by(0, &[Step::Group(Call::SyncWal, &[FOLLOWER; 2])])].concat();
    let mut syncs = 0..;
    let omit = move |call| (call == Call::SyncWal && syncs.next() == Some(3)).then_some(Fault::Omit);
    assert!(breach_with(thorough(patient()), &script, omit).is_some());
}

/// Each follower is waited for until its commit is pending, however busy the machine is.
fn patient() -> Simulator {
    let mut simulator = roomy_simulator();
    simulator.setup.patience = Duration::from_secs(60);
    simulator
}

/// The next record shares a sector with an acknowledged one, which a power loss then garbles.
#[test]
fn the_seal_is_missed() {
    let script = |step| by(0, &[&PRELUDE[..], &[Step::Commit(Synced, Change::Random(0)), step]].concat());
    let (sealed, unsealed) =
        (Step::Commit(Deferred, Change::Random(0)), Step::CommitWithout(Safeguard::Seal, Deferred));
    assert!(breach_with(roomy_simulator(), &script(sealed), |_| None).is_none());
    assert!(breach_with(thorough(roomy_simulator()), &script(unsealed), |_| None).is_some());
}

/// No replay bridges the paged commit, so after a kill the records need its pages.
#[test]
fn the_pin_on_the_commit_that_is_written_back_is_missed() {
    let complaint = |step| {
        let mut simulator = roomy_simulator();
        simulator.frames = &[0];
        let paged = Step::Commit(Deferred, Change::Inflate(100 << 10));
        complaint(simulator, &by(0, &[&PRELUDE[..], &[paged], &[step; 8], &[Step::Die, Step::Read]].concat()))
    };
    assert_eq!(complaint(Step::Commit(Deferred, Change::Overwrite(2))), None);
    let complaint = complaint(Step::CommitWithout(Safeguard::WrittenBackPin, Deferred)).unwrap();
    assert!(complaint.contains("an acknowledged commit needs it"), "{complaint}");
}

/// The followers reuse the pages of the commit that the leader is about to publish.
#[test]
fn the_leaders_pin_is_missed() {
    const GROUP: &[Follower] =
        &[Follower::Unpin, FOLLOWER, FOLLOWER, FOLLOWER, FOLLOWER, Follower::ReadAfterPublication];
    let script = |group| [by(1, &PRELUDE), by(0, &[Step::Group(Call::SyncWal, group)])].concat();
    assert_eq!(complaint(patient(), &script(&GROUP[1..])), None);
    let complaint = complaint(patient(), &script(GROUP)).unwrap();
    assert!(complaint.contains("has the wrong content"), "{complaint}");
}

/// A repair begins by syncing the base's pages, since the meta page that follows calls them synced.
#[test]
fn the_sync_of_a_replays_base_is_missed() {
    let [before, ..] = kills_with_an_unsynced_base();
    let script = [&before[..], &by(1, &[Step::Read])].concat();
    let (sender, syncs) = std::sync::mpsc::channel();
    simulator().play(&before, |machine| machine.set_faults(move |call| sender.send(call).ok().and(None)));
    let first = syncs.try_iter().filter(|&call| call == Call::Sync).count();
    let mut syncs = 0..;
    let omit = move |call| (call == Call::Sync && syncs.next() == Some(first)).then_some(Fault::Omit);
    assert!(breach_with(thorough(simulator()), &script, omit).is_some());
}

/// The next commit takes the dead one's id. After the record that the writer dies in come the erasing and its sync.
#[test]
fn the_erasing_of_a_dead_writers_record_is_missed() {
    let next = Step::Commit(Deferred, Change::Inflate(100 << 10));
    let script = [by(1, &PRELUDE), by(0, &[wal_crashes::SYNCED]), by(1, &[next])].concat();
    for omitted in [None, Some(Call::WriteRecord), Some(Call::SyncWal)] {
        let (mut records, mut to_omit) = (0, omitted);
        let faults = move |call| {
            records += usize::from(call == Call::WriteRecord);
            match records {
                3 => Some(Fault::KillAfter),
                4 => to_omit.take_if(|omitted| *omitted == call).map(|_| Fault::Omit),
                _ => None,
            }
        };
        let mut simulator = roomy_simulator();
        (simulator.outcomes, simulator.thin_out) = (if omitted.is_some() { 100 } else { 2 }, 8);
        let breach = breach_with(simulator, &script, faults);
        assert_eq!(
            matches!(breach, Some(Breach::WrongContent)),
            omitted.is_some(),
            "{omitted:?}: {breach:?}"
        );
    }
}
