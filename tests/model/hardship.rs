//! Programs under tight quotas, tiny budgets and failing calls.

use proptest::array::uniform;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::machine::Reach;
use crate::machine::program::*;
use crate::runner::{combined, explore, run};
use crate::strategy::{self, Sizes, edit, movement, pick, rewrite, series, step};

const COMMIT: Step = Step::Commit { synced: true };

pub fn any_sizes() -> impl Strategy<Value = Sizes> {
    select(vec![Sizes::Tiny, Sizes::Mixed, Sizes::Deep])
}

/// Tables of either kind, and a budget of a few pages.
pub fn cramped(steps: impl Strategy<Value = Vec<Step>>) -> impl Strategy<Value = Program> {
    let program = strategy::program_of(0, prop_oneof![strategy::unique(), strategy::multi()].boxed(), steps);
    (program, prop_oneof![0..3u8, 0..16u8])
        .prop_map(|(program, pages)| Program { budget_pages: Some(pages), ..program })
}

/// Gives every table the order that can fail, for its duplicates or its keys.
fn with_comparators(mut program: Program) -> Program {
    for shape in &mut program.shapes {
        match &mut shape.kind {
            Kind::Multi { value_order, .. } => *value_order = Sort::Descending,
            Kind::Unique => shape.key_order = Sort::Descending,
        }
    }
    program
}

/// `count` entries, each with a key of its own or all under one.
pub fn fill(count: u16, key_stride: i16, tail: Size) -> Edit {
    let blob = |tail| Blob { grouped: false, stem: Size::Bytes(0), number: 0, tail };
    let (key, value) = (blob(Size::Bytes(0)), blob(tail));
    Edit::Fill(Series { key, key_stride, value, value_stride: 1, count, append: false })
}

/// A few leaves of entries.
pub fn some_entries(sizes: Sizes) -> impl Strategy<Value = Edit> {
    prop_oneof![
        series(sizes).prop_map(|series| Edit::Fill(Series { count: series.count % 40, ..series })),
        (0..2i16, 20..120u8).prop_map(|(key_stride, share)| fill(24, key_stride, Size::Share(share))),
    ]
}

/// A cursor that goes on after each of its changes.
fn walk(sizes: Sizes) -> impl Strategy<Value = Edit> {
    let change = prop_oneof![
        2 => movement(sizes).prop_map(CursorEdit::Move),
        2 => (pick(sizes), pick(sizes)).prop_map(|(key, value)| CursorEdit::Put(key, value)),
        1 => Just(CursorEdit::Delete),
        3 => rewrite(1..5),
    ];
    (any::<u16>(), vec(change, 1..5))
        .prop_map(|(share, changes)| Edit::Walk([vec![CursorEdit::Move(Move::Nth(share))], changes].concat()))
}

/// Rounds that each fragment the file, set the quota at or just above what is in use, and go on writing.
fn at_the_quota(holes: std::ops::Range<u16>) -> impl Strategy<Value = Program> {
    let large = || (2..5u8).prop_map(|pages| fill(60, 1, Size::Pages(pages, -100)));
    let round = (any_sizes(), holes, prop_oneof![3 => Just(0), 1 => 0..6u8], large()).prop_flat_map(
        move |(sizes, holes, spare, load)| {
            let change = prop_oneof![Just(load.clone()), large(), walk(sizes), some_entries(sizes)];
            let work = prop_oneof![vec(change, 1..4).prop_map(|edits| Step::Edit(1, edits)), step(sizes)];
            (some_entries(sizes), vec(work, 1..6)).prop_map(move |(entries, work)| {
                let before =
                    [Step::Quota(None), Step::Edit(1, vec![entries]), Step::Edit(2, vec![load.clone()])];
                // Values that replace others of their size pass the quota, and need runs among the holes.
                let overwrite = Step::Edit(2, vec![load.clone()]);
                [&before[..], &[Step::Fragment { holes }, Step::Tighten { spare }, overwrite], &work].concat()
            })
        },
    );
    cramped(vec(round, 1..3).prop_map(|rounds| rounds.concat())).prop_map(|mut program| {
        program.shapes[2].kind = Kind::Unique;
        program
    })
}

#[test]
fn a_tight_quota_in_a_fragmented_file() {
    let reach = explore(at_the_quota(2500..4000), 10.0, 0, run);
    assert!(reach.freelist_depth >= 2 && reach.quota_refusals >= 100, "the programs are too tame");
    if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") {
        let reach = explore(at_the_quota(50_000..u16::MAX), 0.2, 1, run);
        assert!(reach.freelist_depth >= 3, "the programs are too tame");
    }
}

#[test]
fn cursors_in_the_threads_of_a_split_under_a_tiny_budget() {
    let passes = || vec(rewrite(200..255), 4..12).prop_map(Edit::Walk);
    let churn = || (1..200u16, 1..255u8).prop_map(|(count, share)| fill(count, 7, Size::Share(share)));
    let work = prop_oneof![3 => passes(), 3 => churn(), 1 => edit(Sizes::Mixed)];
    let split = uniform(vec(work, 0..6)).prop_map(Step::Split);
    let steps = vec(prop_oneof![3 => split, 1 => step(Sizes::Mixed)], 1..6).prop_map(|steps| {
        let load = Step::Split(std::array::from_fn(|_| vec![fill(200, 1, Size::Bytes(40))]));
        [vec![load, COMMIT], steps].concat()
    });
    assert!(explore(cramped(steps), 8.0, 0, run).depth >= 2, "the programs are too tame");
}

/// Ordinary programs, in which calls through these seams fail again and again.
fn survives(seams: &'static [Seam], gaps: std::ops::Range<u16>) -> Reach {
    let fault = (select(seams), prop_oneof![0..8u16, gaps], prop_oneof![Just(0), any::<u8>()])
        .prop_map(|(seam, after, repeats)| Step::Fail(Fault { seam, after, repeats }));
    let steps = any_sizes().prop_flat_map(move |sizes| {
        let walk = walk(sizes).prop_map(|walk| Step::Edit(1, vec![walk]));
        let rare = prop_oneof![Just(Step::Reopen), (0..300u16).prop_map(|holes| Step::Fragment { holes })];
        vec(
            prop_oneof![24 => step(sizes), 5 => fault.clone(), 4 => walk, 3 => Just(Step::Nest), 1 => rare],
            0..60,
        )
    });
    let programs = cramped(steps).prop_map(|program| match seams.contains(&Seam::Comparator) {
        true => with_comparators(program),
        false => program,
    });
    explore(programs, 48.0, 0, run)
}

#[test]
fn a_failing_codec_or_comparator_changes_nothing() {
    let reach = survives(&[Seam::Comparator, Seam::Comparator, Seam::CodecError, Seam::CodecPanic], 0..200);
    assert!(reach.failures >= 500, "the programs are too tame");
}

#[test]
fn a_failing_disk_or_allocator_poisons_only_its_transaction() {
    let reach = survives(&[Seam::Disk, Seam::Memory], 0..40);
    assert!(reach.failures >= 30 && reach.spared_parents >= 10, "the programs are too tame");
}

/// A program that builds a small database, and a few steps to take on it. They end in a commit, after which one
/// more transaction builds on what they left.
fn trial() -> impl Strategy<Value = (Program, Vec<Step>)> {
    any_sizes().prop_flat_map(|sizes| {
        let holes = prop_oneof![3 => Just(0), 1 => Just(200)];
        let setup =
            (vec(some_entries(sizes), 1..3), holes, any::<bool>()).prop_map(|(edits, holes, is_cold)| {
                // A database that was just opened has no spare buffers.
                let pause = if is_cold { Step::Reopen } else { Step::Hold };
                vec![Step::Edit(1, edits), Step::Fragment { holes }, pause]
            });
        let short = edit(sizes).prop_map(|edit| match edit {
            Edit::Fill(series) => Edit::Fill(Series { count: series.count % 6, ..series }),
            Edit::Walk(_) => Edit::Thin(2),
            other => other,
        });
        let long_value = (0..20u8).prop_map(|pages| fill(1, 1, Size::Pages(pages, 1)));
        let edits = vec(prop_oneof![3 => walk(sizes), 3 => short, 1 => long_value], 1..3).boxed();
        let step = prop_oneof![
            8 => edits.clone().prop_map(|edits| Step::Edit(1, edits)),
            1 => (edits.clone(), edits).prop_map(|(a, b)| Step::Split([a, b, vec![], vec![]])),
            3 => Just(Step::Nest),
            1 => select(vec![Step::Rename(1, 2), Step::Remove(1), Step::Abort, COMMIT]),
        ];
        let after = [COMMIT, Step::Edit(1, vec![fill(4, 1, Size::Share(100))])];
        (cramped(setup), vec(step, 1..5).prop_map(move |steps| [&steps[..], &after].concat()))
    })
}

/// A trial in which one cursor changes a run of duplicates that fills several leaves.
fn trial_in_a_run() -> impl Strategy<Value = (Program, Vec<Step>)> {
    let setup =
        (40..160u8).prop_map(|share| vec![Step::Edit(1, vec![fill(12, 0, Size::Share(share))]), COMMIT]);
    let order = select(vec![Sort::Bytes, Sort::Descending]);
    let settings =
        (cramped(setup), order, any::<bool>()).prop_map(|(mut program, value_order, is_cramped)| {
            let kind = Kind::Multi { value_order, fixed_width: None };
            program.shapes[1] = Shape { kind, align_shift: 0, ..program.shapes[1] };
            Program { budget_pages: program.budget_pages.filter(|_| is_cramped), ..program }
        });
    let steps =
        (0..56_000u16).prop_flat_map(|share| {
            let near = prop_oneof![
                Just(Pick::Longer(share)),
                Just(Pick::Shorter(share)),
                any::<u16>().prop_map(Pick::Longer)
            ];
            let change =
                prop_oneof![
                    near.prop_map(|value| CursorEdit::Put(Pick::Stored(0), value)),
                    (any::<bool>(), 1..6u8, -1..2i8)
                        .prop_map(|(forward, count, growth)| CursorEdit::Rewrite { forward, count, growth }),
                ];
            vec(change, 2..6).prop_map(move |changes| {
                vec![Step::Edit(
                    1,
                    vec![Edit::Walk([vec![CursorEdit::Move(Move::Nth(share))], changes].concat())],
                )]
            })
        });
    (settings, steps)
}

fn any_trial() -> impl Strategy<Value = (Program, Vec<Step>)> {
    prop_oneof![2 => trial(), 1 => trial_in_a_run()]
}

/// Runs a trial again and again, with the obstacle for 0, 1 and so on before its steps, until they pass it.
pub fn sweep(
    program: &Program,
    steps: &[Step],
    obstacle: impl Fn(u16) -> Step,
) -> Result<Reach, TestCaseError> {
    let mut all = Reach::default();
    for nth in 0.. {
        let steps = [&program.steps[..], &[obstacle(nth)], steps].concat();
        let reach = run(&Program { steps, ..program.clone() })
            .map_err(|error| TestCaseError::fail(format!("with {:?}: {error}", obstacle(nth))))?;
        all = combined(all, reach);
        if reach.failures + reach.quota_refusals == 0 {
            break;
        }
    }
    Ok(all)
}

fn fail_each_call(seam: Seam, cases: f64) -> Reach {
    let reach = explore(any_trial(), cases, seam as u8, |(program, steps)| {
        let program =
            if seam == Seam::Comparator { with_comparators(program.clone()) } else { program.clone() };
        sweep(&program, steps, |after| Step::Fail(Fault { seam, after, repeats: 0 }))
    });
    assert!(reach.failures >= 100, "the programs are too tame");
    reach
}

#[test]
fn each_write_fails_in_turn() {
    assert!(fail_each_call(Seam::Disk, 80.0).spared_parents > 0, "the programs are too tame");
}

#[test]
fn each_page_buffer_is_denied_in_turn() {
    assert!(fail_each_call(Seam::Memory, 100.0).spared_parents > 0, "the programs are too tame");
}

#[test]
fn each_comparison_panics_in_turn() {
    fail_each_call(Seam::Comparator, 24.0);
}

#[test]
fn each_call_of_a_codec_fails_in_turn() {
    fail_each_call(Seam::CodecError, 12.0);
    fail_each_call(Seam::CodecPanic, 12.0);
}

#[test]
fn each_page_is_refused_by_the_quota_in_turn() {
    let tighten = |spare: u16| u8::try_from(spare).map_or(Step::Quota(None), |spare| Step::Tighten { spare });
    let reach = explore(any_trial(), 120.0, 0, |(program, steps)| sweep(program, steps, tighten));
    assert!(reach.quota_refusals >= 100, "the programs are too tame");
}
