//! Each failing call gives the system's error, keeps earlier commits, and lets writing resume where that is safe.

use mdbx_store::Durability::{Deferred, Synced};

use crate::content::Change;
use crate::crash::Simulator;
use crate::machine::Fault;
use crate::platform::{EIO, ENOSPC};
use crate::scale::{is_long, seeds};
use crate::script::{Script, Step};

/// Makes each kind of call in each place: creation, growth, early flush, both commits, sync, recovery, close.
fn tour() -> Script {
    let commit = |durability, count| Step::Commit(durability, Change::Random(count));
    let steps = [
        commit(Synced, 14),
        commit(Deferred, 2),
        Step::Sync,
        Step::Commit(Deferred, Change::Inflate(70 << 10)),
        Step::Die,
        commit(Synced, 2),
        commit(Deferred, 2),
        Step::Close,
        commit(Synced, 2),
    ];
    steps.map(|step| (0, step)).into()
}

/// The run itself checks the errors. The crashes show that nothing acknowledged afterwards rests on a failed call.
fn fail_every_call(code: i32) {
    let (mut simulator, script) = (Simulator::new(), tour());
    (simulator.setup.write_budget, simulator.outcomes) = (16 << 10, 1);
    let mut failed = 0;
    for seed in seeds(1, 2) {
        simulator.reseed(seed);
        for call in 0..simulator.count_calls(&script).0 {
            simulator.reseed(seed);
            let log = simulator.play(&script, |machine| machine.fault_at(call, Fault::Fail(code)));
            let from = if is_long() { call } else { log.len() - 6 };
            simulator.crash(&log, from).unwrap_or_else(|breach| panic!("call {call}: {breach:?}"));
            failed += 1;
        }
    }
    println!("{failed} calls failed with code {code}");
    simulator.report();
}

#[test]
fn an_io_error_at_every_call() {
    fail_every_call(EIO);
}

#[test]
fn no_space_at_every_call() {
    fail_every_call(ENOSPC);
}

#[test]
fn short_and_interrupted_calls_are_continued() {
    let mut simulator = Simulator::new();
    (simulator.setup.write_budget, simulator.outcomes) = (16 << 10, 1);
    let mut faults =
        [Some(Fault::Interrupt), Some(Fault::Short), Some(Fault::Interrupt), None].into_iter().cycle();
    // Any error fails the run, as no call was failed.
    let log = simulator.play(&tour(), |machine| machine.set_faults(move |_| faults.next()?));
    simulator.crash(&log, 0).unwrap();
    simulator.report();
}
