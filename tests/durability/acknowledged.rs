//! A commit that is known to have been acknowledged is never rolled back by a writer, and everyone hears of a rollback.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Durability, Env, ErrorKind, Options};

use crate::content::PLAIN;
use crate::crash::overwrite;
use crate::logged::{EAGER, Logged, wal_of};
use crate::machine::{Call, Event, Fault, META_PAGES_LEN, Machine, RECEIPT};
use crate::platform::{EIO, ENOSPC};
use crate::recovery::{PAGE, disk_of, fill, scan};
use crate::scale::scratch;

/// Commit 1 stores ones, and `second` stores twos. Then the process is killed.
fn kill_after(dir: &Path, durability: Durability, second: impl FnOnce(&Env)) -> Arc<Machine> {
    let machine = Machine::boot(dir);
    fill(&machine.spawn().options().open(dir).unwrap(), 0..40, 1).unwrap();
    let process = machine.spawn();
    let env = process.options().durability(durability).open(dir).unwrap();
    second(&env);
    process.kill();
    drop(env);
    process.bury();
    machine
}

fn store_twos(env: &Env) {
    fill(env, 0..40, 2).unwrap();
}

/// Flips a bit in the last value that is all `byte`, and returns its page.
fn damage_value(file: &mut [u8], byte: u8) -> u64 {
    let at = file.windows(500).rposition(|value| value == [byte; 500]).unwrap();
    file[at] ^= 4;
    (at / PAGE) as u64
}

#[track_caller]
fn assert_writer_is_refused(options: Options, path: &Path, damaged: u64) {
    let before = fs::read(path).unwrap();
    let error = options.open(path).unwrap_err();
    assert!(matches!(error.kind(), &ErrorKind::Damaged { page, .. } if page == damaged), "{error}");
    assert!(fs::read(path).unwrap() == before);
}

#[test]
fn a_damaged_synced_commit_stops_writers_after_a_kill_and_after_a_restart() {
    let synced_later: fn(&Env) = |env| {
        store_twos(env);
        env.sync().unwrap();
    };
    for (durability, second) in
        [(Durability::Synced, store_twos as fn(&Env)), (Durability::Deferred, synced_later)]
    {
        let dir = scratch();
        let (machine, path) = (kill_after(dir.path(), durability, second), dir.path().join("data.mdb"));
        let mut file = fs::read(&path).unwrap();
        let page = damage_value(&mut file, 2);
        overwrite(&path, &file);
        for machine in [machine, Machine::boot(dir.path())] {
            assert_writer_is_refused(machine.spawn().options(), &path, page);
            let reader = machine.spawn().options().read_only(true).open(&path).unwrap();
            assert_eq!((reader.read().unwrap().id(), scan(&reader).is_err()), (2, true));
            assert_writer_is_refused(machine.spawn().options(), &path, page);
        }
    }
}

#[test]
fn either_slot_of_a_synced_commit_may_be_lost() {
    for slot in [0, PAGE] {
        let dir = scratch();
        kill_after(dir.path(), Durability::Synced, store_twos);
        let path = dir.path().join("data.mdb");
        let mut file = fs::read(&path).unwrap();
        file[slot + 70] ^= 1;
        overwrite(&path, &file);
        assert_eq!(scan(&Machine::boot(dir.path()).spawn().options().open(&path).unwrap()).unwrap(), [2; 40]);
    }
}

#[test]
fn a_damaged_deferred_commit_is_given_up_only_after_a_restart_and_everyone_is_told() {
    let dir = scratch();
    let (machine, path) =
        (kill_after(dir.path(), Durability::Deferred, store_twos), dir.path().join("data.mdb"));
    let mut file = fs::read(&path).unwrap();
    let page = damage_value(&mut file, 2);
    overwrite(&path, &file);
    let assert_told = |machine: &Arc<Machine>, read_only| {
        let env = machine.spawn().options().read_only(read_only).open(&path).unwrap();
        assert_eq!((env.recovery().unwrap().rolled_back_from(), scan(&env).unwrap()), (Some(2), vec![1; 40]));
        env
    };
    for _ in 0..2 {
        drop([(); 2].map(|()| assert_told(&machine, true)));
        assert_writer_is_refused(machine.spawn().options(), &path, page);
    }
    let restarted = Machine::boot(dir.path());
    drop([true, true, false, false, true].map(|read_only| assert_told(&restarted, read_only)));
    assert_eq!(restarted.spawn().options().open(&path).unwrap().recovery(), None);
}

/// The disk holds only what was synced, so the timer alone can have put the receipt there.
#[test]
fn the_receipt_of_a_direct_commit_reaches_the_disk_by_itself() {
    let db = Logged::new(WalPolicy::default());
    store_twos(&db.env);
    let mut file = disk_once_the_timer_has_synced(&db);
    let page = damage_value(&mut file, 2);
    assert_writer_is_refused(Options::new(), &db.place(&file), page);
}

#[test]
fn the_receipt_of_a_logged_commit_reaches_the_disk_by_itself() {
    let db = Logged::new(WalPolicy { in_background: true, ..EAGER });
    [1, 2].into_iter().for_each(|byte| fill(&db.env, 0..1, byte).unwrap());
    assert_eq!(db.logged_commits(), 1);
    let mut file = disk_once_the_timer_has_synced(&db);
    let record = wal_of(&file).start as u64 / PAGE as u64;
    assert_eq!(damage_value(&mut file, 2), record);
    assert_writer_is_refused(Options::new(), &db.place(&file), record);
}

fn is_receipt_synced(log: &[Event]) -> bool {
    let written = log.iter().rposition(
        |event| matches!(event, Event::Write(at, _) if *at < META_PAGES_LEN / 2 || RECEIPT.contains(at)),
    );
    log.iter().any(|event| {
        matches!(event, Event::SyncRange { started_at, range, .. } if *range == (0..META_PAGES_LEN) && Some(*started_at) > written)
    })
}

fn disk_once_the_timer_has_synced(db: &Logged) -> Vec<u8> {
    // The limit only keeps a missing sync from hanging the test.
    for _ in 0..6000 {
        if is_receipt_synced(&db.machine.state().log) {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    disk_of(&db.machine, 0)
}

#[test]
fn deleting_the_lock_file_after_a_failed_checkpoint_loses_no_logged_commit() {
    for seed in 0..8 {
        let dir = scratch();
        let machine = Machine::boot(dir.path());
        let env = machine.spawn().options().wal_policy(EAGER).open(&dir).unwrap();
        [1, 2].into_iter().for_each(|byte| fill(&env, 0..20, byte).unwrap());
        machine.set_faults(|call| (call == Call::Sync).then_some(Fault::Fail(EIO)));
        env.close().unwrap_err();
        machine.set_faults(|_| None);
        fs::remove_file(dir.path().join("lock.mdb")).unwrap();
        let disk = disk_of(&machine, seed);
        machine.state().after_eviction = Some(disk);
        drop(machine.spawn().options().open(&dir).unwrap());

        let path = dir.path().join("once-the-cache-is-gone");
        overwrite(&path, &disk_of(&machine, seed));
        assert_eq!(scan(&Env::open(&path).unwrap()).unwrap(), [2; 20]);
    }
}

#[test]
fn a_writer_opens_on_a_full_disk_and_replays_once_there_is_room() {
    let db = Logged::new(EAGER);
    [1, 2, 3].into_iter().for_each(|byte| fill(&db.env, 0..20, byte).unwrap());
    let dir = scratch();
    overwrite(&dir.path().join("data.mdb"), &db.after_power_loss());
    let machine = Machine::boot(dir.path());
    machine.set_faults(|call| (call == Call::WritePages).then_some(Fault::Fail(ENOSPC)));
    let open = || machine.spawn().options().open(&dir).unwrap();
    open().close().unwrap();
    let [first, second] = [open(), open()];
    let held = first.read().unwrap();
    assert_eq!(fill(&first, 0..1, 4).unwrap_err().os_code(), Some(ENOSPC));
    assert_eq!(scan(&second).unwrap(), [3; 20]);

    machine.set_faults(|_| None);
    [(&second, 4), (&first, 5), (&second, 6)]
        .into_iter()
        .for_each(|(env, byte)| fill(env, 0..20, byte).unwrap());
    assert_eq!((first.read().unwrap().id(), scan(&first).unwrap()), (6, vec![6; 20]));
    assert!(held.table(PLAIN[0]).unwrap().iter().unwrap().all(|entry| entry.unwrap().1 == [3; 500]));
    assert!(second.read().unwrap().check().unwrap().is_clean());
}

#[test]
fn a_replay_takes_the_logs_spare_pages_where_the_file_cannot_grow() {
    let db = Logged::new(EAGER);
    fill(&db.env, 0..1, 1).unwrap();
    let end = db.env.info().unwrap().pages() as usize * PAGE;
    fill(&db.env, 0..60, 2).unwrap();
    assert_eq!(db.logged_commits(), 1);
    let dir = scratch();
    overwrite(&dir.path().join("data.mdb"), &db.after_power_loss()[..end]);
    let machine = Machine::boot(dir.path());
    machine.set_faults(|call| (call == Call::SetLen).then_some(Fault::Fail(ENOSPC)));
    let env = machine.spawn().options().open(&dir).unwrap();
    env.batch(|txn| txn.table_mut(PLAIN[0])?.delete(0)).unwrap();
    assert_eq!(scan(&env).unwrap(), [2; 59]);
    assert!(env.read().unwrap().check().unwrap().is_clean());
}

/// The first entry of an empty table takes a few bytes of the WAL and a whole page.
#[test]
fn a_reader_replays_a_log_that_is_far_smaller_than_its_pages() {
    let db = Logged::with(|options| options.wal_policy(EAGER).page_size(64 << 10));
    let names = Vec::from_iter((0..400).map(|number| format!("q{number}")));
    let mut tables = names.iter().map(|name| mdbx_store::TableDef::<u32, u32>::new(name));
    db.env.batch(|txn| tables.clone().try_for_each(|table| txn.table_mut(table).map(drop))).unwrap();
    fill(&db.env, 0..1, 1).unwrap();
    db.env.batch(|txn| tables.try_for_each(|table| txn.table_mut(table)?.put(1, 1))).unwrap();
    assert_eq!(db.logged_commits(), 1);
    let reader = Options::new().read_only(true).open(db.place(&db.after_power_loss())).unwrap();
    assert_eq!(reader.recovery().unwrap().replayed_commits(), 1);
    assert!(reader.read().unwrap().check().unwrap().is_clean());
}
