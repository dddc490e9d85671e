//! What operators can see: who has the database open, who is writing, and counts of the work done.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Connection, Counts, Wait};
use crate::error::Result;
use crate::lock::{ConnectionEntry, Doing, Since, SyncLock};
use crate::os;
use crate::page::CommitId;

/// After this many seconds, the holder of the sync lock is named even if no writer is waiting yet.
const LONG_SYNC: u64 = 2;

/// A live connection to the same database.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub pid: u32,
    pub is_read_only: bool,
    pub is_this: bool,
}

/// The holder of a lock that others wait for.
#[derive(Clone, Copy, Debug)]
pub struct Holder {
    pub pid: u32,
    /// For how long it has held the lock.
    pub seconds: u64,
    pub is_alive: bool,
}

impl Holder {
    pub(super) fn of(Since { pid, time }: Since, is_alive: bool) -> Holder {
        Holder { pid, seconds: os::unix_seconds().saturating_sub(time), is_alive }
    }
}

/// Whom to tell of a writer's wait that has lasted this long.
#[derive(Clone)]
pub struct LongWait(pub Duration, pub Arc<dyn Fn(Holder) + Send + Sync>);

impl fmt::Debug for LongWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LongWait").field(&self.0).finish_non_exhaustive()
    }
}

/// The statistics of the lock table, as one connection reads and keeps them.
#[derive(Clone, Copy)]
pub struct Activity<'c>(pub(super) &'c Connection);

impl<'c> Activity<'c> {
    pub fn peers(self) -> Result<Vec<Peer>> {
        let (locks, mut peers) = (&self.0.locks, Vec::new());
        for entry in locks.table().statistics().connections() {
            if locks.is_alive(entry.owner)? {
                peers.push(Peer {
                    pid: entry.pid,
                    is_read_only: entry.is_read_only,
                    is_this: entry.owner == locks.owner(),
                });
            }
        }
        let observers = locks.observers()?.into_iter().filter(|&(_, doing)| doing == Doing::OBSERVING);
        peers.extend(observers.map(|(pid, _)| Peer { pid, is_read_only: true, is_this: false }));
        peers.extend(locks.observer().map(|_| Peer { pid: self.0.pid, is_read_only: true, is_this: true }));
        Ok(peers)
    }

    /// Takes the writer lock, and shows who has it and since when. Returns `false` if the wait ran out. Any wait is added
    /// to `waited`.
    #[inline]
    pub(super) fn lock_writer(self, wait: Wait, waited: &mut Duration) -> Result<bool> {
        let is_locked = match self.when_to_tell(wait) {
            None => self.0.locks.lock_writer(wait, waited)?,
            Some((early, LongWait(_, tell))) => {
                self.0.locks.lock_writer(early, waited)? || {
                    self.holder()?.into_iter().for_each(&**tell);
                    self.0.locks.lock_writer(wait, waited)?
                }
            }
        };
        if is_locked {
            self.0.table().statistics().note_holder(self.now());
        }
        Ok(is_locked)
    }

    #[inline]
    fn now(self) -> Since {
        Since { pid: self.0.pid, time: os::unix_seconds() }
    }

    /// Shows that this connection has begun to sync the WAL.
    pub(super) fn note_leader(self) {
        self.0.table().statistics().note_leader(self.now());
    }

    /// Returns the first part of a wait, after which the caller wants to be told who holds it up.
    #[inline]
    fn when_to_tell(self, wait: Wait) -> Option<(Wait, &'c LongWait)> {
        let long_wait = self.0.config.long_wait.as_ref().filter(|LongWait(after, _)| wait.left() > *after)?;
        Some((Wait::Until(Instant::now().checked_add(long_wait.0)?), long_wait))
    }

    /// Takes the sync lock, and shows who has it and since when. The error is `Busy` if the wait runs out.
    pub(super) fn lock_sync(self, wait: Wait) -> Result<SyncLock<'c>> {
        let Connection { locks, pid, .. } = self.0;
        let lock = locks.lock_sync(wait)?;
        let entry = ConnectionEntry { owner: locks.owner(), pid: *pid, is_read_only: false };
        self.0.table().statistics().note_syncer(Some((entry, os::unix_seconds())));
        Ok(lock)
    }

    /// Like [`lock_sync`](Self::lock_sync), for the holder of the writer lock. While it waits, it shows that it is held up.
    pub(super) fn lock_sync_for_writer(self, wait: Wait) -> Result<SyncLock<'c>> {
        self.held_up(|| match self.when_to_tell(wait) {
            None => self.lock_sync(wait),
            Some((early, LongWait(_, tell))) => self.lock_sync(early).or_else(|_| {
                self.syncer()?.into_iter().for_each(|syncer| tell_on_a_thread(tell, syncer));
                self.lock_sync(wait)
            }),
        })
    }

    /// Shows that the holder of the writer lock waits for another's sync, for as long as `wait` takes.
    pub(super) fn held_up<T>(self, wait: impl FnOnce() -> T) -> T {
        self.0.table().statistics().set_writer_held_up(true);
        let result = wait();
        self.0.table().statistics().set_writer_held_up(false);
        result
    }

    /// Comes while a commit waits for another's sync of the WAL. Returns whether it has `waited` long enough to tell of that.
    pub(super) fn tell_of_leader(self, waited: Duration) -> Result<bool> {
        self.tell_of(Self::leader, waited)
    }

    /// The same, while a commit waits for the sync lock.
    pub(super) fn tell_of_syncer(self, waited: Duration) -> Result<bool> {
        self.tell_of(Self::syncer, waited)
    }

    fn tell_of(self, find: fn(Self) -> Result<Option<Holder>>, waited: Duration) -> Result<bool> {
        let Some(LongWait(_, tell)) =
            self.0.config.long_wait.as_ref().filter(|LongWait(after, _)| waited >= *after)
        else {
            return Ok(false);
        };
        Ok(find(self)?.inspect(|&holder| tell_on_a_thread(tell, holder)).is_some())
    }

    /// Returns whoever is syncing the WAL, unless that one is waiting for a writer to finish its record.
    fn leader(self) -> Result<Option<Holder>> {
        let group = self.0.table().group_commit();
        let Some(owner) = group.leader() else { return Ok(None) };
        let is_to_blame = group.unfinished_append().is_none() && self.0.locks.is_alive(owner)?;
        Ok(is_to_blame.then(|| Holder::of(self.0.table().statistics().leader(), true)))
    }

    /// Returns who holds up writers. That is the holder of the writer lock, unless it is waiting for another's sync, or the WAL
    /// has been syncing for long. Without a writer, it is whoever has been syncing or opening for long.
    pub fn holder(self) -> Result<Option<Holder>> {
        let (statistics, is_slow) =
            (self.0.table().statistics(), |holder: &Holder| holder.seconds >= LONG_SYNC);
        if let Some(leader) = self.leader()?.filter(is_slow) {
            return Ok(Some(leader));
        }
        let Some(owner) = self.0.table().writer_lock().holder() else {
            let opener = self.0.locks.opener()?.map(|opener| Holder::of(opener, true));
            return Ok(self.syncer()?.filter(is_slow).or(opener.filter(is_slow)));
        };
        if statistics.is_writer_held_up()
            && let Some(syncer) = self.leader()?.or(self.syncer()?)
        {
            return Ok(Some(syncer));
        }
        Ok(Some(Holder::of(statistics.holder(), self.0.locks.is_alive(owner)?)))
    }

    /// Returns the holder of the sync lock. The kernel takes that lock from a dead one.
    fn syncer(self) -> Result<Option<Holder>> {
        let Some((entry, time)) = self.0.table().statistics().syncer() else { return Ok(None) };
        Ok(self.0.locks.is_alive(entry.owner)?.then(|| Holder::of(Since { pid: entry.pid, time }, true)))
    }

    /// Runs a call that waits for the disk, and counts it.
    pub(super) fn timing_sync<T>(self, sync: impl FnOnce() -> T) -> T {
        if self.0.config.is_temporary {
            return sync();
        }
        let start = Instant::now();
        let result = sync();
        self.0.table().statistics().count_sync(start.elapsed(), os::unix_seconds());
        result
    }

    /// Comes when a commit has become the tip.
    #[inline]
    pub(super) fn count_commit(self, id: CommitId) {
        self.0.table().statistics().count_commit(self.mix(id.0));
    }

    /// Mixes an id with the file's identity, and back, so that the time of another file's commit is not taken for this one's.
    #[inline]
    fn mix(self, id: u64) -> u64 {
        id ^ self.0.identity.uuid as u64
    }

    /// A random number that stays the same for as long as any connection keeps the database open.
    pub fn epoch(self) -> u64 {
        self.0.table().recovery().epoch()
    }

    pub fn counts(self) -> Counts {
        self.0.table().statistics().counts()
    }

    /// When the commit `head`, which has just been read, was made. It is in seconds since 1970, if the lock table knows it.
    pub fn last_commit_time(self, head: CommitId) -> Option<u64> {
        let (key, time) = self.0.table().statistics().last_commit();
        // A commit is counted just after it is published.
        let oldest = head.0.saturating_sub(self.0.table().writer_lock().holder().is_some().into());
        (oldest..=self.0.head_id().0.max(self.0.tip_version().id())).contains(&self.mix(key)).then_some(time)
    }

    pub fn last_sync_time(self) -> Option<u64> {
        self.0.table().statistics().last_sync_time()
    }
}

/// The callback may write to the database, which the calling thread could not: it holds the writer lock, or is in a commit.
fn tell_on_a_thread(tell: &Arc<dyn Fn(Holder) + Send + Sync>, holder: Holder) {
    let tell = tell.clone();
    let _ = os::spawn("mdbx-store-wait", Box::new(move || tell(holder)));
}
