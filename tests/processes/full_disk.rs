//! Real filesystems that are full. A test is skipped, with a message, where the machine cannot mount its kind.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use mdbx_store::backup::{BackupOptions, Choice};
use mdbx_store::codec::Bytes;
use mdbx_store::{Durability, Env, Options, Result, TableDef};

use crate::child::alone_under;
use crate::history::scratch;
use crate::namespaces::is_allowed;
use crate::power_cut::{PRIVATE_MOUNTS, mount, succeeds};
use crate::skipping::skip;

const BLOBS: TableDef<u32, Bytes> = TableDef::new("blobs");

fn put_all(env: &Env, mut keys: Range<u32>) -> Result<()> {
    env.batch(|txn| keys.try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[key as u8; 1000][..])))
}

pub fn fill_disk(dir: &Path) {
    let mut filler = File::options().create(true).append(true).open(dir.join("filler")).unwrap();
    // The filesystem finds a little more room once it has placed what was written.
    while std::iter::repeat_with(|| filler.write_all(&[1; 4096])).take_while(|result| result.is_ok()).count()
        > 0
    {
        filler.sync_all().unwrap();
    }
}

fn use_a_full_disk(dir: &Path) -> Result<()> {
    let env = Options::new().durability(Durability::Deferred).sync_interval(None).open(dir.join("db"))?;
    put_all(&env, 0..3000)?;
    env.sync()?;
    env.batch(|txn| txn.table_mut(BLOBS)?.delete_range(..2000))?;
    fill_disk(dir);
    // Only a sync frees the pages for this.
    put_all(&env, 3000..3500)?;

    let before = env.info()?.file_size();
    env.compaction()?.run(|_| {})?;
    let txn = env.read()?;
    assert!(txn.check()?.is_clean() && txn.table(BLOBS)?.len() == 1500);
    assert!(env.info()?.file_size() < before * 6 / 10, "{:?} of {before}", env.info()?);
    Ok(())
}

/// Runs `test` in a new filesystem of this kind. Its second argument is a directory elsewhere.
fn on_filesystem(kind: &str, megabytes: u64, test: impl FnOnce(&Path, &Path) -> Result<()>) {
    if !is_allowed(PRIVATE_MOUNTS) {
        return;
    }
    alone_under(PRIVATE_MOUNTS, || {
        let dir = scratch();
        let [image, live] = ["image", "live"].map(|name| dir.path().join(name));
        File::create(&image).unwrap().set_len(megabytes << 20).unwrap();
        let format: &[&str] = if kind == "ext4" { &["-q", "-b", "4096"] } else { &["-q"] };
        if !succeeds(&format!("mkfs.{kind}"), format, &[&image]) || !mount(&image, &live) {
            return skip(&format!("this machine does not mount {kind} on a loop device"));
        }
        test(&live, dir.path()).unwrap();
        assert!(succeeds("umount", &[], &[&live]));
    });
}

#[test]
fn a_deferred_writer_and_a_compaction_work_within_the_free_pages() {
    on_filesystem("ext4", 16, |live, _| use_a_full_disk(live));
}

#[test]
fn deletes_pass_over_the_free_pages_that_a_restore_left_without_blocks() {
    on_filesystem("ext4", 16, |live, elsewhere| {
        let source = Options::new().durability(Durability::Deferred).open(elsewhere.join("source"))?;
        put_all(&source, 0..6000)?;
        for first in (0..6000).step_by(40) {
            source.batch(|txn| txn.table_mut(BLOBS)?.delete_range(first..first + 10))?;
        }
        source.read()?.backup_to(elsewhere.join("backups"), BackupOptions::new())?;
        Options::new().restore(elsewhere.join("backups"), Choice::Newest, live.join("db"), |_| {})?;
        let env = Env::open(live.join("db"))?;
        env.batch(|txn| txn.table_mut(BLOBS)?.delete_range(..2000))?;
        fill_disk(live);
        for key in (2020..6000).step_by(40) {
            assert!(env.batch(|txn| txn.table_mut(BLOBS)?.delete(key))?);
        }
        Ok(())
    });
}

#[test]
fn a_sparse_copy_whose_unsynced_meta_pages_have_no_blocks_takes_deletes() {
    on_filesystem("ext4", 16, |live, _| {
        let path = live.join("db");
        let env = Env::open(&path)?;
        put_all(&env, 0..3000)?;
        env.batch(|txn| txn.table_mut(BLOBS)?.delete_range(..2000))?;
        put_all(&env, 3000..3001)?;
        env.close()?;
        assert!(succeeds("fallocate", &["-p", "-o", "8192", "-l", "8192"], &[&path.join("data.mdb")]));
        fill_disk(live);
        let env = Options::new().durability(Durability::Deferred).open(&path)?;
        for key in 2000..2010 {
            assert!(env.batch(|txn| txn.table_mut(BLOBS)?.delete(key))?);
        }
        env.close()
    });
}

#[test]
fn a_database_opens_although_its_lock_file_cannot_grow_or_be_made() {
    on_filesystem("ext4", 16, |live, _| {
        let [small, bare] = ["small", "bare"].map(|name| live.join(name));
        for path in [&small, &bare] {
            put_all(&Options::new().reader_slots(126).open(path)?, 0..10)?;
        }
        std::fs::remove_file(bare.join("lock.mdb"))?;
        fill_disk(live);
        for (path, read_only) in [(&small, true), (&small, false), (&bare, true)] {
            assert_eq!(Options::new().read_only(read_only).open(path)?.read()?.table(BLOBS)?.len(), 10);
        }
        Ok(())
    });
}

#[test]
fn on_btrfs_only_synced_commits_make_a_wal_unless_the_file_is_rewritten_in_place() {
    on_filesystem("btrfs", 130, |live, _| {
        let in_place = live.join("in-place");
        std::fs::create_dir(&in_place)?;
        assert!(succeeds("chattr", &["+C"], &[&in_place]));
        for (path, durability, has_wal) in [
            (live.join("deferred"), Durability::Deferred, false),
            (live.join("synced"), Durability::Synced, true),
            (in_place, Durability::Deferred, true),
        ] {
            let env = Options::new().durability(durability).open(&path)?;
            (0..50).try_for_each(|key| env.batch(|txn| txn.table_mut(BLOBS)?.put(key, b"small")))?;
            assert_eq!(env.info()?.log_pages() > 0, has_wal, "{path:?}");
        }
        Ok(())
    });
}

#[test]
fn deferred_commits_on_a_full_btrfs_fail_and_go_on_once_there_is_room() {
    on_filesystem("btrfs", 130, |live, _| {
        let env = Options::new().durability(Durability::Deferred).open(live.join("db"))?;
        let put = |key| env.batch(|txn| txn.table_mut(BLOBS)?.put(key, b"small"));
        (0..100).try_for_each(put)?;
        for _ in 0..3 {
            fill_disk(live);
            assert!(succeeds("sync", &["-f"], &[live]));
        }
        let refusals = Vec::from_iter((100..400).filter_map(|key| put(key).err()));
        assert!(
            refusals.len() > 3 && refusals.iter().all(|error| error.os_code() == Some(libc::ENOSPC)),
            "{refusals:?}"
        );
        std::fs::remove_file(live.join("filler"))?;
        assert!(succeeds("sync", &["-f"], &[live]));
        put(400)?;
        assert_eq!(env.read()?.table(BLOBS)?.len(), 401 - refusals.len() as u64);
        env.close()
    });
}

/// Closing blanks the unsynced meta page that still names the snapshot tree.
#[test]
fn a_connection_that_closes_on_a_full_btrfs_poisons_no_other() {
    on_filesystem("btrfs", 130, |live, _| {
        let env = Options::new().sync_interval(None).open(live.join("db"))?;
        env.batch(|txn| txn.create_snapshot("a"))?;
        let mut txn = env.write()?;
        txn.set_durability(Durability::Deferred);
        txn.table_mut(BLOBS)?.put(0, b"deferred")?;
        txn.commit()?;
        env.batch(|txn| txn.delete_snapshot("a"))?;
        (1..9).try_for_each(|key| put_all(&env, key..key + 1))?;
        let other = Env::open(live.join("db"))?;
        for _ in 0..3 {
            fill_disk(live);
            assert!(succeeds("sync", &["-f"], &[live]));
        }
        assert_eq!(other.close().unwrap_err().os_code(), Some(libc::ENOSPC));
        std::fs::remove_file(live.join("filler"))?;
        assert!(succeeds("sync", &["-f"], &[live]));
        put_all(&env, 9..10)?;
        assert!(env.read()?.check()?.is_clean() && env.read()?.table(BLOBS)?.len() == 10);
        env.close()
    });
}

/// A reader stores its pin in the lock file's map, which would need a new block after each write-back.
#[test]
fn a_reader_gets_no_signal_on_a_full_btrfs() {
    on_filesystem("btrfs", 130, |live, elsewhere| {
        // The second gets a lock file that was not made there.
        let [made, copied, source] = [live.join("made"), live.join("copied"), elsewhere.join("source")];
        [&made, &source].into_iter().try_for_each(|path| put_all(&Env::open(path)?, 0..10))?;
        assert!(succeeds("cp", &["-r"], &[&source, &copied]));
        let reader = Options::new().read_only(true);
        let envs = [reader.open(&made)?, reader.open(&copied)?];
        for _ in 0..3 {
            fill_disk(live);
            assert!(succeeds("sync", &["-f"], &[live]));
        }
        for env in envs {
            assert_eq!(env.read()?.table(BLOBS)?.len(), 10);
        }
        Ok(())
    });
}
