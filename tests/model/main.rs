//! Random programs, run on the database and on a `BTreeMap` side by side.
//!
//! Runs are seeded. `MODEL_SCALE=100` makes them a hundred times as long, and `MODEL_SEED` picks other programs.

mod machine;
mod strategy;

use std::cell::Cell;

use proptest::strategy::BoxedStrategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use machine::program::Kind;
use strategy::Sizes;

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// The least that the programs of one test must reach between them.
struct Least {
    depth: u64,
    entries: u64,
}

fn agrees(kind: fn() -> BoxedStrategy<Kind>, sizes: Sizes, cases: u32, least: Least) {
    for page_shift in 0..5 {
        let config = Config {
            // A program takes longer with larger pages.
            cases: (cases * setting("MODEL_SCALE", 1)).div_ceil(1 << page_shift),
            rng_seed: RngSeed::Fixed(u64::from(setting("MODEL_SEED", 0)) << 8 | u64::from(page_shift)),
            failure_persistence: None,
            max_shrink_iters: 20_000,
            max_shrink_time: 30_000,
            ..Config::default()
        };
        let (depth, entries) = (Cell::new(0), Cell::new(0));
        let result = TestRunner::new(config).run(&strategy::program(sizes, page_shift, kind()), |program| {
            let reach = machine::run(&program, tempfile::tempdir()?.path())?;
            depth.set(depth.get().max(reach.depth));
            entries.set(entries.get().max(reach.entries));
            Ok(())
        });
        if let Err(proptest::test_runner::TestError::Fail(reason, program)) = &result {
            panic!("{reason}\n{program:?}");
        }
        result.unwrap();
        let (depth, entries) = (depth.get(), entries.get());
        println!("{} KiB pages: depth {depth}, {entries} entries", 4 << page_shift);
        assert!(
            page_shift > 0 || depth >= least.depth && entries >= least.entries,
            "the programs are too tame"
        );
    }
}

#[test]
fn unique_keys_of_a_few_bytes() {
    agrees(strategy::unique, Sizes::Tiny, 48, Least { depth: 2, entries: 2000 });
}

#[test]
fn unique_keys_of_any_size() {
    agrees(strategy::unique, Sizes::Mixed, 48, Least { depth: 3, entries: 500 });
}

#[test]
fn unique_keys_in_deep_trees() {
    agrees(strategy::unique, Sizes::Deep, 48, Least { depth: 5, entries: 300 });
}

#[test]
fn duplicates_of_a_few_bytes() {
    agrees(strategy::multi, Sizes::Tiny, 48, Least { depth: 2, entries: 2000 });
}

#[test]
fn duplicates_of_any_size() {
    agrees(strategy::multi, Sizes::Mixed, 48, Least { depth: 3, entries: 500 });
}

#[test]
fn duplicates_in_deep_trees() {
    agrees(strategy::multi, Sizes::Deep, 48, Least { depth: 5, entries: 300 });
}
