//! Power losses, deaths and I/O errors in every phase of the WAL's life.

use std::time::Duration;

use fastrand::Rng;
use mdbx_store::Durability::{Deferred, Synced};
use mdbx_store::raw::WalPolicy;

use crate::content::Change;
use crate::crash::{Simulator, random_faults};
use crate::logged::EAGER;
use crate::machine::{Call, Event, Fault, META_PAGES_LEN};
use crate::platform::{EIO, ENOSPC};
use crate::power_loss::fault_at_every_call;
use crate::scale::{is_long, seeds};
use crate::script::{Script, Step};

pub const SYNCED: Step = Step::Commit(Synced, Change::Random(3));
pub const DEFERRED: Step = Step::Commit(Deferred, Change::Random(3));
/// Leaves a WAL with two records.
pub const PRELUDE: [Step; 4] = [Step::Commit(Synced, Change::Tables), SYNCED, SYNCED, SYNCED];

/// The WAL is made at once, and a few dozen commits make it grow and wrap. The simulator chooses the size of the cache.
pub const SMALL: WalPolicy = WalPolicy {
    after_commits: 0,
    first_size: 32 << 10,
    first_records: 2,
    allowance: 64 << 10,
    held_allowance: 1 << 20,
    shrink_every: Duration::MAX,
    prepared_at_once: 12 << 10,
    small_record: 32 << 10,
    cache_from: 0,
    cache_size: 0,
    in_background: false,
};

pub fn simulator() -> Simulator {
    let mut simulator = Simulator::new();
    simulator.setup.log = Some(SMALL);
    simulator.outcomes = if is_long() { 2 } else { 1 };
    simulator
}

/// Its WAL is prepared at once, and takes some dozens of commits with no upkeep.
pub fn roomy_simulator() -> Simulator {
    let mut simulator = Simulator::new();
    simulator.setup.log = Some(EAGER);
    simulator
}

pub fn by(who: usize, steps: &[Step]) -> Script {
    steps.iter().map(|&step| (who, step)).collect()
}

/// The pages of the WAL after each commit.
fn wal_sizes(log: &[Event]) -> Vec<u64> {
    let size =
        |event: &Event| if let Event::Committed { wal_pages, .. } = event { Some(*wal_pages) } else { None };
    log.iter().filter_map(size).collect()
}

/// The offsets at which records were written.
fn records(log: &[Event]) -> Vec<u64> {
    let start = |pair: &[Event]| match pair {
        [Event::Write(start, _), Event::SyncRange { range, .. }] if range.start >= META_PAGES_LEN => {
            Some(*start)
        }
        _ => None,
    };
    log.windows(2).filter_map(start).collect()
}

#[test]
fn the_log_is_made_grows_wraps_and_is_released() {
    let (mut simulator, mut wrapped) = (simulator(), 0);
    for (seed, page_size) in seeds(1, 24).zip([4096, 4096, 16 << 10].into_iter().cycle()) {
        simulator.reseed(seed);
        simulator.setup.page_size = page_size;
        let log = simulator.play(&by(0, &[&PRELUDE[..], &[SYNCED; 44], &[Step::Close]].concat()), |_| {});
        let (records, zeros) =
            (records(&log), |bytes: &[u8]| bytes.len() == 12 << 10 && bytes.iter().all(|&byte| byte == 0));
        wrapped += u64::from(records.iter().enumerate().any(|(index, at)| records[..index].contains(at)));
        let made = log.iter().filter(|event| matches!(event, Event::Write(_, bytes) if zeros(bytes))).count();
        assert!(made >= 2, "it never grew");
        simulator.crash(&log, 0).unwrap();
    }
    // Where the data grows quickly, the WAL is moved each time before it is full.
    assert!(wrapped > seeds(1, 24).end / 2, "it wrapped in only {wrapped} runs");
    assert!(simulator.report().replays > 0);
}

#[test]
fn logged_commits_among_deferred_and_large_ones() {
    let mut simulator = simulator();
    let script = |rng: &mut Rng| {
        let mut step = |_| match rng.u32(..12) {
            0 => DEFERRED,
            1 => Step::Commit(Synced, Change::Inflate(40 << 10)),
            2 => Step::Commit(Synced, Change::Frames),
            3 => Step::Sync,
            _ => SYNCED,
        };
        by(0, &[&PRELUDE[..], &(0..20).map(&mut step).collect::<Vec<_>>()].concat())
    };
    for write_budget in [1 << 28, 16 << 10] {
        simulator.setup.write_budget = write_budget;
        simulator.sweep(seeds(1, 20), script).unwrap();
    }
    assert!(simulator.report().replays > 0);
}

/// The commit that frees most of the file drops the WAL, whose pages the last checkpoint still needs.
#[test]
fn the_log_is_moved_and_dropped_and_the_file_shrinks() {
    let mut simulator = simulator();
    (simulator.thin_out, simulator.outcomes) = (3, 1);
    for (durability, seed) in
        [Synced, Deferred].into_iter().flat_map(|kind| seeds(1, 6).map(move |seed| (kind, seed)))
    {
        let before = [&[Step::Commit(Synced, Change::Inflate(1400 << 10))], &PRELUDE[..]].concat();
        let changes = [Change::Overwrite(60), Change::Overwrite(2), Change::Deflate]
            .map(|change| Step::Commit(durability, change));
        simulator.reseed(seed);
        let (_, from) = simulator.count_calls(&by(0, &before));
        simulator.reseed(seed);
        let log = simulator.play(
            &by(0, &[&before, &changes[..], &[DEFERRED; 2], &[SYNCED; 5], &[Step::Close]].concat()),
            |_| {},
        );
        let sizes = wal_sizes(&log);
        let [first, moved, kept, dropped] = sizes[before.len() - 1..][..4].try_into().unwrap();
        assert!(0 < first && first < moved && moved == kept && dropped == 0, "{sizes:?}");
        simulator.crash(&log, from).unwrap();
    }
    assert!(simulator.report().replays > 0);
}

/// Closing gives the blocks of a long WAL back, while the fallback still names it.
#[test]
fn the_released_log_becomes_a_hole() {
    let mut simulator = simulator();
    simulator.setup.log = Some(WalPolicy { first_size: 1 << 20, allowance: 1 << 20, ..SMALL });
    let before = by(0, &[&PRELUDE[..], &[Step::Commit(Deferred, Change::Inflate(9000))]].concat());
    for seed in seeds(1, 12) {
        simulator.reseed(seed);
        let (_, from) = simulator.count_calls(&before);
        simulator.reseed(seed);
        let log = simulator.play(&[&before[..], &by(0, &[Step::Close, SYNCED])].concat(), |_| {});
        assert!(
            log[from..].iter().any(|event| matches!(event, Event::Write(_, zeros) if zeros.len() == 1 << 20))
        );
        simulator.crash(&log, from).unwrap();
    }
    simulator.report();
}

/// The WAL may be reused only up to a checkpoint that is on disk, while commits go on filling it.
#[test]
fn checkpoints_that_race_logged_commits() {
    let mut simulator = simulator();
    let script = |rng: &mut Rng| {
        let races = [
            Step::CheckpointAgainstCommits(Call::Sync),
            Step::CheckpointAgainstCommits(Call::WriteMeta),
            Step::CheckpointAgainstCommits(Call::WritePages),
            Step::CommitAgainstCheckpoint(Call::SyncWal),
            Step::CommitAgainstCheckpoint(Call::WriteRecord),
            Step::CloseAgainstCommits(Call::Sync),
        ];
        let mut rounds = races.map(|race| [(1, SYNCED), (0, SYNCED), (1, SYNCED), (0, race)]);
        rng.shuffle(&mut rounds);
        [by(1, &PRELUDE), rounds.concat()].concat()
    };
    simulator.sweep(seeds(1, 30), script).unwrap();
    assert!(simulator.report().replays > 0);
}

#[test]
fn checkpoints_in_the_background() {
    let mut simulator = simulator();
    simulator.setup.log = Some(WalPolicy { in_background: true, ..SMALL });
    for seed in seeds(1, 20) {
        simulator.reseed(seed);
        let script =
            [by(0, &PRELUDE), (0..30).map(|i| (i / 7 % 2, [SYNCED, SYNCED, DEFERRED][i % 3])).collect()]
                .concat();
        let log = simulator.play(&script, |machine| {
            machine.set_faults(|_| {
                std::thread::sleep(Duration::from_micros(200));
                None
            });
        });
        simulator.crash(&log, 0).unwrap();
    }
    assert!(simulator.report().replays > 0);
}

#[test]
fn a_replay_itself() {
    let mut simulator = simulator();
    (simulator.outcomes, simulator.repeat_one_in) = (1, 8);
    simulator.sweep(seeds(1, 30), |_| by(0, &[&PRELUDE[..], &[SYNCED; 6]].concat())).unwrap();
    assert!(simulator.report().repeated > 0);
}

pub fn at_every_call(faults: &[Fault], before: &[(usize, Step)], doomed: Step, sequel: &[(usize, Step)]) {
    let mut simulator = simulator();
    (simulator.outcomes, simulator.thin_out) = if is_long() { (1, 1) } else { (1, 6) };
    // One seed for each size of the cache.
    fault_at_every_call(&mut simulator, seeds(1, 4), faults, before, doomed, sequel);
}

pub const DEATHS: [Fault; 3] = [Fault::KillBefore, Fault::KillInside, Fault::KillAfter];
pub const ERRORS: [Fault; 3] = [Fault::Fail(EIO), Fault::Fail(ENOSPC), Fault::FailWriteback];

/// The next commit has the dead one's id, and must not be mistaken for it even if it has no record.
#[test]
fn after_a_logging_writer_died_and_another_carried_on() {
    for next in [DEFERRED, SYNCED, Step::Commit(Deferred, Change::Inflate(20 << 10))] {
        at_every_call(
            &DEATHS,
            &[by(1, &PRELUDE), by(0, &[SYNCED])].concat(),
            SYNCED,
            &by(1, &[next, SYNCED]),
        );
    }
}

#[test]
fn after_a_process_died_making_the_log_a_checkpoint_or_the_release() {
    let sequel = by(1, &[SYNCED, SYNCED]);
    at_every_call(&DEATHS[1..], &by(1, &PRELUDE[..1]), SYNCED, &sequel);
    for doomed in [Step::Checkpoint, Step::Close] {
        at_every_call(&DEATHS, &[by(1, &[Step::Read]), by(0, &PRELUDE)].concat(), doomed, &sequel);
    }
}

/// Without its unsynced meta pages the file needs a replay. A reader keeps the dead writer's lock file in use, or not.
#[test]
fn after_a_process_died_or_failed_in_a_replay() {
    for watch in [&[][..], &[Step::Watch]] {
        let before = by(0, &[&PRELUDE[..], &[Step::Die, Step::LoseUnsyncedMetas], watch].concat());
        at_every_call(&[Fault::KillAfter, Fault::Fail(EIO)], &before, Step::Read, &by(1, &[SYNCED]));
    }
}

#[test]
fn after_an_io_error_at_any_call() {
    let sequel = by(0, &[SYNCED, Step::Checkpoint]);
    at_every_call(&ERRORS, &by(0, &PRELUDE[..1]), SYNCED, &sequel);
    for doomed in [SYNCED, Step::Checkpoint, Step::Close] {
        // Only a commit treats a full disk unlike any other error.
        let is_commit = matches!(doomed, Step::Commit(..));
        let faults =
            if is_long() || is_commit { &ERRORS[..] } else { &[Fault::Fail(EIO), Fault::FailWriteback] };
        at_every_call(faults, &by(0, &PRELUDE), doomed, &sequel);
    }
}

#[test]
fn everything_at_once() {
    let mut simulator = simulator();
    (simulator.outcomes, simulator.repeat_one_in) = (1, 200);
    for seed in seeds(3, 160) {
        simulator.reseed(seed);
        simulator.setup.write_budget = if seed % 3 == 0 { 24 << 10 } else { 1 << 28 };
        let steps = (0..48).map(|_| simulator.setup.any_step(&mut simulator.rng));
        let script: Script = [(0, PRELUDE[0])].into_iter().chain(steps).collect();
        let faults = random_faults(simulator.rng.fork(), 16);
        let log = simulator.play(&script, |machine| machine.set_faults(faults));
        simulator.crash(&log, 0).unwrap();
    }
    assert!(simulator.report().replays > 0);
}

/// The repair looks for holes between its two syncs, which must not hide a failed write-back from the second.
#[test]
fn a_failed_write_back_at_any_call_of_a_replay_is_reported() {
    let before = by(0, &[&PRELUDE[..], &[Step::Die, Step::LoseUnsyncedMetas]].concat());
    at_every_call(&[Fault::FailWriteback], &before, Step::Read, &by(1, &[SYNCED]));
}
