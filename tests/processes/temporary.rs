//! A temporary database is private, is shared with forked children, and leaves nothing after a kill.

use std::fs::{self, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Env, Options};

use crate::child::alone;
use crate::history::{self, scratch};
use crate::system::fork;

fn open(dir: &Path) -> Env {
    let policy = WalPolicy { after_commits: 0, cache_from: 0, small_record: 1 << 20, ..WalPolicy::default() };
    Options::new().wal_policy(policy).open_temporary_in(dir).unwrap()
}

/// The files in `dir` that this process has open, once for each descriptor.
fn open_files(dir: &Path) -> Vec<Metadata> {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let own = descriptors.filter(|path| path.read_link().is_ok_and(|target| target.starts_with(dir)));
    own.map(|path| path.metadata().unwrap()).collect()
}

#[test]
fn its_files_are_private_hold_a_write_cache_and_are_closed_with_it() {
    alone(|| {
        let dir = scratch();
        let env = open(dir.path());
        let shortest = || open_files(dir.path()).iter().map(Metadata::len).min().unwrap();
        let lock_file = open_files(dir.path()).into_iter().max_by_key(Metadata::len).unwrap();
        history::advance(&env, 20).unwrap();
        assert!(shortest() > lock_file.len(), "the lock file has grown by a write cache");
        assert!(open_files(dir.path()).iter().all(|file| file.nlink() == 0 && file.mode() & 0o077 == 0));
        drop(env);
        assert!(open_files(dir.path()).is_empty());
    });
}

#[test]
fn children_share_it_and_may_outlive_the_parents_connection() {
    alone(|| {
        let dir = scratch();
        let env = open(dir.path());
        history::advance(&env, 20).unwrap();
        let (env, child) = fork(env, |env| {
            assert_eq!(history::advance(&env, 20).unwrap(), 40);
            let (env, grandchild) = fork(env, |env| assert_eq!(history::advance(&env, 1).unwrap(), 41));
            grandchild.join();
            env.close().unwrap();
        });
        child.join();
        assert_eq!(history::check(&env).unwrap(), 41);

        let (mut closed, mut signal) = io::pipe().unwrap();
        let (env, child) = fork(env, |env| {
            closed.read_exact(&mut [0]).unwrap();
            history::advance(&env, 20).unwrap();
            assert_eq!(history::check(&env).unwrap(), 61);
        });
        drop(env);
        signal.write_all(&[0]).unwrap();
        child.join();
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    });
}

#[test]
fn a_kill_at_any_moment_leaves_nothing() {
    alone(|| {
        let dir = scratch();
        for delay in 0..40 {
            let ((), child) = fork((), |()| {
                loop {
                    history::advance(&open(dir.path()), 3).unwrap();
                }
            });
            std::thread::sleep(Duration::from_micros(delay * 150));
            child.kill();
            assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
        }
    });
}
