use std::fs;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::{Env, TableDef};
use openraft::storage::RaftLogStorage;
use tempfile::{TempDir, tempdir};

use crate::fixture::*;
use crate::gate::until;

/// A directory whose log is purged through entry 2, and that nothing has open.
async fn used_directory() -> Outcome<TempDir> {
    let dir = tempdir()?;
    let (mut log, mut machine) = open(&dir).await?;
    append(&mut log, entries(1, 0..5)).await?;
    apply(&mut machine, entries(1, 0..4)).await?;
    log.purge(id(1, 2)).await?;
    drop((log, machine));
    let lock = fs::File::open(dir.path().join("lock"))?;
    until(|| lock.try_lock().is_ok()).await;
    Ok(dir)
}

#[tokio::test]
async fn a_directory_has_one_owner_but_readers_may_outlive_it() -> Outcome {
    let dir = used_directory().await?;
    let (log, machine) = open(&dir).await?;
    assert_fails(open(&dir).await, "another node is using this directory");
    let state = machine.state();
    drop((log, machine));
    apply(&mut open(&dir).await?.1, entries(1, 4..5)).await?;
    assert_eq!(counts(&*state.read()?)?, once_each(5));
    Ok(())
}

#[tokio::test]
async fn half_of_a_directory_is_refused_until_the_rest_is_back() -> Outcome {
    for (half, cause) in [("log", "the log and the vote are missing"), ("state", "missing or too old")] {
        let dir = used_directory().await?;
        let (path, aside) = (dir.path().join(half), dir.path().join("aside"));
        fs::rename(&path, &aside)?;
        assert_fails(open(&dir).await, cause);
        assert_fails(open(&dir).await, cause);
        fs::remove_dir_all(&path)?;
        fs::rename(&aside, &path)?;
        assert_eq!(counts(&*open(&dir).await?.1.state().read()?)?, once_each(4));
    }
    Ok(())
}

#[tokio::test]
async fn what_is_not_a_log_of_this_format_is_refused() -> Outcome {
    let dir = tempdir()?;
    let env = Env::open(dir.path().join("log"))?;
    env.batch(|txn| txn.table_mut(COUNTS)?.put(1, (1, "")))?;
    assert_fails(open(&dir).await, "not a Raft log");
    env.batch(|txn| txn.table_mut(TableDef::<Str, Bytes>::new("marks"))?.put("format", &[2]))?;
    assert_fails(open(&dir).await, "has format 2");
    let file = dir.path().join("lock");
    assert_fails(open(&file).await, &file.display().to_string());
    Ok(())
}

#[tokio::test]
async fn a_database_of_one_machine_is_not_mistaken_for_a_new_node() -> Outcome {
    let dir = tempdir()?;
    Env::open(&dir)?.batch(|txn| txn.table_mut(COUNTS)?.put(0, (1, "")))?;
    assert_fails(open(&dir).await, "is a database");
    fs::create_dir(dir.path().join("state"))?;
    fs::rename(dir.path().join("data.mdb"), dir.path().join("state/data.mdb"))?;
    mdbx_store_raft::seed::<Types>(&dir, 0, Default::default()).await?;
    let (_log, mut machine) = open(&dir).await?;
    apply(&mut machine, entries(1, 1..3)).await?;
    assert_eq!(counts(&*machine.state().read()?)?, once_each(3));
    Ok(())
}

/// A stale entry may have a higher term than a snapshot that covers it. openraft would not see the gap.
#[tokio::test]
async fn a_log_that_an_install_has_overtaken_is_purged() -> Outcome {
    let (dir, source) = (tempdir()?, tempdir()?);
    let ((mut log, mut machine), (_log, mut sender)) = (open(&dir).await?, open(&source).await?);
    append(&mut log, entries(3, 0..5)).await?;
    apply(&mut sender, entries(2, 0..10)).await?;
    transfer(&mut sender, &mut machine).await?;
    drop((log, machine));
    let state = open(&dir).await?.0.get_log_state().await?;
    assert_eq!((state.last_purged_log_id, state.last_log_id), (Some(id(2, 9)), Some(id(2, 9))));
    Ok(())
}
