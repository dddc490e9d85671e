//! Processes that die at any moment lose no commit and hold nobody up.

use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use mdbx_store::{Env, Options};

use crate::child::Child;
use crate::history::{self, CYCLE, HEAVY, scratch};
use crate::platform::length;
use crate::worker::Witnessed;

/// Gives the commits that were made.
fn kill_at_random(seed: u64, kills: u32) -> u64 {
    const ROLES: [&str; 4] = ["keep-writing", "keep-writing", "keep-reading", "keep-reading"];
    let (dir, mut rng) = (scratch(), Rng::with_seed(seed));
    let start = |role: &str, rng: &mut Rng| Child::after(dir.path(), &[&format!("{role} {}", rng.u32(..))]);
    let mut workers = ROLES.map(|role| start(role, &mut rng));
    for _ in 0..kills {
        let victim = rng.usize(..ROLES.len());
        // The others carry on after each kill. Not waiting for them lets some be killed while they open.
        if rng.u8(..4) > 0 {
            workers[rng.usize(..ROLES.len())].run("await-work");
        }
        thread::sleep(Duration::from_micros(rng.u64(..2000)));
        if rng.u8(..16) == 0 {
            // With nobody left, the next to open has to recover.
            workers.into_iter().for_each(Child::kill);
            workers = ROLES.map(|role| start(role, &mut rng));
        } else {
            let successor = start(ROLES[victim], &mut rng);
            std::mem::replace(&mut workers[victim], successor).kill();
        }
    }
    workers.iter_mut().for_each(|worker| _ = worker.run("await-work"));
    workers.into_iter().for_each(Child::kill);

    let env = Env::open(dir.path()).unwrap();
    assert_eq!(env.recovery().and_then(|recovery| recovery.rolled_back_from()), None);
    let (txn, witnessed) = (env.read().unwrap(), Witnessed::all(dir.path()));
    assert!(!witnessed.is_empty());
    Witnessed::assert_in(&witnessed, &txn);
    history::check(&env).unwrap()
}

#[test]
fn writers_and_readers_are_killed_while_others_carry_on() {
    let (seeds, kills) = if env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { (20, 100) } else { (2, 50) };
    let commits: u64 = (0..seeds).map(|seed| kill_at_random(seed, kills)).sum();
    println!("{} kills among {commits} commits", seeds * u64::from(kills));
}

/// Kills a child before and after each write, sync and change of length that `orders` cause.
fn kill_at_every_call(start: u64, prepare: &[&str], orders: &[&str]) {
    for has_survivor in [true, false] {
        for moment in 1.. {
            let dir = scratch();
            let env = Env::open(dir.path()).unwrap();
            history::advance(&env, start).unwrap();
            let survivor = has_survivor.then_some(env);
            let mut child = Child::after(dir.path(), prepare);
            let mut made = child.run("check");
            child.run(&format!("die-at {moment}"));
            let outlived = orders.iter().all(|order| {
                child.send(order);
                child.receive().map(|answer| made = made.max(answer.unwrap())).is_some()
            });
            child.kill();

            let env = survivor.unwrap_or_else(|| Env::open(dir.path()).unwrap());
            let reader = env.read().unwrap();
            assert!((made..=made + 1).contains(&reader.id()), "moment {moment}");
            let head = history::advance(&env, 3).unwrap();
            assert!(head <= made + 4, "moment {moment}");
            history::verify(&reader).unwrap();
            drop((reader, env));
            let env = Env::open(dir.path()).unwrap();
            assert_eq!((history::check(&env).unwrap(), env.recovery()), (head, None), "moment {moment}");
            if outlived {
                assert!(moment > 2, "the child was never killed");
                break;
            }
        }
    }
}

#[test]
fn a_writer_dies_at_each_step_of_a_synced_commit() {
    kill_at_every_call(5, &["open"], &["advance 1"]);
}

#[test]
fn a_writer_dies_at_each_step_of_a_deferred_commit_and_its_sync() {
    kill_at_every_call(5, &["open-deferred", "advance 2"], &["advance 1", "sync"]);
}

#[test]
fn a_writer_dies_at_each_step_of_making_using_and_releasing_the_log() {
    kill_at_every_call(5, &["open-logging"], &["advance 1", "advance 1", "close"]);
}

#[test]
fn a_writer_dies_at_each_step_of_a_write_back_and_a_checkpoint() {
    kill_at_every_call(5, &["open-logging", "advance 3"], &["write-back", "advance 1", "checkpoint"]);
}

#[test]
fn a_writer_dies_at_each_step_of_closing() {
    kill_at_every_call(5, &["open-deferred", "advance 2"], &["close"]);
}

#[test]
fn a_process_that_dies_while_it_syncs_pins_nothing_for_good() {
    let dir = scratch();
    let env = Options::new().wal_policy(history::short_wal()).open(dir.path()).unwrap();
    history::advance(&env, HEAVY.start).unwrap();
    let mut child = Child::after(dir.path(), &["open-deferred", "advance 1", "die-at 1"]);
    child.send("sync");
    assert_eq!(child.receive(), None);
    child.kill();
    let heavy = length(&env);
    history::advance(&env, CYCLE - 10).unwrap();
    assert!(length(&env) < heavy / 2, "{:?}", env.info());
}
