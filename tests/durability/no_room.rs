//! A full disk, and the process's limit on the size of files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Disk, Durability, Env, ErrorKind, Options, ReadTxn, Result, TableDef};
use parking_lot::Mutex;

use crate::content::PLAIN;
use crate::logged::{EAGER, Logged};
use crate::machine::{Call, Fault};
use crate::platform::{ENOSPC, FileExt};
use crate::recovery::{PAGE, fill, scan};
use crate::scale::scratch;

/// Like most filesystems, it gives a file blocks when they are first written, and writes what still fits.
#[derive(Debug, Default)]
struct SmallDisk {
    blocks: Mutex<HashSet<usize>>,
    capacity: Mutex<usize>,
    /// Whether it gives blocks when the file grows, if it is asked to.
    reserves: bool,
}

impl SmallDisk {
    fn with_room(reserves: bool) -> Arc<SmallDisk> {
        Arc::new(SmallDisk { capacity: usize::MAX.into(), reserves, ..SmallDisk::default() })
    }

    fn fill_up(&self) {
        *self.capacity.lock() = self.blocks.lock().len();
    }
}

impl Disk for SmallDisk {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let (mut blocks, offset) = (self.blocks.lock(), offset as usize);
        if !blocks.contains(&(offset / PAGE)) && blocks.len() >= *self.capacity.lock() {
            return Err(io::Error::from_raw_os_error(ENOSPC));
        }
        blocks.insert(offset / PAGE);
        file.write_at(&parts[0][..parts[0].len().min(PAGE - offset % PAGE)], offset as u64)
    }

    fn allocate(&self, _: &File, range: Range<u64>) -> io::Result<bool> {
        let mut blocks = self.blocks.lock();
        for block in range.start as usize / PAGE..range.end as usize / PAGE {
            if !blocks.contains(&block) && blocks.len() >= *self.capacity.lock() {
                return Err(io::Error::from_raw_os_error(ENOSPC));
            }
            blocks.insert(block);
        }
        Ok(true)
    }

    fn reserve(&self, _: &File, range: Range<u64>) -> io::Result<()> {
        let (mut blocks, wanted) =
            (self.blocks.lock(), range.start as usize / PAGE..range.end as usize / PAGE);
        if self.reserves && blocks.len() + wanted.len() > *self.capacity.lock() {
            return Err(io::Error::from_raw_os_error(ENOSPC));
        }
        blocks.extend(wanted.filter(|_| self.reserves));
        Ok(())
    }

    fn set_len(&self, file: &File, len: u64) -> io::Result<()> {
        self.blocks.lock().retain(|block| block * PAGE < len as usize);
        file.set_len(len)
    }

    fn sync(&self, _: &File) -> io::Result<()> {
        Ok(())
    }
}

/// Adds 50 keys at a time until that fails with `code`, and gives the number that are stored.
fn fill_up(env: &Env, code: i32) -> u32 {
    let add = |batch: u32| Some((batch * 50, fill(env, batch * 50..batch * 50 + 50, 1).err()?));
    let first = scan(env).unwrap().len() as u32 / 50;
    let (stored, error) = (first..1000).find_map(add).unwrap();
    assert_eq!((error.os_code(), error.path()), (Some(code), Some(env.data_path())), "{error}");
    assert_eq!(scan(env).unwrap(), vec![1; stored as usize]);
    assert!(stored > 0 && env.read().unwrap().check().unwrap().is_clean());
    stored
}

#[test]
fn a_full_disk_keeps_the_last_commit_and_writing_resumes_when_there_is_room() {
    for write_budget in [16 << 10, 1 << 28] {
        let (dir, disk) = (scratch(), Arc::new(SmallDisk::default()));
        let options = Options::new().disk(disk.clone()).write_budget(write_budget);
        assert_eq!(options.open(dir.path()).unwrap_err().os_code(), Some(ENOSPC));
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);

        *disk.capacity.lock() = 100;
        let stored = fill_up(&options.open(dir.path()).unwrap(), ENOSPC);
        options.open(dir.path()).unwrap().close().unwrap();
        let env = options.open(dir.path()).unwrap();
        // Closing has freed what the commit before the last one held.
        assert!(env.recovery().is_none() && (stored..=stored + 50).contains(&fill_up(&env, ENOSPC)));

        *disk.capacity.lock() = 200;
        assert!(fill_up(&env, ENOSPC) > stored + 500);
    }
}

/// Rewrites every leaf of `keys` entries, a few in each commit, and gives the number of commits that failed.
fn overwrite_all(env: &Env, keys: u32) -> usize {
    let overwrite = |first: u32| {
        let mut keys = (first..keys).step_by(7).take(6);
        env.batch(|txn| keys.try_for_each(|key| txn.table_mut(PLAIN[0])?.put(key, &[1; 500])))
    };
    (0..keys).step_by(42).filter(|&first| overwrite(first).is_err()).count()
}

/// The system knows nothing of this disk's size, as with a user's quota.
#[test]
fn after_one_refusal_the_log_and_the_checkpoint_give_their_room_to_the_data() {
    let (dir, disk) = (scratch(), Arc::new(SmallDisk { capacity: 450.into(), ..SmallDisk::default() }));
    let policy = WalPolicy { after_commits: 2, ..EAGER };
    let env = Options::new().disk(disk).wal_policy(policy).open(dir.path()).unwrap();
    fill(&env, 0..2100, 1).unwrap();
    assert_eq!(overwrite_all(&env, 2100), 1);
    assert!(overwrite_all(&env, 2100) == 0 && fill_up(&env, ENOSPC) > 2700);
}

#[test]
fn a_log_that_fills_the_disk_does_not_fail_the_commit_that_makes_it() {
    let (dir, disk) = (scratch(), Arc::new(SmallDisk { capacity: 30.into(), ..SmallDisk::default() }));
    let env = Options::new().disk(disk).wal_policy(EAGER).open(dir.path()).unwrap();
    fill(&env, 0..1, 1).unwrap();
    fill(&env, 0..50, 1).unwrap();
    assert_eq!((scan(&env).unwrap().len(), env.info().unwrap().log_pages()), (50, 0));
}

/// Pages get frames only where the file has blocks for them, so that what was acknowledged can always be written back.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has a write cache")]
fn a_write_back_and_a_replay_need_no_room() {
    for durability in [Durability::Synced, Durability::Deferred] {
        let (dir, disk) = (scratch(), SmallDisk::with_room(false));
        let options = Options::new().disk(disk.clone()).durability(durability).sync_interval(None);
        let env =
            options.clone().wal_policy(WalPolicy { cache_size: 1 << 20, ..EAGER }).open(dir.path()).unwrap();
        (0..4).for_each(|batch| fill(&env, batch * 10..batch * 10 + 10, 1).unwrap());
        disk.fill_up();
        let add = |key: u32| Some((key, fill(&env, key..key + 5, 1).err()?));
        let (stored, error) = (40..2000).step_by(5).find_map(add).unwrap();
        assert!(error.os_code() == Some(ENOSPC) && stored > 40, "{error} at {stored}");

        let killed = scratch();
        std::fs::copy(env.data_path(), killed.path().join("data.mdb")).unwrap();
        let twin = SmallDisk { blocks: disk.blocks.lock().clone().into(), ..SmallDisk::default() };
        twin.fill_up();
        let replayed = Options::new().disk(Arc::new(twin)).open(killed.path()).unwrap();
        assert_eq!(scan(&replayed).unwrap(), vec![1; stored as usize]);

        raw::write_back(&env).and_then(|()| env.close()).unwrap();
        let env = options.open(dir.path()).unwrap();
        assert_eq!((env.recovery(), scan(&env).unwrap()), (None, vec![1; stored as usize]));
    }
}

/// A filesystem that copies on write needs room for each record. Only one that is whole all the same is in doubt.
#[test]
fn a_record_that_finds_no_room_fails_only_its_commit() {
    for (keys, is_whole) in [(0..7, false), (0..1, true)] {
        let db = Logged::new(EAGER);
        [1, 2].into_iter().for_each(|byte| fill(&db.env, 0..1, byte).unwrap());
        db.machine.set_faults(|call| (call == Call::WriteRecord).then_some(Fault::Fail(ENOSPC)));
        assert_eq!(fill(&db.env, keys, 3).unwrap_err().os_code(), Some(ENOSPC));
        assert_eq!(scan(&db.env).unwrap(), [2]);
        match fill(&db.env, 0..1, 4) {
            Err(error) => assert!(is_whole && matches!(error.kind(), ErrorKind::EnvPoisoned), "{error}"),
            Ok(()) => assert!(!is_whole && scan(&Env::open(db.place(&db.file())).unwrap()).unwrap() == [4]),
        }
    }
}

const BLOBS: TableDef<u32, Bytes> = TableDef::new("blobs");

fn put_all(env: &Env, keys: Range<u32>, len: usize) -> Result<()> {
    env.batch(|txn| {
        keys.into_iter().try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &vec![key as u8; len]))
    })
}

#[test]
fn a_deferred_writer_syncs_to_free_the_pages_that_it_deleted() {
    for (reserves, count, len) in
        [(true, 400, 1000), (true, 4, 100_000), (false, 400, 1000), (false, 4, 100_000)]
    {
        let (dir, disk) = (scratch(), SmallDisk::with_room(reserves));
        let options = Options::new().disk(disk.clone()).durability(Durability::Deferred).sync_interval(None);
        let env = options.open(dir.path()).unwrap();
        put_all(&env, 0..2 * count, len).and_then(|()| env.sync()).unwrap();
        env.batch(|txn| txn.table_mut(BLOBS)?.clear()).unwrap();
        disk.fill_up();
        if !reserves {
            // It is a write that fails, which is too late for this transaction.
            assert_eq!(put_all(&env, 0..count, len).unwrap_err().os_code(), Some(ENOSPC));
        }
        put_all(&env, 0..count, len).unwrap();
        assert!(env.read().unwrap().check().unwrap().is_clean());
    }
}

/// Thins out a table under a reader, on a disk that then fills up. Gives the pages before that too.
fn thinned_on_a_full_disk(dir: &Path) -> (Env, ReadTxn, u64) {
    let disk = SmallDisk::with_room(false);
    let env = Options::new().disk(disk.clone()).open(dir).unwrap();
    put_all(&env, 0..2400, 500).unwrap();
    let (reader, pages) = (env.read().unwrap(), env.info().unwrap().pages());
    env.batch(|txn| txn.table_mut(BLOBS)?.retain(|key, _| key % 3 > 0)).unwrap();
    disk.fill_up();
    (env, reader, pages)
}

#[test]
fn compaction_on_a_full_disk_says_when_it_has_no_page_to_write() {
    let dir = scratch();
    let (env, _reader, _) = thinned_on_a_full_disk(dir.path());
    let error = env.compaction().unwrap().run(|_| {}).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::StorageFull));
    assert!(error.to_string().contains("too few of the file's free pages"), "{error}");
}

#[test]
#[cfg_attr(windows, ignore = "a file has no holes there")]
fn compaction_on_a_full_disk_keeps_to_the_free_pages_that_have_blocks() {
    let dir = scratch();
    let (.., pages) = thinned_on_a_full_disk(dir.path());

    // The same file as a sparse copy, in which only the last 30 pages that were freed have blocks.
    let (old, holes) = (std::fs::read(dir.path().join("data.mdb")).unwrap(), 4..pages as usize - 30);
    let (dir, disk) = (scratch(), SmallDisk::with_room(false));
    let file = File::create(dir.path().join("data.mdb")).unwrap();
    for (number, page) in old.chunks(PAGE).enumerate().filter(|(number, _)| !holes.contains(number)) {
        disk.write(&file, (number * PAGE) as u64, &[IoSlice::new(page)]).unwrap();
    }
    disk.fill_up();
    let env = Options::new().disk(disk).open(dir.path()).unwrap();
    env.compaction().unwrap().run(|_| {}).unwrap();
    let txn = env.read().unwrap();
    assert!(txn.check().unwrap().is_clean() && txn.table(BLOBS).unwrap().len() == 1600);
    assert!(env.info().unwrap().pages() < pages * 8 / 10, "{:?} of {pages}", env.info());
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn limit_file_size(bytes: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only fill and read one `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit), 0);
        assert_eq!(
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes as libc::rlim_t, ..limit }),
            0
        );
    }
}

/// A write past the limit raises SIGXFSZ, which would end the process.
#[cfg(unix)]
#[test]
fn the_file_size_limit_is_an_error_and_not_a_signal() {
    const IN_CHILD: &str = "MDBX_STORE_TEST_FILE_SIZE_LIMIT";
    if std::env::var_os(IN_CHILD).is_none() {
        // The limit is the whole process's.
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "no_room::the_file_size_limit_is_an_error_and_not_a_signal"]);
        let output = child.env(IN_CHILD, "1").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
        return;
    }
    let assert_too_large = |result: Result<()>| assert_eq!(result.unwrap_err().os_code(), Some(libc::EFBIG));
    let dir = scratch();
    // No room for the data file, and then none for the lock file.
    for limit in [5000, 20_000] {
        limit_file_size(limit);
        assert_too_large(Env::open(dir.path()).map(drop));
    }
    limit_file_size(500_000);
    let env = Env::open(dir.path()).unwrap();
    let stored = fill_up(&env, libc::EFBIG);
    limit_file_size(1_000_000);
    assert!(fill_up(&env, libc::EFBIG) > stored + 500);
    drop(env);

    // The file is over the limit already.
    limit_file_size(200_000);
    let env = Env::open(dir.path()).unwrap();
    assert_too_large(fill(&env, 0..stored, 2));
    assert_too_large(env.read().unwrap().copy_to(dir.path().join("copy"), mdbx_store::CopyOptions::new()));
    limit_file_size(2_000_000);
    fill(&env, 0..stored, 2).unwrap();

    // The data fits, but not with a log and all that a checkpoint would hold.
    let dir = scratch();
    let env = Options::new().wal_policy(EAGER).open(dir.path()).unwrap();
    (0..42).for_each(|batch| fill(&env, batch * 50..batch * 50 + 50, 1).unwrap());
    assert_eq!(overwrite_all(&env, 2100) + overwrite_all(&env, 2100), 0);
}
