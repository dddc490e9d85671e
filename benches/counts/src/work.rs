//! The operations that are counted.

use std::hint::black_box;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::{Durability, Env, Options, Result, TableDef};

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

fn open(dir: &Path, write_map: bool) -> Result<Env> {
    Options::new().durability(Durability::Deferred).sync_interval(None).write_map(write_map).open(dir)
}

pub fn load(dir: &Path) -> Result<()> {
    let env = open(dir, false)?;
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
    let txn = open(dir, false)?.read()?;
    let table = txn.table(TABLE)?;
    warm_and_count(60_000, |key| table.get(key).map(|value| assert_eq!(value.map(<[u8]>::len), Some(100))))
}

pub fn gets_in_own_transactions(dir: &Path) -> Result<u64> {
    let env = open(dir, false)?;
    warm_and_count(60_000, |key| env.read()?.table(TABLE)?.get(key).map(|value| assert!(value.is_some())))
}

pub fn commits(dir: &Path, write_map: bool) -> Result<u64> {
    let env = open(dir, write_map)?;
    warm_and_count(40_000, |key| {
        let mut txn = env.write()?;
        txn.table_mut(TABLE)?.put(key, &VALUE)?;
        txn.commit()
    })
}
