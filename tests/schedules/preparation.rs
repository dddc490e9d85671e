//! Preparing a WAL: zeros never land on a record.
//!
//! The steps are those of `store/upkeep.rs` and `store/planning.rs`. A record, and each write of zeros, takes one block.

use std::sync::Arc;

use loom::sync::Mutex;
use loom::thread::{self, JoinHandle};

use crate::atomic::Ordering::Relaxed;
use crate::atomic::{AtomicU64, Fault, dies_after};
use crate::machine::{Machine, assert_caught, explore, explore_deaths};

const ERASED: &str = "zeros were written over a record";
const BLOCK: u64 = 4096;
const BLOCKS: usize = 3;
/// The salts of two WALs.
const OLD: u64 = 0;
const NEW: u64 = 1;

struct Wals {
    machine: Arc<Machine>,
    sync_lock: Mutex<()>,
    blocks: [[AtomicU64; BLOCKS]; 2],
    ignores_claims: bool,
}

impl Wals {
    /// With the first block of the old one prepared.
    fn new(ignores_claims: bool) -> Arc<Wals> {
        let (machine, sync_lock, blocks) = (Machine::new(1), Mutex::default(), Default::default());
        machine.table.wal_preparation().begin(OLD, BLOCK);
        Arc::new(Wals { machine, sync_lock, blocks, ignores_claims })
    }

    /// Prepares the rest of a WAL, unless it dies after so many steps. Returns whether it did die.
    fn prepare(self: &Arc<Self>, salt: u64, steps: usize) -> JoinHandle<bool> {
        let wals = self.clone();
        thread::spawn(move || {
            let (preparation, _guard) =
                (wals.machine.table.wal_preparation(), wals.sync_lock.lock().unwrap());
            dies_after(steps, || {
                while let Some(mark) = preparation.claim(salt) {
                    let was = wals.blocks[salt as usize][(mark / BLOCK) as usize].swap(0, Relaxed);
                    assert!(was == 0, "zeros were written over a record");
                    preparation.release(mark, Some(mark + BLOCK).filter(|&end| end < BLOCKS as u64 * BLOCK));
                }
            })
        })
    }

    fn fill_with_records(&self, salt: u64) {
        let preparation = self.machine.table.wal_preparation();
        for (block, end) in self.blocks[salt as usize].iter().zip((BLOCK..).step_by(BLOCK as usize)) {
            if preparation.mark(salt).is_some_and(|mark| end > mark) && !preparation.try_finish() {
                let _guard = (!self.ignores_claims).then(|| self.sync_lock.lock().unwrap());
                preparation.finish();
            }
            block.swap(1, Relaxed);
        }
    }
}

fn records_catch_up(steps: usize, ignores_claims: bool) -> bool {
    let wals = Wals::new(ignores_claims);
    let preparer = wals.prepare(OLD, steps);
    wals.fill_with_records(OLD);
    let has_died = preparer.join().unwrap();
    wals.prepare(OLD, usize::MAX).join().unwrap();
    has_died
}

#[test]
fn zeros_keep_ahead_of_the_records_wherever_their_writer_dies() {
    explore_deaths(|steps| records_catch_up(steps, false));
}

#[test]
fn the_checker_catches_a_claim_that_is_ignored_or_does_not_compare() {
    assert_caught(None, || _ = records_catch_up(usize::MAX, true), ERASED);
    assert_caught(Some(Fault::BlindExchange), || _ = records_catch_up(usize::MAX, false), ERASED);
}

/// If the commit that makes the new WAL fails, the records go on in the old one.
#[test]
fn a_new_wal_may_be_begun_beside_a_claim_whether_or_not_its_commit_succeeds() {
    for in_use in [NEW, OLD] {
        explore(move || {
            let wals = Wals::new(false);
            let preparer = wals.prepare(OLD, usize::MAX);
            wals.machine.table.wal_preparation().begin(NEW, BLOCK);
            wals.fill_with_records(in_use);
            preparer.join().unwrap();
            wals.prepare(in_use, usize::MAX).join().unwrap();
        });
    }
}
