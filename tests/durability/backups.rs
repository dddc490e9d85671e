//! What a backup costs, and what power loss, failing calls and damaged files do to backups and restores.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use mdbx_store::backup::{self, Backup, BackupOptions, Choice, Retention};
use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Error, ErrorKind, Result, TableDef};
use tempfile::TempDir;

use crate::allocations;
use crate::content::PLAIN;
use crate::crash::overwrite;
use crate::machine::{Call, Event, Fault, Machine};
use crate::platform::ENOSPC;
use crate::platter::Platter;
use crate::recovery::{PAGE, fill, scan};
use crate::scale::{is_long, scratch};
use crate::specimen::options;

/// A database with backups of three commits.
struct Chain {
    dir: TempDir,
    env: Env,
    made: Vec<Backup>,
    states: Vec<Vec<u8>>,
}

impl Chain {
    fn new(keys: u32) -> Chain {
        let dir = scratch();
        let env = options(dir.path()).open(dir.path().join("db")).unwrap();
        let mut chain = Chain { dir, env, made: Vec::new(), states: Vec::new() };
        for (keys, byte) in [(0..keys, 1), (0..2, 2), (keys - 1..keys, 3)] {
            fill(&chain.env, keys, byte).unwrap();
            chain.add();
        }
        assert!(chain.made.iter().map(Backup::is_full).eq([true, false, false]));
        chain
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    fn add(&mut self) -> Backup {
        let made = self.env.read().unwrap().backup_to(self.path("backups"), BackupOptions::new()).unwrap();
        self.made.push(made.clone());
        self.states.push(scan(&self.env).unwrap());
        made
    }

    fn file(&self, number: usize) -> &Path {
        self.made[number - 1].path().unwrap()
    }

    fn restore(&self, choice: Choice) -> Result<Vec<u8>> {
        self.restore_by(|path| options(path).restore(self.path("backups"), choice, path, |_| {}))
    }

    fn restore_stream(&self, stream: &[u8], choice: Choice) -> Result<Vec<u8>> {
        self.restore_by(|path| options(path).restore_from_reader(stream, choice, path, |_| {}))
    }

    fn restore_by(&self, restore: impl FnOnce(&Path) -> Result<Backup>) -> Result<Vec<u8>> {
        let path = self.path("new/nested");
        restore(&path).inspect_err(|_| assert!(!self.path("new").exists()))?;
        let state = scan(&options(&path).open(&path).unwrap()).unwrap();
        fs::remove_dir_all(self.path("new")).unwrap();
        Ok(state)
    }

    fn stream(&self, numbers: &[usize]) -> Vec<u8> {
        numbers.iter().flat_map(|&number| fs::read(self.file(number)).unwrap()).collect()
    }

    /// The numbers of those that verify.
    fn sound(&self) -> Vec<u64> {
        backup::verify(self.path("backups"), |_| {}).unwrap().iter().flatten().map(Backup::number).collect()
    }

    fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("backups"))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| ![".lock", ".backup-state"].contains(&&**name)).collect();
        names.sort();
        names
    }

    /// A reader whose calls go through a machine.
    fn reader(&self, machine: &Arc<Machine>) -> mdbx_store::ReadTxn {
        machine.spawn().options().read_only(true).open(self.path("db")).unwrap().read().unwrap()
    }
}

#[track_caller]
fn assert_bad<T>(result: Result<T>, words: &str) -> Error {
    let error = result.err().unwrap();
    assert!(matches!(error.kind(), ErrorKind::BadBackup(_)) && error.to_string().contains(words), "{error}");
    error
}

/// The bytes that this thread has read with system calls, where the system counts them.
fn bytes_read() -> Option<u64> {
    // Wine would count its own messages.
    let counts = fs::read_to_string("/proc/thread-self/io").ok().filter(|_| cfg!(unix))?;
    counts.lines().next()?.strip_prefix("rchar: ")?.parse().ok()
}

#[test]
fn an_increment_reads_and_writes_only_what_has_changed() {
    const ROWS: TableDef<u32, Bytes> = TableDef::new("rows");
    for leaves in [1_000, 4_000].into_iter().chain(is_long().then_some(64_000)) {
        let dir = scratch();
        let (path, backups) = (dir.path().join("db"), dir.path().join("backups"));
        let env = options(&path).single_file(true).open(&path).unwrap();
        env.batch(|txn| (0..2 * leaves).try_for_each(|key| txn.table_mut(ROWS)?.put(key, &[1; 2000])))
            .unwrap();
        let full = env.read().unwrap().backup_to(&backups, BackupOptions::new()).unwrap();
        assert!(full.pages() > leaves.into() && full.bytes() < full.pages() * PAGE as u64 * 101 / 100);
        assert!(env.readers().unwrap().is_empty());

        let before = fs::read(&path).unwrap();
        env.batch(|txn| {
            (0..3).try_for_each(|part| txn.table_mut(ROWS)?.put(part * leaves * 2 / 3, &[2; 2000]))
        })
        .unwrap();
        // The database stays open, so nothing needs to be compared. A backup verifies all that it reads,
        // so it would fail on any of the old pages.
        let (mut file, mut new_pages) = (fs::read(&path).unwrap(), 0);
        for (page, bytes) in file.chunks_mut(PAGE).enumerate().skip(4) {
            let old = before.get(page * PAGE..(page + 1) * PAGE).unwrap_or(&[0; PAGE]);
            if bytes == old { bytes.fill(0) } else { new_pages += 1 }
        }
        overwrite(&path, &file);
        let txn = options(&path).read_only(true).open(&path).unwrap().read().unwrap();
        let start = bytes_read();
        let increment = txn.backup_to(&backups, BackupOptions::new()).unwrap();
        let read = bytes_read().zip(start).map(|(end, start)| end - start);
        println!(
            "{leaves} leaves: full {}, then {} pages, {} bytes written, {read:?} read",
            full.bytes(),
            increment.pages(),
            increment.bytes()
        );
        assert!(new_pages <= 11 && increment.pages() == new_pages);
        assert_eq!(fs::metadata(increment.path().unwrap()).unwrap().len(), increment.bytes());
        // Besides the index, it reads a share of the chain to verify it again.
        let share = (full.bytes() / 16).max(4 << 20);
        assert!(
            increment.bytes() < 3 * new_pages * PAGE as u64 / 2
                && read.is_none_or(|read| read < share + 20_000)
        );
        assert_eq!(txn.backup_to(&backups, BackupOptions::new()).unwrap().pages(), 0);

        let error = txn.backup_to(&backups, BackupOptions::new().full(true)).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Damaged { .. }) && error.path() == Some(&path), "{error}");
        let new = dir.path().join("new");
        assert_eq!(options(&new).restore(&backups, Choice::Newest, &new, |_| {}).unwrap().number(), 3);
        assert_eq!(
            Env::open(new).unwrap().read().unwrap().table(ROWS).unwrap().get(0).unwrap(),
            Some(&[2; 2000][..])
        );
    }
}

#[test]
fn a_backup_is_chosen_by_number_commit_or_time() {
    let mut chain = Chain::new(30);
    chain.add();
    let (made, stream) = (&chain.made, chain.stream(&[1, 2, 3, 4]));
    let tick = Duration::from_nanos(if cfg!(windows) { 100 } else { 1 });
    let just_before = |index: usize| Choice::At(made[index].time() - tick);
    for (choice, index) in [
        (Choice::Newest, Some(3)),
        (Choice::Number(2), Some(1)),
        (Choice::Number(5), None),
        (Choice::Commit(made[1].commit_id()), Some(1)),
        (Choice::Commit(made[2].commit_id()), Some(3)),
        (Choice::Commit(99), None),
        (Choice::At(made[1].time()), Some(1)),
        (just_before(1), Some(0)),
        (just_before(0), None),
        (Choice::At(SystemTime::now()), Some(3)),
    ] {
        let expected = index.map(|index| chain.states[index].clone());
        assert_eq!(
            (chain.restore(choice).ok(), chain.restore_stream(&stream, choice).ok()),
            (expected.clone(), expected)
        );
    }
    // The one before is no answer when the right one is gone.
    let (at, gap) = (Choice::At(made[1].time()), chain.stream(&[1, 3]));
    fs::remove_file(chain.file(2)).unwrap();
    assert_bad(chain.restore(at), "backup 2 is missing");
    assert_bad(chain.restore_stream(&gap, at), "backup 2 is missing");
}

#[test]
fn a_missing_or_foreign_piece_is_named_and_the_next_backup_is_full() {
    let (mut chain, other) = (Chain::new(30), Chain::new(30));
    assert_bad(
        chain.restore_stream(&chain.stream(&[1, 3]), Choice::Newest),
        "backup 3 needs backup 2, which is missing",
    );
    assert_bad(chain.restore_stream(&chain.stream(&[2, 3]), Choice::Newest), "backup 2 needs backup 1");
    assert_bad(
        chain.restore_stream(&[other.stream(&[1]), chain.stream(&[2])].concat(), Choice::Newest),
        "another chain",
    );
    assert_bad(chain.restore_stream(&[], Choice::Newest), "there is no backup");

    fs::copy(other.file(2), chain.path("backups/stray")).unwrap();
    assert_bad(chain.restore(Choice::Newest), "different backups with the number 2");
    fs::remove_file(chain.file(2)).unwrap();
    assert_bad(chain.restore(Choice::Newest), "another chain");
    fs::remove_file(chain.path("backups/stray")).unwrap();
    let error = assert_bad(chain.restore(Choice::Newest), "backup 3 needs backup 2, which is missing");
    assert_eq!((error.path(), chain.sound()), (Some(chain.file(3)), vec![1]));

    let next = chain.add();
    assert!(next.is_full() && next.broken_chain().unwrap().to_string() == error.to_string());
    assert_eq!(
        (chain.restore(Choice::Newest).unwrap(), chain.sound()),
        (chain.states[3].clone(), vec![1, 4])
    );
}

#[test]
fn damage_to_any_byte_and_a_cut_anywhere_are_named() {
    let chain = Chain::new(12);
    let (path, whole) = (chain.file(2), chain.stream(&[2]));
    let step = if is_long() { 1 } else { 7 };
    let places =
        (0..whole.len()).step_by(step).filter(|&at| at < 500 || at + 250 > whole.len() || at % 97 == 0);
    for at in places {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for bytes in [&flipped[..], &whole[..at]] {
            overwrite(path, bytes);
            assert_eq!(assert_bad(chain.restore(Choice::Newest), "").path(), Some(path), "byte {at}");
            let verified = backup::verify(chain.path("backups"), |_| {}).unwrap();
            let [Ok(_), Err(damaged), Err(dependent)] = &verified[..] else {
                panic!("byte {at}: {verified:?}")
            };
            assert!(
                damaged.path() == Some(path)
                    && dependent.to_string().contains("needs backup 2, which is damaged")
            );
            assert_bad(backup::verify_reader(&chain.stream(&[1, 2, 3])[..], |_| {}), "");
        }
    }
    assert_eq!(chain.restore(Choice::Number(1)).unwrap(), chain.states[0]);
    assert_bad(backup::prune(chain.path("backups"), Choice::Newest, |_| {}), "");
    assert_eq!(chain.files().len(), 3);
}

#[test]
fn a_damaged_index_makes_the_next_backup_full() {
    let mut chain = Chain::new(30);
    let mut bytes = chain.stream(&[3]);
    // The node of the meta record ends just before the table.
    let at = bytes.len() - 32 - 16 * usize::from(bytes[bytes.len() - 32]) - 12;
    bytes[at] ^= 1;
    overwrite(chain.file(3), &bytes);
    let next = chain.add();
    assert!(next.is_full() && next.broken_chain().unwrap().to_string().contains("backup 3 is damaged"));
    assert_eq!(chain.sound(), [1, 2, 4]);
}

#[test]
fn a_restore_never_replaces_a_database() {
    let chain = Chain::new(30);
    fill(&chain.env, 0..30, 9).unwrap();
    let error =
        options(&chain.path("db")).restore(chain.path("backups"), Choice::Newest, chain.path("db"), |_| {});
    let error = error.unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Io(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists)
    );
    assert_eq!(scan(&chain.env).unwrap(), [9; 30]);
}

#[test]
fn backups_from_several_threads_form_one_chain() {
    let chain = Chain::new(30);
    let work = |byte| {
        for _ in 0..4 {
            fill(&chain.env, 0..1, byte).unwrap();
            while let Err(error) =
                chain.env.read().unwrap().backup_to(chain.path("backups"), BackupOptions::new())
            {
                assert!(matches!(error.kind(), ErrorKind::Busy(_)), "{error}");
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|byte| drop(scope.spawn(move || work(byte)))));
    assert_eq!(chain.sound(), Vec::from_iter(1..=15));
    assert!(
        backup::list(chain.path("backups")).unwrap().iter().flatten().is_sorted_by_key(Backup::commit_id)
    );
}

/// Runs a job once for each of its calls and each way to fail there, until it succeeds. `judge` follows each failure.
/// Gives the calls of the run that succeeded.
fn fail_each_call(dir: &Path, job: impl Fn(&Arc<Machine>) -> Result<()>, judge: impl Fn()) -> Vec<Event> {
    for call in 0.. {
        for fault in [Fault::Fail(ENOSPC), Fault::KillBefore, Fault::KillAfter] {
            let machine = Machine::boot(dir);
            machine.fault_at(call, fault);
            let Err(error) = job(&machine) else {
                assert!(call > 3 && machine.state().failures.is_empty());
                return std::mem::take(&mut machine.state().log);
            };
            assert!(
                error.path().is_some() && (error.os_code() == Some(ENOSPC) || fault != Fault::Fail(ENOSPC))
            );
            judge();
        }
    }
    unreachable!()
}

/// Whatever a power loss leaves after these events is the whole file.
fn assert_on_disk(events: &[Event], path: &Path) {
    let (mut platter, rng) = (Platter::new(Vec::new()), &mut Rng::with_seed(0));
    events.iter().enumerate().for_each(|(position, event)| platter.follow(position, event, rng));
    let file = fs::read(path).unwrap();
    assert!(platter.synced() == file && (0..8).all(|_| platter.after_power_loss(rng) == file));
}

/// Runs a job, and gives the events before the first call at which `path` existed. Its directory is synced after that.
fn events_before_naming(path: &Path, job: impl FnOnce(&Arc<Machine>)) -> Vec<Event> {
    let (machine, path, (sender, calls)) = (Machine::boot(path), path.to_owned(), std::sync::mpsc::channel());
    machine.set_faults(move |call| sender.send((call, path.exists())).ok().and(None));
    job(&machine);
    let calls: Vec<_> = calls.try_iter().collect();
    assert!(
        calls.iter().all(|&(call, exists)| exists == (call == Call::SyncDir)) && calls.last().unwrap().1,
        "{calls:?}"
    );
    std::mem::take(&mut machine.state().log)
}

#[test]
fn a_backup_appears_whole_or_not_at_all() {
    let chain = Chain::new(400);
    fill(&chain.env, 0..300, 4).unwrap();
    let (dir, files) = (chain.path("backups"), chain.files());
    let back_up =
        |machine: &Arc<Machine>| chain.reader(machine).backup_to(&dir, BackupOptions::new()).map(drop);
    let events = fail_each_call(&dir, back_up, || assert_eq!(chain.files(), files));
    assert_on_disk(&events, &dir.join("0000000004-incr.backup"));

    fill(&chain.env, 0..300, 5).unwrap();
    let next = dir.join("0000000005-incr.backup");
    assert_on_disk(&events_before_naming(&next, |machine| back_up(machine).unwrap()), &next);
    assert_eq!(chain.restore(Choice::Newest).unwrap(), scan(&chain.env).unwrap());
}

#[test]
fn a_stream_that_fails_does_not_advance_its_index() {
    let (chain, mut stream) = (Chain::new(30), Vec::new());
    let send = |out: &mut dyn std::io::Write| {
        chain.env.read()?.backup_to_writer(out, Some(&chain.path("index")), BackupOptions::new())
    };
    send(&mut stream).unwrap();
    fill(&chain.env, 0..3, 4).unwrap();
    assert!(send(&mut &mut [0; 5000][..]).is_err());
    assert_eq!(send(&mut stream).unwrap().number(), 2);
    assert_eq!(chain.restore_stream(&stream, Choice::Newest).unwrap(), scan(&chain.env).unwrap());
    assert_bad(backup::verify(chain.path("index"), |_| {}), "only the indexes");
}

#[test]
fn a_restore_appears_whole_or_not_at_all() {
    let chain = Chain::new(400);
    let (new, data) = (chain.path("new"), chain.path("new/data.mdb"));
    let restore = |machine: &Arc<Machine>| {
        machine.spawn().options().restore(chain.path("backups"), Choice::Newest, &new, |_| {}).map(drop)
    };
    let events = fail_each_call(&new, restore, || assert!(!new.exists()));
    assert!(matches!(events.last(), Some(Event::NameSynced)));
    fs::remove_dir_all(&new).unwrap();
    assert_on_disk(&events_before_naming(&data, |machine| restore(machine).unwrap()), &data);
    assert_eq!(scan(&options(&new).open(&new).unwrap()).unwrap(), chain.states[2]);
}

#[test]
fn a_pruning_that_is_interrupted_loses_nothing_that_was_to_stay() {
    let chain = Chain::new(400);
    let (dir, old) = (chain.path("backups"), [1, 2].map(|number| chain.stream(&[number])));
    let put_back = |numbers: &[usize]| {
        numbers.iter().for_each(|&number| overwrite(chain.file(number), &old[number - 1]))
    };
    let judge = || {
        assert!(chain.sound().ends_with(&[2, 3]));
        assert_eq!(chain.restore(Choice::Number(2)).unwrap(), chain.states[1]);
        let names = chain.files().into_iter().filter(|name| !name.starts_with('.'));
        let stream: Vec<_> = names.flat_map(|name| fs::read(dir.join(name)).unwrap()).collect();
        assert_eq!(chain.restore_stream(&stream, Choice::Newest).unwrap(), chain.states[2]);
    };
    let merged = dir.join("0000000002-full.backup");
    let prune = |machine: &Arc<Machine>| {
        put_back(&[1, 2]);
        let _ = fs::remove_file(&merged);
        backup::prune_on(machine.spawn(), &dir, Choice::Number(2)).map(drop)
    };
    fail_each_call(&dir, prune, judge);
    let events = events_before_naming(&merged, |machine| prune(machine).unwrap());
    assert_on_disk(&events, &merged);
    // Removals are not synced one by one, so a power loss may undo any of them.
    for undone in [&[1][..], &[1, 2], &[2]] {
        put_back(undone);
        judge();
        backup::prune(&dir, Choice::Number(2), |_| {}).unwrap();
        assert_eq!(chain.files(), ["0000000002-full.backup", "0000000003-incr.backup"]);
    }
}

#[test]
fn a_snapshot_that_is_older_than_the_newest_backup_is_refused() {
    let mut chain = Chain::new(30);
    let old = chain.env.read().unwrap();
    fill(&chain.env, 0..1, 4).unwrap();
    chain.add();
    for full in [false, true] {
        let error = old.backup_to(chain.path("backups"), BackupOptions::new().full(full)).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Busy(_)), "{error}");
    }
    assert_eq!(chain.restore(Choice::Newest).unwrap(), chain.states[3]);
}

#[test]
fn a_stream_that_is_out_of_order_is_refused() {
    let mut chain = Chain::new(30);
    fill(&chain.env, 0..30, 4).unwrap();
    assert!(chain.add().is_full());
    assert_bad(
        chain.restore_stream(&chain.stream(&[4, 1, 2, 3]), Choice::Newest),
        "backup 1 follows the newer backup 4",
    );
    assert_bad(backup::verify_reader(&chain.stream(&[1, 2, 4])[..], |_| {}), "backup 3 is missing");
    // Without an index, every backup has the number 1.
    let [older, newer] = [5, 6].map(|byte| {
        let mut stream = Vec::new();
        fill(&chain.env, 0..30, byte).unwrap();
        chain.env.read().unwrap().backup_to_writer(&mut stream, None, BackupOptions::new()).unwrap();
        stream
    });
    assert_eq!(chain.restore_stream(&[&older[..], &newer].concat(), Choice::Newest).unwrap(), [6; 30]);
    assert_bad(chain.restore_stream(&[newer, older].concat(), Choice::Newest), "oldest first");
}

#[test]
fn damage_deep_in_a_large_backup_starts_a_new_chain_within_two_rounds() {
    let mut chain = Chain::new(24_000);
    let mut bytes = chain.stream(&[1]);
    assert!(bytes.len() > 12 << 20);
    // A whole round finds nothing wrong.
    assert!((0..5).all(|_| !chain.add().is_full()));
    bytes[11 << 20] ^= 1;
    overwrite(chain.file(1), &bytes);
    let full = (0..8).map(|_| chain.add()).find(Backup::is_full).unwrap();
    assert!(full.broken_chain().unwrap().to_string().contains("backup 1 has changed"));
    assert_eq!(chain.restore(Choice::Newest).unwrap(), chain.states[2]);
}

#[test]
#[cfg_attr(windows, ignore = "a directory cannot be locked")]
fn a_prune_breaks_no_restore_or_verify_that_is_running() {
    for restores in [true, false] {
        let (mut chain, mut pruned) = (Chain::new(4000), None);
        let (dir, retention) = (chain.path("backups"), Retention::new().newest(1.try_into().unwrap()));
        let prune = |_| _ = pruned.get_or_insert_with(|| backup::retain(&dir, retention, |_| {}).unwrap());
        if restores {
            let restored =
                chain.restore_by(|path| options(path).restore(&dir, Choice::Number(2), path, prune));
            assert_eq!(restored.unwrap(), chain.states[1]);
        } else {
            assert_eq!(backup::verify(&dir, prune).unwrap().iter().flatten().count(), 3);
        }
        assert!(pruned.is_some_and(|pruned| pruned.removed() == 2 && pruned.is_space_held()));
        chain.add();
        assert_eq!(chain.files(), ["0000000003-full.backup", "0000000004-incr.backup"]);
    }
}

#[test]
fn a_restore_writes_only_the_pages_of_its_result_and_holds_no_value_whole() {
    let mut chain = Chain::new(30);
    chain.env.batch(|txn| txn.table_mut(PLAIN[1])?.put(0, &vec![7; 6 << 20])).unwrap();
    chain.add();
    let largest =
        allocations::largest_during(|| assert_eq!(chain.restore(Choice::Newest).unwrap(), chain.states[3]));
    assert!(largest < 1 << 20, "{largest} bytes were allocated at once");

    chain.env.batch(|txn| txn.table_mut(PLAIN[1])?.delete(0)).unwrap();
    assert!(!chain.add().is_full());
    let (machine, new) = (Machine::boot(&chain.path("new")), chain.path("new"));
    machine.spawn().options().restore(chain.path("backups"), Choice::Newest, &new, |_| {}).unwrap();
    let len_of = |event: &Event| if let Event::Write(_, bytes) = event { bytes.len() } else { 0 };
    assert!(machine.state().log.iter().map(len_of).sum::<usize>() < 100 << 10);
}
