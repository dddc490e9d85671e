//! After a power loss at any moment, the database is at one commit, no older than the last acknowledged one.

use std::time::Duration;

use fastrand::Rng;
use mdbx_store::Durability::{self, Deferred, Synced};

use crate::content::Change;
use crate::crash::{Simulator, random_faults};
use crate::machine::{Call, Event, Fault, META_PAGES_LEN};
use crate::scale::seeds;
use crate::script::{Script, Step, any_step};

/// One process commits, syncs now and then, and closes.
pub fn commits(rng: &mut Rng, durabilities: &[Durability], count: usize, change: Change) -> Script {
    let step = |_| match rng.u32(..8) {
        0 => Step::Sync,
        _ => Step::Commit(durabilities[rng.usize(..durabilities.len())], change),
    };
    (0..count).map(step).chain([Step::Close]).map(|step| (0, step)).collect()
}

fn sweep_commits(durabilities: &[Durability]) {
    let mut simulator = Simulator::new();
    simulator.sweep(seeds(2, 40), |rng| commits(rng, durabilities, 20, Change::Random(10))).unwrap();
    let tally = simulator.report();
    assert!(tally.rollbacks > 0 && tally.torn_metas > 0);
}

#[test]
fn synced_commits() {
    sweep_commits(&[Synced]);
}

#[test]
fn deferred_commits() {
    sweep_commits(&[Deferred]);
}

#[test]
fn mixed_commits() {
    sweep_commits(&[Synced, Deferred]);
}

#[test]
fn larger_pages() {
    let mut simulator = Simulator::new();
    for page_size in [8 << 10, 16 << 10, 64 << 10] {
        simulator.setup.page_size = page_size;
        simulator.sweep(seeds(1, 8), |rng| (0..12).map(|_| any_step(rng)).collect()).unwrap();
    }
    simulator.report();
}

#[test]
fn early_flushes() {
    let mut simulator = Simulator::new();
    simulator.setup.write_budget = 24 << 10;
    let script = |rng: &mut Rng| {
        let mut script = commits(rng, &[Synced, Deferred], 5, Change::Random(40));
        script.insert(3, (0, Step::Abort(Change::Random(40))));
        script
    };
    let log = simulator.play(&[(0, Step::Abort(Change::Random(40)))], |_| {});
    assert!(
        log.iter().any(|event| matches!(event, Event::Write(META_PAGES_LEN.., _))),
        "nothing is flushed early"
    );
    simulator.sweep(seeds(1, 20), script).unwrap();
    simulator.report();
}

/// A CRC in the links could not tell such a page from the one that was there before.
#[test]
fn values_that_end_in_their_own_crc() {
    let mut simulator = Simulator::new();
    simulator.outcomes = 4;
    simulator.sweep(seeds(1, 20), |rng| commits(rng, &[Synced, Deferred], 16, Change::Frames)).unwrap();
    assert!(simulator.report().rollbacks > 0);
}

#[test]
fn creation() {
    let mut simulator = Simulator::new();
    simulator.outcomes = 8;
    simulator.sweep(seeds(2, 20), |rng| commits(rng, &[Synced], 1, Change::Random(1))).unwrap();
    simulator.report();
}

#[test]
fn growth_and_truncation() {
    let mut simulator = Simulator::new();
    simulator.thin_out = 3;
    let script = |rng: &mut Rng| {
        let mut script = commits(rng, &[Synced, Deferred], 2, Change::Random(10));
        for change in [Change::Inflate(1200 << 10), Change::Deflate, Change::Random(9)] {
            script.push((0, Step::Commit([Synced, Deferred][rng.usize(..2)], change)));
        }
        script.extend(commits(rng, &[Synced, Deferred], 12, Change::Random(0)));
        script.push((0, Step::Commit(Deferred, Change::Inflate(300 << 10))));
        script
    };
    simulator.sweep(seeds(2, 24), script).unwrap();
    assert!(simulator.report().truncations > 0);
}

/// Its meta page says that its pages are on disk, so recovery does not read them.
#[test]
fn a_commit_so_large_that_its_pages_are_synced_first() {
    let mut simulator = Simulator::new();
    (simulator.thin_out, simulator.outcomes) = (1000, seeds(1, 8).end as usize);
    let log = simulator.play(&[(0, Step::Commit(Synced, Change::Inflate(33 << 20)))], |_| {});
    let slot = log.iter().rposition(|event| matches!(event, Event::Write(..META_PAGES_LEN, _))).unwrap();
    assert!(matches!(log[slot - 1], Event::Sync { .. }));
    simulator.crash(&log, slot - 1).unwrap();
    simulator.report();
}

/// The syncer's snapshot must stay whole while the writer moves on, until it has become the durable one.
#[test]
fn syncs_and_closes_that_race_commits() {
    let mut simulator = Simulator::new();
    let script = |rng: &mut Rng| {
        let races = [
            Step::SyncAgainstCommits(Call::WriteMeta),
            Step::SyncAgainstCommits(Call::Sync),
            Step::CloseAgainstCommits(Call::WriteMeta),
            Step::CloseAgainstCommits(Call::Sync),
            Step::CommitAgainstSync(Deferred, Call::WritePages),
            Step::CommitAgainstSync(Deferred, Call::WriteMeta),
            Step::CommitAgainstSync(Synced, Call::WritePages),
        ];
        let mut pairs = races.map(|race| [(1, Step::Commit(Deferred, Change::Random(10))), (0, race)]);
        rng.shuffle(&mut pairs);
        pairs.concat()
    };
    simulator.sweep(seeds(2, 40), script).unwrap();
    simulator.report();
}

/// Without the sync lock, the timer and a synced commit could each be writing one of the synced meta pages.
#[test]
fn timers_that_race_commits() {
    let mut simulator = Simulator::new();
    simulator.setup.sync_interval = Some(Duration::from_millis(1));
    for seed in seeds(1, 20) {
        simulator.reseed(seed);
        let commit =
            |i: usize| (i / 4 % 2, Step::Commit([Deferred, Deferred, Synced][i % 3], Change::Random(4)));
        let log = simulator.play(&(0..30).map(commit).collect::<Script>(), |machine| {
            machine.set_faults(|_| {
                std::thread::sleep(Duration::from_micros(300));
                None
            });
        });
        simulator.crash(&log, 0).unwrap();
    }
    simulator.report();
}

#[test]
fn recovery_itself() {
    let mut simulator = Simulator::new();
    (simulator.outcomes, simulator.repeat_one_in) = (1, 12);
    simulator.sweep(seeds(2, 40), |rng| commits(rng, &[Synced, Deferred], 12, Change::Random(6))).unwrap();
    assert!(simulator.report().repeated > 0);
}

/// Kills the process at each call of `doomed`, lets `sequel` carry on, and crashes from the kill on.
fn kill_at_every_call(before: &[(usize, Step)], doomed: Step, sequel: &[(usize, Step)]) {
    let faults = [Fault::KillBefore, Fault::KillAfter];
    fault_at_every_call(&mut Simulator::new(), seeds(1, 6), &faults, before, doomed, sequel);
}

/// The same for any faults.
pub fn fault_at_every_call(
    simulator: &mut Simulator,
    seeds: std::ops::Range<u64>,
    faults: &[Fault],
    before: &[(usize, Step)],
    doomed: Step,
    sequel: &[(usize, Step)],
) {
    let script = [before, &[(0, doomed)], sequel].concat();
    for seed in seeds {
        let mut count = |script| {
            simulator.reseed(seed);
            simulator.count_calls(script)
        };
        let ((first, from), (end, _)) = (count(before), count(&script[..=before.len()]));
        for (call, fault) in (first..end).flat_map(|call| faults.iter().map(move |&fault| (call, fault))) {
            simulator.reseed(seed);
            let log = simulator.play(&script, |machine| machine.fault_at(call, fault));
            simulator.rng = Rng::with_seed(seed << 32 | call as u64);
            simulator.crash(&log, from).unwrap_or_else(|breach| panic!("{fault:?} call {call}: {breach:?}"));
        }
    }
    simulator.report();
}

const DEFERRED: Step = Step::Commit(Deferred, Change::Random(4));
const SYNCED: Step = Step::Commit(Synced, Change::Random(4));

#[test]
fn after_a_process_died_creating_the_database() {
    kill_at_every_call(&[], Step::Read, &[(1, SYNCED)]);
}

/// The next writer must publish the meta page before it allocates a page.
#[test]
fn after_a_writer_died_and_another_carried_on() {
    for doomed in [SYNCED, DEFERRED] {
        kill_at_every_call(
            &[(1, SYNCED), (0, DEFERRED)],
            doomed,
            &[(1, Step::Sync), (1, DEFERRED), (1, SYNCED)],
        );
    }
}

/// Its meta page may be on disk and vouch for its pages, which therefore must not be reused.
#[test]
fn after_a_process_died_closing_and_another_carried_on() {
    let sequel = [(1, DEFERRED), (0, Step::SyncAgainstCommits(Call::WriteMeta))];
    kill_at_every_call(&[(1, SYNCED), (0, DEFERRED)], Step::Close, &sequel);
}

/// Nor may recovery write those pages again, since that could tear them.
#[test]
fn after_the_last_process_died_closing() {
    kill_at_every_call(&[(0, SYNCED), (0, DEFERRED)], Step::Close, &[(0, DEFERRED)]);
}

#[test]
fn after_a_process_died_recovering() {
    kill_at_every_call(&[(0, SYNCED), (0, DEFERRED), (0, Step::Die)], Step::Read, &[(0, DEFERRED)]);
}

#[test]
fn everything_at_once() {
    let mut simulator = Simulator::new();
    (simulator.outcomes, simulator.repeat_one_in) = (1, 200);
    for seed in seeds(6, 80) {
        simulator.reseed(seed);
        simulator.setup.write_budget = if seed % 3 == 0 { 24 << 10 } else { 1 << 28 };
        let script: Script = (0..36).map(|_| any_step(&mut simulator.rng)).collect();
        let faults = random_faults(simulator.rng.fork(), 8);
        let log = simulator.play(&script, |machine| machine.set_faults(faults));
        simulator.crash(&log, 0).unwrap();
    }
    simulator.report();
}
