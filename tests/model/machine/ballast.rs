//! A table outside the model, whose only job is to fragment the file.

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, Result, TableDef};

pub const NAME: &str = "ballast";
const BALLAST: TableDef<u32, Bytes> = TableDef::new(NAME);

/// Lifts the quota, and leaves about so many holes of a page, with one of three pages now and then.
/// They are freed by the last commit, so the next transaction finds them still waiting in the freelist.
pub fn fragment(env: &Env, holes: u16, page_size: usize) -> Result<()> {
    let (keys, page) = (0..2 * u32::from(holes), vec![0xba; page_size]);
    env.batch(|txn| {
        txn.set_quota(None)?;
        let mut table = txn.table_mut(BALLAST)?;
        keys.clone().try_for_each(|key| table.put(key, &page))
    })?;
    env.batch(|txn| {
        let mut table = txn.table_mut(BALLAST)?;
        keys.filter(|key| key % 2 == 0 || key % 200 == 1).try_for_each(|key| table.delete(key).map(drop))
    })
}
