//! What a write transaction has changed, and what its commit wrote and waited for.

use std::sync::mpsc;
use std::time::Duration;

use mdbx_store::raw::WalPolicy;
use mdbx_store::{Durability, Options, Result, TableDef, WriteTxn};

use crate::fixture::{BLOBS, Db, NUMBERS, SETS};

fn changed(txn: &mut WriteTxn) -> (u64, u64) {
    (txn.stats().changed_tables(), txn.stats().changed_entries())
}

#[test]
fn every_kind_of_change_is_counted_and_nothing_else() -> Result<()> {
    let db = Db::with_numbers(0..100);
    let mut txn = db.write()?;
    let mut table = txn.table_mut(NUMBERS)?;
    assert!(!table.insert(1, 1)? && !table.delete(500)? && table.append(0, 0).is_err());
    assert_eq!((changed(&mut txn), txn.stats().dirty_bytes()), ((0, 0), 0));

    let mut table = txn.table_mut(NUMBERS)?;
    [5, 5, 100, 101].into_iter().try_for_each(|key| table.put(key, 0))?;
    table.delete(7)?;
    table.delete_range(10..30)?;
    table.pop_first()?;
    assert_eq!((changed(&mut txn), txn.stats().dirty_bytes()), ((1, 26), 4096));

    let mut loader = txn.loader(SETS)?;
    (0..50).try_for_each(|value| loader.put(1, value))?;
    loader.finish(&mut txn)?;
    assert_eq!(changed(&mut txn), (2, 76));
    txn.split().table_mut(BLOBS)?.put(1, b"")?;
    txn.remove_table("sets")?;
    assert_eq!(changed(&mut txn), (3, 127));

    let mut nested = txn.nested()?;
    nested.table_mut(NUMBERS)?.clear()?;
    assert_eq!(changed(&mut nested), (3, 207));
    nested.abort();
    let mut nested = txn.nested()?;
    nested.table_mut(NUMBERS)?.put(1, 2)?;
    let stats = nested.commit_with_stats()?;
    assert_eq!((stats.id(), stats.pages(), changed(&mut txn)), (None, 0, (3, 128)));

    assert_eq!(txn.commit_with_stats()?.txn().changed_entries(), 128);
    let mut txn = db.write()?;
    assert_eq!((changed(&mut txn), txn.stats().flushed_pages()), ((0, 0), 0));
    assert_eq!(txn.commit_with_stats()?.id(), None);
    Ok(())
}

#[test]
fn tables_that_were_closed_still_count() -> Result<()> {
    let fill = |txn: &mut WriteTxn, prefix: &str| {
        (0..300)
            .try_for_each(|n| txn.table_mut(TableDef::<u64, u64>::new(&format!("{prefix}{n}")))?.put(n, n))
    };
    let db = Db::with(Options::new().write_budget(64 << 10));
    let mut txn = db.write()?;
    fill(&mut txn, "kept")?;
    fill(&mut txn.nested()?, "undone")?;
    assert_eq!(changed(&mut txn), (300, 300));
    txn.commit()?;
    assert_eq!(changed(&mut db.write()?), (0, 0));
    Ok(())
}

#[test]
fn a_paged_commit_accounts_for_every_page_that_was_written() -> Result<()> {
    let db = Db::with(Options::new().write_budget(64 << 10).commit_log(false));
    for durability in [Durability::Synced, Durability::Deferred] {
        let (before, mut txn) = (db.counters()?, db.write()?);
        txn.set_durability(durability);
        (0..200).try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[1; 1500]))?;
        txn.table_mut(BLOBS)?.put(200, &vec![2; 100_000])?;
        let (id, stats) = (txn.id(), txn.commit_with_stats()?);
        assert_eq!((stats.id(), stats.is_logged(), stats.wal_bytes()), (Some(id), false, 0));
        assert!(stats.txn().flushed_pages() > 100 && stats.pages() > 0);
        let written = db.counters()?.pages_written() - before.pages_written();
        assert_eq!(stats.txn().flushed_pages() + stats.pages(), written);
        assert_eq!(stats.sync_wait().is_zero(), durability == Durability::Deferred);
        assert!(
            stats.lock_wait().is_zero() && stats.duration() >= stats.sync_wait() + stats.checkpoint_wait()
        );
    }
    Ok(())
}

#[test]
fn a_logged_commit_tells_of_its_record_and_of_a_checkpoint_that_held_it_up() -> Result<()> {
    let (size, defaults) = (64 << 10, WalPolicy::default());
    let policy = WalPolicy { after_commits: 0, in_background: false, small_record: size, ..defaults };
    let db = Db::with(Options::new().wal_policy(WalPolicy { first_size: size, allowance: size, ..policy }));
    let commit = |durability| {
        let mut txn = db.write()?;
        txn.set_durability(durability);
        txn.table_mut(BLOBS)?.put(1, &[1; 1000])?;
        txn.commit_with_stats()
    };
    let all = (0..300).map(|_| commit(Durability::Deferred)).collect::<Result<Vec<_>>>()?;
    let logged = Vec::from_iter(all.iter().filter(|stats| stats.is_logged()));
    assert!(logged.len() > 290);
    assert!(logged.iter().all(|stats| stats.wal_bytes() > 1000 && stats.pages() >= 2));
    let (totals, wal_bytes) = (db.counters()?, all.iter().map(|stats| stats.wal_bytes()).sum::<u64>());
    assert_eq!(wal_bytes, totals.bytes_written() - totals.pages_written() * 4096);
    assert!(logged.iter().all(|stats| stats.sync_wait().is_zero()));
    assert!((1..30).contains(&logged.iter().filter(|stats| !stats.checkpoint_wait().is_zero()).count()));
    let synced = commit(Durability::Synced)?;
    assert!(synced.is_logged() && !synced.sync_wait().is_zero());
    Ok(())
}

#[test]
fn a_wait_for_the_writer_lock_goes_to_the_transaction_that_waited() -> Result<()> {
    let (sender, waiting) = mpsc::channel();
    let db =
        Db::with(Options::new().on_long_wait(Duration::from_millis(1), move |_| sender.send(()).unwrap()));
    let (holder, env) = (db.write()?, db.env.clone());
    let waiter = std::thread::spawn(move || env.write()?.commit_with_stats());
    waiting.recv().unwrap();
    assert!(holder.commit_with_stats()?.lock_wait().is_zero());
    let waited = waiter.join().unwrap()?.lock_wait();
    assert!(!waited.is_zero() && waited == db.counters()?.lock_wait_time());
    assert!(db.write()?.commit_with_stats()?.lock_wait().is_zero());
    Ok(())
}
