//! Recovery goes back only to a commit that is whole. If there is none, it changes nothing.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use mdbx_store::{Durability, Env, ErrorKind, Result};

use crate::content::PLAIN;
use crate::crash::overwrite;
use crate::machine::Machine;
use crate::recovery::{PAGE, fill, scan, without_receipt};
use crate::scale::scratch;

const KEYS: u32 = 300;

fn put(env: &Env, value: &[u8], durability: Option<Durability>) -> Result<()> {
    let mut txn = env.write()?;
    txn.table_mut(PLAIN[1])?.put(0, value)?;
    durability.map_or(Ok(()), |durability| {
        txn.set_durability(durability);
        txn.commit()
    })
}

/// Commit 3 replaces the pages of commit 1, which commit 2 still has. Then the process dies in `sequel`. The file that is
/// returned lacks commit 3's receipt, so nothing in it shows that the commit was acknowledged.
fn die_after_three_commits(dir: &Path, sequel: impl FnOnce(&Env) -> Result<()>) -> (Arc<Machine>, Vec<u8>) {
    let machine = Machine::boot(dir);
    let process = machine.spawn();
    let env = process.options().write_budget(16 << 10).open(dir).unwrap();
    fill(&env, 0..KEYS, 1).unwrap();
    put(&env, b"small", Some(Durability::Synced)).unwrap();
    let before = fs::read(env.data_path()).unwrap();
    fill(&env, 0..KEYS, 2).unwrap();
    sequel(&env).unwrap();
    process.kill();
    drop(env);
    process.bury();
    (machine, without_receipt(fs::read(dir.join("data.mdb")).unwrap(), &before))
}

/// Changes a byte in a value that `fill` stored.
fn damage_value(file: &mut [u8], byte: u8) {
    let at = file.windows(500).position(|value| value == [byte; 500]).unwrap();
    file[at] ^= 4;
}

fn meta_page_of(file: &[u8], id: u64) -> usize {
    file.chunks(PAGE).position(|slot| slot[56..64] == id.to_le_bytes()).unwrap() * PAGE
}

#[test]
fn the_commit_before_a_damaged_one_is_whole_whatever_was_written_since() {
    let sequels: [fn(&Env) -> Result<()>; 3] = [
        |env| put(env, &[9; 300 << 10], None),
        |env| {
            let mut txn = env.write()?;
            (0..KEYS).try_for_each(|key| txn.table_mut(PLAIN[2])?.put(key, &[9; 900]))
        },
        |env| (0..4).try_for_each(|_| put(env, &[9; 100 << 10], Some(Durability::Deferred))),
    ];
    for (sequel, damages_meta, restarts) in sequels.into_iter().flat_map(|sequel| {
        [(sequel, false, false), (sequel, false, true), (sequel, true, false), (sequel, true, true)]
    }) {
        let dir = scratch();
        let (machine, mut file) = die_after_three_commits(dir.path(), sequel);
        // As if the deferred commits' meta pages had not reached the disk.
        file[2 * PAGE..4 * PAGE].fill(0);
        let slot = meta_page_of(&file, 3);
        if damages_meta {
            file[slot + 70] ^= 1
        } else {
            damage_value(&mut file, 2)
        }
        overwrite(&dir.path().join("data.mdb"), &file);
        if !restarts {
            // It would tell that the commit had been published.
            fs::remove_file(dir.path().join("lock.mdb")).unwrap();
        }
        let machine = if restarts { Machine::boot(dir.path()) } else { machine };
        let env = machine.spawn().options().open(dir.path()).unwrap();
        assert_eq!(env.recovery().unwrap().commit_id(), 2);
        assert_eq!(scan(&env).unwrap(), [1; KEYS as usize]);
        assert!(env.read().unwrap().check().unwrap().is_clean());
    }
}

#[test]
fn if_no_commit_is_whole_only_a_rescue_opens_and_nobody_seals_its_head() {
    let dir = scratch();
    let (machine, mut file) = die_after_three_commits(dir.path(), |_| Ok(()));
    // The second lies in a page that commit 2's meta page calls synced.
    damage_value(&mut file, 2);
    damage_value(&mut file, 1);
    let path = dir.path().join("data.mdb");
    overwrite(&path, &file);
    let assert_refused = || {
        for read_only in [false, true] {
            let error = machine.spawn().options().read_only(read_only).open(dir.path()).unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::Damaged { .. }), "{error}");
        }
        assert!(fs::read(&path).unwrap() == file);
    };
    assert_refused();
    let rescues = [(); 2].map(|()| machine.spawn().options().rescue(true).open(dir.path()).unwrap());
    assert_refused();
    for env in rescues {
        let txn = env.read().unwrap();
        let table = txn.table(PLAIN[0]).unwrap();
        let lost = (0..KEYS).filter(|&key| table.get(key).is_err()).count();
        assert!(txn.id() == 3 && (1..=8).contains(&lost), "{lost} keys are lost");
    }
    assert_refused();
}

/// Damage to an old page shows whether recovery read it.
#[test]
fn after_a_power_loss_a_rollback_reads_no_page_that_a_slot_calls_synced() {
    let dir = scratch();
    let (_, mut file) = die_after_three_commits(dir.path(), |_| Ok(()));
    damage_value(&mut file, 2);
    damage_value(&mut file, 1);
    overwrite(&dir.path().join("data.mdb"), &file);
    let env = Machine::boot(dir.path()).spawn().options().read_only(true).open(dir.path()).unwrap();
    assert_eq!(env.recovery().unwrap().rolled_back_from(), Some(3));
}
