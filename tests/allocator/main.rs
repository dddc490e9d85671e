//! Random steps on the allocator alone. No page is handed out while anyone sees it, none is lost, and the file
//! is extended only when nothing fits.

mod machine;
mod small_commits;

use fastrand::Rng;

use machine::{Reach, Step};

/// Small numbers are as likely as large ones.
fn number(rng: &mut Rng) -> u8 {
    rng.u8(..) >> rng.u8(..8)
}

fn step(rng: &mut Rng) -> Step {
    let [a, b, c] = [(); 3].map(|()| number(rng));
    match rng.u8(..36) {
        0..5 => Step::Singles { pages: a, shift: rng.u8(..), unused: c / 16 },
        5..9 => Step::Extents { len: a, count: b },
        9..16 => Step::Retire { first: rng.u16(..), stride: a, count: b, shift: rng.u8(..) },
        16..22 => Step::Commit { memory: rng.u8(..) },
        22 => Step::Snapshots(a),
        23 => Step::Abort { memory: rng.u8(..) },
        24 => Step::Pin,
        25 => Step::Unpin { first: a, count: b },
        26 => Step::Nest,
        27 | 28 => Step::EndNested { commits: rng.bool() },
        29 | 30 => Step::Rewrites { pages: a, count: rng.u8(..), are_logged: rng.bool() },
        31..35 => Step::Log { recent: a, slack_shift: rng.u8(..) },
        _ => Step::Limit(a),
    }
}

fn step_with_named_snapshots(rng: &mut Rng) -> Step {
    let [a, b] = [(); 2].map(|()| number(rng));
    match rng.u8(..32) {
        0..5 => Step::ChangeNamed { first: rng.u8(..), count: a / 4, creates: rng.bool() },
        5 => Step::Roll { window: a, count: b, memory: rng.u8(..) },
        6 => Step::Pin,
        7 => Step::Unpin { first: rng.u8(..), count: b },
        _ => step(rng),
    }
}

/// Returns how far the runs reached between them.
fn explore(quick: u64, long: u64, step: fn(&mut Rng) -> Step) -> Reach {
    let seeds = if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { long } else { quick };
    (0..seeds).fold(Reach::default(), |all, seed| {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let steps = Vec::from_iter((0..400).map(|_| step(&mut rng)));
        let reach = machine::run(&steps, tempfile::tempfile().unwrap()).unwrap();
        Reach {
            tree_depth: all.tree_depth.max(reach.tree_depth),
            pins: all.pins.max(reach.pins),
            refusals: all.refusals + reach.refusals,
            deleted_pins: all.deleted_pins.max(reach.deleted_pins),
        }
    })
}

#[test]
fn random_steps_keep_every_invariant() {
    let reach = explore(24, 2000, step);
    assert!(reach.tree_depth >= 2 && reach.pins >= 48 && reach.refusals > 10, "too tame: {reach:?}");
}

#[test]
fn named_snapshots_are_pinned_for_as_long_as_a_pinned_commit_lists_them() {
    let reach = explore(3, 200, step_with_named_snapshots);
    assert!(reach.tree_depth >= 2 && reach.deleted_pins >= 8, "too tame: {reach:?}");
}
