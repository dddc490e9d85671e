//! A synced commit that changes no page still vouches for all that it could read.

use mdbx_store::{Durability, Env, Multi, Options, Result, TableDef, WriteTxn};

const SETS: TableDef<u64, u64, Multi> = TableDef::new("sets");

fn put(txn: &mut WriteTxn<'_>) -> Result<()> {
    txn.table_mut(SETS)?.put(1, 7)
}

/// Gives the last commit and the durable one, after a deferred commit and then `repeat`.
fn ids_after(default: Durability, repeat: impl FnOnce(&Env) -> Result<()>) -> Result<(u64, u64)> {
    let dir = tempfile::tempdir()?;
    let env = Options::new().durability(default).sync_interval(None).open(&dir)?;
    let mut txn = env.write()?;
    txn.set_durability(Durability::Deferred);
    put(&mut txn)?;
    txn.commit()?;
    repeat(&env)?;
    env.info().map(|info| (info.commit_id(), info.durable_id()))
}

#[test]
fn a_synced_commit_of_nothing_makes_earlier_commits_durable_and_uses_no_id() -> Result<()> {
    assert_eq!(ids_after(Durability::Synced, |env| env.write()?.commit())?, (1, 1));
    assert_eq!(ids_after(Durability::Synced, |env| env.batch(put))?, (1, 1));
    let synced = |txn: &mut WriteTxn<'_>| {
        txn.set_durability(Durability::Synced);
        put(txn)
    };
    assert_eq!(ids_after(Durability::Deferred, |env| env.batch(synced))?, (1, 1));
    Ok(())
}

#[test]
fn a_deferred_commit_of_nothing_or_an_abort_syncs_nothing() -> Result<()> {
    assert_eq!(ids_after(Durability::Deferred, |env| env.batch(put))?, (1, 0));
    assert_eq!(ids_after(Durability::Synced, |env| env.write().map(WriteTxn::abort))?, (1, 0));
    Ok(())
}
