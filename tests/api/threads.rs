//! Which types cross threads, and what threads may do with one transaction.

use std::rc::Rc;
use std::thread;
use std::time::Duration;

use mdbx_store::codec::{Prefix, Scratch};
use mdbx_store::*;

use crate::fixture::{BLOBS, Db, NUMBERS, SETS, assert_fails, numbers};

/// A codec is never a value, so even one that is neither `Send` nor `Sync` takes neither away.
type Local = Rc<()>;

const _: () = {
    const fn shared<T: Send + Sync>() {}
    const fn owned<T: Send + Sync + Clone + 'static>() {}
    const fn copied<T: Send + Sync + Copy>() {}

    owned::<Env>();
    owned::<ReadTxn>();
    owned::<Options>();
    owned::<Error>();
    owned::<(EnvInfo, ReaderInfo, TableInfo, TableName, Limits, CheckReport, Scratch, Prefix<Local>)>();
    copied::<Order>();
    copied::<TableDef<Local, Local, Multi>>();
    copied::<Table<Local, Local, Multi>>();
    copied::<Packed>();
    shared::<Txn>();
    shared::<WriteTxn>();
    shared::<Split>();
    shared::<Loader<Local, Local>>();
    shared::<TableMut<Local, Local>>();
    shared::<Cursor<Local, Local>>();
    shared::<CursorMut<Local, Local>>();
    shared::<Iter<Local, Local>>();
    shared::<Values<Local>>();
    shared::<PackedValues>();
};

#[test]
fn a_write_transaction_begins_on_one_thread_and_commits_on_another() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    txn.table_mut(NUMBERS)?.put(1, 1)?;
    assert!(db.try_write()?.is_none() && db.write_timeout(Duration::from_millis(5))?.is_none());
    let committer = thread::spawn(move || txn.commit());
    assert_eq!(numbers(&db.write_timeout(Duration::MAX)?.unwrap())?, [1]);
    committer.join().unwrap()
}

#[test]
fn a_snapshot_outlives_its_environment_on_another_thread() -> Result<()> {
    let Db { env, dir: _dir } = Db::with_numbers(0..3);
    let txn = env.read()?;
    env.close()?;
    assert_eq!(thread::spawn(move || numbers(&txn)).join().unwrap()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn threads_read_one_uncommitted_table_while_others_write_and_flush_theirs() -> Result<()> {
    let db = Db::with(Options::new().write_budget(64 << 10));
    let mut txn = db.write()?;
    (0..20_000).try_for_each(|key| txn.table_mut(NUMBERS)?.put(key, key * 2))?;
    let mut split = txn.split();
    let (source, mut sets, mut blobs) =
        (split.table(NUMBERS)?, split.table_mut(SETS)?, split.table_mut(BLOBS)?);
    thread::scope(|scope| {
        let inverse = scope.spawn(|| source.iter()?.try_for_each(|entry| sets.put(entry?.0 % 10, 0)));
        let copy = scope.spawn(|| {
            (0..20_000).rev().try_for_each(|key| blobs.put(key, &[source.get(key)?.unwrap() as u8; 200]))
        });
        assert!(source.iter()?.map(Result::unwrap).eq((0..20_000).map(|key| (key, key * 2))));
        inverse.join().unwrap().and(copy.join().unwrap())
    })?;
    txn.commit()?;
    let txn = db.read()?;
    assert_eq!((txn.table(SETS)?.len(), txn.table(BLOBS)?.len()), (10, 20_000));
    assert!(
        txn.table(BLOBS)?.iter()?.map(Result::unwrap).all(|(key, value)| value == [(key * 2) as u8; 200])
    );
    db.assert_sound();
    Ok(())
}

#[test]
fn a_split_lends_a_table_to_many_readers_or_one_writer() -> Result<()> {
    let db = Db::with_numbers(0..3);
    let mut txn = db.write()?;
    let mut split = txn.split();
    assert_fails!(split.table(SETS), ErrorKind::TableNotFound);
    let (first, second) = (split.table(NUMBERS)?, split.table(NUMBERS)?);
    assert_fails!(split.table_mut(NUMBERS), ErrorKind::TableClaimed);
    let mut sets = split.table_mut(SETS)?;
    assert_fails!(split.table(SETS), ErrorKind::TableClaimed);
    assert_fails!(split.table_mut(SETS), ErrorKind::TableClaimed);
    sets.put(first.len(), second.len())?;
    // Claims end with their split.
    txn.split().table_mut(NUMBERS)?.clear()?;
    assert_eq!((txn.table(SETS)?.get(3)?, txn.table(NUMBERS)?.len()), (Some(3), 0));
    Ok(())
}
