//! Records that are packed and not synced, among all other kinds of commit.

use fastrand::Rng;
use mdbx_store::Durability::{Deferred, Synced};

use crate::content::Change;
use crate::machine::{Event, Fault, META_PAGES_LEN};
use crate::platform::EIO;
use crate::scale::{is_long, seeds};
use crate::script::{Script, Step};
use crate::wal_crashes::{DEATHS, DEFERRED, ERRORS, PRELUDE, SYNCED, at_every_call, by, simulator};

const SMALL: Step = Step::Commit(Deferred, Change::Overwrite(1));
const PAGED: Step = Step::Commit(Deferred, Change::Inflate(40 << 10));

#[test]
fn packed_records_reach_the_disk_in_any_order() {
    let mut simulator = simulator();
    for seed in seeds(1, 20) {
        simulator.reseed(seed);
        let mut step = |_| match simulator.rng.u32(..12) {
            0 => Step::Sync,
            1 => Step::Commit(Synced, Change::Overwrite(1)),
            2 => DEFERRED,
            _ => SMALL,
        };
        let steps =
            [PRELUDE.to_vec(), (0..if is_long() { 120 } else { 50 }).map(&mut step).collect()].concat();
        let log = simulator.play(&by(0, &steps), |_| {});
        let is_packed =
            |event: &&Event| matches!(event, Event::Write(at @ META_PAGES_LEN.., _) if at % 512 != 0);
        assert!(log.iter().filter(is_packed).count() > 20);
        simulator.crash(&log, 0).unwrap();
    }
    let tally = simulator.report();
    assert!(tally.replays > 0 && tally.rollbacks > 0);
}

/// The WAL is made and moved with nothing synced, until a checkpoint has to free it.
#[test]
fn only_deferred_commits() {
    let mut simulator = simulator();
    let (first, next) =
        (Step::Commit(Deferred, Change::Tables), Step::Commit(Deferred, Change::Overwrite(12)));
    simulator.sweep(seeds(1, 16), |_| by(0, &[&[first][..], &[next; 50], &[Step::Close]].concat())).unwrap();
    let tally = simulator.report();
    assert!(tally.replays > 0 && tally.paged.deferred >= 3 && tally.logged.deferred > tally.paged.deferred);
}

/// Each of the four kinds follows each other, and then the process is killed or goes on.
#[test]
fn all_four_kinds_of_commit_and_kills_between_them() {
    let mut simulator = simulator();
    (simulator.outcomes, simulator.thin_out) = (1, if is_long() { 1 } else { 3 });
    let kinds = [
        SMALL,
        PAGED,
        Step::Commit(Synced, Change::Overwrite(1)),
        Step::Commit(Synced, Change::Inflate(40 << 10)),
    ];
    let script = |rng: &mut Rng| {
        let mut pairs = kinds.map(|first| kinds.map(|second| [first, second])).concat();
        rng.shuffle(&mut pairs);
        let mut steps = PRELUDE.to_vec();
        for pair in pairs {
            steps.extend(pair);
            steps.extend_from_slice(
                rng.choice([&[][..], &[], &[Step::WriteBack], &[Step::Sync], &[Step::Die, SMALL]]).unwrap(),
            );
        }
        by(0, &steps)
    };
    simulator.sweep(seeds(1, 40), script).unwrap();
    let tally = simulator.report();
    assert!([tally.logged, tally.paged].iter().all(|commits| commits.synced > 0 && commits.deferred > 0));
}

/// The records follow a commit that only an unsynced meta page holds: a paged one, one that was written back, and one that
/// made the WAL.
pub fn kills_with_an_unsynced_base() -> [Script; 3] {
    let more = [DEFERRED, SMALL, SMALL, Step::Die];
    [
        by(0, &[&PRELUDE[..], &[PAGED], &more].concat()),
        by(0, &[&PRELUDE[..], &[DEFERRED, Step::WriteBack, SYNCED], &more].concat()),
        by(0, &[&[PRELUDE[0], DEFERRED][..], &more].concat()),
    ]
}

#[test]
fn a_power_loss_in_a_replay_from_an_unsynced_meta_page() {
    let mut simulator = simulator();
    simulator.repeat_one_in = 40;
    for before in kills_with_an_unsynced_base() {
        for seed in seeds(1, 16) {
            simulator.reseed(seed);
            let (_, from) = simulator.count_calls(&before);
            simulator.reseed(seed);
            let log = simulator.play(&[&before[..], &by(1, &[SMALL, SMALL])].concat(), |_| {});
            simulator.crash(&log, from).unwrap();
        }
    }
    assert!(simulator.report().replays > 0);
}

#[test]
fn a_second_death_or_an_error_in_a_replay_from_an_unsynced_meta_page() {
    let faults = if is_long() { [DEATHS, ERRORS].concat() } else { vec![Fault::KillAfter, Fault::Fail(EIO)] };
    for before in &kills_with_an_unsynced_base()[..if is_long() { 3 } else { 1 }] {
        at_every_call(&faults, before, Step::Read, &by(1, &[Step::Read]));
    }
}

#[test]
fn a_death_or_an_error_at_each_call_of_a_deferred_commit() {
    let (faults, sequel) = ([DEATHS, ERRORS].concat(), by(1, &[SMALL, SYNCED]));
    let before = [by(1, &PRELUDE), by(0, &[SMALL])].concat();
    at_every_call(&faults, &before, SMALL, &sequel);
    if is_long() {
        at_every_call(&faults, &by(1, &PRELUDE[..1]), SMALL, &sequel);
        at_every_call(&faults, &[before.clone(), by(0, &[PAGED, SMALL])].concat(), Step::Sync, &sequel);
        at_every_call(&faults, &before, Step::Sync, &sequel);
        at_every_call(&faults, &by(0, &[&PRELUDE[..], &[PAGED, SMALL]].concat()), Step::Close, &sequel);
    }
}
