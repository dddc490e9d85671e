//! Reading the log, from memory where possible.

use std::fmt::{self, Debug};
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::{Stream, TryStreamExt, stream};
use mdbx_store::Result;
use openraft::entry::RaftEntry;
use openraft::type_config::alias::VoteOf;
use openraft::{RaftLogReader, RaftTypeConfig};

use super::tail::{Sources, Tail};
use super::{StoredEntry, tables};
use crate::background::{SlowDrop, blocking, to_io};
use crate::directory::Directory;
use crate::encoding::invalid;

/// A read that may stop early does so once it has this many bytes.
const PORTION: usize = 1 << 20;

/// What the store, its readers and its writer share.
pub(super) struct Log<C: RaftTypeConfig> {
    pub directory: Arc<SlowDrop<Directory>>,
    tail: Mutex<Tail<C>>,
}

impl<C: RaftTypeConfig> Log<C> {
    pub fn new(directory: Arc<SlowDrop<Directory>>, tail: Tail<C>) -> Self {
        Log { directory, tail: Mutex::new(tail) }
    }

    /// Nobody waits for the disk while holding this.
    pub fn tail(&self) -> Result<MutexGuard<'_, Tail<C>>> {
        let tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.failure.clone().map_or(Ok(tail), Err)
    }

    fn read_stored(&self, range: &Range<u64>, limit: usize) -> Result<Vec<C::Entry>>
    where
        C::Entry: StoredEntry,
    {
        // Both are taken under the lock, so the transaction has every entry that has left the tail.
        let (txn, sources) =
            self.tail().and_then(|tail| Ok((self.directory.log.read()?, tail.find(range, limit))))?;
        let stored = tables::entries(&txn, sources.stored.clone())?;
        decode_up_to::<C>(stored.chain(recent(&sources)), limit)
    }
}

fn recent(sources: &Sources) -> impl Iterator<Item = Result<(u64, &[u8])>> {
    sources.recent.iter().zip(sources.stored.end..).map(|(bytes, index)| Ok((index, &**bytes)))
}

fn decode_up_to<'e, C: RaftTypeConfig<Entry: StoredEntry>>(
    encoded: impl Iterator<Item = Result<(u64, &'e [u8])>>,
    limit: usize,
) -> Result<Vec<C::Entry>> {
    let (mut entries, mut taken) = (Vec::new(), 0);
    for entry in encoded {
        let (index, bytes) = entry?;
        entries.push(tables::decode_entry::<C>(index, bytes)?);
        taken += bytes.len();
        if taken >= limit {
            break;
        }
    }
    Ok(entries)
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(index) => *index,
        Bound::Excluded(index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(index) => index.saturating_add(1),
        Bound::Excluded(index) => *index,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

/// Reads a [`LogStore`](crate::LogStore). It sees an entry as soon as `append` has returned.
#[derive(Clone)]
pub struct LogReader<C: RaftTypeConfig>(pub(super) Arc<Log<C>>);

impl<C: RaftTypeConfig<Entry: StoredEntry>> LogReader<C> {
    async fn read(&self, range: Range<u64>, limit: usize) -> io::Result<Vec<C::Entry>> {
        let sources = self.0.tail().map_err(to_io)?.find(&range, limit);
        if sources.stored.is_empty() {
            return decode_up_to::<C>(recent(&sources), limit).map_err(to_io);
        }
        let log = self.0.clone();
        blocking(move || log.read_stored(&range, limit)).await
    }
}

impl<C: RaftTypeConfig<Entry: StoredEntry>> RaftLogReader<C> for LogReader<C> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read(half_open(range), usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        self.read(start..end, PORTION).await
    }

    /// Reads a portion at a time, since a node that is catching up may be asked to apply any amount at once.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<C::Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let (reader, Range { start, end }) = (&*self, half_open(range));
        let portions = stream::try_unfold(None, move |next: Option<u64>| async move {
            let entries = reader.read(next.unwrap_or(start)..end, PORTION).await?;
            let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(None) };
            if let Some(next) = next.filter(|next| *next != first.index()) {
                return Err(invalid(format!("log entry {next} was purged while it was being read")));
            }
            let next = last.index() + 1;
            Ok(Some((stream::iter(entries.into_iter().map(Ok)), Some(next))))
        });
        Box::pin(portions.try_flatten())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        Ok(self.0.tail().map_err(to_io)?.vote.clone())
    }
}

impl<C: RaftTypeConfig> Debug for LogReader<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LogReader").field(&self.0.directory.log).finish()
    }
}
