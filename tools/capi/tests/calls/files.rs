//! The files of an environment.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use crate::client::*;

#[test]
fn damage_is_reported_and_never_taken_for_absence() {
    let dir = tempfile::tempdir().unwrap();
    Env::open(dir.path()).fill(0..2000).unwrap();
    let data = dir.path().join("data.mdb");
    let mut file = fs::read(&data).unwrap();
    let entry = [&1000u32.to_be_bytes()[..], &[7; 100]].concat();
    let at = file.windows(entry.len()).position(|window| window == entry).unwrap();
    file[at + 3] ^= 1;
    fs::write(&data, file).unwrap();

    let (env, key) = (Env::open(dir.path()), 1000u32.to_be_bytes());
    let txn = env.read();
    assert_eq!(txn.get(MAIN, &key), Err(MDB_CORRUPTED));
    let cursor = txn.cursor(MAIN);
    assert_eq!(std::iter::repeat_with(|| cursor.step(MDB_NEXT)).find_map(Result::err), Some(MDB_CORRUPTED));
    assert_eq!(cursor.step(MDB_NEXT), Err(MDB_CORRUPTED), "going on must not start the scan again");
    assert_eq!(cursor.seek(MDB_SET_RANGE, &key), Err(MDB_CORRUPTED));
    assert_eq!(cursor.step(MDB_FIRST).unwrap().0, [0; 4]);
    let txn = env.write();
    assert_eq!(txn.delete(MAIN, &key), Err(MDB_CORRUPTED));
    assert_eq!(txn.commit(), Err(MDB_BAD_TXN));
}

#[test]
fn foreign_files_are_refused_untouched() {
    let mut lmdb = vec![0; 8192];
    for page in [0, 4096] {
        lmdb[page + 10] = 8;
        lmdb[page + 16..][..8].copy_from_slice(&0x1_BEEF_C0DE_u64.to_le_bytes());
    }
    for (content, code) in [(lmdb, MDB_VERSION_MISMATCH), (vec![b'x'; 20_000], MDB_INVALID)] {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("data.mdb"), &content).unwrap();
        assert_eq!(Env::open_with(dir.path(), 0, 0).err(), Some(code));
        assert_eq!(fs::read(dir.path().join("data.mdb")).unwrap(), content);
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn opening_needs_the_directory_and_flags_that_can_be_honoured() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    fs::write(&file, "text").unwrap();
    assert_eq!(Env::open_with(&dir.path().join("absent"), 0, 0).err(), Some(libc::ENOENT));
    assert_eq!(Env::open_with(&dir.path().join("absent/file"), MDB_NOSUBDIR, 0).err(), Some(libc::ENOENT));
    assert_eq!(Env::open_with(&file, 0, 0).err(), Some(libc::ENOTDIR));
    assert_eq!(Env::open_with(dir.path(), MDB_RDONLY, 0).err(), Some(libc::ENOENT));
    assert_eq!(Env::open_with(dir.path(), MDB_FIXEDMAP, 0).err(), Some(libc::ENOTSUP));
    assert_eq!(Env::open_with(dir.path(), 2, 0).err(), Some(libc::EINVAL));
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}

#[test]
fn an_empty_file_becomes_a_database_that_a_caller_without_locks_can_lock() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("reserved");
    let file = File::create(&path).unwrap();
    let env = Env::open_with(&path, MDB_NOSUBDIR | MDB_NOLOCK, 0).unwrap();
    // SAFETY: the descriptor is open.
    assert_eq!(unsafe { libc::lockf(file.as_raw_fd(), libc::F_TLOCK, 0) }, 0);
    env.fill(0..10).unwrap();
    assert_eq!(env.read().keys(MAIN).len(), 10);
    assert!(file.metadata().unwrap().len() > 0, "it is still the caller's file");
}

#[test]
fn copies_open_and_replace_nothing() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let env = Env::open(dir.path());
    env.fill(0..500).unwrap();
    env.copy(copy.path(), MDB_CP_COMPACT).unwrap();
    assert_eq!(env.copy(copy.path(), 0), Err(libc::EEXIST));
    assert_eq!(env.copy(&copy.path().join("absent"), 0), Err(libc::ENOENT));
    let streamed = copy.path().join("streamed");
    env.copy_to_descriptor(File::create(&streamed).unwrap().as_raw_fd()).unwrap();
    for (path, flags) in [(copy.path(), 0), (&streamed, MDB_NOSUBDIR)] {
        assert_eq!(Env::open_with(path, flags, 0).unwrap().read().keys(MAIN), env.read().keys(MAIN));
    }
}

#[test]
fn the_flags_choose_when_a_commit_is_durable() {
    for (flags, durable) in
        [(0, 1), (MDB_NOMETASYNC, 1), (MDB_WRITEMAP, 1), (MDB_NOSYNC, 0), (MDB_WRITEMAP | MDB_MAPASYNC, 0)]
    {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::open_with(dir.path(), flags, 0).unwrap();
        let engine = mdbx_store::Env::open(dir.path()).unwrap();
        env.fill(0..1).unwrap();
        assert_eq!(engine.info().unwrap().durable_id(), durable, "{flags:#x}");
        env.sync().unwrap();
        assert_eq!(engine.info().unwrap().durable_id(), 1);
    }
}

#[test]
fn a_synced_commit_of_nothing_makes_earlier_commits_durable() {
    let dir = tempfile::tempdir().unwrap();
    let unsynced = Env::open_with(dir.path(), MDB_NOSYNC, 1 << 30).unwrap();
    unsynced.fill(0..1).unwrap();
    let synced = Env::open_with(dir.path(), 0, 1 << 30).unwrap();
    let watcher = mdbx_store::Env::open(dir.path()).unwrap();
    let ids = || watcher.info().map(|info| (info.commit_id(), info.durable_id())).unwrap();
    assert_eq!(ids(), (1, 0));
    synced.write().commit().unwrap();
    assert_eq!(ids(), (1, 1));
}

/// A reserved value is filled after its put has returned, so the record must read it at the commit.
#[cfg(target_os = "linux")]
#[test]
fn synced_commits_are_logged_with_their_reserved_values_and_the_thread_takes_no_signal() {
    let (dir, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let env = Env::open_with(dir.path(), 0, 1 << 30).unwrap();
    let len = |number: u8| [10, 5000][usize::from(number % 2)];
    for number in 0..80 {
        let txn = env.write();
        txn.reserve(MAIN, &[number], len(number)).unwrap().fill(number);
        txn.commit().unwrap();
    }
    let find_thread = |_| {
        // It gets its name only once it runs.
        std::thread::sleep(std::time::Duration::from_millis(1));
        let status =
            |task: std::io::Result<fs::DirEntry>| fs::read_to_string(task.ok()?.path().join("status")).ok();
        fs::read_dir("/proc/self/task")
            .unwrap()
            .filter_map(status)
            .find(|status| status.contains("mdbx-store-sync"))
    };
    let status = (0..100_000).find_map(find_thread).unwrap();
    let blocked = u64::from_str_radix(&status.split_once("SigBlk:\t").unwrap().1[..16], 16).unwrap();
    assert!(
        [libc::SIGINT, libc::SIGTERM, libc::SIGALRM].iter().all(|signal| blocked >> (signal - 1) & 1 == 1)
    );

    // Once a checkpoint has been made, the next commits are only in the WAL.
    let watcher = mdbx_store::Env::open(dir.path()).unwrap();
    mdbx_store::raw::checkpoint(&watcher).unwrap();
    for number in 80..84 {
        let txn = env.write();
        txn.reserve(MAIN, &[number], len(number)).unwrap().fill(number);
        txn.commit().unwrap();
    }
    let mut file = fs::read(dir.path().join("data.mdb")).unwrap();
    file[8192..16384].fill(0);
    fs::write(crashed.path().join("data.mdb"), file).unwrap();
    assert_eq!(watcher.info().unwrap().checkpoint_id(), 80);
    let env = Env::open(crashed.path());
    let txn = env.read();
    (0..84).for_each(|number| assert_eq!(txn.get(MAIN, &[number]), Ok(&vec![number; len(number)][..])));
}
