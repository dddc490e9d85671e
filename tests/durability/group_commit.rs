//! Commits that share a sync of the WAL, with a power loss, a death or an error at each call.

use std::time::Duration;

use mdbx_store::Durability::{Deferred, Synced};

use crate::machine::{Call, Event, Fault, META_PAGES_LEN};
use crate::platform::EIO;
use crate::scale::{is_long, seeds};
use crate::script::{FOLLOWER, GROUPS, Script, Step};
use crate::wal_crashes::{
    DEATHS, DEFERRED, ERRORS, PRELUDE, SYNCED, at_every_call, by, roomy_simulator, simulator,
};

/// Both processes have the database open, and the WAL has records.
fn two_writers() -> Script {
    [by(1, &PRELUDE), by(0, &[Step::Read])].concat()
}

#[test]
fn those_who_commit_during_a_sync_share_the_next() {
    let mut simulator = roomy_simulator();
    simulator.setup.patience = Duration::from_secs(60);
    let (_, from) = simulator.count_calls(&two_writers());
    simulator.reseed(0);
    let log = simulator
        .play(&[two_writers(), by(0, &[Step::Group(Call::SyncWal, &[FOLLOWER; 5])])].concat(), |_| {});
    let count = |is_wanted: fn(&Event) -> bool| log[from..].iter().filter(|event| is_wanted(event)).count();
    assert_eq!(count(|event| matches!(event, Event::Committed { is_logged: true, .. })), 6);
    assert_eq!(
        count(|event| matches!(event, Event::SyncRange { range, .. } if range.start >= META_PAGES_LEN)),
        2
    );
    assert_eq!(count(|event| matches!(event, Event::Sync { .. })), 0);
    simulator.outcomes = 8;
    simulator.crash(&log, from).unwrap();
    simulator.report();
}

#[test]
fn every_kind_of_follower_in_every_call_of_the_leader() {
    let mut simulator = simulator();
    let script = |rng: &mut fastrand::Rng| {
        let calls = [Call::WriteRecord, Call::SyncWal, Call::WriteReceipt];
        let mut groups =
            Vec::from_iter(calls.into_iter().flat_map(|call| GROUPS.map(|group| Step::Group(call, group))));
        rng.shuffle(&mut groups);
        // The first commit syncs a paged one, so that the leader's is logged.
        [two_writers(), groups.into_iter().flat_map(|group| [(1, SYNCED), (0, group)]).collect()].concat()
    };
    simulator.sweep(seeds(1, 8), script).unwrap();
    assert!(simulator.report().replays > 0);
}

/// The quick run takes one follower alone, and then several.
fn in_each_group(faults: &[Fault], call: Call) {
    for group in &GROUPS[..if is_long() { GROUPS.len() } else { 2 }] {
        at_every_call(faults, &two_writers(), Step::Group(call, group), &[(1, DEFERRED), (0, SYNCED)]);
    }
}

/// A follower takes over from a dead leader, and a leader erases the record of a dead follower.
#[test]
fn a_death_at_each_call_of_a_group() {
    in_each_group(if is_long() { &DEATHS } else { &[Fault::KillAfter] }, Call::SyncWal);
}

#[test]
fn an_error_at_each_call_of_a_group() {
    in_each_group(if is_long() { &ERRORS } else { &[Fault::Fail(EIO)] }, Call::SyncWal);
}

/// The leader cannot seal the WAL until the record is written, or its writer is found dead.
#[test]
fn a_death_or_an_error_in_a_record_that_a_leader_waits_for() {
    let (before, faults) = ([two_writers(), by(1, &[DEFERRED])].concat(), [DEATHS, ERRORS].concat());
    let faults = if is_long() { &faults[..] } else { &faults[2..4] };
    for durability in [Synced, Deferred] {
        at_every_call(
            faults,
            &before,
            Step::CommitAgainstSync(durability, Call::WriteRecord),
            &by(1, &[SYNCED]),
        );
    }
    if is_long() {
        in_each_group(faults, Call::WriteRecord);
    }
}
