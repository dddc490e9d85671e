//! No commit pays for much upkeep, and whoever holds others up is named.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Disk, Durability, Env, ErrorKind, Options, Result, SystemDisk, TableDef};

use crate::child::Child;
use crate::history::{self, scratch};

const BLOBS: TableDef<u64, Bytes> = TableDef::new("blobs");

fn put(env: &Env, mut keys: Range<u64>, len: usize) -> Result<()> {
    env.batch(|txn| keys.try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &vec![1; len])))
}

#[test]
fn a_commit_cuts_the_file_by_one_slice_at_most() -> Result<()> {
    let dir = scratch();
    let env = Options::new().commit_log(false).open(dir.path())?;
    put(&env, 0..100, 1 << 20)?;
    let mut sizes = vec![env.info()?.file_size()];
    env.batch(|txn| txn.table_mut(BLOBS)?.clear())?;
    for key in 0..40 {
        sizes.push(put(&env, key..key + 1, 1).and_then(|()| env.info())?.file_size());
    }
    assert!(sizes.windows(2).all(|pair| pair[0] <= pair[1] + (32 << 20)) && sizes[40] < 4 << 20, "{sizes:?}");
    Ok(())
}

/// Returns a database with a long free tail of zeros, of which a commit has just cut some.
fn begin_to_shrink(options: Options, dir: &Path) -> Result<Env> {
    let env = options.commit_log(false).open(dir)?;
    env.batch(|txn| (0..100).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &vec![0; 1 << 20])))?;
    let full = env.info()?.file_size();
    env.batch(|txn| txn.table_mut(BLOBS)?.clear())?;
    while env.info()?.file_size() >= full {
        put(&env, 0..1, 1)?;
    }
    Ok(env)
}

#[test]
fn a_tail_that_was_half_cut_at_a_crash_is_not_taken_for_a_reservation() -> Result<()> {
    let (dir, crashed) = (scratch(), scratch());
    let env = begin_to_shrink(Options::new(), dir.path())?;
    assert!(env.info()?.file_size() > 50 << 20);
    fs::write(crashed.path().join("data.mdb"), fs::read(env.data_path())?)?;
    Env::open(crashed.path())?.close()?;
    assert!(fs::metadata(crashed.path().join("data.mdb"))?.len() < 40 << 20);
    Ok(())
}

#[test]
fn a_writer_whose_caller_locks_cuts_the_whole_tail_at_once() -> Result<()> {
    let dir = scratch();
    assert!(begin_to_shrink(Options::new().caller_locks(true), dir.path())?.info()?.file_size() < 40 << 20);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_deferred_commit_is_synced_at_once_if_no_thread_can_be_started() {
    crate::child::alone(|| {
        let dir = scratch();
        let env = Options::new().durability(Durability::Deferred).open(dir.path()).unwrap();
        // There is room for the commit, but not for a thread's stack.
        crate::system::limit_address_space(Some(1 << 20));
        let committed = put(&env, 0..1, 1);
        crate::system::limit_address_space(None);
        assert_eq!(committed.and_then(|()| env.info()).unwrap().durable_id(), 1);
    });
}

/// Stops in its first sync after it has been armed, until the barrier is passed twice.
#[derive(Debug)]
struct Stall(AtomicU64, Barrier);

impl Disk for Stall {
    fn sync(&self, file: &File) -> io::Result<()> {
        if self.0.swap(0, SeqCst) == 1 {
            self.1.wait();
            self.1.wait();
        }
        SystemDisk.sync(file)
    }
}

#[test]
fn the_holder_of_the_sync_lock_is_named_when_a_writer_waits_for_it() -> Result<()> {
    let (dir, stall) = (scratch(), Arc::new(Stall(AtomicU64::new(0), Barrier::new(2))));
    let syncer = Options::new()
        .durability(Durability::Deferred)
        .sync_interval(None)
        .disk(stall.clone())
        .open(dir.path())?;
    history::advance(&syncer, 1)?;
    let (tell, told) = mpsc::channel();
    let waiter =
        Options::new().on_long_wait(Duration::from_millis(1), move |holder| tell.send(holder.pid()).unwrap());
    let (waiter, mut child) = (waiter.open(dir.path())?, Child::after(dir.path(), &["open", "begin"]));
    assert_ne!(waiter.writer()?.unwrap().pid(), std::process::id());
    stall.0.store(1, SeqCst);
    thread::scope(|scope| {
        scope.spawn(|| syncer.sync().unwrap());
        stall.1.wait();
        child.send("commit");
        while waiter.writer().unwrap().unwrap().pid() != std::process::id() {
            thread::sleep(Duration::from_millis(1));
        }
        // The child dies before it has the sync lock, for which the next commit then waits.
        child.kill();
        assert!(told.try_recv().is_err());
        scope.spawn(|| history::advance(&waiter, 1).unwrap());
        let named = told.recv();
        stall.1.wait();
        assert_eq!(named, Ok(std::process::id()));
    });
    assert_eq!(history::check(&waiter)?, 2);
    Ok(())
}

#[test]
fn writers_find_a_dead_reader_among_many_live_ones() -> Result<()> {
    let dir = scratch();
    let env = Options::new().durability(Durability::Deferred).open(dir.path())?;
    let read = || Options::new().read_only(true).open(dir.path())?.read();
    let live = (0..20).map(|_| read()).collect::<Result<Vec<_>>>()?;
    history::advance(&env, 1)?;
    Child::after(dir.path(), &["open-read-only", "hold"]).kill();
    assert_eq!(env.readers()?.len(), live.len() + 1);
    (0..200).try_for_each(|_| env.write().map(drop))?;
    assert_eq!(env.readers()?.len(), live.len());

    Child::after(dir.path(), &["open-read-only", "hold"]).kill();
    (0..200).try_for_each(|_| Env::open(dir.path())?.write().map(drop))?;
    assert_eq!(env.readers()?.len(), live.len());
    Ok(())
}

#[test]
fn a_snapshot_in_a_high_slot_stays_pinned_after_a_burst_of_readers() -> Result<()> {
    let dir = scratch();
    let env = Options::new().durability(Durability::Deferred).reader_slots(2000).open(dir.path())?;
    for kept in [1999, 700, 5, 1500] {
        history::advance(&env, 1)?;
        let reader = (0..2000).map(|_| env.read()).collect::<Result<Vec<_>>>()?.swap_remove(kept);
        history::advance(&env, 20)?;
        assert_eq!(history::verify(&reader)?, reader.id());
    }
    Ok(())
}

/// Counts the write-backs, and fails them if asked to.
#[derive(Debug, Default)]
struct Pacing {
    steps: AtomicU64,
    fails: bool,
}

impl Disk for Pacing {
    fn write_back(&self, _: &File, _: Range<u64>) -> io::Result<()> {
        self.steps.fetch_add(1, SeqCst);
        if self.fails { Err(io::Error::other("the disk has failed")) } else { Ok(()) }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_checkpoint_writes_back_in_steps_and_a_failure_of_one_poisons() -> Result<()> {
    for fails in [false, true] {
        let (dir, disk) = (scratch(), Arc::new(Pacing { fails, ..Pacing::default() }));
        let policy =
            WalPolicy { after_commits: 0, first_size: 1 << 20, allowance: 1 << 20, ..WalPolicy::default() };
        let env = Options::new().wal_policy(policy).disk(disk.clone()).open(dir.path())?;
        put(&env, 0..2000, 1000)?;
        let error = (0..100_000).take_while(|_| fails || disk.steps.load(SeqCst) < 10).find_map(|key| {
            // The background thread gets its turn before the checkpoint is urgent.
            thread::sleep(Duration::from_micros(200));
            put(&env, key % 2000..key % 2000 + 1, 1000).err()
        });
        match error {
            Some(error) => assert!(fails && matches!(error.kind(), ErrorKind::EnvPoisoned), "{error}"),
            None => assert!(!fails && disk.steps.load(SeqCst) >= 10),
        }
    }
    Ok(())
}
