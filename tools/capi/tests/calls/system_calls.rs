//! What others can see and do while a commit is at one of its system calls. This program has its own `pwrite64` and
//! `msync`, which first run what the calling thread has asked for.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_int, c_void};
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread::{self, LocalKey};
use std::time::Duration;

use crate::client::*;

type Hook = RefCell<Option<Box<dyn FnMut()>>>;

thread_local! {
    static BEFORE_WRITE: Hook = const { RefCell::new(None) };
    static BEFORE_WAL_SYNC: Hook = const { RefCell::new(None) };
}

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn run(hook: &'static LocalKey<Hook>) {
    let _ = hook.try_with(|hook| hook.borrow_mut().iter_mut().for_each(|hook| hook()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(file: c_int, bytes: *const c_void, len: usize, offset: i64) -> isize {
    run(&BEFORE_WRITE);
    // SAFETY: the arguments are passed on.
    unsafe { libc::syscall(libc::SYS_pwrite64, file, bytes, len, offset) as isize }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn msync(start: *mut c_void, len: usize, flags: c_int) -> c_int {
    run(&BEFORE_WAL_SYNC);
    // SAFETY: the arguments are passed on.
    unsafe { libc::syscall(libc::SYS_msync, start, len, flags) as c_int }
}

/// An inotify watch for writes.
struct Watch(File);

impl Watch {
    fn new(path: &Path) -> Watch {
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the path ends in a zero, and the new descriptor has no other owner.
        unsafe {
            let events = libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC);
            assert!(libc::inotify_add_watch(events, path.as_ptr(), libc::IN_MODIFY) >= 0);
            Watch(File::from_raw_fd(events))
        }
    }

    /// Returns whether there were any.
    fn take_events(&self) -> bool {
        std::iter::from_fn(|| (&self.0).read(&mut [0; 4096]).ok()).count() > 0
    }
}

/// The events are taken before each write. So one that is left came after a moment at which the commit could be read.
#[test]
fn an_event_on_the_data_file_follows_each_publication() {
    for flags in [0, MDB_NOSYNC] {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::open_with(dir.path(), flags, 1 << 30).unwrap();
        let engine = mdbx_store::Env::open(dir.path()).unwrap();
        let reader = Env::open_with(dir.path(), MDB_RDONLY, 1 << 30).unwrap();
        let (watch, seen) = (Rc::new(Watch::new(&dir.path().join("data.mdb"))), Rc::new(Cell::new(0)));
        let (events, last_seen) = (watch.clone(), seen.clone());
        BEFORE_WRITE.set(Some(Box::new(move || {
            events.take_events();
            last_seen.set(reader.read().keys(MAIN).len());
        })));
        // The first commits are paged, and those after the WAL is made are logged.
        for count in 1..=50 {
            env.fill(count - 1..count).unwrap();
            assert!(watch.take_events() && seen.get() == count as usize, "commit {count}, flags {flags:#x}");
            assert!(count > 20 || engine.info().unwrap().log_pages() == 0);
        }
        BEFORE_WRITE.set(None);
        let info = engine.info().unwrap();
        assert!(info.log_pages() > 0 && info.checkpoint_id() < 40);
    }
}

/// Its next small commits are logged.
fn logging_env(dir: &Path) -> Env {
    let env = Env::open_with(dir, 0, 1 << 30).unwrap();
    (0..40).for_each(|_| env.fill(0..1).unwrap());
    env
}

#[test]
fn threads_commit_while_one_syncs_and_share_the_next_sync() {
    const THREADS: u32 = 8;
    let dir = tempfile::tempdir().unwrap();
    let (env, syncs) = (&logging_env(dir.path()), mpsc::channel());
    let ((is_syncing, sync_begun), (has_put, puts)) = (mpsc::channel(), mpsc::channel());
    let (go_on, gate) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            BEFORE_WAL_SYNC.set(Some(Box::new(move || {
                is_syncing.send(()).unwrap();
                let _ = gate.recv_timeout(PATIENCE);
            })));
            env.fill(1..2).unwrap();
        });
        sync_begun.recv_timeout(PATIENCE).unwrap();
        for number in 2..THREADS + 2 {
            let (has_put, synced) = (has_put.clone(), syncs.0.clone());
            scope.spawn(move || {
                BEFORE_WAL_SYNC.set(Some(Box::new(move || synced.send(()).unwrap())));
                let txn = env.write();
                txn.put(MAIN, &number.to_be_bytes(), b"", 0).unwrap();
                has_put.send(()).unwrap();
                txn.commit().unwrap();
            });
        }
        (0..THREADS).for_each(|_| puts.recv_timeout(PATIENCE).unwrap());
        assert_eq!(env.read().keys(MAIN).len(), 1, "a commit is visible before it is durable");
        let (txn, synced) = (env.write(), syncs.0.clone());
        assert_eq!(txn.keys(MAIN).len() as u32, THREADS + 2);
        BEFORE_WAL_SYNC.set(Some(Box::new(move || synced.send(()).unwrap())));
        go_on.send(()).unwrap();
    });
    assert_eq!(syncs.1.try_iter().count(), 1);
    assert_eq!(env.read().keys(MAIN).len() as u32, THREADS + 2);
}

/// A program may open a table in whichever write transaction first needs it, and keep the handle for the next ones.
#[test]
fn the_next_writer_can_use_a_handle_of_a_commit_that_is_still_syncing() {
    let dir = tempfile::tempdir().unwrap();
    let creator = Env::open(dir.path());
    let txn = creator.write();
    txn.open(Some(c"named"), MDB_CREATE).and_then(|_| txn.commit()).unwrap();
    let env = &logging_env(dir.path());
    let ((is_syncing, sync_begun), (go_on, gate)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            let txn = env.write();
            let dbi = txn.open(Some(c"named"), 0).unwrap();
            txn.put(dbi, b"key", b"value", 0).unwrap();
            BEFORE_WAL_SYNC.set(Some(Box::new(move || {
                is_syncing.send(dbi).unwrap();
                let _ = gate.recv_timeout(PATIENCE);
            })));
            txn.commit().unwrap();
        });
        let (dbi, txn) = (sync_begun.recv_timeout(PATIENCE).unwrap(), env.write());
        let found = txn.get(dbi, b"key");
        go_on.send(()).unwrap();
        assert_eq!(found, Ok(&b"value"[..]));
    });
}
