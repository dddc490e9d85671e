use std::os::unix::fs::FileExt;
use std::{fs, io};

use futures_util::{StreamExt, stream};
use mdbx_store::Options;
use mdbx_store_raft::send;
use tempfile::{TempDir, tempdir};

use crate::fixture::*;
use crate::gate::{assert_waits, until};

async fn node(entries: Vec<Entry>) -> Outcome<(TempDir, Machine)> {
    let dir = tempdir()?;
    let (_, mut machine) = open(&dir).await?;
    apply(&mut machine, entries).await?;
    Ok((dir, machine))
}

#[tokio::test]
async fn every_cut_and_every_changed_byte_is_refused() -> Outcome {
    let ((_from, mut sender), (to, mut receiver)) =
        (node(entries(1, 0..5)).await?, node(entries(1, 0..2)).await?);
    let bytes = stream_bytes(snapshot(&mut sender).await?).await?;
    for at in 0..bytes.len() {
        assert_fails(receive(&receiver, &bytes[..at]).await, "cut short");
        let mut changed = bytes.clone();
        changed[at] ^= 1 << (at % 8);
        assert_fails(receive(&receiver, &changed).await, "snapshot");
    }
    assert_fails(receive(&receiver, &[&bytes[..], b"\n"].concat()).await, "after its end");
    assert_fails(receive(&receiver, b"<html>502 Bad Gateway</html>").await, "not a snapshot");
    assert_eq!(counts(&*receiver.state().read()?)?, once_each(2));
    assert_eq!(fs::read_dir(&to)?.count(), 3, "only the lock and the two databases");

    let one_by_one = bytes.iter().flat_map(|byte| [vec![], vec![*byte]]).map(io::Result::Ok);
    let (sent_vote, received) = receiver.state().receive(stream::iter(one_by_one)).await?;
    assert_eq!(sent_vote, vote(9));
    assert_eq!(stream_bytes(received.clone()).await?, bytes, "it can be passed on");
    install(&mut receiver, received).await?;
    assert_eq!(counts(&*receiver.state().read()?)?, once_each(5));
    Ok(())
}

#[tokio::test]
async fn lost_repeated_and_swapped_pieces_are_refused() -> Outcome {
    let (_dir, mut machine) = node(sized(1, 0..20, 50_000)).await?;
    let stream = send::<Types>(vote(1), snapshot(&mut machine).await?);
    let pieces: Vec<_> = stream.map(Result::unwrap).collect().await;
    receive(&machine, &pieces.concat()).await?;
    for at in 1..pieces.len() {
        let [mut lost, mut repeated, mut swapped] = [(); 3].map(|()| pieces.clone());
        lost.remove(at);
        repeated.insert(at, pieces[at].clone());
        swapped.swap(at - 1, at);
        for pieces in [lost, repeated, swapped] {
            assert_fails(receive(&machine, &pieces.concat()).await, "snapshot");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_stream_that_fails_or_stalls_holds_nothing_up() -> Outcome {
    let ((_from, mut sender), (_to, mut receiver)) = (node(entries(1, 0..5)).await?, node(Vec::new()).await?);
    let (state, bytes) = (receiver.state(), stream_bytes(snapshot(&mut sender).await?).await?);
    let half = || stream::iter([io::Result::Ok(bytes[..bytes.len() / 2].to_vec())]);
    let reset = stream::iter([Err(io::Error::other("connection reset"))]);
    assert_fails(state.receive(half().chain(reset)).await, "connection reset");
    assert_fails(state.receive(half().chain(half()).chain(half()).chain(stream::pending())).await, "damaged");

    let mut stalled = Box::pin(state.receive(half().chain(stream::pending())));
    assert_waits(&mut stalled).await;
    apply(&mut receiver, entries(1, 0..1)).await?;
    transfer(&mut sender, &mut receiver).await?;
    // If its thread went on waiting after this, the runtime would never shut down.
    drop(stalled);
    assert_eq!(counts(&*state.read()?)?, once_each(5));
    Ok(())
}

#[tokio::test]
async fn a_dropped_stream_frees_its_read_transaction() -> Outcome {
    let (dir, mut machine) = node(sized(1, 0..100, 50_000)).await?;
    let env = state_env(&dir)?;
    let mut stream = send::<Types>(vote(1), snapshot(&mut machine).await?);
    stream.next().await.unwrap()?;
    assert_eq!(env.readers()?.len(), 1);
    drop(stream);
    until(|| env.readers().unwrap().is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn damage_on_the_sender_is_not_passed_on() -> Outcome {
    let (dir, mut sender) = node(sized(1, 0..3, 50_000)).await?;
    let (_to, receiver) = node(Vec::new()).await?;
    let path = dir.path().join("state/data.mdb");
    let at = fs::read(&path)?.windows(64).position(|bytes| bytes == [b'x'; 64]).unwrap();
    // This opener wrote the page, and so takes it as verified.
    fs::File::options().write(true).open(&path)?.write_all_at(b"y", at as u64)?;
    let stream = send::<Types>(vote(1), snapshot(&mut sender).await?);
    assert_fails(receiver.state().receive(stream).await, "is damaged");
    Ok(())
}

#[tokio::test]
async fn what_would_stop_the_receiver_is_refused_before_the_install() -> Outcome {
    let ((_to, mut receiver), from) = (node(Vec::new()).await?, tempdir()?);
    let (_log, mut sender) = open_with(&from, Options::new(), Options::new().page_size(16 << 10)).await?;
    apply(&mut sender, entries(3, 0..5)).await?;
    assert_fails(transfer(&mut sender, &mut receiver).await, "larger pages");
    let deposed = send::<Types>(vote(2), snapshot(&mut sender).await?);
    assert_fails(sender.state().receive(deposed).await, "after its sender's vote");
    Ok(())
}
