//! The operations that are counted.

use std::hint::black_box;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Options, Result, TableDef};

use crate::heap;

const TABLE: TableDef<Bytes, Bytes> = TableDef::new("records");
const RECORDS: u64 = 250_000;
const VALUE: [u8; 100] = [0x5A; 100];
/// Operations in a row's count.
pub const COUNTED: usize = 4000;

type Key = [u8; 16];

fn key(mut index: u64) -> Key {
    let mut key = [b'0'; 16];
    for digit in key.iter_mut().rev() {
        (*digit, index) = (b'0' + (index % 10) as u8, index / 10);
    }
    key
}

/// Stored keys in a scattered order.
fn scattered() -> impl Iterator<Item = Key> {
    (0..).map(|step: u64| key((step.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) % RECORDS))
}

fn options() -> Options {
    Options::new().durability(Durability::Deferred).sync_interval(None)
}

pub fn load(dir: &Path) -> Result<()> {
    let env = options().open(dir)?;
    let mut txn = env.write()?;
    let mut table = txn.table_mut(TABLE)?;
    (0..RECORDS).try_for_each(|index| table.append(&key(index), &VALUE))?;
    txn.commit()?;
    env.close()
}

/// Callgrind counts what runs inside this function, which it finds by name.
#[inline(never)]
fn counted(keys: &[Key], mut operation: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    keys.iter().try_for_each(|key| operation(black_box(key)))
}

/// Gives the allocations of the counted operations. The warm-up changes or reads nearly every leaf.
fn warm_and_count(warm_up: usize, mut operation: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
    let mut keys = scattered();
    keys.by_ref().take(warm_up).try_for_each(|key| operation(&key))?;
    let (keys, before) = (Vec::from_iter(keys.take(COUNTED)), heap::allocations());
    counted(&keys, operation).map(|()| heap::allocations() - before)
}

pub fn gets(dir: &Path) -> Result<u64> {
    let txn = options().open(dir)?.read()?;
    let table = txn.table(TABLE)?;
    warm_and_count(60_000, |key| table.get(key).map(|value| assert_eq!(value.map(<[u8]>::len), Some(100))))
}

pub fn gets_in_own_transactions(dir: &Path) -> Result<u64> {
    let env = options().open(dir)?;
    warm_and_count(60_000, |key| env.read()?.table(TABLE)?.get(key).map(|value| assert!(value.is_some())))
}

/// Logged commits, half way from one checkpoint to the next. No clock or thread has a say: the WAL starts at the size that
/// it would grow to, and the checkpoints are made here.
pub fn commits(dir: &Path) -> Result<u64> {
    let policy = WalPolicy { first_size: u64::MAX, in_background: false, ..WalPolicy::default() };
    let env = options().wal_policy(policy).open(dir)?;
    let commit = |key: &[u8]| {
        let mut txn = env.write()?;
        txn.table_mut(TABLE)?.put(key, &VALUE)?;
        txn.commit()
    };
    for _ in 0..2 {
        scattered().take(20_000).try_for_each(|key| commit(&key))?;
        raw::checkpoint(&env)?;
    }
    let before = env.counters()?.pages_written();
    let allocations = warm_and_count(40_000, commit)?;
    let written = env.counters()?.pages_written() - before;
    assert!(written < 400, "{written} pages went past the write cache");
    Ok(allocations)
}
