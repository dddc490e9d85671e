//! After any crash, each named snapshot that the recovered commit lists holds exactly what it was made of.

use std::fs;

use fastrand::Rng;
use mdbx_store::Durability::{Deferred, Synced};
use mdbx_store::raw::WalPolicy;
use mdbx_store::{ErrorKind, Result};

use crate::content::{Change, PLAIN};
use crate::crash::{Simulator, overwrite, random_faults};
use crate::logged::{EAGER, Logged};
use crate::machine::{Call, Fault};
use crate::platform::{EIO, ENOSPC};
use crate::power_loss::fault_at_every_call;
use crate::scale::{is_long, scratch, seeds};
use crate::script::{Script, Step};
use crate::specimen::options;
use crate::wal_crashes::{self, DEFERRED, PRELUDE, SYNCED, by};

fn simulator(has_wal: bool) -> Simulator {
    let mut simulator = if has_wal { wal_crashes::simulator() } else { Simulator::new() };
    (simulator.setup.has_snapshots, simulator.outcomes) = (true, 1);
    simulator
}

/// Crashes at each moment after the steps `before`.
fn crash_after(simulator: &mut Simulator, seed: u64, before: &[Step], steps: &[Step]) {
    simulator.reseed(seed);
    let (_, from) = simulator.count_calls(&by(0, before));
    simulator.reseed(seed);
    let log = simulator.play(&by(0, &[before, steps].concat()), |_| {});
    simulator.crash(&log, from).unwrap();
}

/// The checkpoint still lists the snapshot, so the commits after its deletion must leave its pages alone.
#[test]
fn a_deletion_that_is_lost_brings_the_whole_snapshot_back() {
    let before = [Change::Random(30), Change::Name(0, 30), Change::Random(30), Change::Random(0)];
    let steps = [Change::Unname(0), Change::Random(20), Change::Random(20)];
    let mut simulator = simulator(false);
    for seed in seeds(1, 10) {
        let (before, steps) = (
            before.map(|change| Step::Commit(Synced, change)),
            steps.map(|change| Step::Commit(Deferred, change)),
        );
        crash_after(&mut simulator, seed, &before, &steps);
    }
    assert!(simulator.report().snapshots > 0);
}

/// The commit that names it has replaced its pages, and so may be whole while the snapshot is not.
#[test]
fn a_snapshot_of_a_commit_that_is_not_synced_is_whole_or_absent() {
    let mut simulator = simulator(false);
    simulator.outcomes = 12;
    for (seed, durability) in seeds(2, 20).zip([Deferred, Synced].into_iter().cycle()) {
        let before = [SYNCED, Step::Commit(Deferred, Change::Random(0))];
        crash_after(&mut simulator, seed, &before, &[Step::Commit(durability, Change::Name(0, 0))]);
    }
    let tally = simulator.report();
    assert!(tally.snapshots > 0 && tally.rollbacks > 0);
}

#[test]
fn logged_commits_between_the_changes_to_snapshots() {
    let mut simulator = simulator(true);
    simulator.thin_out = if is_long() { 1 } else { 3 };
    let script = |rng: &mut Rng| {
        let changes = [
            Change::Name(0, 4),
            Change::Name(1, 4),
            Change::Restore(0),
            Change::Unname(0),
            Change::Restore(1),
            Change::Unname(1),
        ];
        let rounds = changes.map(|change| {
            [Step::Commit([Synced, Deferred][rng.usize(..2)], change), SYNCED, SYNCED, DEFERRED]
        });
        by(0, &[&PRELUDE[..], &rounds.concat(), &[Step::Close]].concat())
    };
    simulator.sweep(seeds(1, 12), script).unwrap();
    let tally = simulator.report();
    assert!(tally.snapshots_in_private_replays > 0 && tally.logged.synced > 0 && tally.logged.deferred > 0);
}

#[test]
fn a_death_or_an_error_at_each_call_of_each_change() {
    let faults =
        [Fault::KillAfter, Fault::Fail(EIO), Fault::KillBefore, Fault::Fail(ENOSPC), Fault::FailWriteback];
    let (faults, mut simulator) = (&faults[..if is_long() { faults.len() } else { 2 }], simulator(true));
    simulator.thin_out = 8;
    let named = [by(1, &PRELUDE[..2]), by(0, &[Step::Commit(Synced, Change::Name(0, 4)), DEFERRED])].concat();
    let durabilities: &[_] = if is_long() { &[Synced, Deferred] } else { &[Synced] };
    for &durability in durabilities {
        for change in [Change::Name(0, 1), Change::Restore(0), Change::Unname(0)] {
            let doomed = Step::Commit(durability, change);
            fault_at_every_call(&mut simulator, seeds(1, 2), faults, &named, doomed, &by(1, &[DEFERRED]));
        }
    }
}

/// Closing makes a commit of its own, which removes the list.
#[test]
fn a_death_or_an_error_at_each_call_of_closing_after_the_last_deletion() {
    let before = [Change::Random(4), Change::Name(0, 4), Change::Unname(0)]
        .map(|change| Step::Commit(Deferred, change));
    let (faults, mut simulator) = ([Fault::KillAfter, Fault::Fail(ENOSPC)], simulator(false));
    simulator.thin_out = if is_long() { 1 } else { 8 };
    fault_at_every_call(
        &mut simulator,
        seeds(1, 4),
        &faults,
        &by(0, &before),
        Step::Close,
        &by(1, &[DEFERRED]),
    );
}

#[test]
fn closing_does_without_that_commit_on_a_full_disk() -> Result<()> {
    let logged = Logged::with(|options| options.commit_log(false));
    // So much comes free that the commit would reclaim some of it, and so write the freelist tree.
    for key in 0..300 {
        logged.env.batch(|txn| {
            txn.create_snapshot(&key.to_string())?;
            txn.table_mut(PLAIN[0])?.put(key % 7, &[1; 5000])
        })?;
    }
    logged.env.batch(|txn| (0..300).try_for_each(|key| txn.delete_snapshot(&key.to_string()).map(drop)))?;
    logged.machine.set_faults(|call| (call == Call::WritePages).then_some(Fault::Fail(ENOSPC)));
    logged.env.clone().close()?;
    assert!(!logged.machine.state().failures.is_empty());
    let env = options(&logged.machine.dir).open(logged.place(&logged.file()))?;
    assert!(
        env.recovery().is_none() && env.read()?.snapshots()?.is_empty() && env.read()?.check()?.is_clean()
    );
    Ok(())
}

/// The WAL goes when most of the data does, which is often just what a snapshot is taken before.
#[test]
fn a_snapshot_keeps_no_wal_that_is_dropped() -> Result<()> {
    for follows_a_snapshot in [false, true] {
        let logged = Logged::new(WalPolicy { first_size: 1 << 20, allowance: 64 << 10, ..EAGER });
        let env = &logged.env;
        env.batch(|txn| txn.table_mut(PLAIN[0])?.put(0, &vec![1; 2 << 20]))?;
        (1..4).try_for_each(|key| env.batch(|txn| txn.table_mut(PLAIN[0])?.put(key, b"small")))?;
        if follows_a_snapshot {
            env.batch(|txn| txn.create_snapshot("old"))?;
        }
        assert_eq!(env.info()?.log_pages(), 256);
        env.batch(|txn| {
            txn.delete_snapshot("old")?;
            txn.create_snapshot("a")?;
            txn.table_mut(PLAIN[0])?.delete(0)
        })?;
        env.batch(|txn| txn.table_mut(PLAIN[0])?.put(1, b"later"))?;
        let held = env.read()?.snapshot_sizes()?[0].1;
        assert!(env.info()?.log_pages() < 256 && (2 << 20..(2 << 20) + (64 << 10)).contains(&held), "{held}");
    }
    Ok(())
}

#[test]
fn everything_at_once() {
    for has_wal in [false, true] {
        let mut simulator = simulator(has_wal);
        (simulator.repeat_one_in, simulator.thin_out) = (200, if is_long() { 1 } else { 4 });
        for seed in seeds(1, 60) {
            simulator.reseed(seed);
            simulator.setup.write_budget = if seed % 3 == 2 { 24 << 10 } else { 1 << 28 };
            let steps = (0..40).map(|_| simulator.setup.any_step(&mut simulator.rng));
            let script: Script = [(0, PRELUDE[0])].into_iter().chain(steps).collect();
            let faults = random_faults(simulator.rng.fork(), 16);
            let log = simulator.play(&script, |machine| machine.set_faults(faults));
            simulator.crash(&log, 0).unwrap();
        }
        assert!(simulator.report().snapshots > 0);
    }
}

#[test]
fn the_checker_names_a_damaged_snapshot_which_can_then_be_deleted() -> Result<()> {
    // A value in a leaf, and an overflow value.
    for len in [100, 9000] {
        let (dir, rows) = (scratch(), PLAIN[1]);
        let env = options(dir.path()).open(&dir)?;
        env.batch(|txn| txn.table_mut(rows)?.put(1, &vec![b'a'; len]))?;
        for (name, byte) in [("whole", b'b'), ("damaged", b'c'), ("later", b'd')] {
            env.batch(|txn| {
                txn.create_snapshot(name).and_then(|_| txn.table_mut(rows)?.put(1, &vec![byte; len]))
            })?;
        }
        let path = env.data_path().to_owned();
        env.close()?;
        let mut file = fs::read(&path)?;
        let at = file.windows(100).position(|bytes| bytes == [b'b'; 100]).unwrap();
        file[at + 50] ^= 1;
        overwrite(&path, &file);

        let env = options(dir.path()).open(&dir)?;
        let problems = Vec::from_iter(env.read()?.check()?.problems().iter().map(ToString::to_string));
        assert!(problems.len() == 1 && problems[0].starts_with(r#"snapshot "damaged""#), "{problems:?}");
        let is_damage = |result: Result<()>| matches!(result.unwrap_err().kind(), ErrorKind::Damaged { .. });
        assert!(is_damage(
            env.read_snapshot("damaged")?.table(rows).and_then(|table| table.get(1).map(drop))
        ));
        let mut txn = env.write()?;
        assert!(is_damage(txn.restore_snapshot("damaged")));
        assert_eq!(txn.table(rows)?.get(1)?, Some(&vec![b'd'; len][..]));
        txn.delete_snapshot("damaged")?;
        txn.restore_snapshot("whole")?;
        txn.commit()?;
        assert_eq!(env.read()?.table(rows)?.get(1)?, Some(&vec![b'a'; len][..]));
        assert!(env.read()?.check()?.is_clean());
    }
    Ok(())
}
