//! What the lock file shows to operators: who has the database open, who is writing, and counts of the work done.
//!
//! No protocol depends on any of it, so it needs no order in memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Store, Turn, Wait};
use crate::error::Result;
use crate::lock::Word;
use crate::os;
use crate::page::CommitId;

/// An entry of the roster has the owner above this bit, and the process below. 0 is free.
const READ_ONLY: u64 = 1 << 32;
const OWNER_SHIFT: u32 = 48;

#[derive(Clone, Copy, Debug)]
pub struct Opener {
    pub pid: u32,
    pub is_read_only: bool,
    pub is_this: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Holder {
    pub pid: u32,
    pub seconds: u64,
    pub is_alive: bool,
}

/// Since the first of the present connections came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub commits: u64,
    pub pages: u64,
    pub bytes: u64,
    pub syncs: u64,
    pub sync_time: Duration,
    pub lock_wait_time: Duration,
}

/// Whom to tell of a wait for the writer lock that has lasted this long.
#[derive(Clone)]
pub struct LongWait(pub Duration, pub Arc<dyn Fn(Holder) + Send + Sync>);

impl fmt::Debug for LongWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LongWait").field(&self.0).finish_non_exhaustive()
    }
}

fn owner_of(entry: u64) -> u16 {
    (entry >> OWNER_SHIFT) as u16
}

impl Store {
    /// What the first connection does. The time of the last commit stays, since it says which commit it is of.
    pub(super) fn reset_activity(&self) {
        use Word::*;
        for word in [Commits, PageBytes, RecordBytes, Syncs, SyncNanos, LockWaitNanos, LastSync] {
            self.board().note(word, 0);
        }
    }

    /// Enters this connection in the roster, if there is room. Entries of the dead stay until their place or their
    /// number is needed.
    pub(super) fn enrol(&self) {
        let (roster, owner) = (self.board().roster(), self.locks.owner());
        self.strike_off();
        let own = u64::from(owner) << OWNER_SHIFT | if self.config.read_only { READ_ONLY } else { 0 };
        let take_first = |is_vacant: &dyn Fn(u64) -> bool| {
            let replace = |entry| is_vacant(entry).then_some(own | u64::from(self.pid));
            roster.iter().any(|place| place.fetch_update(Relaxed, Relaxed, replace).is_ok())
        };
        if !take_first(&|entry| entry == 0) {
            take_first(&|entry| matches!(self.locks.is_alive(owner_of(entry)), Ok(false)));
        }
    }

    pub(super) fn strike_off(&self) {
        for place in self.board().roster() {
            let _ = place
                .fetch_update(Relaxed, Relaxed, |entry| (owner_of(entry) == self.locks.owner()).then_some(0));
        }
    }

    pub fn openers(&self) -> Result<Vec<Opener>> {
        let mut openers = Vec::new();
        for entry in self.board().roster().iter().map(|place| place.load(Relaxed)).filter(|&entry| entry != 0)
        {
            let (owner, pid, is_read_only) = (owner_of(entry), entry as u32, entry & READ_ONLY != 0);
            if self.locks.is_alive(owner)? {
                openers.push(Opener { pid, is_read_only, is_this: owner == self.locks.owner() });
            }
        }
        Ok(openers)
    }

    /// Takes the writer lock, and shows who has it and since when. Gives `false` if the wait ran out.
    #[inline]
    pub(super) fn lock_writer(&self, wait: Wait) -> Result<bool> {
        let is_locked = match &self.config.long_wait {
            None => self.locks.lock_writer(wait)?,
            Some(long_wait) => self.lock_writer_or_tell(wait, long_wait)?,
        };
        if is_locked {
            self.board().note(Word::Holder, os::unix_seconds() << 32 | u64::from(self.pid));
        }
        Ok(is_locked)
    }

    fn lock_writer_or_tell(&self, wait: Wait, LongWait(after, tell): &LongWait) -> Result<bool> {
        if wait.left() > *after
            && let Some(deadline) = Instant::now().checked_add(*after)
        {
            if self.locks.lock_writer(Wait::Until(deadline))? {
                return Ok(true);
            }
            self.holder()?.into_iter().for_each(&**tell);
        }
        self.locks.lock_writer(wait)
    }

    pub fn holder(&self) -> Result<Option<Holder>> {
        let (owner, holder) = (self.board().get(Word::Writer) as u16, self.board().get(Word::Holder));
        if owner == 0 {
            return Ok(None);
        }
        let seconds = os::unix_seconds().saturating_sub(holder >> 32);
        Ok(Some(Holder { pid: holder as u32, seconds, is_alive: self.locks.is_alive(owner)? }))
    }

    /// Runs a call that waits for the disk, and counts it.
    pub(super) fn timing_sync<T>(&self, sync: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = sync();
        self.board().add(Word::SyncNanos, start.elapsed().as_nanos() as u64);
        self.board().add(Word::Syncs, 1);
        self.board().note(Word::LastSync, os::unix_seconds());
        result
    }

    pub fn counts(&self) -> Counts {
        let (get, page_bytes) = (|word| self.board().get(word), self.board().get(Word::PageBytes));
        Counts {
            commits: get(Word::Commits),
            pages: self.page_size().pages_for(page_bytes),
            bytes: page_bytes.saturating_add(get(Word::RecordBytes)),
            syncs: get(Word::Syncs),
            sync_time: Duration::from_nanos(get(Word::SyncNanos)),
            lock_wait_time: Duration::from_nanos(get(Word::LockWaitNanos)),
        }
    }

    /// In seconds since 1970, if the lock file knows it. `head` has just been read.
    pub fn last_commit_time(&self, head: CommitId) -> Option<u64> {
        let (id, time) = (
            self.board().get(Word::LastCommit) ^ self.identity.uuid as u64,
            self.board().get(Word::LastCommitTime),
        );
        // A commit is noted just after it is published.
        let oldest = head.0.saturating_sub(u64::from(self.board().get(Word::Writer) != 0));
        (oldest..=self.head_id().0).contains(&id).then_some(time)
    }

    pub fn last_sync_time(&self) -> Option<u64> {
        Some(self.board().get(Word::LastSync)).filter(|&time| time != 0)
    }
}

impl Turn {
    /// Comes when a commit has been published. It reads no clock, but takes the time of the lock or of the last sync.
    #[inline]
    pub(super) fn count_commit(&self, id: CommitId) {
        let board = self.board();
        board.count(Word::Commits, 1);
        board.note(Word::LastCommitTime, (board.get(Word::Holder) >> 32).max(board.get(Word::LastSync)));
        board.note(Word::LastCommit, id.0 ^ self.identity.uuid as u64);
    }
}
