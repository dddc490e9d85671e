//! The write cache in processes that have forked, lost their rights or met a limit, and on a full filesystem.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Env, Options, Result, TableDef};

use crate::child::{Child, alone, alone_under};
use crate::full_disk::fill_disk;
use crate::history::{self, roomy_wal, scratch};
use crate::namespaces::is_allowed;
use crate::power_cut::{PRIVATE_MOUNTS, succeeds};
use crate::skipping::skip;
use crate::system::{fork, limit_address_space, limit_file_size};

const BLOBS: TableDef<u64, Bytes> = TableDef::new("blobs");

fn options(policy: WalPolicy) -> Options {
    Options::new().wal_policy(policy).sync_interval(None)
}

fn lock_file_len(dir: &Path) -> u64 {
    fs::metadata(dir.join("lock.mdb")).unwrap().len()
}

/// Each takes a page of its own.
fn put(env: &Env, key: u64) -> Result<()> {
    env.batch(|txn| txn.table_mut(BLOBS)?.put(key, &[key as u8; 4096]))
}

fn assert_has(env: &Env, keys: u64) {
    let txn = env.read().unwrap();
    let entries = txn.table(BLOBS).unwrap().iter().unwrap().map(Result::unwrap);
    assert!(
        entries.map(|(key, value)| (key, value == [key as u8; 4096])).eq((0..keys).map(|key| (key, true)))
    );
    assert!(txn.check().unwrap().is_clean());
}

#[test]
fn a_forked_child_reads_frames_and_fills_them() {
    alone(|| {
        // The parent has mapped the cache, or has not met it yet.
        for has_mapped in [true, false] {
            let dir = scratch();
            let [env, other] = [(); 2].map(|()| options(roomy_wal()).open(dir.path()).unwrap());
            let table_len = lock_file_len(dir.path());
            history::advance(if has_mapped { &env } else { &other }, 10).unwrap();
            assert!(lock_file_len(dir.path()) > table_len);
            let work = |()| {
                assert_eq!(history::check(&env).unwrap(), 10);
                history::advance(&env, 20).unwrap();
            };
            fork((), work).1.join();
            assert_eq!(history::check(&env).unwrap(), 30);
        }
    });
}

#[test]
fn a_process_that_has_dropped_its_privileges_reads_frames_and_commits() -> Result<()> {
    let dir = scratch();
    let env = options(roomy_wal()).file_mode(0o600).open(dir.path())?;
    let table_len = lock_file_len(dir.path());
    let [mut reader, mut writer] =
        ["open-read-only", "open-logging"].map(|open| Child::after(dir.path(), &[open, "drop-privileges"]));
    fs::set_permissions(dir.path(), Permissions::from_mode(0o700))?;
    history::advance(&env, 10)?;
    assert!(lock_file_len(dir.path()) > table_len);
    assert_eq!((reader.run("check"), writer.run("advance 20")), (10, 30));
    assert_eq!((reader.run("check"), history::check(&env)?), (30, 30));
    Ok(())
}

/// Whether a new value gets into the lock file.
fn is_cached(env: &Env, dir: &Path, mark: u8) -> bool {
    put(env, 0).unwrap();
    env.batch(|txn| txn.table_mut(BLOBS)?.put(1, &[mark; 100])).unwrap();
    fs::read(dir.join("lock.mdb")).unwrap().windows(100).any(|bytes| bytes == [mark; 100])
}

#[test]
fn commits_stay_out_of_the_lock_file_soon_after_the_data_file_is_made_private() -> Result<()> {
    let dir = scratch();
    let env = options(roomy_wal()).file_mode(0o644).open(dir.path())?;
    history::advance(&env, 10)?;
    assert!(is_cached(&env, dir.path(), 1));
    fs::set_permissions(env.data_path(), Permissions::from_mode(0o600))?;
    for _ in 0..12 {
        thread::sleep(Duration::from_millis(100));
        history::advance(&env, 1)?;
    }
    assert!(!is_cached(&env, dir.path(), 2));
    Ok(())
}

#[test]
fn a_lock_file_that_leads_out_of_the_directory_gets_frames_only_if_it_is_private() -> Result<()> {
    for mode in [0o644, 0o600] {
        let (dir, elsewhere) = (scratch(), scratch());
        let target = elsewhere.path().join("lock");
        fs::write(&target, [])?;
        fs::set_permissions(&target, Permissions::from_mode(mode))?;
        std::os::unix::fs::symlink(target, dir.path().join("lock.mdb"))?;
        let env = options(roomy_wal()).file_mode(mode).open(dir.path())?;
        history::advance(&env, 10)?;
        assert_eq!(is_cached(&env, dir.path(), 1), mode == 0o600);
    }
    Ok(())
}

/// The reader is out of the writer's sight, since its name for the file has no lock file.
#[test]
fn a_detached_reader_sees_each_new_logged_commit() -> Result<()> {
    for durability in [Durability::Synced, Durability::Deferred] {
        let dir = scratch();
        let (writer, link) =
            (options(roomy_wal()).durability(durability).open(dir.path())?, dir.path().join("link"));
        history::advance(&writer, 4)?;
        fs::hard_link(writer.data_path(), &link)?;
        // SAFETY: no snapshot is open while the writer works.
        let reader = unsafe { Options::new().unprotected() }.single_file(true).open(&link)?;
        for commit in 5..30 {
            history::advance(&writer, 1)?;
            match commit % 8 {
                3 => raw::write_back(&writer)?,
                6 => raw::checkpoint(&writer)?,
                _ => {}
            }
            assert_eq!(history::check(&reader)?, commit);
        }
    }
    Ok(())
}

fn outlast_a_full_disk(dir: &Path, durability: Durability, before: u64) -> Result<()> {
    let (path, policy) =
        (dir.join("db"), WalPolicy { first_size: 1 << 20, allowance: 1 << 20, ..roomy_wal() });
    let env = options(policy).durability(durability).open(&path)?;
    let table_len = lock_file_len(&path);
    (0..before).try_for_each(|key| put(&env, key))?;
    assert!(before < 10 || lock_file_len(&path) > table_len);
    fill_disk(dir);
    let (stored, error) = (before..).find_map(|key| Some((key, put(&env, key).err()?))).unwrap();
    assert_eq!(error.os_code(), Some(libc::ENOSPC), "{error}");
    // What was acknowledged has its blocks.
    raw::checkpoint(&env)?;
    assert_has(&Options::new().read_only(true).open(&path)?, stored);
    fs::remove_file(dir.join("filler"))?;
    (stored..stored + 50).try_for_each(|key| put(&env, key))?;
    env.close()?;
    assert_has(&Env::open(&path)?, stored + 50);
    Ok(fs::remove_dir_all(path)?)
}

#[test]
fn a_full_tmpfs_gives_errors_and_neither_a_signal_nor_poison() {
    if !is_allowed(PRIVATE_MOUNTS) {
        return;
    }
    alone_under(PRIVATE_MOUNTS, || {
        let dir = scratch();
        if !succeeds("mount", &["-t", "tmpfs", "-o", "size=24m", "none"], &[dir.path()]) {
            return skip("this machine does not mount a tmpfs");
        }
        for durability in [Durability::Synced, Durability::Deferred] {
            for before in [1, 2, 3, 30, 60, 200] {
                eprintln!("{durability:?}, full after {before} commits");
                outlast_a_full_disk(dir.path(), durability, before).unwrap();
            }
        }
        assert!(succeeds("umount", &[], &[dir.path()]));
    });
}

#[test]
fn the_cache_keeps_within_a_limit_on_the_size_of_files() {
    alone(|| {
        let dir = scratch();
        let policy = WalPolicy { first_size: 256 << 10, allowance: 256 << 10, ..roomy_wal() };
        // The first is too low for the cache's index, and the next for all its frames.
        for limit in [3 << 20, 4 << 20, 6 << 20, 10 << 20] {
            let path = dir.path().join(limit.to_string());
            let work = |()| {
                limit_file_size(limit);
                let env = options(policy).durability(Durability::Deferred).open(&path).unwrap();
                // Snapshots keep frames from being reused.
                let mut held = Vec::new();
                let mut put_and_hold =
                    |key| put(&env, key).and_then(|()| env.read()).map(|txn| held.push(txn));
                let (stored, error) = (0..).find_map(|key| Some((key, put_and_hold(key).err()?))).unwrap();
                assert_eq!(error.os_code(), Some(libc::EFBIG), "{error}");
                drop(held);
                env.close().unwrap();
                assert_has(&Env::open(&path).unwrap(), stored);
            };
            fork((), work).1.join();
        }
    });
}

#[test]
fn the_cache_keeps_within_a_limit_on_the_address_space() {
    alone(|| {
        let dir = scratch();
        let [env, reader] = [false, true]
            .map(|read_only| options(roomy_wal()).read_only(read_only).open(dir.path()).unwrap());
        let table_len = lock_file_len(dir.path());
        // Another process makes a cache that may grow to more than this one can map.
        fork((), |()| (0..100).for_each(|key| put(&env, key).unwrap())).1.join();
        assert!(lock_file_len(dir.path()) > table_len);
        limit_address_space(Some(0));
        let refused = reader.read().map(drop);
        // Finding the present size takes memory.
        limit_address_space(None);
        limit_address_space(Some(64 << 20));
        let error = refused.unwrap_err();
        assert!(error.os_code() == Some(libc::ENOMEM) && error.to_string().contains("lock.mdb"), "{error}");
        assert!(reader.readers().unwrap().is_empty());
        let old = reader.read().unwrap();
        (100..1500).for_each(|key| put(&env, key).unwrap());
        assert_has(&reader, 1500);
        assert!(old.check().unwrap().is_clean());
    });
}
