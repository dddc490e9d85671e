//! The words of the lock file, and the lock-free protocols that run on them.
//!
//! This file needs nothing but atomics, so that a schedule checker can run it on its own.

use std::ops::Deref;

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicU64, fence};

/// A word of the header. Words that change at different times are on different cache lines.
#[derive(Clone, Copy)]
pub enum Word {
    Magic = 0,
    Seats = 1,
    UuidLow = 2,
    UuidHigh = 3,
    Inode = 4,
    Boot = 5,
    /// Not 0 from the first connection after a failed sync until the repair.
    Failed = 6,
    /// An [`Edition`].
    Head = 8,
    /// Those who wait for a commit sleep until this moves.
    Bell = 9,
    /// The requests to be woken that have been made, and how many of them a ring has followed.
    Asked = 10,
    Answered = 11,
    Durable = 16,
    /// The commit that is being made durable, plus one.
    SyncPin = 17,
    /// The data file's length in bytes, or less.
    FileLen = 18,
    /// The bytes written since the last sync.
    Unsynced = 19,
    /// The commit that both durable slots hold, plus one.
    Sealed = 20,
    /// The newest commit of which recovery found any trace.
    NewestFound = 21,
    /// The connection who holds the writer lock, or 0.
    Writer = 22,
    /// The commit in the other durable slot, which recovery may fall back to.
    Fallback = 23,
    /// Not 0 while anyone stands in line for the writer lock.
    Contended = 28,
    /// The pages that the durable commit uses.
    DurablePages = 31,
    /// No reader slot from this one on has been taken.
    SeatsUsed = 32,
    NextOwner = 33,
    /// No place in the line from this one on has been taken.
    PlacesUsed = 34,
    NextTicket = 35,
    /// The engine has made the data file no longer than this.
    OwnLen = 36,
    /// Someone else has made it this long, so it is not cut below that.
    Reserved = 37,
    /// Not 0 if the filesystem still counted the blocks of the last cut after it was made.
    BlocksLag = 38,
    /// A digest of the slots that recovery chose from, until a repair begins. Then it is 0.
    Found = 39,
    /// The WAL's position as of the durable commit. A replay would start there.
    LogTail = 40,
    /// The newest commit whose WAL record is on disk.
    Logged = 41,
    /// The commit that recovery found in the WAL. While the head is older, a replay is owed.
    Owed = 42,
    /// The page whose damage has cost, or lies in, an acknowledged commit, plus one. Nobody may write then.
    Damage = 43,
    /// The bytes that were written since the durable commit, and are not among the unsynced.
    Flushed = 44,
    /// The commit under way, if it writes a WAL record before its slot, and otherwise 0.
    Logging = 45,
    /// The time until which writers place their pages for a compaction, or 0.
    PackUntil = 47,
    /// The rest are for display. Times are in seconds since 1970. This is when the writer lock was last taken, above
    /// the process that took it.
    Holder = 48,
    /// The commit that the next word is of, mixed with the database's identity.
    LastCommit = 49,
    LastCommitTime = 50,
    LastSync = 51,
    Commits = 52,
    PageBytes = 53,
    RecordBytes = 54,
    Syncs = 56,
    SyncNanos = 57,
    LockWaitNanos = 58,
    /// The commit that recovery took from a slot, plus one. It is 0 if the file was closed cleanly.
    RecoveredFrom = 59,
    /// The slots that recovery found torn or damaged.
    DamagedSlots = 60,
    /// A commit that was published in this boot, and that recovery has passed over since. Otherwise it is 0.
    Lost = 61,
    /// The data file's device. Another mount of a copy of the disk may have the same inode numbers.
    Device = 62,
}

#[derive(Clone, Copy)]
pub enum Flag {
    /// The slots agree with the head, so writing may start.
    Repaired = 24,
    /// A sync or a slot write failed.
    Poisoned = 25,
    /// A writer is between writing a slot and publishing it.
    Committing = 26,
    /// A durable slot has been written and not yet synced.
    Syncing = 27,
    /// The names that lead to the data file are on disk.
    PathSynced = 29,
    /// No commit is whole, and a rescue has made the newest the head all the same.
    Rescued = 30,
    /// The data file has gone on without this lock file, which has lost its name.
    Abandoned = 7,
    /// The commits that follow may get ids that others have had, or the head may get other pages.
    IdsMayRepeat = 63,
}

/// One publication of the head: a count of them above the commit's id. The ids alone would not do, since a replay
/// skips some, and releasing the WAL publishes one again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edition(u64);

impl Edition {
    #[inline]
    pub fn id(self) -> u64 {
        self.0 & ((1 << ID_BITS) - 1)
    }
}

/// The newest commit known to be on disk, and which of the two durable slots holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Durable {
    pub id: u64,
    pub slot: usize,
}

/// A reader slot that is taken.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub seat: usize,
    pub owner: u16,
    pub id: u64,
    pub pid: u32,
    pub thread: u64,
    /// In seconds since 1970.
    pub began: u64,
}

/// Two copies of the meta record, used in turn: a length, then the bytes.
const RECORDS: usize = 64;
const RECORD_WORDS: usize = 520;
/// The places of those who wait for the writer lock.
const LINE: usize = RECORDS + 2 * RECORD_WORDS;
const LINE_WORDS: usize = 256;
/// A word for each connection, for display.
const ROSTER: usize = LINE + LINE_WORDS;
/// A reader slot is a cache line: the pin, then a PID, a thread and a time for display.
const SEATS: usize = ROSTER + super::ROSTER_WORDS;
const SEAT_WORDS: usize = 8;
/// A pin holds its owner above the commit id, so that one exchange both takes the reader slot and pins. 0 is free.
const ID_BITS: u32 = 48;

#[inline]
fn pin_word(owner: u16, id: u64) -> u64 {
    u64::from(owner) << ID_BITS | id
}

pub struct Board<W>(pub W);

impl<W: Deref<Target = [AtomicU64]>> Board<W> {
    pub const fn words_for(seats: usize) -> usize {
        SEATS + seats * SEAT_WORDS
    }

    pub fn seats(&self) -> usize {
        (self.0.len() - SEATS) / SEAT_WORDS
    }

    #[inline]
    pub fn get(&self, word: Word) -> u64 {
        self.0[word as usize].load(SeqCst)
    }

    #[inline]
    pub fn set(&self, word: Word, value: u64) {
        self.0[word as usize].store(value, SeqCst);
    }

    /// Sets a word that is only for display.
    #[inline]
    pub fn note(&self, word: Word, value: u64) {
        self.0[word as usize].store(value, Relaxed);
    }

    /// Adds to such a word, which changes only under the writer lock.
    #[inline]
    pub fn count(&self, word: Word, amount: u64) {
        self.note(word, self.0[word as usize].load(Relaxed).wrapping_add(amount));
    }

    /// Gives the value before.
    #[inline]
    pub fn add(&self, word: Word, amount: u64) -> u64 {
        self.0[word as usize].fetch_add(amount, SeqCst)
    }

    #[inline]
    pub fn take(&self, word: Word) -> u64 {
        self.0[word as usize].swap(0, SeqCst)
    }

    #[inline]
    pub fn is(&self, flag: Flag) -> bool {
        self.0[flag as usize].load(Acquire) != 0
    }

    #[inline]
    pub fn mark(&self, flag: Flag, on: bool) {
        self.0[flag as usize].store(on.into(), Release);
    }

    pub fn durable(&self) -> Durable {
        let word = self.get(Word::Durable);
        Durable { id: word >> 1, slot: (word & 1) as usize }
    }

    pub fn set_durable(&self, durable: Durable) {
        self.set(Word::Durable, durable.id << 1 | durable.slot as u64);
    }

    /// Names the other durable slot, which has been synced with this commit. The last one's stays pinned.
    /// Only then may the WAL be reused up to `log_position`.
    pub fn advance_durable(&self, id: u64, log_position: u64) {
        let last = self.durable();
        self.set(Word::Fallback, last.id);
        self.set_durable(Durable { id, slot: 1 - last.slot });
        self.set(Word::LogTail, log_position);
    }

    /// The bytes of the WAL before `position` that a replay would need.
    pub fn log_in_use(&self, position: u64) -> u64 {
        position.saturating_sub(self.get(Word::LogTail))
    }

    #[inline]
    pub fn head(&self) -> Edition {
        Edition(self.get(Word::Head))
    }

    pub fn places(&self) -> &[AtomicU64] {
        &self.0[LINE..ROSTER]
    }

    pub fn roster(&self) -> &[AtomicU64] {
        &self.0[ROSTER..SEATS]
    }

    /// Takes the writer lock, or gives its holder.
    pub fn lock_writer(&self, owner: u16) -> Result<(), u16> {
        let swapped = self.0[Word::Writer as usize].compare_exchange(0, owner.into(), SeqCst, SeqCst);
        swapped.map(drop).map_err(|holder| holder as u16)
    }

    /// Releases the writer lock if this owner holds it.
    pub fn unlock_writer(&self, owner: u16) {
        let _ = self.0[Word::Writer as usize].compare_exchange(owner.into(), 0, SeqCst, Relaxed);
    }

    /// For a first connection. The next record is then the one that shares its page with the header.
    pub fn restart_editions(&self) {
        self.set(Word::Head, 1 << ID_BITS);
    }

    fn record(&self, edition: Edition) -> &[AtomicU64] {
        &self.0[RECORDS + (edition.0 >> ID_BITS & 1) as usize * RECORD_WORDS..][..RECORD_WORDS]
    }

    /// Makes a commit the head after `head`. Only the writer calls this.
    pub fn publish(&self, head: Edition, id: u64, record: &[u8]) -> Edition {
        // A reader that sees any word below must also see that the head has left the record's last user.
        fence(Release);
        let edition = Edition(((head.0 >> ID_BITS) + 1) << ID_BITS | id);
        let words = self.record(edition);
        words[0].store(record.len() as u64, Relaxed);
        let (whole, rest) = record.as_chunks::<8>();
        for (word, bytes) in words[1..].iter().zip(whole) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        words[1 + whole.len()]
            .store(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        self.set(Word::Head, edition.0);
        edition
    }

    /// The copy is whole only if `edition` is still the head afterwards.
    pub fn copy_record(&self, edition: Edition, out: &mut Vec<u8>) {
        let words = self.record(edition);
        let len = (words[0].load(Relaxed) as usize).min((RECORD_WORDS - 1) * 8);
        out.resize(len.next_multiple_of(8), 0);
        for (bytes, word) in out.as_chunks_mut::<8>().0.iter_mut().zip(&words[1..]) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
        out.truncate(len);
        fence(Acquire);
    }

    /// Eight bytes of that record, on the same terms.
    #[inline]
    pub fn record_word(&self, edition: Edition, index: usize) -> [u8; 8] {
        self.record(edition)[1 + index].load(Relaxed).to_le_bytes()
    }

    /// Given that `edition` has been stored as a pin, moves the pin on until it is the head with its record in
    /// `record`. The record of `known` is not copied.
    #[inline]
    fn confirm(
        &self,
        mut edition: Edition,
        known: Option<Edition>,
        record: &mut Vec<u8>,
        pin: impl Fn(u64),
    ) -> Edition {
        loop {
            if known != Some(edition) {
                self.copy_record(edition, record);
            }
            // A writer that missed the pin published a newer head before it looked (invariant 3).
            let head = self.head();
            if head == edition {
                return edition;
            }
            edition = head;
            pin(head.id());
        }
    }

    #[inline]
    fn seat(&self, seat: usize) -> &[AtomicU64] {
        &self.0[SEATS + seat * SEAT_WORDS..][..SEAT_WORDS]
    }

    /// Pins the head in a free reader slot, `hint` if possible, and gives the reader slot and what it pins.
    #[inline]
    pub fn pin_head(
        &self,
        owner: u16,
        hint: usize,
        known: Option<Edition>,
        record: &mut Vec<u8>,
    ) -> Option<(usize, Edition)> {
        let pin_of = |id: u64| pin_word(owner, id);
        let head = self.head();
        let take = |&seat: &usize| {
            if seat as u64 >= self.get(Word::SeatsUsed) {
                self.0[Word::SeatsUsed as usize].fetch_max(seat as u64 + 1, SeqCst);
            }
            let pin = &self.seat(seat)[0];
            pin.load(Relaxed) == 0 && pin.compare_exchange(0, pin_of(head.id()), SeqCst, Relaxed).is_ok()
        };
        let seat = Some(hint)
            .filter(|&hint| hint < self.seats())
            .filter(take)
            .or_else(|| (0..self.seats()).find(take))?;
        Some((seat, self.confirm(head, known, record, |id| self.seat(seat)[0].store(pin_of(id), SeqCst))))
    }

    /// Gives the head with its record, for a reader who does without a pin.
    pub fn copy_head(&self, known: Option<Edition>, record: &mut Vec<u8>) -> Edition {
        self.confirm(self.head(), known, record, |_| ())
    }

    #[inline]
    pub fn label(&self, seat: usize, pid: u32, thread: u64, began: u64) {
        let words = self.seat(seat);
        words[1].store(pid.into(), Relaxed);
        words[2].store(thread, Relaxed);
        words[3].store(began, Relaxed);
    }

    /// A reader slot past the last stands for none.
    #[inline]
    pub fn unpin(&self, seat: usize) {
        if let Some(pin) = self.0.get(SEATS + seat * SEAT_WORDS) {
            pin.store(0, Release);
        }
    }

    /// Pins the head for the holder of the sync lock, who sets the durable id before it unpins.
    pub fn pin_for_sync(&self, record: &mut Vec<u8>) -> u64 {
        let pin = |id: u64| self.set(Word::SyncPin, id + 1);
        let head = self.head();
        pin(head.id());
        self.confirm(head, None, record, pin).id()
    }

    pub fn unpin_for_sync(&self) {
        self.set(Word::SyncPin, 0);
    }

    pub fn readers(&self) -> impl Iterator<Item = Reader> {
        (0..(self.get(Word::SeatsUsed) as usize).min(self.seats())).filter_map(|seat| {
            let words = self.seat(seat);
            let pin = Some(words[0].load(SeqCst)).filter(|&pin| pin != 0)?;
            let (owner, id) = ((pin >> ID_BITS) as u16, pin & ((1 << ID_BITS) - 1));
            Some(Reader {
                seat,
                owner,
                id,
                pid: words[1].load(Relaxed) as u32,
                thread: words[2].load(Relaxed),
                began: words[3].load(Relaxed),
            })
        })
    }

    /// Every commit that anyone may still read, ascending. Only the writer calls this.
    pub fn pins(&self, out: &mut Vec<u64>) {
        out.clear();
        out.extend(self.readers().map(|reader| reader.id));
        // In this order, a pin on its way from each of these words to the next is seen in one of them.
        out.extend(self.get(Word::SyncPin).checked_sub(1));
        let (durable, fallback) = (self.durable().id, self.get(Word::Fallback));
        out.extend([fallback, durable, self.head().id()]);
        // Readers that come and go in turn leave long ascending stretches, which a stable sort merges.
        if !out.is_sorted() {
            out.sort();
        }
        out.dedup();
    }

    /// Frees the reader slots of an owner who is gone, and whose number nobody can take meanwhile. Gives their count.
    /// Others may be doing the same, and new readers may be taking what they have freed.
    pub fn clear_owner(&self, owner: u16) -> usize {
        let free = |reader: &Reader| {
            self.seat(reader.seat)[0].compare_exchange(pin_word(owner, reader.id), 0, SeqCst, Relaxed).is_ok()
        };
        self.readers().filter(|reader| reader.owner == owner).filter(free).count()
    }
}
