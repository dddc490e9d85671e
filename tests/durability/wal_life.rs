//! When there is a WAL, how large it and the file get, and who sees its commits after a crash.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{CopyOptions, Durability, Env, ErrorKind};

use crate::content::PLAIN;
use crate::logged::{EAGER, Logged, names_a_wal, state, wal_of};
use crate::machine::{Call, Fault};
use crate::platform::ENOSPC;
use crate::recovery::{PAGE, fill};
use crate::specimen::options;

fn commits(env: &Env, keys: std::ops::Range<u32>) {
    keys.for_each(|key| fill(env, key..key + 1, key as u8).unwrap());
}

fn log_bytes(env: &Env) -> u64 {
    env.info().unwrap().log_pages() * PAGE as u64
}

#[test]
fn by_default_a_log_comes_after_some_dozens_of_commits_and_goes_on_closing() {
    let db = Logged::with(|options| options);
    commits(&db.env, 0..32);
    assert!(!names_a_wal(&db.file()));
    commits(&db.env, 32..40);
    let info = db.env.info().unwrap();
    assert_eq!((log_bytes(&db.env), info.checkpoint_id(), info.durable_id()), (256 << 10, 33, 40));

    let (before, reader) = (state(&db.env), db.env.read().unwrap());
    db.env.clone().close().unwrap();
    assert!(!names_a_wal(&db.file()) && state(&db.env) == before && reader.check().unwrap().is_clean());
    assert_eq!(db.env.info().unwrap().free_pages(), info.free_pages() + 64);
    let closed = db.place(&db.file());
    assert_eq!(options(&closed).open(&closed).unwrap().recovery(), None);
    commits(&db.env, 40..44);
    assert_eq!((state(&db.env).0, log_bytes(&db.env)), (44, 0));
}

#[test]
fn deferred_commits_make_a_log_too_unless_it_is_turned_off() {
    for (durability, is_on) in
        [(Durability::Synced, false), (Durability::Deferred, false), (Durability::Deferred, true)]
    {
        let db = Logged::with(|options| options.wal_policy(EAGER).durability(durability).commit_log(is_on));
        commits(&db.env, 0..10);
        assert_eq!(names_a_wal(&db.file()), is_on);
    }
}

#[test]
fn the_log_stays_until_the_last_who_writes_to_it_has_closed() {
    let db = Logged::new(EAGER);
    let other = db.open_again().open(db.env.data_path()).unwrap();
    let reader = db.open_again().read_only(true).open(db.env.data_path()).unwrap();
    commits(&db.env, 0..4);
    commits(&other, 4..6);
    assert_eq!(db.logged_commits(), 5);
    db.env.clone().close().unwrap();
    commits(&other, 6..8);
    assert_eq!(db.logged_commits(), 2);
    drop(other);
    assert!(!names_a_wal(&db.file()));
    assert_eq!(state(&reader).0, 8);
}

#[test]
fn a_closer_who_kept_the_last_logger_from_releasing_the_log_does_that_itself() {
    let db = Logged::new(EAGER);
    let process = db.machine.spawn();
    let other = process.options().open(db.env.data_path()).unwrap();
    commits(&db.env, 0..4);
    let logger = db.env.clone();
    process.race(Call::SetLen, Duration::from_secs(60), move || logger.close().unwrap());
    drop(other);
    assert!(!names_a_wal(&db.file()));
}

#[test]
fn a_forgotten_reader_holds_no_log_that_came_after_it() {
    let db = Logged::new(WalPolicy { allowance: 32 << 10, ..EAGER });
    fill(&db.env, 0..50, 1).unwrap();
    let reader = db.env.read().unwrap();
    let fill_and_drain = |_| {
        fill(&db.env, 0..600, 1).unwrap();
        commits(&db.env, 0..2);
        assert!(log_bytes(&db.env) > 64 << 10);
        db.env.batch(|txn| txn.table_mut(PLAIN[0])?.clear()).unwrap();
        assert_eq!(log_bytes(&db.env), 0);
        db.env.info().unwrap().pages()
    };
    let pages = Vec::from_iter((0..24).map(fill_and_drain));
    assert!(pages[23] < pages[7] + 64, "{pages:?}");
    assert!(reader.check().unwrap().is_clean() && state(&db.env).0 == 97);
}

#[test]
fn a_quota_does_not_count_the_log() {
    let db = Logged::with(|options| options.wal_policy(EAGER).quota(Some(64 << 10)));
    let refused = (0..).find_map(|key| Some((key, fill(&db.env, key..key + 1, 1).err()?))).unwrap();
    assert!(refused.0 > 50 && matches!(refused.1.kind(), ErrorKind::QuotaExceeded { .. }), "{refused:?}");
    let path = db.place(&db.after_power_loss());
    let env = options(&path).open(&path).unwrap();
    assert!(db.logged_commits() > 0 && state(&env) == state(&db.env));
    assert_eq!(env.info().unwrap().quota(), Some(64 << 10));
}

#[test]
fn commits_go_on_where_there_is_no_room_for_a_log() {
    let db = Logged::new(WalPolicy { after_commits: 2, ..EAGER });
    commits(&db.env, 0..2);
    // The pages of the commit come first.
    let mut writes = 0..;
    db.machine.set_faults(move |call| {
        (call == Call::WritePages && writes.next() == Some(2)).then_some(Fault::Fail(ENOSPC))
    });
    commits(&db.env, 2..5);
    assert_eq!((db.machine.state().failures.len(), log_bytes(&db.env), state(&db.env).0), (1, 0, 5));
    commits(&db.env, 5..7);
    assert_eq!(db.logged_commits(), 1);
}

#[test]
fn the_log_and_the_pages_that_the_checkpoint_holds_stay_within_their_bounds() {
    const KEYS: u32 = 16_000;
    let data_pages = |info: &mdbx_store::EnvInfo| info.pages() - info.free_pages() - info.log_pages();
    let (db, mut rng) = (Logged::new(WalPolicy { held_allowance: 0, ..EAGER }), Rng::with_seed(1));
    fill(&db.env, 0..KEYS, 1).unwrap();
    for _ in 0..600 {
        let mut txn = db.env.write().unwrap();
        (0..4).for_each(|_| txn.table_mut(PLAIN[0]).unwrap().put(rng.u32(..KEYS), &[2; 500]).unwrap());
        txn.commit().unwrap();
        db.machine.state().log.clear();
        let (info, free) = (db.env.info().unwrap(), db.env.read().unwrap().freelist().unwrap());
        let held = free.groups().iter().filter(|group| group.is_held_by(info.checkpoint_id()));
        assert!(held.map(|group| group.pages()).sum::<u64>() <= data_pages(&info) / 4 + 64, "{info:?}");
        assert!(info.log_pages() <= data_pages(&info), "{info:?}");
    }
    assert!(log_bytes(&db.env) >= 1 << 20 && db.logged_commits() > 0);

    // Neither slowly nor at once may the data shrink away from under a large WAL.
    for start in (0..KEYS).step_by(1000) {
        db.env.batch(|txn| txn.table_mut(PLAIN[0])?.delete_range(start..start + 1000)).unwrap();
        let info = db.env.info().unwrap();
        assert!(info.log_pages() <= (data_pages(&info) * 4 / 3).max(64 * 4 / 3), "{info:?}");
    }
}

#[test]
fn readers_replay_in_memory_until_a_writer_has_replayed_into_the_file() {
    let db = Logged::new(EAGER);
    fill(&db.env, 0..400, 1).unwrap();
    commits(&db.env, 390..420);
    let (expected, file) = (state(&db.env), db.after_power_loss());
    let path = db.place(&file);
    let readers = [(); 2].map(|()| options(&path).read_only(true).write_budget(8 << 10).open(&path).unwrap());
    assert_eq!(readers[0].recovery().unwrap().replayed_commits(), 29);
    for reader in &readers {
        let info = reader.info().unwrap();
        assert!(state(reader) == expected && (info.commit_id(), info.durable_id()) == (31, 31));
        for compact in [false, true] {
            let mut copy = Vec::new();
            reader.read().unwrap().copy_to_writer(&mut copy, CopyOptions::new().compact(compact)).unwrap();
            let path = path.with_extension("copy");
            fs::write(&path, &copy).unwrap();
            let env = options(&path).read_only(true).open(&path).unwrap();
            assert!(state(&env).1 == expected.1 && env.info().unwrap().log_pages() == 0);
        }
    }
    assert!(fs::read(&path).unwrap() == file);

    // The writer reuses the WAL's pages, and would reuse those of the checkpoint but for the old snapshot.
    let (old, writer) = (readers[0].read().unwrap(), options(&path).open(&path).unwrap());
    assert!(state(&writer) == expected && !names_a_wal(&fs::read(&path).unwrap()));
    (0..4).for_each(|round| fill(&writer, 0..600, round).unwrap());
    assert!(readers.iter().all(|reader| state(reader) == state(&writer)));
    assert!(old.id() == 31 && old.check().unwrap().is_clean());
    assert_eq!(old.table(PLAIN[0]).unwrap().get(419).unwrap(), Some(&[419u32 as u8; 500][..]));
}

#[test]
fn a_copy_of_a_live_database_has_nothing_of_its_log() {
    let db = Logged::new(EAGER);
    commits(&db.env, 0..10);
    let path = db.place(&[]).with_extension("copy");
    db.env.read().unwrap().copy_to(&path, CopyOptions::new().single_file(true)).unwrap();
    let copy = fs::read(&path).unwrap();
    assert!(!names_a_wal(&copy) && copy[wal_of(&db.file())].iter().all(|&byte| byte == 0));
    assert!(state(&options(&path).open(&path).unwrap()) == state(&db.env));
}

/// A C program may hold POSIX locks on the data file, which closing any descriptor of it would drop.
#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn logging_and_checkpoints_close_no_descriptor_of_the_data_file() {
    let db = Logged::new(EAGER);
    let file = fs::File::options().read(true).write(true).open(db.env.data_path()).unwrap();
    let request = |command| {
        // SAFETY: `flock` is plain integers, and the call takes a pointer to one.
        unsafe {
            let mut lock =
                libc::flock { l_type: libc::F_WRLCK as _, l_start: 99, l_len: 1, ..std::mem::zeroed() };
            assert_eq!(libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), command, &raw mut lock), 0);
            i32::from(lock.l_type)
        }
    };
    request(libc::F_SETLK);
    commits(&db.env, 0..100);
    assert!(db.env.info().unwrap().checkpoint_id() > 50 && db.logged_commits() > 0);
    assert_eq!(request(libc::F_OFD_GETLK), libc::F_WRLCK);
}

#[test]
fn a_new_log_is_prepared_in_steps_that_overwrite_no_record() {
    for commits_first in [1, 10] {
        let db = Logged::new(WalPolicy { prepared_at_once: 16 << 10, ..EAGER });
        let before = db.env.counters().unwrap().bytes_written();
        commits(&db.env, 0..1 + commits_first);
        assert_eq!(log_bytes(&db.env), 256 << 10);
        assert!(db.env.counters().unwrap().bytes_written() - before < 256 << 10);
        // Records that have caught up with the zeros end the preparation.
        let steps = std::iter::repeat_with(|| raw::prepare_wal(&db.env).unwrap())
            .take_while(|&has_more| has_more)
            .count();
        assert_eq!(steps, if commits_first == 1 { 14 } else { 0 });
        commits(&db.env, 20..30);
        let crashed = db.place(&db.after_power_loss());
        assert!(state(&options(&crashed).open(&crashed).unwrap()) == state(&db.env));
    }
}
