//! A power cut on a real filesystem. The image under a loop device has only what the filesystem has written to it, so
//! a copy of the image is the disk after a cut. It is skipped, with a message, where the machine has no such devices.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mdbx_store::Options;

use crate::child::{Child, alone_under};
use crate::history::{self, STAMPS, scratch};
use crate::namespaces::is_allowed;
use crate::skipping::skip;
use crate::worker::Witnessed;

/// Mounts go with the namespace, however the test ends.
pub const PRIVATE_MOUNTS: &[&str] = &["unshare", "--mount"];

pub fn succeeds(program: &str, arguments: &[&str], paths: &[&Path]) -> bool {
    Command::new(program).args(arguments).args(paths).output().is_ok_and(|output| output.status.success())
}

/// The journal is not committed by the clock, so the image keeps still while it is copied.
pub fn mount(image: &Path, at: &Path) -> bool {
    fs::create_dir_all(at).unwrap();
    succeeds("mount", &["-o", "loop,commit=300"], &[image, at])
}

/// Gives the commits that were acknowledged, those that the data file has after the cut, and those that it replayed.
fn cut_power(open: &str, commits: u64, threads: u64) -> Option<(u64, u64, u64)> {
    let dir = scratch();
    let [image, copy, live, after] = ["image", "copy", "live", "after"].map(|name| dir.path().join(name));
    File::create(&image).unwrap().set_len(48 << 20).unwrap();
    let format = ["-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"];
    if !succeeds("mkfs.ext4", &format, &[&image]) || !mount(&image, &live) {
        skip("this machine does not mount ext4 on a loop device");
        return None;
    }
    let mut writer = Child::after(&live.join("db"), &[open, &format!("advance {}", commits - 1)]);
    let stamp = writer.run("begin");
    writer.run("commit");
    // The cut falls among further commits.
    if threads == 1 {
        writer.send("advance 1000");
    } else {
        writer.run(&format!("commit-from-threads {threads}"));
        (0..commits % 13 + 2).for_each(|_| _ = writer.run("await-work"));
    }
    std::thread::sleep(Duration::from_millis(commits % 7));
    writer.kill();
    fs::copy(&image, &copy).unwrap();
    let witnessed = if threads == 1 { Vec::new() } else { Witnessed::all(&live.join("db")) };
    assert!(mount(&copy, &after));
    let alone = dir.path().join("alone.mdb");
    fs::copy(after.join("db/data.mdb"), &alone).unwrap();
    assert!(succeeds("umount", &[], &[&live, &after]));

    let [found, repaired] = [true, false].map(|read_only| {
        let env = Options::new().read_only(read_only).open(&alone).unwrap();
        let kept = history::check(&env).unwrap();
        assert!(
            kept < commits || env.read().unwrap().table(STAMPS).unwrap().get(commits).unwrap() == Some(stamp)
        );
        Witnessed::assert_in(&witnessed, &env.read().unwrap());
        (
            commits + witnessed.len() as u64,
            kept,
            env.recovery().map_or(0, |recovery| recovery.replayed_commits()),
        )
    });
    assert_eq!(found, repaired);
    Some(found)
}

#[test]
fn synced_commits_survive_and_deferred_ones_do_not() {
    if !is_allowed(PRIVATE_MOUNTS) {
        return;
    }
    alone_under(PRIVATE_MOUNTS, || {
        let long = std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1");
        let cuts = (70..if long { 870 } else { 130 })
            .step_by(11)
            .map(|commits| cut_power("open-logging", commits, if commits % 3 == 0 { 1 } else { 32 }));
        let Some(cuts) = cuts.collect::<Option<Vec<_>>>() else { return };
        assert!(cuts.iter().all(|(made, kept, _)| kept >= made), "{cuts:?}");
        assert!(cuts.iter().any(|(.., replayed)| *replayed > 0), "{cuts:?}");
        // Another program's `sync` could save one run.
        assert!((0..3).any(|_| cut_power("open-deferred", 30, 1).is_some_and(|(made, kept, _)| kept < made)));
    });
}
