//! Single cases of damage and failure, with exactly what the user is told.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use mdbx_store::{CopyOptions, Env, Error, ErrorKind, Result, Verify};

use crate::content::PLAIN;
use crate::crash::overwrite;
use crate::machine::{Call, Fault, Machine};
use crate::platform::EIO;
use crate::platter::Platter;
use crate::scale::scratch;
use crate::specimen::options;

pub const PAGE: usize = 4096;
/// Where a meta page has the link to the main table's root, and where a link has its checksum.
const ROOT_LINK: Range<usize> = 104..124;
const LINK_CHECKSUM: usize = 16;
const KNOWN_BOOT: u64 = u64::MAX;
const UNKNOWN_BOOT: u64 = 0;

pub fn fill(env: &Env, keys: Range<u32>, byte: u8) -> Result<()> {
    let mut txn = env.write()?;
    let mut table = txn.table_mut(PLAIN[0])?;
    keys.into_iter().try_for_each(|key| table.put(key, &[byte; 500]))?;
    txn.commit()
}

/// The first byte of each value.
pub fn scan(env: &Env) -> Result<Vec<u8>> {
    env.read()?.table(PLAIN[0])?.iter()?.map(|entry| Ok(entry?.1[0])).collect()
}

/// Changes both synced meta pages, and gives them the right checksum again.
pub fn forge_metas(file: &mut [u8], change: impl Fn(&mut [u8])) {
    for slot in file.chunks_mut(PAGE).take(2) {
        change(slot);
        let len = u32::from_le_bytes(*slot[12..].first_chunk().unwrap()) as usize;
        let sum = crc32fast::hash(&slot[16..len]);
        slot[8..12].copy_from_slice(&sum.to_le_bytes());
    }
}

/// Puts back the synced meta page that the last commit's receipt replaced, from the file as it was `before` that commit.
pub fn without_receipt(mut file: Vec<u8>, before: &[u8]) -> Vec<u8> {
    let is_receipt = |&at: &usize| file[at + 56..at + 64] == file[at + 64..at + 72];
    let at = [0, PAGE].into_iter().find(is_receipt).unwrap();
    file[at..at + PAGE].copy_from_slice(&before[at..at + PAGE]);
    file
}

pub fn closed_file(dir: &Path, keys: u32) -> (PathBuf, Vec<u8>) {
    fill(&options(dir).open(dir).unwrap(), 0..keys, 1).unwrap();
    (dir.join("data.mdb"), fs::read(dir.join("data.mdb")).unwrap())
}

fn page_named(error: &Error) -> usize {
    let ErrorKind::Damaged { page, .. } = error.kind() else { panic!("{error}") };
    assert!(error.to_string().contains(&format!("page {page} ")), "{error}");
    *page as usize
}

fn root_of(file: &[u8]) -> usize {
    u32::from_le_bytes(*file[ROOT_LINK].first_chunk().unwrap()) as usize
}

#[test]
fn a_truncated_file_is_refused_with_the_first_missing_page() {
    let dir = scratch();
    let (path, file) = closed_file(dir.path(), 2800);
    assert!(file.len() > 1_600_000);
    for len in (PAGE..file.len()).step_by(PAGE).chain([file.len() - 1]).rev() {
        fs::File::options().write(true).open(&path).unwrap().set_len(len as u64).unwrap();
        let opened = options(&path).read_only(len % 3 == 0).verify(Verify::Never).open(&path);
        assert_eq!(page_named(&opened.unwrap_err()), len / PAGE);
        assert_eq!(fs::metadata(&path).unwrap().len(), len as u64);
    }
}

#[test]
fn a_lost_write_is_a_reported_rollback_after_a_crash_and_an_error_after_a_close() {
    let dir = scratch();
    let (env, path) = (options(dir.path()).open(dir.path()).unwrap(), dir.path().join("data.mdb"));
    let [before, unclean] =
        [1, 2].map(|byte| fill(&env, 0..40, byte).map(|()| fs::read(&path).unwrap()).unwrap());
    drop(env);
    let (closed, unclean) = (fs::read(&path).unwrap(), without_receipt(unclean, &before));
    let pages = (4..closed.len() / PAGE).map(|page| (page, page * PAGE..(page + 1) * PAGE));
    let written: Vec<_> = pages.filter(|(_, bytes)| before[bytes.clone()] != closed[bytes.clone()]).collect();
    assert!(written.len() > 5);
    for (page, bytes) in written {
        let reopen = |file: &[u8]| {
            let mut file = file.to_vec();
            file[bytes.clone()].copy_from_slice(&before[bytes.clone()]);
            overwrite(&path, &file);
            fs::remove_file(dir.path().join("lock.mdb")).unwrap();
            options(&path).open(&path).unwrap()
        };
        let env = reopen(&unclean);
        let recovery = env.recovery().unwrap();
        assert_eq!((recovery.commit_id(), recovery.rolled_back_from()), (1, Some(2)));
        assert_eq!(scan(&env).unwrap(), [1; 40]);
        drop(env);

        let env = reopen(&closed);
        assert_eq!((env.recovery(), env.read().unwrap().id()), (None, 2));
        assert_eq!(page_named(&scan(&env).unwrap_err()), page);
    }
}

#[test]
fn a_commit_that_was_rolled_back_does_not_return_when_its_pages_do() {
    let dir = scratch();
    let (env, path) = (options(dir.path()).open(dir.path()).unwrap(), dir.path().join("data.mdb"));
    fill(&env, 0..40, 1).unwrap();
    let mut txn = env.write().unwrap();
    txn.table_mut(PLAIN[0]).unwrap().put(0, &[2]).unwrap();
    txn.set_durability(mdbx_store::Durability::Deferred);
    txn.commit().unwrap();
    let (whole, last) = (fs::read(&path).unwrap(), env.info().unwrap().pages() as usize - 1);
    drop(env);
    overwrite(&path, &whole[..last * PAGE]);
    assert_eq!(options(&path).open(&path).unwrap().recovery().unwrap().rolled_back_from(), Some(2));
    overwrite(&path, &[&fs::read(&path).unwrap()[..4 * PAGE], &whole[4 * PAGE..]].concat());
    assert_eq!(scan(&options(&path).open(&path).unwrap()).unwrap(), [1; 40]);
}

#[test]
fn a_branch_that_links_to_itself_is_an_error_everywhere() {
    let dir = scratch();
    let (path, mut file) = closed_file(dir.path(), 40);
    let (root, root_link) = (root_of(&file), file[ROOT_LINK].to_vec());
    let checksum = |page: &[u8]| (twox_hash::XxHash3_64::oneshot(page) as u32).to_le_bytes();
    let leaf_sum = checksum(&file[4 * PAGE..5 * PAGE]);
    let branch = &mut file[root * PAGE..][..PAGE];
    let link = branch.windows(4).position(|bytes| bytes == leaf_sum).unwrap() - LINK_CHECKSUM;
    branch[link..][..root_link.len()].copy_from_slice(&root_link);
    let sum = checksum(branch);
    forge_metas(&mut file, |slot| slot[ROOT_LINK][LINK_CHECKSUM..].copy_from_slice(&sum));
    overwrite(&path, &file);
    for verify in [Verify::Once, Verify::Always, Verify::Never] {
        let env = options(&path).verify(verify).open(&path).unwrap();
        let txn = env.read().unwrap();
        let copy = |compact| txn.copy_to_writer(Vec::new(), CopyOptions::new().compact(compact));
        for result in [scan(&env).map(drop), fill(&env, 0..40, 2), copy(false), copy(true)] {
            assert_eq!(page_named(&result.unwrap_err()), root);
        }
        assert!(txn.check().unwrap().problems().iter().any(|problem| problem.page() == root as u64));
    }
}

#[test]
fn without_checksums_a_delete_is_not_misled_by_a_misplaced_leaf() {
    let dir = scratch();
    let (path, mut file) = closed_file(dir.path(), 40);
    file.copy_within(5 * PAGE..6 * PAGE, 4 * PAGE);
    overwrite(&path, &file);
    let mut txn = options(&path).verify(Verify::Never).open(&path).unwrap().write().unwrap();
    assert_eq!(page_named(&txn.table_mut(PLAIN[0]).unwrap().delete(0).unwrap_err()), 4);
}

#[test]
fn any_changed_byte_in_one_slot_of_a_closed_file_is_reported_and_mended() {
    let dir = scratch();
    let (path, file) = closed_file(dir.path(), 10);
    for at in (0..316).map(|at| at + at % 2 * PAGE) {
        let mut damaged = file.clone();
        damaged[at] ^= 0x40;
        overwrite(&path, &damaged);
        for read_only in [true, false] {
            let env = options(&path).read_only(read_only).open(&path).unwrap();
            assert_eq!(env.recovery().unwrap().damaged_slots(), 1);
            assert_eq!(env.read().unwrap().check().unwrap().is_clean(), !read_only);
            assert_eq!(scan(&env).unwrap(), [1; 10]);
        }
        assert_eq!(options(&path).open(&path).unwrap().recovery(), None);
    }
}

#[test]
fn a_slot_of_another_database_is_refused_and_nothing_is_overwritten() {
    let dirs = [scratch(), scratch()];
    let [(path, file), (_, other)] = dirs.each_ref().map(|dir| closed_file(dir.path(), 10));
    for slot in [0..PAGE, PAGE..2 * PAGE] {
        let mut mixed = file.clone();
        mixed[slot.clone()].copy_from_slice(&other[slot]);
        overwrite(&path, &mixed);
        assert_eq!(page_named(&options(&path).open(&path).unwrap_err()), 0);
        assert!(fs::read(&path).unwrap() == mixed);
    }
}

/// Without `/proc`, a lock file from before a power loss looks like one of this boot.
#[test]
fn without_a_boot_id_an_old_lock_file_gets_no_acknowledged_page_rewritten() {
    let dir = scratch();
    let machine = Machine::with_boot_id(dir.path(), UNKNOWN_BOOT);
    let process = machine.spawn();
    let env = process.options().open(dir.path()).unwrap();
    let [old_lock_file, _] =
        [1, 2].map(|byte| fill(&env, 0..40, byte).map(|()| machine.lock_file()).unwrap());
    process.kill();
    drop(env);
    machine.patch_lock_file(0, &old_lock_file);
    machine.set_faults(|call| (call == Call::WritePages).then_some(Fault::Fail(EIO)));
    assert_eq!(scan(&machine.spawn().options().open(dir.path()).unwrap()).unwrap(), [2; 40]);
}

/// Makes commit 2 fail in its sync or its meta page write.
fn fail_a_commit(dir: &Path, boot: u64, failing: Call) -> std::sync::Arc<Machine> {
    let machine = Machine::with_boot_id(dir, boot);
    let [env, other] = [(); 2].map(|()| machine.spawn().options().open(dir).unwrap());
    fill(&env, 0..40, 1).unwrap();
    let mut fault = Some(Fault::Fail(EIO));
    machine.set_faults(move |call| fault.take_if(|_| call == failing));
    assert_eq!(fill(&env, 0..40, 2).unwrap_err().os_code(), Some(EIO));
    let calls = machine.state().log.len();
    for env in [env, other] {
        assert_eq!(scan(&env).unwrap(), [1; 40]);
        for refused in [fill(&env, 0..1, 3), env.sync(), env.close()] {
            assert!(matches!(refused.unwrap_err().kind(), ErrorKind::EnvPoisoned));
        }
    }
    assert_eq!(machine.state().log.len(), calls, "the disk was tried again");
    machine
}

pub fn disk_of(machine: &Machine, seed: u64) -> Vec<u8> {
    let (mut platter, rng) = (Platter::new(Vec::new()), &mut Rng::with_seed(seed));
    machine.state().log.iter().enumerate().for_each(|(position, event)| platter.follow(position, event, rng));
    platter.synced().to_vec()
}

#[test]
fn what_reopening_shows_after_a_failed_sync_is_on_disk() {
    for (boot, failing, byte) in
        [(KNOWN_BOOT, Call::Sync, 2), (UNKNOWN_BOOT, Call::Sync, 2), (KNOWN_BOOT, Call::WriteMeta, 1)]
    {
        let dir = scratch();
        let machine = fail_a_commit(dir.path(), boot, failing);
        let env = machine.spawn().options().open(dir.path()).unwrap();
        assert!(env.recovery().is_some());
        assert_eq!(scan(&env).unwrap(), [byte; 40]);
        let path = dir.path().join("after-power-loss");
        for seed in 0..8 {
            overwrite(&path, &disk_of(&machine, seed));
            assert_eq!(scan(&options(&path).open(&path).unwrap()).unwrap(), [byte; 40]);
        }
        fill(&env, 0..40, 3).unwrap();
    }
}

/// Each start of a container has another boot id. The second only reads.
#[test]
fn a_new_boot_id_does_not_hide_a_failed_sync() {
    let dir = scratch();
    let machine = fail_a_commit(dir.path(), KNOWN_BOOT, Call::Sync);
    let start = |boot: u64, read_only| {
        machine.set_boot_id(boot);
        machine.spawn().options().read_only(read_only).open(dir.path()).unwrap()
    };
    assert_eq!(scan(&start(1, true)).unwrap(), [2; 40]);
    let env = start(2, false);
    let path = dir.path().join("after-power-loss");
    for seed in 0..8 {
        overwrite(&path, &disk_of(&machine, seed));
        assert_eq!(scan(&options(&path).open(&path).unwrap()).unwrap(), [2; 40]);
    }
    drop(env);
    assert_eq!(start(3, false).recovery(), None);
}

/// The pages that a failed sync left behind count as clean, so the system may drop them at any time.
#[test]
fn reopening_works_after_the_cache_dropped_what_a_failed_sync_lost() {
    for seed in 0..8 {
        let dir = scratch();
        let machine = fail_a_commit(dir.path(), KNOWN_BOOT, Call::Sync);
        overwrite(&dir.path().join("data.mdb"), &disk_of(&machine, seed));
        let env = machine.spawn().options().open(dir.path()).unwrap();
        assert_eq!(scan(&env).unwrap(), [env.read().unwrap().id() as u8; 40]);
        fill(&env, 0..40, 3).unwrap();
        assert!(env.read().unwrap().check().unwrap().is_clean());
    }
}
