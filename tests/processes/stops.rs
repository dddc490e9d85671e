//! Processes are killed and stopped at random beside readers that check every snapshot, a forgotten reader, compactions and
//! backups. Whenever all stand still, the data file alone holds every commit that has returned.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use mdbx_store::backup::Choice;
use mdbx_store::{Env, Options};

use crate::child::Child;
use crate::history::{self, scratch};
use crate::system::{resume, stop};
use crate::worker::Witnessed;

const ROLES: [&str; 5] = ["keep-writing", "keep-writing", "keep-reading", "keep-reading", "keep-house"];

#[derive(Debug, Default)]
struct Totals {
    rounds: u64,
    kills: u64,
    stops: u64,
    steps: u64,
    replayed: u64,
    restores: u64,
}

fn start(path: &Path, role: &str, rng: &mut Rng) -> Child {
    Child::after(path, &[&format!("{role} {}", rng.u32(..))])
}

fn pause(rng: &mut Rng, most_micros: u64) {
    thread::sleep(Duration::from_micros(rng.u64(..most_micros)));
}

fn assert_sound(env: &Env) -> u64 {
    let txn = env.read().unwrap();
    let report = txn.check().unwrap();
    assert!(report.is_clean(), "{report:?}");
    history::verify_steps(&txn).unwrap()
}

/// Stops a worker, and lets it go on or kills it. Or kills it as it runs.
fn disturb(path: &Path, workers: &mut [Child], rng: &mut Rng, totals: &mut Totals) {
    workers[rng.usize(..2)].run("await-work");
    pause(rng, 2000);
    let (victim, fate) = (rng.usize(..workers.len()), rng.u8(..4));
    if fate > 0 {
        stop(workers[victim].pid());
        totals.stops += 1;
        // Some stops last until those who wait have looked whether it is dead.
        let most = if rng.u8(..8) == 0 { 60_000 } else { 4000 };
        pause(rng, most);
    }
    if fate > 1 {
        resume(workers[victim].pid());
    } else {
        let successor = start(path, ROLES[victim], rng);
        std::mem::replace(&mut workers[victim], successor).kill();
        totals.kills += 1;
    }
}

/// Nobody may be running.
fn check_data_file_alone(path: &Path, totals: &mut Totals) {
    let (copy, witnessed) = (scratch(), Witnessed::all(path));
    fs::copy(path.join("data.mdb"), copy.path().join("data.mdb")).unwrap();
    let [seen, repaired] = [true, false].map(|read_only| {
        let env = Options::new().read_only(read_only).open(copy.path()).unwrap();
        Witnessed::assert_in(&witnessed, &env.read().unwrap());
        (assert_sound(&env), env.recovery().map_or(0, |recovery| recovery.replayed_commits()))
    });
    assert_eq!(seen, repaired);
    totals.replayed += seen.1;
}

fn run(seed: u64, rounds: u32, totals: &mut Totals) {
    let (dir, mut rng) = (scratch(), Rng::with_seed(seed));
    let path = dir.path();
    let mut workers = Vec::new();
    let mut forgotten = None::<(Child, u64)>;
    for _ in 0..rounds {
        if workers.is_empty() {
            // A compaction that is killed keeps everyone from making a WAL for a while, so some rounds do without.
            workers.extend(
                ROLES[..rng.usize(4..=5)].iter().map(|role| start(path, role, &mut rng)).collect::<Vec<_>>(),
            );
        }
        for _ in 0..8 {
            disturb(path, &mut workers, &mut rng, totals);
            if forgotten.is_none() && rng.u8(..8) == 0 {
                let mut reader = Child::after(path, &["open-read-only", "hold"]);
                let steps = reader.run("verify-steps");
                forgotten = Some((reader, steps));
            }
        }
        workers.iter().for_each(|worker| stop(worker.pid()));
        check_data_file_alone(path, totals);
        forgotten.iter_mut().for_each(|(reader, steps)| assert_eq!(reader.run("verify-steps"), *steps));
        if rng.bool() {
            workers.iter().for_each(|worker| resume(worker.pid()));
        } else {
            // With nobody left, the next to open has to recover.
            totals.kills += workers.len() as u64;
            workers.drain(..).for_each(Child::kill);
            forgotten.take_if(|_| rng.u8(..4) > 0);
        }
        totals.rounds += 1;
    }
    workers.into_iter().for_each(Child::kill);
    drop(forgotten);

    let env = Env::open(path).unwrap();
    assert_eq!(env.recovery().and_then(|recovery| recovery.rolled_back_from()), None);
    Witnessed::assert_in(&Witnessed::all(path), &env.read().unwrap());
    totals.steps += assert_sound(&env);
    if path.join("backups").exists() {
        // The first backup may have been killed.
        env.read().unwrap().backup_to(path.join("backups"), Default::default()).unwrap();
        Options::new().restore(path.join("backups"), Choice::Newest, path.join("restored"), |_| {}).unwrap();
        assert_eq!(assert_sound(&Env::open(path.join("restored")).unwrap()), assert_sound(&env));
        totals.restores += 1;
    }
}

#[test]
fn the_data_file_alone_holds_every_commit_among_kills_and_stops() {
    let (seeds, rounds) = if env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { (60, 10) } else { (2, 5) };
    let mut totals = Totals::default();
    (0..seeds).for_each(|seed| run(seed, rounds, &mut totals));
    println!("{totals:?}");
    assert!(seeds < 10 || totals.replayed > 0 && totals.restores > 0, "too tame: {totals:?}");
}
