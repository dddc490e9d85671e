//! What Windows does differently: growth takes a new view, and a file that is mapped can be neither cut nor replaced.

use std::fs;
use std::time::Duration;

use mdbx_store::{Env, ErrorKind, Options};

use crate::child::Child;
use crate::history::{self, HEAVY, ROWS, scratch};

/// By this commit every row has been rewritten, so none lies behind the ballast.
const EMPTIED: u64 = HEAVY.end + 40;

/// Commits until the ballast has come and gone. Gives the file's length.
fn grow_and_empty(env: &Env) -> u64 {
    history::advance(env, EMPTIED - env.read().unwrap().id()).unwrap();
    let len = env.info().unwrap().file_size();
    assert!(len > 3 << 20);
    len
}

#[test]
fn borrowed_bytes_stay_while_another_process_grows_the_file() {
    let dir = scratch();
    let env = Env::open(&dir).unwrap();
    history::advance(&env, 20).unwrap();
    let (txn, small) = (env.read().unwrap(), env.info().unwrap().file_size());
    let value = txn.table(ROWS).unwrap().get(10).unwrap().unwrap();
    let copy = value.to_vec();
    let mut writer = Child::after(dir.path(), &["open"]);
    for id in 21..=HEAVY.start {
        assert_eq!((writer.run("advance 1"), history::check(&env).unwrap()), (id, id));
    }
    assert!(small < 1 << 20 && env.info().unwrap().file_size() > 3 << 20);
    assert_eq!((value, history::verify(&txn).unwrap()), (&copy[..], 20));
}

#[test]
fn the_last_to_close_cuts_the_file() {
    let dir = scratch();
    let env = Options::new().wal_policy(history::short_wal()).open(&dir).unwrap();
    let mut other = Child::after(dir.path(), &["open", "check"]);
    let (heavy, data) = (grow_and_empty(&env), env.data_path().to_owned());
    let id = other.run("check");
    env.close().unwrap();
    assert_eq!(fs::metadata(&data).unwrap().len(), heavy);
    other.run("close");
    assert!(fs::metadata(&data).unwrap().len() < heavy / 2);
    assert_eq!(history::check(&Env::open(&dir).unwrap()).unwrap(), id);
}

#[test]
fn the_first_to_open_cuts_what_a_killed_writer_left() {
    let dir = scratch();
    Child::after(dir.path(), &["open", &format!("advance {EMPTIED}")]).kill();
    let heavy = fs::metadata(dir.path().join("data.mdb")).unwrap().len();
    let env = Env::open(&dir).unwrap();
    assert!(env.info().unwrap().file_size() < heavy / 2);
    assert_eq!(history::check(&env).unwrap(), EMPTIED);
}

#[test]
fn a_compaction_says_when_its_cut_must_wait_and_growth_goes_on_meanwhile() {
    let dir = scratch();
    let env = Env::open(&dir).unwrap();
    let compact = || {
        let mut compaction = env.compaction().unwrap().wait_for_readers(Duration::ZERO);
        compaction.run(|_| {}).unwrap();
        (compaction.is_cut_postponed(), env.info().unwrap().file_size())
    };
    let fill = |count| {
        env.batch(|txn| {
            let mut rows = txn.table_mut(ROWS)?;
            rows.clear()?;
            (0..count).try_for_each(|key| rows.put(key, &[1; 4000][..]))
        })
        .unwrap()
    };
    fill(1000);
    let mut other = Child::after(dir.path(), &["open-read-only", "hold", "release"]);
    fill(1);
    let heavy = env.info().unwrap().file_size();
    assert_eq!(compact(), (true, heavy));
    fill(500);
    fill(1);
    other.run("close");
    let (is_postponed, len) = compact();
    assert!(!is_postponed && len < heavy / 4, "{len} of {heavy}");
    assert!(env.read().unwrap().check().unwrap().is_clean());
}

#[test]
fn a_file_that_is_held_open_is_not_replaced_and_stays_whole() {
    use std::os::windows::fs::OpenOptionsExt;
    use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, FILE_SHARE_WRITE};
    let dir = scratch();
    history::advance(&Env::open(&dir).unwrap(), 3).unwrap();
    let mut options = fs::File::options();
    let held =
        options.read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE).open(dir.path().join("data.mdb"));
    let error = Options::new().compact(&dir, |_| {}).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Busy(_)), "{error}");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    assert_eq!(history::check(&Env::open(&dir).unwrap()).unwrap(), 3);
    drop(held.unwrap());
    Options::new().compact(&dir, |_| {}).unwrap();
    assert_eq!(Env::open(&dir).unwrap().read().unwrap().id(), 1);
}

#[test]
fn waiters_in_other_processes_hear_of_each_commit_though_one_is_killed() {
    let dir = scratch();
    let env = Env::open(&dir).unwrap();
    let mut waiters =
        Vec::from(["open", "open-read-only", "open"].map(|open| Child::after(dir.path(), &[open])));
    for id in 1..5 {
        waiters.iter_mut().for_each(|waiter| waiter.send(&format!("wait-after {}", id - 1)));
        if id == 3 {
            waiters.remove(0).kill();
        }
        history::advance(&env, 1).unwrap();
        waiters.iter_mut().for_each(|waiter| assert_eq!(waiter.receive(), Some(Ok(id))));
    }
}

/// LMDB would take the file for unused, and reset it.
#[test]
fn the_first_byte_of_a_live_lock_file_cannot_be_locked() {
    use std::os::windows::io::AsRawHandle;
    use windows_sys::Win32::Storage::FileSystem::LockFile;
    let dir = scratch();
    #[allow(unsafe_code)]
    let can_lock = || {
        let file = fs::File::open(dir.path().join("lock.mdb")).unwrap();
        // SAFETY: the handle is open.
        unsafe { LockFile(file.as_raw_handle(), 0, 0, 1, 0) != 0 }
    };
    let first = Env::open(&dir).unwrap();
    assert!(!can_lock());
    let second = Options::new().read_only(true).open(&dir).unwrap();
    drop(first);
    assert!(!can_lock());
    drop(second);
    assert!(can_lock());
}

#[test]
fn every_spelling_of_a_path_leads_to_one_lock_file() {
    let dir = scratch();
    let long =
        std::path::absolute(dir.path().join("Ünï çödé 数据 ".repeat(8) + "a").join("b".repeat(200))).unwrap();
    let literal = format!(r"\\?\{}", long.display()).into();
    // Wine cannot tell the real case of a long path.
    for (path, other) in [(&*long, literal), (dir.path(), dir.path().join("DATA.MDB"))] {
        let env = Env::open(path).unwrap();
        let _writer = env.write().unwrap();
        assert!(Env::open(other).unwrap().try_write().unwrap().is_none());
    }
}
