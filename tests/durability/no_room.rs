//! A full disk, and the process's limit on the size of files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::Arc;

use mdbx_store::raw::LogPolicy;
use mdbx_store::{CopyOptions, Disk, Env, Options, Result};
use parking_lot::Mutex;

use crate::content::PLAIN;
use crate::logged::EAGER;
use crate::recovery::{PAGE, fill, scan};
use crate::scale::scratch;

/// Like most filesystems, it gives a file blocks when they are first written, and writes what still fits.
#[derive(Debug, Default)]
struct SmallDisk {
    blocks: Mutex<HashSet<usize>>,
    capacity: Mutex<usize>,
}

impl Disk for SmallDisk {
    fn write(&self, file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let (mut blocks, offset) = (self.blocks.lock(), offset as usize);
        if !blocks.contains(&(offset / PAGE)) && blocks.len() >= *self.capacity.lock() {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        blocks.insert(offset / PAGE);
        file.write_at(&parts[0][..parts[0].len().min(PAGE - offset % PAGE)], offset as u64)
    }

    fn syncs_ranges(&self) -> bool {
        true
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
        assert_eq!(options.open(dir.path()).unwrap_err().os_code(), Some(libc::ENOSPC));
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);

        *disk.capacity.lock() = 100;
        let stored = fill_up(&options.open(dir.path()).unwrap(), libc::ENOSPC);
        options.open(dir.path()).unwrap().close().unwrap();
        let env = options.open(dir.path()).unwrap();
        // Closing has freed what the commit before the last one held.
        assert!(env.recovery().is_none() && (stored..=stored + 50).contains(&fill_up(&env, libc::ENOSPC)));

        *disk.capacity.lock() = 200;
        assert!(fill_up(&env, libc::ENOSPC) > stored + 500);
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
    let policy = LogPolicy { after_commits: 2, ..EAGER };
    let env = Options::new().disk(disk).log_policy(policy).open(dir.path()).unwrap();
    fill(&env, 0..2100, 1).unwrap();
    assert_eq!(overwrite_all(&env, 2100), 1);
    assert!(overwrite_all(&env, 2100) == 0 && fill_up(&env, libc::ENOSPC) > 2700);
}

#[test]
fn a_log_that_fills_the_disk_does_not_fail_the_commit_that_makes_it() {
    let (dir, disk) = (scratch(), Arc::new(SmallDisk { capacity: 30.into(), ..SmallDisk::default() }));
    let env = Options::new().disk(disk).log_policy(EAGER).open(dir.path()).unwrap();
    fill(&env, 0..1, 1).unwrap();
    fill(&env, 0..50, 1).unwrap();
    assert_eq!((scan(&env).unwrap().len(), env.info().unwrap().log_pages()), (50, 0));
}

#[allow(unsafe_code)]
fn limit_file_size(bytes: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only fill and read one `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit), 0);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, ..limit }), 0);
    }
}

/// A write past the limit raises SIGXFSZ, which would end the process.
#[test]
fn the_file_size_limit_is_an_error_and_not_a_signal() {
    const IN_CHILD: &str = "MDBX_STORE_TEST_FILE_SIZE_LIMIT";
    if std::env::var_os(IN_CHILD).is_none() {
        // The limit is the whole process's.
        let mut child = Command::new(std::env::current_exe().unwrap());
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
    assert_too_large(env.read().unwrap().copy_to(dir.path().join("copy"), CopyOptions::new()));
    limit_file_size(2_000_000);
    fill(&env, 0..stored, 2).unwrap();

    // The data fits, but not with a log and all that a checkpoint would hold.
    let dir = scratch();
    let env = Options::new().log_policy(EAGER).open(dir.path()).unwrap();
    (0..42).for_each(|batch| fill(&env, batch * 50..batch * 50 + 50, 1).unwrap());
    assert_eq!(overwrite_all(&env, 2100) + overwrite_all(&env, 2100), 0);
}
