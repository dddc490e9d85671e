//! Frames play no part in recovery, and a write-back may be cut short or overtaken at any call.

use std::fs;

use fastrand::Rng;
use mdbx_store::Durability::{Deferred, Synced};
use mdbx_store::{ErrorKind, raw};

use crate::content::Change;
use crate::lock_table::CACHE_FRAMES;
use crate::logged::{EAGER, Logged, state};
use crate::machine::{Call, Fault};
use crate::platform::EIO;
use crate::recovery::{fill, scan};
use crate::scale::{is_long, seeds};
use crate::script::Step;
use crate::specimen::options;
use crate::wal_crashes::{DEATHS, DEFERRED, ERRORS, PRELUDE, at_every_call, by, simulator};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has a write cache")]
fn write_backs_that_race_commits() {
    let mut simulator = simulator();
    let script = |rng: &mut Rng| {
        let races = [Synced, Deferred].map(|durability| {
            [
                Step::WriteBackAgainstCommits(durability, Call::WritePages),
                Step::WriteBackAgainstCommits(durability, Call::WriteMeta),
                Step::CommitAgainstWriteBack(durability, Call::WriteRecord),
                Step::CommitAgainstWriteBack(durability, Call::SyncWal),
            ]
        });
        let mut races = races.concat();
        rng.shuffle(&mut races);
        let rounds =
            races.into_iter().flat_map(|race| [(1, DEFERRED), (rng.usize(..2), Step::Read), (0, race)]);
        [by(1, &[&[Step::Commit(Synced, Change::Overwrite(60))], &PRELUDE[..]].concat()), rounds.collect()]
            .concat()
    };
    simulator.sweep(seeds(1, 32), script).unwrap();
    let tally = simulator.report();
    assert!(tally.replays > 0 && tally.cached > 0);
}

/// The next write-back starts afresh. A paged commit makes one of its own.
#[test]
fn a_death_or_an_error_at_each_call_of_a_write_back() {
    let before = [by(1, &PRELUDE), by(0, &[DEFERRED])].concat();
    let (sequel, faults) =
        (by(1, &[DEFERRED, Step::WriteBack, Step::Die, Step::Read]), [DEATHS, ERRORS].concat());
    let doomed = [
        Step::WriteBack,
        Step::WriteBackAgainstCommits(Deferred, Call::WritePages),
        Step::WriteBackAgainstCommits(Synced, Call::WriteMeta),
        Step::Commit(Deferred, Change::Inflate(40 << 10)),
        Step::Commit(Synced, Change::Inflate(40 << 10)),
    ];
    for &doomed in &doomed[..if is_long() { doomed.len() } else { 1 }] {
        at_every_call(
            if is_long() { &faults } else { &[Fault::KillAfter, Fault::Fail(EIO)] },
            &before,
            doomed,
            &sequel,
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has a write cache")]
fn a_page_that_is_replaced_soon_never_reaches_the_file() {
    let db = Logged::new(EAGER);
    fill(&db.env, 0..1, 1).unwrap();
    db.machine.set_faults(|call| (call == Call::WritePages).then(|| panic!("a page was written")));
    (2..30).for_each(|byte| fill(&db.env, 0..1, byte).unwrap());
    assert!(db.machine.lock_word(CACHE_FRAMES) > 0);
    let path = db.place(&db.file());
    let env = options(&path).open(&path).unwrap();
    assert_eq!((env.recovery().unwrap().replayed_commits(), scan(&env).unwrap()), (28, vec![29]));

    db.machine.set_faults(|_| None);
    raw::write_back(&db.env).unwrap();
    drop(env);
    let env = options(&path).open(db.place(&db.file())).unwrap();
    assert_eq!((env.recovery().unwrap().replayed_commits(), scan(&env).unwrap()), (0, vec![29]));
}

/// A checkpoint would free the records that can make the page again.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has a write cache")]
fn a_damaged_frame_poisons_and_recovery_loses_nothing() {
    let endings: [fn(&Logged) -> mdbx_store::Result<()>; 4] = [
        |db| raw::write_back(&db.env),
        |db| raw::checkpoint(&db.env),
        |db| db.env.clone().close(),
        |db| db.env.batch(|txn| txn.table_mut(crate::content::TAGS).map(drop)),
    ];
    for (ending, durability) in endings.into_iter().flat_map(|ending| [(ending, Synced), (ending, Deferred)])
    {
        let db = Logged::with(|options| options.wal_policy(EAGER).durability(durability));
        fill(&db.env, 0..20, 1).unwrap();
        fill(&db.env, 7..8, 2).unwrap();
        let expected = state(&db.env);
        let at = db.machine.lock_file().windows(500).position(|value| value == [2; 500]).unwrap();
        db.machine.patch_lock_file(at as u64, &[3]);

        let error = ending(&db).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Damaged { .. }), "{error}");
        assert!(matches!(db.env.write().unwrap_err().kind(), ErrorKind::EnvPoisoned));
        let (machine, path, _dir) = db.close();
        let env = machine.spawn().options().open(&path).unwrap();
        assert!(state(&env) == expected && env.recovery().unwrap().replayed_commits() == 1);
        drop(env);
        assert!(
            !fs::read(path.with_file_name("lock.mdb")).unwrap().windows(499).any(|value| value == [2; 499])
        );
    }
}
