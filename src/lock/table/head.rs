//! The head: the newest published commit, whose meta record readers copy without a lock.
//!
//! There are two places for the record, which publications use in turn. A reader copies the record and then checks that
//! the head has not moved, as with a sequence lock.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU64, fence};
use super::{RECORD_WORDS, Word};

pub const ID_BITS: u32 = 48;

/// One publication of the head: a count of publications above the commit's id. The id alone would not do, since a replay
/// skips ids, and releasing the WAL publishes a commit a second time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeadVersion(u64);

impl HeadVersion {
    #[inline]
    pub fn id(self) -> u64 {
        self.0 & ((1 << ID_BITS) - 1)
    }
}

pub struct Head<'t> {
    version: Word<'t>,
    records: &'t [AtomicU64],
}

impl<'t> Head<'t> {
    #[inline]
    pub(super) fn new([version]: [Word<'t>; 1], records: &'t [AtomicU64]) -> Self {
        Head { version, records }
    }

    #[inline]
    pub fn version(&self) -> HeadVersion {
        HeadVersion(self.version.get())
    }

    /// Publishes the first connection's head, in the place that shares its page of memory with the other parts.
    pub fn start(&self, id: u64, record: &[u8]) {
        self.publish(HeadVersion(1 << ID_BITS), id, record);
    }

    /// Leaves no commit here. Only the holder of the writer lock calls this.
    pub fn clear(&self) {
        self.version.set(self.version.get() >> ID_BITS << ID_BITS);
    }

    #[inline]
    fn place(&self, version: HeadVersion) -> &'t [AtomicU64] {
        &self.records[(version.0 >> ID_BITS & 1) as usize * RECORD_WORDS..][..RECORD_WORDS]
    }

    /// Makes a commit the head, in place of version `last`. No other publication may run beside it (invariant 23).
    pub fn publish(&self, last: HeadVersion, id: u64, record: &[u8]) -> HeadVersion {
        // A reader that sees any word below must also see that the head has left this place's earlier record.
        fence(Release);
        let version = HeadVersion(((last.0 >> ID_BITS) + 1) << ID_BITS | id);
        let words = self.place(version);
        words[0].store(record.len() as u64, Relaxed);
        let (whole, rest) = record.as_chunks::<8>();
        for (word, bytes) in words[1..].iter().zip(whole) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        words[1 + whole.len()]
            .store(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        self.version.set(version.0);
        version
    }

    /// Copies the record of a version. The copy is whole only if that version is still the head afterwards.
    pub fn copy_record(&self, version: HeadVersion, out: &mut Vec<u8>) {
        let words = self.place(version);
        let len = (words[0].load(Relaxed) as usize).min((RECORD_WORDS - 1) * 8);
        out.resize(len.next_multiple_of(8), 0);
        for (bytes, word) in out.as_chunks_mut::<8>().0.iter_mut().zip(&words[1..]) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
        out.truncate(len);
        fence(Acquire);
    }

    /// Returns eight bytes of a version's record, on the same terms as [`copy_record`](Self::copy_record).
    #[inline]
    pub fn record_word(&self, version: HeadVersion, index: usize) -> [u8; 8] {
        self.place(version)[1 + index].load(Relaxed).to_le_bytes()
    }

    /// Copies the head's record without pinning it, unless its version is `known` to the caller. Returns that version.
    pub fn copy(&self, known: Option<HeadVersion>, record: &mut Vec<u8>) -> HeadVersion {
        self.confirm_pin(self.version(), known, record, |_| ())
    }

    /// Finishes pinning the head. The caller has stored the id of `pinned` as its pin, and `repin` stores a later one.
    /// Returns the version that is pinned in the end, whose record is then in `record` unless it was `known`.
    #[inline]
    pub(super) fn confirm_pin(
        &self,
        mut pinned: HeadVersion,
        known: Option<HeadVersion>,
        record: &mut Vec<u8>,
        repin: impl Fn(u64),
    ) -> HeadVersion {
        loop {
            if known != Some(pinned) {
                self.copy_record(pinned, record);
            }
            // A writer that missed the pin had published a newer head before it looked (invariant 3).
            let head = self.version();
            if head == pinned {
                return pinned;
            }
            pinned = head;
            repin(head.id());
        }
    }
}
