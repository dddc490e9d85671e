//! A table outside the model, whose only job is to fragment the file.

use std::ops::Range;

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Result, TableDef};

pub const NAME: &str = "ballast";
const BALLAST: TableDef<u32, Bytes> = TableDef::new(NAME);
const MOST_WAITING: u32 = 4000;

/// Lifts the quota, and leaves about so many holes of a page, with one of three pages now and then.
/// The last commit frees up to `MOST_WAITING`, so the next transaction finds those still waiting in the freelist.
/// Any others are freed before, and small commits move them to the freelist's index, which makes its tree deep.
pub fn fragment(env: &Env, holes: u16, page_size: usize) -> Result<()> {
    let (keys, page) = (0..2 * u32::from(holes), vec![0xba; page_size]);
    env.batch(|txn| {
        txn.set_quota(None)?;
        let mut table = txn.table_mut(BALLAST)?;
        keys.clone().try_for_each(|key| table.put(key, &page))
    })?;
    let delete = |keys: Range<u32>| {
        env.batch(|txn| {
            let mut table = txn.table_mut(BALLAST)?;
            keys.filter(|key| key % 2 == 0 || key % 200 == 1).try_for_each(|key| table.delete(key).map(drop))
        })
    };
    let last = keys.end.saturating_sub(2 * MOST_WAITING);
    delete(0..last)?;
    for _ in 0..last / 200 {
        env.batch(|txn| txn.table_mut(BALLAST)?.put(keys.end, b""))?;
    }
    delete(last..keys.end)
}
