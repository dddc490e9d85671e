//! Moving a snapshot between nodes. At each end a thread does the work, behind a short channel.

use std::error::Error;
use std::io::{self, Cursor, Read, Write};
use std::pin::pin;
use std::thread;

use futures_util::future::{self, Either};
use futures_util::{Stream, StreamExt, stream};
use mdbx_store::Result;
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::vote::{RaftLeaderId, RaftVote};
use openraft::{RaftTypeConfig, Snapshot};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::SnapshotData;
use super::frames::{FrameReader, FrameWriter, damaged};
use super::tables::{read_item, write_item};
use crate::State;
use crate::background::{blocking, to_io};
use crate::encoding::{decode, encode, invalid};

/// The pieces that may wait in a channel.
const PIECES: usize = 4;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Head<C: RaftTypeConfig> {
    vote: VoteOf<C>,
    meta: SnapshotMetaOf<C>,
    max_key: usize,
}

/// Turns the arguments of your network's `full_snapshot` into a stream of bytes for [`State::receive`].
///
/// It reads no faster than it is polled, in pieces of about 256 KiB at most, while the node goes on applying.
/// Dropping it ends the work. Until then it holds a read transaction, so give the transfer a time limit.
pub fn send<C: RaftTypeConfig>(
    vote: VoteOf<C>,
    snapshot: SnapshotOf<C, SnapshotData>,
) -> impl Stream<Item = io::Result<Vec<u8>>> + Send + Unpin + 'static {
    let (sender, mut pieces) = mpsc::channel(PIECES);
    let Snapshot { meta, snapshot: data } = snapshot;
    let head = Head::<C> { vote, meta, max_key: data.max_key };
    // Not one of the runtime's threads, since it would wait for this one when it shuts down.
    let spawned = thread::Builder::new().name("raft-send".into()).spawn(move || {
        if let Err(error) = write_stream(&head, &data, &mut Outlet(&sender)) {
            _ = sender.blocking_send(Err(to_io(error)));
        }
    });
    stream::iter(spawned.err().map(Err)).chain(stream::poll_fn(move |context| pieces.poll_recv(context)))
}

fn write_stream<C: RaftTypeConfig>(head: &Head<C>, data: &SnapshotData, out: &mut dyn Write) -> Result<()> {
    let mut out = FrameWriter::new(out)?;
    write_item(&mut out, &encode(head)?)?;
    out.end_part()?;
    data.write_tables(&mut out)?;
    Ok(out.finish()?)
}

struct Outlet<'s>(&'s Sender<io::Result<Vec<u8>>>);

impl Write for Outlet<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Received<C> = (VoteOf<C>, SnapshotOf<C, SnapshotData>);

pub async fn receive<C, B, E>(
    state: State<C>,
    stream: impl Stream<Item = Result<B, E>>,
) -> io::Result<Received<C>>
where
    C: RaftTypeConfig,
    B: AsRef<[u8]> + Send + 'static,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    let (sender, pieces) = mpsc::channel(PIECES);
    let spooling = blocking(move || read_stream(&state, &mut Inlet { pieces, piece: None }));
    let feeding = async move {
        let mut stream = pin!(stream.map(|piece| {
            piece.map_err(|error| io::Error::other(format!("the snapshot's stream failed: {}", error.into())))
        }));
        while let Some(piece) = stream.next().await {
            if sender.send(piece).await.is_err() {
                break;
            }
        }
    };
    // A refusal does not wait for a sender that has stalled.
    match future::select(pin!(spooling), pin!(feeding)).await {
        Either::Left((result, _)) => result,
        Either::Right(((), spooling)) => spooling.await,
    }
}

fn read_stream<C: RaftTypeConfig>(state: &State<C>, input: &mut dyn Read) -> Result<Received<C>> {
    let mut input = FrameReader::new(input)?;
    if !input.next_part()? {
        return Err(damaged("it has no head").into());
    }
    let Head::<C> { vote, meta, max_key } =
        decode(read_item(&mut input, &mut Vec::new())?, "the snapshot's head")?;
    // A deposed leader may have applied its successor's entries by the time that it takes the snapshot.
    // openraft panics if it is given those under the older vote.
    let leader = vote.leader_id().to_committed();
    if let Some(id) = meta.last_log_id.as_ref().filter(|id| *id.committed_leader_id() > leader) {
        return Err(invalid(format!("the snapshot ends at {id}, after its sender's vote {vote}")).into());
    }
    let limit = state.env().limits().max_key();
    if max_key > limit {
        let problem =
            format!("the sender has larger pages: its keys may have {max_key} bytes, and ours {limit}");
        return Err(invalid(problem).into());
    }
    let snapshot = SnapshotData::spool(&state.dir, max_key, |out| Ok(input.copy_to(out)?))?;
    Ok((vote, Snapshot { meta, snapshot }))
}

struct Inlet<B> {
    pieces: Receiver<io::Result<B>>,
    piece: Option<Cursor<B>>,
}

impl<B: AsRef<[u8]>> Read for Inlet<B> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.piece.as_mut().map_or(Ok(0), |piece| piece.read(out))?;
            if count > 0 || out.is_empty() {
                return Ok(count);
            }
            let Some(piece) = self.pieces.blocking_recv() else { return Ok(0) };
            self.piece = Some(Cursor::new(piece?));
        }
    }
}
