use std::sync::mpsc;

use futures_util::stream;
use mdbx_store::WriteTxn;
use openraft::storage::RaftStateMachine;
use tempfile::tempdir;

use crate::cluster::{Cluster, Node, count_of};
use crate::fixture::*;
use crate::gate::assert_waits;

#[tokio::test]
async fn a_function_that_fails_or_panics_changes_nothing() -> Outcome {
    for (command, cause) in [
        (Command::Fail, "T1-N0.4 failed: the function fails"),
        (Command::Panic, "T1-N0.4 failed: the function panicked"),
    ] {
        let dir = tempdir()?;
        let (_log, mut machine) = open(&dir).await?;
        apply(&mut machine, entries(1, 0..3)).await?;
        let batch = [entries(1, 3..4), vec![entry(1, 4, command)], entries(1, 5..6)].concat();
        assert_fails(apply(&mut machine, batch).await, cause);
        assert_eq!(machine.applied_state().await?.0, Some(id(1, 2)));
        assert_eq!(counts(&*machine.state().read()?)?, once_each(3));
        apply(&mut machine, entries(1, 3..6)).await?;
        assert_eq!(counts(&*machine.state().read()?)?, once_each(6));
    }
    Ok(())
}

#[tokio::test]
async fn no_entry_is_applied_twice_or_after_a_failed_read() -> Outcome {
    let dir = tempdir()?;
    let (_log, mut machine) = open(&dir).await?;
    apply(&mut machine, entries(1, 0..2500)).await?;
    assert_fails(apply(&mut machine, entries(1, 2499..2501)).await, "applied already");
    let broken = [Err(std::io::Error::other("unreadable")), Ok((entries(1, 2501..2502).remove(0), None))];
    assert_fails(machine.apply(stream::iter(broken)).await, "unreadable");
    assert_eq!(counts(&*machine.state().read()?)?, once_each(2500));
    Ok(())
}

#[tokio::test]
async fn calls_keep_their_order_if_a_future_is_dropped() -> Outcome {
    let (dir, (release, released)) = (tempdir()?, mpsc::channel::<()>());
    let slow = move |txn: &mut WriteTxn, command| {
        _ = released.recv();
        run(txn, command)
    };
    let (_log, mut machine) = mdbx_store_raft::open::<Types, _>(&dir, slow).await?;
    let state = machine.state();
    assert_waits(apply(&mut machine, entries(1, 0..3))).await;
    assert_waits(machine.applied_state()).await;
    assert_eq!(state.applied(&*state.read()?)?, None);
    drop(release);
    apply(&mut machine, entries(1, 3..5)).await?;
    assert_eq!(state.applied(&*state.read()?)?, Some(id(1, 4)));
    assert_eq!(counts(&*state.read()?)?, once_each(5));
    Ok(())
}

#[tokio::test]
async fn a_function_that_removes_every_table_does_not_lose_the_membership() -> Outcome {
    let dir = tempdir()?;
    let wipe = |txn: &mut WriteTxn, _| {
        txn.table_names()?.iter().try_for_each(|name| txn.remove_table(name).map(drop)).map(|()| 0)
    };
    let (_log, mut machine) = mdbx_store_raft::open::<Types, _>(&dir, wipe).await?;
    let members = openraft::testing::membership_ent::<Types>(1, 0, 0, vec![[0, 1].into()]);
    apply(&mut machine, vec![members]).await?;
    apply(&mut machine, entries(1, 1..2)).await?;
    let (applied, membership) = machine.applied_state().await?;
    assert_eq!((applied, membership.voter_ids().collect()), (Some(id(1, 1)), vec![0, 1]));
    Ok(())
}

#[tokio::test]
async fn a_client_is_answered_once_its_write_can_be_read_and_a_failure_stops_the_node() -> Outcome {
    let dir = tempdir()?;
    let node = Cluster::default().start(0, open(&dir).await?).await?;
    node.initialize(0..1).await?;
    let Node { raft, state } = node;
    for count in 1..50 {
        assert_eq!(raft.client_write(count_of(7)).await?.data, count);
        assert_eq!(counts(&*state.read()?)?[&7], count);
    }
    assert_fails(raft.client_write(propose(Command::Fail)).await, "the function fails");
    assert_eq!(counts(&*state.read()?)?[&7], 49);
    Ok(())
}
