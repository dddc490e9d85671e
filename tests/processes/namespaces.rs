//! What a container changes: process IDs, mounts and the memory limit. Each test is skipped, with a message,
//! where the machine refuses to make namespaces.

use std::fs;
use std::process::Command;

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, TableDef};

use crate::child::{Child, alone_under};
use crate::history::{self, scratch};
use crate::skipping::skip;

const NEW_PIDS: &[&str] = &["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"];

pub fn is_allowed(wrapper: &[&str]) -> bool {
    let allowed = Command::new("env").args(wrapper).arg("true").output().unwrap().status.success();
    if !allowed {
        skip(&format!("this machine does not allow `{}`", wrapper.join(" ")));
    }
    allowed
}

/// Runs a script in a private mount namespace, and then the program.
pub fn with_mounts<'a>(script: &'a str, argument: &'a str) -> [&'a str; 7] {
    ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, argument]
}

#[test]
fn two_processes_that_are_both_pid_1_share_a_database_and_outlive_each_other() {
    if !is_allowed(NEW_PIDS) {
        return;
    }
    let dir = scratch();
    let contained = || {
        let mut child = Child::spawn_under(NEW_PIDS, dir.path());
        assert_eq!(child.run("pid"), 1);
        child.run("open");
        child
    };
    let (mut writer, mut reader) = (contained(), contained());
    writer.run("advance 20");
    reader.run("hold");
    writer.run("advance 50");
    writer.run("begin");
    assert_eq!(reader.run("verify"), 20);

    writer.kill_inner();
    let mut writer = contained();
    assert_eq!(writer.run("advance 50"), 120);
    assert_eq!(reader.run("verify"), 20);

    let env = Env::open(dir.path()).unwrap();
    let listed =
        || env.readers().unwrap().iter().map(|info| (info.pid(), info.is_alive())).collect::<Vec<_>>();
    assert_eq!(listed(), [(1, true)]);
    reader.kill_inner();
    assert_eq!(listed(), [(1, false)]);
    writer.run("advance 50");
    assert_eq!(listed(), []);
    assert_eq!(history::check(&env).unwrap(), 170);
}

#[test]
fn a_read_only_mount_is_read_beside_a_writer_and_after_it() {
    let dir = scratch();
    let script = r#"mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"; exec "$@""#;
    let wrapper = with_mounts(script, dir.path().to_str().unwrap());
    if !is_allowed(&wrapper) {
        return;
    }
    let mut writer = Child::after(dir.path(), &["open-logging", "advance 20"]);
    let mut reader = Child::spawn_under(&wrapper, dir.path());
    reader.run("open-read-only");
    assert_eq!((reader.run("hold"), writer.run("advance 100")), (20, 120));
    assert_eq!((reader.run("verify"), reader.run("check")), (20, 120));
    writer.kill();
    reader.run("release");
    reader.run("close");
    reader.run("open-read-only");
    assert_eq!(reader.run("check"), 120);
}

#[test]
fn readahead_is_turned_off_when_the_file_outgrows_the_memory_limit() {
    // Files that only this test sees stand in for a limit of 20 MiB, in both versions of control groups.
    let script = r#"mount -t tmpfs none "$0"; mkdir "$0/memory"
        echo 20971520 | tee "$0/memory.max" > "$0/memory/memory.limit_in_bytes"; exec "$@""#;
    let wrapper = with_mounts(script, "/sys/fs/cgroup");
    if !is_allowed(&wrapper) {
        return;
    }
    alone_under(&wrapper, || {
        let dir = scratch();
        let env = Env::open(dir.path()).unwrap();
        let is_random_after = |key: u8| {
            let mut txn = env.write().unwrap();
            txn.table_mut(TableDef::<u8, Bytes>::main()).unwrap().put(key, &vec![key; 18 << 20]).unwrap();
            txn.commit().unwrap();
            let (_txn, maps) = (env.read().unwrap(), fs::read_to_string("/proc/self/smaps").unwrap());
            let (_, map) = maps.split_once(env.data_path().to_str().unwrap()).unwrap();
            map.lines().find(|line| line.starts_with("VmFlags:")).unwrap().contains(" rr")
        };
        assert_eq!([is_random_after(1), is_random_after(2)], [false, true]);
    });
}
