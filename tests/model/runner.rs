//! Drawing programs from a seed, running them, and shrinking one that fails.

use std::cell::Cell;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::machine::program::Program;
use crate::machine::{self, Reach};

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// In memory where the system allows.
pub fn run(program: &Program) -> Result<Reach, TestCaseError> {
    Ok(machine::run(
        program,
        tempfile::tempdir_in(crate::memory_dir::memory_dir().unwrap_or_else(std::env::temp_dir))?.path(),
    )?)
}

/// The greater of each depth and size, and the sum of each count.
pub fn combined(a: Reach, b: Reach) -> Reach {
    Reach {
        depth: a.depth.max(b.depth),
        entries: a.entries.max(b.entries),
        freelist_depth: a.freelist_depth.max(b.freelist_depth),
        failures: a.failures + b.failures,
        quota_refusals: a.quota_refusals + b.quota_refusals,
        spared_parents: a.spared_parents + b.spared_parents,
        cached_commits: a.cached_commits + b.cached_commits,
        replayed_commits: a.replayed_commits + b.replayed_commits,
        restores: a.restores + b.restores,
    }
}

/// Tests `cases` drawn values, times `MODEL_SCALE`, and gives how far they reached between them.
pub fn explore<S: Strategy>(
    strategy: S,
    cases: f64,
    salt: u8,
    test: impl Fn(&S::Value) -> Result<Reach, TestCaseError>,
) -> Reach {
    let config = Config {
        cases: (cases * f64::from(setting("MODEL_SCALE", 1))).ceil() as u32,
        rng_seed: RngSeed::Fixed(u64::from(setting("MODEL_SEED", 0)) << 8 | u64::from(salt)),
        failure_persistence: None,
        max_shrink_iters: 20_000,
        max_shrink_time: setting("MODEL_SHRINK_SECONDS", 30) * 1000,
        ..Config::default()
    };
    let reach = Cell::new(Reach::default());
    let result = TestRunner::new(config).run(&strategy, |value| {
        reach.set(combined(reach.get(), test(&value)?));
        Ok(())
    });
    if let Err(TestError::Fail(reason, value)) = &result {
        panic!("{reason}\n{value:?}");
    }
    result.unwrap();
    println!("{:?}", reach.get());
    reach.get()
}
