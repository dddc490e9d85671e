//! Compaction in place, with a power loss, a death or an I/O error at any moment.

use fastrand::Rng;
use mdbx_store::Durability::{Deferred, Synced};

use crate::content::Change;
use crate::crash::{Simulator, random_faults};
use crate::logged::EAGER;
use crate::scale::seeds;
use crate::script::{Script, Step};

/// Leaves data on both sides of a hole, and compacts. The other process commits between the steps.
fn script(rng: &mut Rng) -> (usize, Script) {
    let changes =
        [Change::Tables, Change::Inflate(160 << 10), Change::Random(60), Change::Random(4), Change::Deflate];
    let mut script = Vec::from_iter(changes.map(|change| (1, Step::Commit(Synced, change))));
    script.push((1, Step::Commit([Synced, Deferred][rng.usize(..2)], Change::Random(8))));
    let before = script.len();
    script.extend([(0, Step::Compact { scrub: rng.bool() }), (1, Step::Commit(Synced, Change::Random(4)))]);
    (before, script)
}

fn sweep(simulator: &mut Simulator, seeds: std::ops::Range<u64>, has_faults: bool) {
    for seed in seeds {
        simulator.reseed(seed);
        simulator.setup.log = (seed % 2 == 1).then_some(EAGER);
        let (before, script) = script(&mut simulator.rng);
        simulator.reseed(seed);
        let (mut calls, from) = simulator.count_calls(&script[..before]);
        simulator.reseed(seed);
        let mut faults = random_faults(Rng::with_seed(seed), 12);
        let log = simulator.play(&script, |machine| {
            machine.set_faults(move |call| match calls.checked_sub(1) {
                Some(left) => {
                    calls = left;
                    None
                }
                None => faults(call).filter(|_| has_faults),
            })
        });
        simulator.crash(&log, from).unwrap();
    }
}

#[test]
fn a_power_loss_at_any_moment() {
    let mut simulator = Simulator::new();
    (simulator.outcomes, simulator.thin_out) = (1, 2);
    sweep(&mut simulator, seeds(2, 60), false);
    // Windows cuts no file that the other process has mapped.
    assert!(simulator.report().truncations >= 2 || cfg!(windows));
}

#[test]
fn errors_and_deaths_and_then_a_power_loss() {
    let mut simulator = Simulator::new();
    (simulator.outcomes, simulator.thin_out) = (1, 4);
    sweep(&mut simulator, seeds(3, 200), true);
    simulator.report();
}
