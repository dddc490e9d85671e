//! An indexer that follows a chain of blocks, and handles a reorganisation that happens while it is not running.
//!
//! It keeps a named snapshot of the state before each of the last few blocks. So it needs no code to undo a block.

use std::collections::BTreeMap;
use std::path::Path;

use mdbx_store::{Env, Result, TableDef, WriteTxn};

/// The hash of the block at each height.
const HASHES: TableDef<u64, u64> = TableDef::new("hashes");
const BALANCES: TableDef<u32, u64> = TableDef::new("balances");

/// The most blocks that can be undone.
const WINDOW: u64 = 64;

struct Block {
    hash: u64,
    /// Accounts, and what each receives.
    payments: Vec<(u32, u64)>,
}

/// The name of the snapshot from before the block at a height.
fn before(height: u64) -> String {
    format!("before {height}")
}

/// Brings the database up to date with the chain, and returns how many blocks it had to undo.
fn follow(path: &Path, chain: &[Block]) -> Result<u64> {
    let env = Env::open(path)?;
    let mut txn = env.write()?;
    let hashes = txn.table_mut(HASHES)?;
    let (indexed, mut shared) = (hashes.len(), hashes.len().min(chain.len() as u64));
    while shared > 0 && hashes.get(shared - 1)? != Some(chain[shared as usize - 1].hash) {
        shared -= 1;
    }
    if shared < indexed {
        // If the fork lies before the window, this fails with `SnapshotNotFound`.
        txn.restore_snapshot(&before(shared))?;
        for height in shared..indexed {
            txn.delete_snapshot(&before(height))?;
        }
    }
    txn.commit()?;
    for (height, block) in (0..).zip(chain).skip(shared as usize) {
        let mut txn = env.write()?;
        apply(&mut txn, height, block)?;
        txn.commit()?;
    }
    Ok(indexed - shared)
}

/// The block and its snapshot are in one commit, so a crash leaves both or neither.
fn apply(txn: &mut WriteTxn, height: u64, block: &Block) -> Result<()> {
    txn.create_snapshot(&before(height))?;
    if let Some(oldest) = height.checked_sub(WINDOW) {
        txn.delete_snapshot(&before(oldest))?;
    }
    txn.table_mut(HASHES)?.put(height, block.hash)?;
    let mut balances = txn.table_mut(BALANCES)?;
    for &(account, amount) in &block.payments {
        let balance = balances.get(account)?.unwrap_or(0);
        balances.put(account, balance + amount)?;
    }
    Ok(())
}

fn mine(chain: &mut Vec<Block>, blocks: usize, rng: &mut fastrand::Rng) {
    for _ in 0..blocks {
        let payments = (0..50).map(|_| (rng.u32(..5000), rng.u64(..100))).collect();
        chain.push(Block { hash: rng.u64(..), payments });
    }
}

fn balances_after(chain: &[Block]) -> Vec<(u32, u64)> {
    let mut balances = BTreeMap::new();
    for &(account, amount) in chain.iter().flat_map(|block| &block.payments) {
        *balances.entry(account).or_default() += amount;
    }
    balances.into_iter().collect()
}

fn main() -> Result<()> {
    let (dir, mut chain, mut rng) = (tempfile::tempdir()?, Vec::new(), fastrand::Rng::with_seed(1));
    mine(&mut chain, 100, &mut rng);
    follow(dir.path(), &chain)?;

    // While the indexer is down, the last 20 blocks lose to a longer branch.
    chain.truncate(80);
    mine(&mut chain, 25, &mut rng);
    let undone = follow(dir.path(), &chain)?;

    let env = Env::open(&dir)?;
    for (txn, height) in [(env.read()?, 105), (env.read_snapshot(&before(90))?, 90)] {
        let balances = txn.table(BALANCES)?.iter()?.collect::<Result<Vec<_>>>()?;
        assert_eq!(balances, balances_after(&chain[..height]));
    }
    assert_eq!(undone, 20);
    println!("undid {undone} blocks after a restart; {} snapshots are kept", env.read()?.snapshots()?.len());
    Ok(())
}
