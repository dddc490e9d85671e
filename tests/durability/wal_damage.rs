//! A damaged WAL is an error or a reported rollback, and never wrong data.

use std::fs;

use fastrand::Rng;
use mdbx_store::{CopyOptions, Durability, ErrorKind};
use twox_hash::XxHash3_64;

use crate::content::{Change, Content, PLAIN};
use crate::logged::{EAGER, Logged, state, wal_of, word};
use crate::recovery::{PAGE, fill, scan};
use crate::scale::seeds;
use crate::specimen::options;

/// Commit 1 is the checkpoint. Each of the commits 2 to 6 has a record of one block, and stores its id.
fn five_records() -> Logged {
    let db = Logged::new(EAGER);
    (1..=6).for_each(|id| fill(&db.env, 0..1, id).unwrap());
    assert_eq!(db.logged_commits(), 5);
    db
}

fn record_of(file: &[u8], id: usize) -> usize {
    wal_of(file).start + (id - 2) * PAGE
}

#[test]
fn a_bad_last_record_is_a_reported_rollback() {
    let db = five_records();
    let mut file = db.after_power_loss();
    let at = record_of(&file, 6) + 100;
    file[at] ^= 1;
    let path = db.place(&file);
    let env = options(&path).open(&path).unwrap();
    assert_eq!((env.recovery().unwrap().rolled_back_from(), scan(&env).unwrap()), (Some(6), vec![5]));
}

#[test]
fn a_bad_record_before_good_ones_is_reported_to_readers_and_stops_writers() {
    let db = five_records();
    for offset in [0, 8, 16, 24, 32, 100] {
        let mut file = db.after_power_loss();
        let record = record_of(&file, 4);
        file[record + offset] ^= 1;
        let path = db.place(&file);
        let assert_refused = || {
            let error = options(&path).open(&path).unwrap_err();
            assert!(
                matches!(error.kind(), &ErrorKind::Damaged { page, .. } if page as usize == record / PAGE),
                "{error}"
            );
            assert!(fs::read(&path).unwrap() == file);
        };
        assert_refused();
        let env = options(&path).read_only(true).open(&path).unwrap();
        assert_eq!((env.recovery().unwrap().rolled_back_from(), scan(&env).unwrap()), (Some(6), vec![3]));
        let report = env.read().unwrap().check().unwrap();
        assert!(matches!(report.problems(), [problem] if problem.page() as usize == record / PAGE));
        env.read().unwrap().copy_to_writer(Vec::new(), CopyOptions::new()).unwrap();
        assert_refused();
    }
}

/// Commits 2 and 3 are synced, and 4 to 7 are deferred and share a block. Returns where each one's record has its value.
fn synced_and_deferred_records() -> (Logged, impl Fn(u8) -> usize) {
    let db = Logged::new(EAGER);
    for id in 1..=7 {
        let mut txn = db.env.write().unwrap();
        txn.set_durability(if id <= 3 { Durability::Synced } else { Durability::Deferred });
        txn.table_mut(PLAIN[0]).unwrap().put(0, &[id; 500]).unwrap();
        txn.commit().unwrap();
    }
    let file = db.file();
    let wal = wal_of(&file);
    let value_of =
        move |id| wal.start + file[wal.clone()].windows(500).position(|value| value == [id; 500]).unwrap();
    assert!(
        db.logged_commits() == 2
            && value_of(3) / PAGE < value_of(4) / PAGE
            && value_of(4) / PAGE == value_of(7) / PAGE
    );
    (db, value_of)
}

/// Whole records beyond it are no sign of damage, since they may have reached the disk first.
#[test]
fn a_bad_record_that_was_not_synced_is_a_reported_rollback() {
    let (db, value_of) = synced_and_deferred_records();
    for id in 4..=7 {
        let mut file = db.file();
        file[value_of(id)] ^= 1;
        let path = db.place(&file);
        let env = options(&path).open(&path).unwrap();
        assert_eq!(
            (env.recovery().unwrap().rolled_back_from(), scan(&env).unwrap()),
            (Some(7), vec![id - 1])
        );
    }
}

/// The receipt shows that it was synced, and so does the header of any later record.
#[test]
fn a_bad_record_that_was_synced_stops_writers() {
    let (db, value_of) = synced_and_deferred_records();
    let mut only_the_receipt = db.file();
    only_the_receipt[value_of(4) / PAGE * PAGE..][..PAGE].fill(0);
    for (whole, id) in
        [&only_the_receipt, &db.after_power_loss()].into_iter().flat_map(|file| [(file, 2), (file, 3)])
    {
        let mut file = whole.clone();
        file[value_of(id)] ^= 1;
        let path = db.place(&file);
        let error = options(&path).open(&path).unwrap_err();
        assert!(
            matches!(error.kind(), &ErrorKind::Damaged { page, .. } if page as usize == value_of(id) / PAGE),
            "{error}"
        );
        assert_eq!(scan(&options(&path).read_only(true).open(&path).unwrap()).unwrap(), [id - 1]);
        assert!(fs::read(&path).unwrap() == file);
    }
}

/// A deferred commit is promised to survive a kill.
#[test]
fn a_bad_record_that_was_not_synced_stops_writers_until_a_restart() {
    let (db, value_of) = synced_and_deferred_records();
    let (mut file, lock_file) = (db.file(), db.machine.lock_file());
    file[value_of(6)] ^= 1;
    let (machine, path, _dir) = db.close();
    crate::crash::overwrite(&path, &file);
    machine.patch_lock_file(0, &lock_file);
    let error = machine.spawn().options().open(&path).unwrap_err();
    assert!(
        matches!(error.kind(), &ErrorKind::Damaged { page, .. } if page as usize == value_of(6) / PAGE),
        "{error}"
    );
    assert_eq!(scan(&options(&path).open(&path).unwrap()).unwrap(), [5]);
}

#[test]
fn the_checker_finds_a_bad_record_while_the_pages_still_make_up_for_it() {
    let db = five_records();
    mdbx_store::raw::write_back(&db.env).unwrap();
    let mut file = db.file();
    let record = record_of(&file, 4);
    file[record + 100] ^= 1;
    crate::crash::overwrite(db.env.data_path(), &file);
    let report = db.env.read().unwrap().check().unwrap();
    assert!(matches!(report.problems(), [problem] if problem.page() as usize == record / PAGE));
    let path = db.place(&file);
    assert_eq!(state(&options(&path).open(&path).unwrap()).0, 6);
}

#[test]
fn either_durable_slot_may_be_lost() {
    let db = five_records();
    for slot in [0, PAGE] {
        let mut file = db.after_power_loss();
        file[slot + 70] ^= 1;
        let path = db.place(&file);
        assert!(state(&options(&path).open(&path).unwrap()) == state(&db.env));
    }
}

#[test]
fn a_rescue_replays_up_to_a_damaged_page_of_the_checkpoint() {
    let db = Logged::new(EAGER);
    fill(&db.env, 0..40, 1).unwrap();
    fill(&db.env, 20..21, 9).unwrap();
    mdbx_store::raw::checkpoint(&db.env).unwrap();
    [0, 1, 20, 2].into_iter().for_each(|key| fill(&db.env, key..key + 1, 2).unwrap());
    let mut file = db.after_power_loss();
    let at = file.windows(500).position(|value| value == [9; 500]).filter(|at| !wal_of(&file).contains(at));
    let at = at.or_else(|| file.windows(500).rposition(|value| value == [9; 500])).unwrap();
    file[at] ^= 1;
    let path = db.place(&file);
    for read_only in [true, false] {
        let error = options(&path).read_only(read_only).open(&path).unwrap_err();
        assert!(
            matches!(error.kind(), &ErrorKind::Damaged { page, .. } if page as usize == at / PAGE),
            "{error}"
        );
    }
    let env = options(&path).rescue(true).open(&path).unwrap();
    let (recovery, txn) = (env.recovery().unwrap(), env.read().unwrap());
    assert_eq!((recovery.commit_id(), recovery.rolled_back_from(), txn.id()), (4, Some(6), 4));
    assert_eq!([0, 1, 2].map(|key| txn.table(PLAIN[0]).unwrap().get(key).unwrap().unwrap()[0]), [2, 2, 1]);
}

/// The same forgery passes once it has both, which shows that nothing else stops it.
#[test]
fn a_record_passes_only_with_this_logs_salt_and_the_checksum_before_it() {
    let db = five_records();
    let file = db.after_power_loss();
    let (salt, last) = (word(&file, 332), record_of(&file, 6));
    let (chain, older) = (word(&file, last), word(&file, last + 8));
    for (salt, previous, id, passes) in
        [(salt, chain, 7, true), (0, chain, 7, false), (salt, older, 7, false), (salt, chain, 6, false)]
    {
        let (mut file, next) = (file.clone(), last + PAGE);
        file.copy_within(last..next, next);
        let body = &file[next + 40..][..word(&file, next + 24) as usize];
        let words = [previous, id, body.len() as u64, XxHash3_64::oneshot_with_seed(salt, body)]
            .map(u64::to_le_bytes);
        let checksum = XxHash3_64::oneshot_with_seed(salt, words.as_flattened());
        file[next..][..40].copy_from_slice(&[&checksum.to_le_bytes(), words.as_flattened()].concat());
        let path = db.place(&file);
        assert_eq!(state(&options(&path).open(&path).unwrap()).0, 6 + u64::from(passes));
    }
}

#[test]
fn random_damage_to_the_log_never_gives_wrong_data() {
    let mut outcomes = [0; 3];
    for seed in seeds(2, 40) {
        let (db, rng) = (Logged::new(EAGER), &mut Rng::with_seed(seed));
        let mut history = vec![Content::default()];
        while history.len() < 50 || db.logged_commits() < 8 {
            let (mut content, mut txn) = (history.last().unwrap().clone(), db.env.write().unwrap());
            content.apply(&mut txn, Change::Random(4), rng).and_then(|()| txn.commit()).unwrap();
            history.push(content);
        }
        let (whole, head) = (db.after_power_loss(), history.len() as u64 - 1);
        for _ in seeds(30, 100) {
            let mut file = whole.clone();
            let log = &mut file[wal_of(&whole)];
            let [block, other] = [(); 2].map(|()| rng.usize(..log.len() / PAGE) * PAGE);
            match rng.u32(..4) {
                0 => log[block + rng.usize(..200)] ^= 1 << rng.u32(..8),
                1 => log[block..][..PAGE].fill(0),
                2 => rng.fork().fill(&mut log[block + rng.usize(..PAGE)..block + PAGE]),
                _ => log.copy_within(other..other + PAGE, block),
            }
            let path = db.place(&file);
            let env = options(&path).read_only(true).open(&path).unwrap();
            let recovery = env.recovery().unwrap();
            assert!(Content::read(&env.read().unwrap()).unwrap() == history[recovery.commit_id() as usize]);
            // Without its header, the last record looks like one that was never written.
            assert!(recovery.commit_id() >= head - 1 || recovery.rolled_back_from() == Some(head));
            drop(env);
            let lost = head - recovery.commit_id();
            assert_eq!(options(&path).open(&path).is_ok(), lost < 2);
            outcomes[lost.min(2) as usize] += 1;
        }
    }
    println!("whole, one commit lost, more lost: {outcomes:?}");
    assert!(outcomes[0] > 0 && outcomes[2] > 0);
}
