//! Programs that create, read, restore and delete named snapshots.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::hardship::{any_sizes, cramped, fill, some_entries, sweep};
use crate::machine::program::*;
use crate::runner::{explore, run};
use crate::strategy::{self, Sizes, edit, step};

const COMMIT: Step = Step::Commit { synced: false };
const CREATE: Step = Step::CreateNamed { first: 0, count: 1 };

/// Fills a table, changes it a little, or gives it overflow values.
fn change(sizes: Sizes) -> impl Strategy<Value = Step> {
    let long_values = (1..6u16, 1..4u8).prop_map(|(count, pages)| fill(count, 3, Size::Pages(pages, 1)));
    let edit = prop_oneof![3 => some_entries(sizes), 3 => edit(sizes), 1 => long_values];
    let table = || 0..TABLES as u8;
    prop_oneof![
        8 => (table(), edit).prop_map(|(table, edit)| Step::Edit(table, vec![edit])),
        2 => (table(), table()).prop_map(|(from, to)| Step::Rename(from, to)),
        1 => table().prop_map(Step::Remove),
    ]
}

fn steps(sizes: Sizes) -> impl Strategy<Value = Vec<Step>> {
    // So many long names make overflow values of the list's buckets.
    let names = || prop_oneof![16 => (0..5u8, Just(1)), 1 => Just((0, u8::MAX))];
    let (restore, commit) =
        (any::<u8>().prop_map(Step::Restore), any::<bool>().prop_map(|synced| Step::Commit { synced }));
    let one = prop_oneof![
        10 => change(sizes),
        6 => step(sizes),
        5 => names().prop_map(|(first, count)| Step::CreateNamed { first, count }),
        3 => names().prop_map(|(first, count)| Step::DeleteNamed { first, count }),
        5 => restore.clone(),
        2 => any::<u8>().prop_map(Step::HoldNamed),
        4 => select(vec![Step::SwitchConnection, Step::SwitchConnection, Step::Reopen, Step::Kill, Step::Checkpoint]),
    ];
    let compaction = (any::<bool>(), 0..5u8).prop_map(|(scrub, kept)| {
        vec![Step::DeleteNamed { first: kept / 3, count: u8::MAX }, Step::Compact { scrub }]
    });
    let several = prop_oneof![
        24 => one.prop_map(|step| vec![step]),
        12 => (change(sizes), commit.clone()).prop_map(|(change, commit)| vec![change, commit]),
        3 => (restore, change(sizes), prop_oneof![commit, Just(Step::Abort)])
            .prop_map(|(restore, change, end)| vec![Step::Nest, restore, change, end]),
        1 => compaction,
    ];
    vec(several, 10..60).prop_map(|steps| steps.concat())
}

#[test]
fn named_snapshots_among_all_other_steps() {
    let programs = |page_shift| {
        strategy::program_of(
            page_shift,
            prop_oneof![strategy::unique(), strategy::multi()].boxed(),
            any_sizes().prop_flat_map(steps),
        )
    };
    let reach = explore(programs(0), 16.0, 0, run);
    assert!(reach.restores >= 40 && reach.depth >= 3 && reach.has_cached(10), "the programs are too tame");
    explore(programs(2), 1.0, 1, run);
}

#[test]
fn named_snapshots_under_a_tiny_budget() {
    let reach = explore(cramped(any_sizes().prop_flat_map(steps)), 10.0, 2, run);
    assert!(reach.restores >= 20, "the programs are too tame");
}

/// A program that names a small database and then changes it, and steps that return to that snapshot and replace it.
fn trial() -> impl Strategy<Value = (Program, Vec<Step>)> {
    any_sizes().prop_flat_map(|sizes| {
        let changes = move |count| vec(change(sizes), count);
        let setup = (changes(2..5), changes(1..4)).prop_map(|(before, after)| {
            // A database that was just opened has no spare buffers.
            [&before[..], &[COMMIT, CREATE], &after, &[Step::Edit(0, vec![Edit::Clear]), Step::Reopen]]
                .concat()
        });
        let replace = [Step::DeleteNamed { first: 0, count: 1 }, CREATE, COMMIT];
        let steps = changes(0..2).prop_map(move |first| [&first[..], &[Step::Restore(0)], &replace].concat());
        (cramped(setup), steps)
    })
}

#[test]
fn each_write_page_buffer_and_page_of_a_restore_is_refused_in_turn() {
    for seam in [Seam::Disk, Seam::Memory] {
        let fail = |after| Step::Fail(Fault { seam, after, repeats: 0 });
        let reach = explore(trial(), 4.0, seam as u8, |(program, steps)| sweep(program, steps, fail));
        assert!(reach.failures >= 8, "the programs are too tame");
    }
    let tighten = |spare: u16| u8::try_from(spare).map_or(Step::Quota(None), |spare| Step::Tighten { spare });
    // The quota refuses only a restore that adds pages, which many do not.
    let reach = explore(trial(), 16.0, 2, |(program, steps)| sweep(program, steps, tighten));
    assert!(reach.quota_refusals >= 4, "the programs are too tame");
}
