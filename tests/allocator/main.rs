//! Random steps on the allocator alone. No page is handed out while anyone sees it, none is lost, and the file
//! is extended only when nothing fits.

mod machine;
mod small_commits;

use fastrand::Rng;

use machine::Step;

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

#[test]
fn random_steps_keep_every_invariant() {
    let seeds = if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { 2000 } else { 24 };
    let (mut depth, mut pins, mut refusals) = (0, 0, 0);
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let steps = Vec::from_iter((0..400).map(|_| step(&mut rng)));
        let reach = machine::run(&steps, tempfile::tempfile().unwrap()).unwrap();
        (depth, pins, refusals) =
            (depth.max(reach.tree_depth), pins.max(reach.pins), refusals + reach.refusals);
    }
    assert!(depth >= 2 && pins >= 48 && refusals > 10, "too tame: {depth}, {pins}, {refusals}");
}
