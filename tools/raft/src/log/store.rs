//! Changing the log.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::{fmt, io, thread};

use mdbx_store::Result;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::vote::{RaftLeaderId, RaftVote};
use openraft::{LogState, RaftTypeConfig};
use tokio::sync::oneshot;

use super::StoredEntry;
use super::reader::{Log, LogReader};
use super::tables::{Change, decode_entry};
use super::tail::Tail;
use super::writer::{self, Job};
use crate::background::{SlowDrop, blocking, to_io};
use crate::directory::Directory;
use crate::encoding::{encode, invalid};

/// The log to give to `Raft::new`, from [`open`](crate::open): entries, the vote and the committed id.
///
/// An append returns at once, and is reported flushed when it is durable. Those that arrive during one sync
/// share the next. A vote, a truncation and a purge are durable when they return. After a failed write, every
/// call fails until the directory is opened again.
///
/// The committed id has no sync of its own: it goes with the next change, or after 100 ms. So after a power
/// loss a node may start a few commands behind what it had shown, until it hears of them again. A linearizable
/// read never sees that state: a leader that restarts must win an election and commit an entry before it serves one.
pub struct LogStore<C: RaftTypeConfig> {
    log: Arc<Log<C>>,
    queue: Sender<Job<C>>,
}

impl<C: RaftTypeConfig<Entry: StoredEntry>> LogStore<C> {
    pub(crate) fn start(tail: Tail<C>, directory: Arc<SlowDrop<Directory>>) -> io::Result<Self> {
        let (log, (queue, jobs)) = (Arc::new(Log::new(directory, tail)), mpsc::channel());
        let shared = log.clone();
        thread::Builder::new().name("raft-log".into()).spawn(move || writer::run(&shared, jobs))?;
        Ok(LogStore { log, queue })
    }

    fn submit(&self, job: Job<C>) -> io::Result<()> {
        self.queue.send(job).map_err(|_| stopped())
    }

    /// Changes the tail, and waits until the disk agrees.
    async fn change(&self, edit: impl FnOnce(&mut Tail<C>) -> Option<Change>) -> io::Result<()> {
        let change = edit(&mut *self.log.tail().map_err(to_io)?);
        let (done, outcome) = oneshot::channel();
        self.submit(Job { change, flushed: IOFlushed::noop(), done: Some(done) })?;
        outcome.await.map_err(|_| stopped())?.map_err(to_io)
    }

    /// Adds all of the entries to the tail, or none.
    fn stage(&self, entries: impl IntoIterator<Item = C::Entry>) -> Result<Option<Change>> {
        let (mut encoded, mut last) = (Vec::new(), None::<LogIdOf<C>>);
        let mut changes_members = false;
        for entry in entries {
            if let Some(id) = last.filter(|id| id.index() + 1 != entry.index()) {
                return Err(invalid(format!("entry {} cannot follow entry {id}", entry.index())).into());
            }
            let bytes = entry.to_bytes()?;
            // Once stored, an entry that cannot be read back would keep the node from ever starting again.
            decode_entry::<C>(entry.index(), &bytes)?;
            encoded.push(Arc::from(bytes));
            changes_members |= entry.get_membership().is_some();
            last = Some(entry.log_id());
        }
        let Some(last) = last else { return Ok(None) };
        let first = last.index() + 1 - encoded.len() as u64;
        let mut tail = self.log.tail()?;
        tail.append(first, &encoded, last)?;
        let ends_sole_membership = changes_members && tail.sole_member.take().is_some();
        Ok(Some(Change::Append { first, entries: encoded, ends_sole_membership }))
    }
}

fn stopped() -> io::Error {
    io::Error::other("the log's writer has stopped")
}

impl<C: RaftTypeConfig<Entry: StoredEntry>> RaftLogStorage<C> for LogStore<C> {
    type LogReader = LogReader<C>;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let tail = self.log.tail().map_err(to_io)?;
        Ok(LogState { last_purged_log_id: tail.purged().cloned(), last_log_id: tail.last().cloned() })
    }

    async fn get_log_reader(&mut self) -> LogReader<C> {
        LogReader(self.log.clone())
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        let other = vote.leader_id().node_id();
        if self.log.tail().map_err(to_io)?.sole_member.as_ref().is_some_and(|own| own != other) {
            return Err(invalid(format!(
                "this node was seeded as a cluster of its own, and node {other} is not part of it; \
                 seed one node only, and start the others with empty directories"
            )));
        }
        let encoded = encode(vote).map_err(to_io)?;
        self.change(|tail| {
            tail.vote = Some(vote.clone());
            Some(Change::Vote(encoded))
        })
        .await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<C>>) -> io::Result<()> {
        let change = Change::Committed(encode(&committed).map_err(to_io)?);
        self.log.tail().map_err(to_io)?.committed = committed;
        self.submit(Job { change: Some(change), flushed: IOFlushed::noop(), done: None })
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<C>>> {
        Ok(self.log.tail().map_err(to_io)?.committed.clone())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry, IntoIter: Send> + Send,
    {
        match self.stage(entries) {
            Ok(change) => self.submit(Job { change, flushed, done: None })?,
            Err(error) => {
                flushed.io_completed(Err(to_io(error.clone())));
                return Err(to_io(error));
            }
        }
        if self.log.tail().map_err(to_io)?.is_backlogged() {
            self.change(|_| None).await?;
        }
        Ok(())
    }

    async fn truncate_after(&mut self, keep: Option<LogIdOf<C>>) -> io::Result<()> {
        self.change(|tail| {
            tail.truncate_after(keep);
            Some(Change::Truncate { from: tail.end() })
        })
        .await
    }

    async fn purge(&mut self, id: LogIdOf<C>) -> io::Result<()> {
        let (through, directory) = (id.index(), self.log.directory.clone());
        // Until the state is on disk, these entries are the only durable copy of what they did.
        blocking(move || directory.make_durable::<C>(through)).await?;
        let change = Change::Purge { through, id: encode(&id).map_err(to_io)? };
        self.change(|tail| tail.purge(id).then_some(change)).await
    }
}

impl<C: RaftTypeConfig> fmt::Debug for LogStore<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LogStore").field(&self.log.directory.log).finish()
    }
}
