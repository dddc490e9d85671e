//! Callers who do their own locking, and who fork.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::client::*;

const UNLOCKED: u32 = MDB_RDONLY | MDB_NOLOCK;

/// Runs `work` in a forked child, and tells whether it held.
fn in_child(work: impl FnOnce() -> bool) -> bool {
    // SAFETY: the child never returns into the test harness. The last call fills one integer.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(200);
            libc::_exit(i32::from(
                !std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or(false),
            ));
        }
        let mut status = 0;
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

#[test]
fn a_reader_makes_no_file_and_sees_each_commit_through_a_renewed_transaction() {
    let dir = tempfile::tempdir().unwrap();
    let writer = Env::open_with(dir.path(), MDB_NOLOCK, 0).unwrap();
    // No lock file goes with this name.
    let link = dir.path().join("link");
    fs::hard_link(dir.path().join("data.mdb"), &link).unwrap();
    let reader = Env::open_with(&link, UNLOCKED | MDB_NOSUBDIR, 0).unwrap();
    for count in 1..5 {
        writer.fill(0..count).unwrap();
        assert_eq!(reader.read().keys(MAIN).len(), count as usize);
        assert_eq!(reader.info().me_last_txnid, count as usize);
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 3);
}

/// Closing any descriptor of a file would release the process's locks on it.
#[test]
fn the_callers_lock_on_the_data_file_is_granted_and_outlasts_opening_and_use() {
    let dir = tempfile::tempdir().unwrap();
    Env::open(dir.path()).fill(0..1).unwrap();
    fs::remove_file(dir.path().join("lock.mdb")).unwrap();
    let file = File::options().write(true).open(dir.path().join("data.mdb")).unwrap();
    // SAFETY: the descriptor is open.
    let lock = |command| unsafe { libc::lockf(file.as_raw_fd(), command, 0) == 0 };
    let early = Env::open_with(dir.path(), UNLOCKED, 0).unwrap();
    assert!(lock(libc::F_TLOCK));
    let [writer, late] = [MDB_NOLOCK, UNLOCKED].map(|flags| Env::open_with(dir.path(), flags, 0).unwrap());
    (2..40).for_each(|count| writer.fill(count - 1..count).unwrap());
    assert_eq!([&early, &late].map(|env| env.read().keys(MAIN).len()), [39, 39]);
    assert!(in_child(|| !lock(libc::F_TEST)));
}

#[test]
fn a_child_reads_through_an_inherited_transaction_only_without_locks() {
    let dir = tempfile::tempdir().unwrap();
    Env::open(dir.path()).fill(0..3).unwrap();
    for (flags, expected) in [(UNLOCKED, Ok(100)), (MDB_RDONLY, Err(MDB_BAD_TXN))] {
        let env = Env::open_with(dir.path(), flags, 0).unwrap();
        let txn = env.read();
        let len = |txn: &Transaction| txn.get(MAIN, &[0; 4]).map(<[u8]>::len);
        assert!(in_child(|| len(&txn) == expected && len(&env.read()) == Ok(100)));
    }
}

#[test]
fn a_child_opens_tables_though_a_thread_of_its_parent_was_doing_so() {
    struct Shared(Env);
    // SAFETY: an environment may be used from any thread.
    unsafe impl Sync for Shared {}
    let (dir, stop) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let env = &Shared(Env::open(dir.path()));
    let txn = env.0.write();
    txn.open(Some(c"table"), MDB_CREATE).and_then(|_| txn.commit()).unwrap();
    let open = || { env }.0.read().open(Some(c"table"), 0).is_ok();
    thread::scope(|scope| {
        scope.spawn(|| {
            while open() && !stop.load(SeqCst) {
                std::hint::spin_loop()
            }
        });
        let have_all_opened = (0..40).all(|_| in_child(open));
        stop.store(true, SeqCst);
        assert!(have_all_opened);
    });
}

#[test]
fn a_child_sets_the_map_size_though_its_parent_was_writing() {
    let dir = tempfile::tempdir().unwrap();
    let env = Env::open(dir.path());
    let _txn = env.write();
    assert_eq!(env.set_map_size(1 << 20), Err(libc::EINVAL));
    assert!(in_child(|| env.set_map_size(1 << 20).is_ok()));
}
