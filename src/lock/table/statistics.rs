//! What the lock table shows to operators. No protocol depends on any of it. Times are in seconds since 1970.

use std::time::Duration;

use super::Word;
use super::atomic::AtomicU64;
use super::atomic::Ordering::Relaxed;

/// An entry of the roster has the connection's number above this bit, and its process below. A free entry is 0.
const READ_ONLY: u64 = 1 << 32;
const OWNER_SHIFT: u32 = 48;

/// A connection that is listed in the roster.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionEntry {
    pub owner: u16,
    pub pid: u32,
    pub is_read_only: bool,
}

impl ConnectionEntry {
    fn encode(self) -> u64 {
        u64::from(self.owner) << OWNER_SHIFT
            | if self.is_read_only { READ_ONLY } else { 0 }
            | u64::from(self.pid)
    }

    fn decode(word: u64) -> ConnectionEntry {
        ConnectionEntry {
            owner: (word >> OWNER_SHIFT) as u16,
            pid: word as u32,
            is_read_only: word & READ_ONLY != 0,
        }
    }
}

/// Which process took a lock, and when.
#[derive(Clone, Copy, Debug, Default)]
pub struct Since {
    pub pid: u32,
    pub time: u64,
}

impl Since {
    #[inline]
    fn encode(self) -> u64 {
        self.time << 32 | u64::from(self.pid)
    }

    #[inline]
    pub fn decode(word: u64) -> Option<Since> {
        (word != 0).then_some(Since { pid: word as u32, time: word >> 32 })
    }
}

/// The work done since the first of the present connections came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub commits: u64,
    pub page_bytes: u64,
    pub record_bytes: u64,
    pub syncs: u64,
    pub sync_time: Duration,
    pub lock_wait_time: Duration,
}

#[derive(Clone, Copy)]
pub struct Statistics<'t> {
    /// Who last took the writer lock.
    holder: Word<'t>,
    /// Says which commit `last_commit_time` is of.
    last_commit: Word<'t>,
    last_commit_time: Word<'t>,
    last_sync_time: Word<'t>,
    commits: Word<'t>,
    page_bytes: Word<'t>,
    record_bytes: Word<'t>,
    syncs: Word<'t>,
    sync_nanos: Word<'t>,
    lock_wait_nanos: Word<'t>,
    /// The holder of the sync lock as an entry of the roster, or 0.
    syncer: Word<'t>,
    syncer_since: Word<'t>,
    /// The holder of the writer lock is waiting for another's sync.
    is_writer_held_up: Word<'t>,
    /// Who last began to sync the WAL.
    leader: Word<'t>,
    /// Who holds the opening lock, or 0.
    opener: Word<'t>,
    roster: &'t [AtomicU64],
}

impl<'t> Statistics<'t> {
    #[inline]
    pub(super) fn new(words: [Word<'t>; 15], roster: &'t [AtomicU64]) -> Self {
        Statistics {
            holder: words[0],
            last_commit: words[1],
            last_commit_time: words[2],
            last_sync_time: words[3],
            commits: words[4],
            page_bytes: words[5],
            record_bytes: words[6],
            syncs: words[7],
            sync_nanos: words[8],
            lock_wait_nanos: words[9],
            syncer: words[10],
            syncer_since: words[11],
            is_writer_held_up: words[12],
            leader: words[13],
            opener: words[14],
            roster,
        }
    }

    /// Starts the counts again. The time of the last commit stays, since it says which commit it is of.
    pub fn reset(self) {
        let Statistics {
            commits,
            page_bytes,
            record_bytes,
            syncs,
            sync_nanos,
            lock_wait_nanos,
            last_sync_time,
            ..
        } = self;
        for word in [commits, page_bytes, record_bytes, syncs, sync_nanos, lock_wait_nanos, last_sync_time] {
            word.note(0);
        }
        self.note_syncer(None);
    }

    pub fn counts(self) -> Counts {
        Counts {
            commits: self.commits.get(),
            page_bytes: self.page_bytes.get(),
            record_bytes: self.record_bytes.get(),
            syncs: self.syncs.get(),
            sync_time: Duration::from_nanos(self.sync_nanos.get()),
            lock_wait_time: Duration::from_nanos(self.lock_wait_nanos.get()),
        }
    }

    #[inline]
    pub fn note_holder(self, holder: Since) {
        self.holder.note(holder.encode());
        self.set_writer_held_up(false);
    }

    #[inline]
    pub fn set_writer_held_up(self, is_held_up: bool) {
        self.is_writer_held_up.note(is_held_up.into());
    }

    /// Whether the holder of the writer lock is waiting for another's sync.
    pub fn is_writer_held_up(self) -> bool {
        self.is_writer_held_up.is_set()
    }

    /// Says who has taken the sync lock and when, or that it is about to be released.
    pub fn note_syncer(self, syncer: Option<(ConnectionEntry, u64)>) {
        syncer.inspect(|(_, time)| self.syncer_since.note(*time));
        self.syncer.set(syncer.map_or(0, |(entry, _)| entry.encode()));
    }

    /// Returns the last holder of the sync lock, if it has not released it, and when it took it.
    pub fn syncer(self) -> Option<(ConnectionEntry, u64)> {
        let entry = Some(self.syncer.get()).filter(|&word| word != 0).map(ConnectionEntry::decode)?;
        Some((entry, self.syncer_since.get()))
    }

    #[inline]
    pub fn holder(self) -> Since {
        Since::decode(self.holder.get()).unwrap_or_default()
    }

    pub fn note_leader(self, leader: Since) {
        self.leader.note(leader.encode());
    }

    pub fn leader(self) -> Since {
        Since::decode(self.leader.get()).unwrap_or_default()
    }

    /// Says who has taken the opening lock, or that it is about to be released.
    pub fn note_opener(self, opener: Option<Since>) {
        self.opener.note(opener.map_or(0, Since::encode));
    }

    pub fn opener(self) -> Option<Since> {
        Since::decode(self.opener.get())
    }

    /// Counts a commit that `key` stands for. It reads no clock, but takes the time of the lock or of the last sync.
    #[inline]
    pub fn count_commit(self, key: u64) {
        self.commits.count(1);
        self.last_commit_time.note(self.holder().time.max(self.last_sync_time.get()));
        self.last_commit.note(key);
    }

    /// Returns the key and the time of the last commit that was counted.
    pub fn last_commit(self) -> (u64, u64) {
        (self.last_commit.get(), self.last_commit_time.get())
    }

    #[inline]
    pub fn count_page_bytes(self, bytes: u64) {
        self.page_bytes.add(bytes);
    }

    pub fn count_record_bytes(self, bytes: u64) {
        self.record_bytes.count(bytes);
    }

    pub fn count_sync(self, took: Duration, time: u64) {
        self.sync_nanos.add(took.as_nanos() as u64);
        self.syncs.add(1);
        self.last_sync_time.note(time);
    }

    pub fn last_sync_time(self) -> Option<u64> {
        Some(self.last_sync_time.get()).filter(|&time| time != 0)
    }

    pub fn count_lock_wait(self, took: Duration) {
        self.lock_wait_nanos.add(took.as_nanos() as u64);
    }

    /// Lists a connection in the roster, if there is room. A dead one's entry stays until its place or its number is needed.
    pub fn add_connection(self, entry: ConnectionEntry, is_dead: impl Fn(u16) -> bool) {
        self.remove_connection(entry.owner);
        let take_first = |is_vacant: &dyn Fn(u64) -> bool| {
            self.roster.iter().any(|place| {
                let word = place.load(Relaxed);
                is_vacant(word) && place.compare_exchange(word, entry.encode(), Relaxed, Relaxed).is_ok()
            })
        };
        if !take_first(&|word| word == 0) {
            take_first(&|word| is_dead(ConnectionEntry::decode(word).owner));
        }
    }

    pub fn remove_connection(self, owner: u16) {
        for place in self.roster {
            let word = place.load(Relaxed);
            if ConnectionEntry::decode(word).owner == owner {
                let _ = place.compare_exchange(word, 0, Relaxed, Relaxed);
            }
        }
    }

    /// Lists the roster, dead connections included.
    pub fn connections(self) -> impl Iterator<Item = ConnectionEntry> + use<'t> {
        self.roster
            .iter()
            .map(|place| place.load(Relaxed))
            .filter(|&word| word != 0)
            .map(ConnectionEntry::decode)
    }
}
