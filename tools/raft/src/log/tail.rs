//! The log as it will be once all that is queued is written, and its newest entries.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use mdbx_store::{Error, Result};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, RaftTypeConfig};

use crate::encoding::invalid;

/// The bytes of durable entries that stay in memory, so that replication and applying need no other thread.
const CACHE: usize = 4 << 20;
/// The bytes past which an append waits for the disk.
const BACKLOG: usize = 32 << 20;

pub struct Tail<C: RaftTypeConfig> {
    pub vote: Option<VoteOf<C>>,
    pub committed: Option<LogIdOf<C>>,
    /// The id of this node, if it was seeded and has never had another member.
    pub sole_member: Option<C::NodeId>,
    pub failure: Option<Error>,
    purged: Option<LogIdOf<C>>,
    /// The last entry, or `purged` if there is none.
    last: Option<LogIdOf<C>>,
    /// The index of the first entry, or `end()` if there is none.
    start: u64,
    /// The entries just below `end()`.
    recent: VecDeque<Recent>,
    recent_bytes: usize,
    /// The number of appends so far.
    appends: u64,
}

struct Recent {
    bytes: Arc<[u8]>,
    /// How many appends came before the one that brought it.
    append: u64,
}

/// Where to find a range of entries.
pub struct Sources {
    pub stored: Range<u64>,
    /// The entries from `stored.end` on.
    pub recent: Vec<Arc<[u8]>>,
}

impl<C: RaftTypeConfig> Tail<C> {
    /// `held` is the first index and the last id of the entries on disk.
    pub fn new(purged: Option<LogIdOf<C>>, held: Option<(u64, LogIdOf<C>)>) -> Self {
        let (start, last) = match held {
            Some((start, last)) => (start, Some(last)),
            None => (purged.next_index(), purged.clone()),
        };
        let (vote, committed, failure, recent) = (None, None, None, VecDeque::new());
        Tail {
            vote,
            committed,
            sole_member: None,
            failure,
            purged,
            last,
            start,
            recent,
            recent_bytes: 0,
            appends: 0,
        }
    }

    pub fn purged(&self) -> Option<&LogIdOf<C>> {
        self.purged.as_ref()
    }

    pub fn last(&self) -> Option<&LogIdOf<C>> {
        self.last.as_ref()
    }

    pub fn end(&self) -> u64 {
        self.last.next_index()
    }

    fn recent_start(&self) -> u64 {
        self.end() - self.recent.len() as u64
    }

    pub fn is_backlogged(&self) -> bool {
        self.recent_bytes > BACKLOG
    }

    /// Adds the consecutive entries that end with `last`. A log that has never had one may begin anywhere.
    pub fn append(&mut self, first: u64, entries: &[Arc<[u8]>], last: LogIdOf<C>) -> Result<()> {
        debug_assert_eq!(first + entries.len() as u64, last.index() + 1);
        match &self.last {
            None => self.start = first,
            Some(_) if first == self.end() => {}
            Some(id) => return Err(invalid(format!("entry {first} cannot follow entry {id}")).into()),
        }
        self.recent.extend(entries.iter().map(|bytes| Recent { bytes: bytes.clone(), append: self.appends }));
        self.recent_bytes += entries.iter().map(|bytes| bytes.len()).sum::<usize>();
        self.last = Some(last);
        self.appends += 1;
        Ok(())
    }

    pub fn truncate_after(&mut self, keep: Option<LogIdOf<C>>) {
        let end = keep.next_index();
        if end < self.end() {
            let kept = end.saturating_sub(self.recent_start()) as usize;
            self.forget(kept..self.recent.len());
            self.last = if end > self.start { keep } else { self.purged.clone() };
            self.start = self.start.min(self.end());
        }
    }

    /// Tells whether that was news.
    pub fn purge(&mut self, through: LogIdOf<C>) -> bool {
        let start = through.index() + 1;
        if start <= self.purged.next_index() {
            return false;
        }
        self.forget(0..start.min(self.end()).saturating_sub(self.recent_start()) as usize);
        if start >= self.end() {
            self.last = Some(through.clone());
        }
        (self.start, self.purged) = (self.start.max(start), Some(through));
        true
    }

    /// Makes room, now that so many appends are on disk.
    pub fn evict(&mut self, durable_appends: u64) {
        while self.recent_bytes > CACHE && self.recent[0].append < durable_appends {
            self.forget(0..1);
        }
    }

    fn forget(&mut self, places: Range<usize>) {
        self.recent_bytes -= self.recent.drain(places).map(|entry| entry.bytes.len()).sum::<usize>();
    }

    /// Finds the part of `range` that the log has. It takes entries from memory until it has `limit` bytes.
    pub fn find(&self, range: &Range<u64>, limit: usize) -> Sources {
        let start = range.start.clamp(self.start, self.end());
        let end = range.end.clamp(start, self.end());
        let split = self.recent_start().clamp(start, end);
        let place = |index: u64| index.saturating_sub(self.recent_start()) as usize;
        let mut taken = 0;
        let recent = self.recent.range(place(split)..place(end)).map_while(|entry| {
            let has_room = taken < limit;
            taken += entry.bytes.len();
            has_room.then(|| entry.bytes.clone())
        });
        Sources { stored: start..split, recent: recent.collect() }
    }
}
