//! Random programs, run on the database and on a `BTreeMap` side by side.
//!
//! Runs are seeded. `MODEL_SCALE=100` makes them a hundred times as long, and `MODEL_SEED` picks other programs.
//! A failing program is shrunk for `MODEL_SHRINK_SECONDS`.

mod hardship;
mod machine;
#[path = "../platform/memory_dir.rs"]
mod memory_dir;
mod runner;
mod snapshots;
mod strategy;

use proptest::strategy::BoxedStrategy;

use machine::program::Kind;
use strategy::Sizes;

/// The least that the programs of one test must reach between them.
struct Least {
    depth: u64,
    entries: u64,
}

fn agrees(kind: fn() -> BoxedStrategy<Kind>, sizes: Sizes, cases: u32, least: Least) {
    for page_shift in 0..5 {
        // A program takes longer with larger pages.
        let cases = f64::from(cases) / f64::from(1 << (2 * page_shift));
        let reach =
            runner::explore(strategy::program(sizes, page_shift, kind()), cases, page_shift, runner::run);
        assert!(
            page_shift > 0 || reach.depth >= least.depth && reach.entries >= least.entries,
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
    agrees(strategy::unique, Sizes::Mixed, 24, Least { depth: 3, entries: 500 });
}

#[test]
fn unique_keys_in_deep_trees() {
    agrees(strategy::unique, Sizes::Deep, 12, Least { depth: 5, entries: 300 });
}

#[test]
fn duplicates_of_a_few_bytes() {
    agrees(strategy::multi, Sizes::Tiny, 48, Least { depth: 2, entries: 2000 });
}

#[test]
fn duplicates_of_any_size() {
    agrees(strategy::multi, Sizes::Mixed, 24, Least { depth: 3, entries: 500 });
}

#[test]
fn duplicates_in_deep_trees() {
    agrees(strategy::multi, Sizes::Deep, 12, Least { depth: 5, entries: 300 });
}

#[test]
fn small_commits_through_the_wal_and_the_write_cache() {
    let runs =
        [(Sizes::Tiny, 0, 12.0), (Sizes::Mixed, 0, 10.0), (Sizes::Deep, 0, 4.0), (Sizes::Mixed, 2, 2.0)];
    let reaches = (0..).zip(runs).map(|(salt, (sizes, page_shift, cases))| {
        runner::explore(strategy::small_commits(sizes, page_shift), cases, salt, runner::run)
    });
    let reach = reaches.reduce(runner::combined).unwrap();
    assert!(reach.has_cached(50) && reach.replayed_commits >= 20, "the programs are too tame");
}
