//! A connection keeps little of a transaction's memory for the next, however much that one needed.

use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{Env, Options, Result, TableDef, WriteTxn};

use crate::{heap, scratch};

const DATA: TableDef<u64, Bytes> = TableDef::new("data");

/// The bytes that are still held after a synced commit of `work`. A small budget leaves few spare pages.
fn kept_after(work: impl FnOnce(&mut WriteTxn) -> Result<()>) -> Result<isize> {
    let dir = scratch();
    let policy = WalPolicy { allowance: 16 << 20, ..WalPolicy::default() };
    let env = Options::new().write_budget(16 << 10).wal_policy(policy).open(dir.path())?;
    let commit = |env: &Env| {
        let mut txn = env.write()?;
        work(&mut txn).and_then(|()| txn.commit())
    };
    let mut txn = env.write()?;
    txn.table_mut(DATA)?.put(0, &[])?;
    txn.commit()?;
    Ok(heap::measure(|| commit(&env).unwrap()).live)
}

#[test]
fn deep_nesting_leaves_no_savepoints_behind() -> Result<()> {
    fn descend(parent: &mut WriteTxn, levels: u64) -> Result<()> {
        let mut txn = parent.nested()?;
        txn.table_mut(DATA)?.delete(0)?;
        if levels > 0 {
            descend(&mut txn, levels - 1)?;
        }
        txn.commit()
    }
    let measure = || kept_after(|txn| descend(txn, 3000));
    let kept = std::thread::Builder::new().stack_size(64 << 20).spawn(measure)?.join().unwrap()?;
    assert!(kept < 256 << 10, "{kept} bytes");
    Ok(())
}

#[test]
fn a_log_record_that_was_not_used_is_not_kept() -> Result<()> {
    let kept = kept_after(|txn| (0..2000).try_for_each(|key| txn.table_mut(DATA)?.put(key, &[1; 400])))?;
    assert!(kept < 256 << 10, "{kept} bytes");
    Ok(())
}
