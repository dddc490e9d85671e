//! The one pointer type, and the numbers that it is made of.

use std::fmt;

/// The position of a page in the data file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageNo(pub u64);

impl PageNo {
    /// No file has more pages than a link can address.
    pub const LIMIT: PageNo = PageNo(1 << PAGE_BITS);

    #[inline]
    pub fn plus(self, pages: u64) -> PageNo {
        PageNo(self.0 + pages)
    }
}

/// The number of a commit. A new database is at 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommitId(pub u64);

impl CommitId {
    /// No commit has a higher number than a link can record.
    pub const MAX: CommitId = CommitId((1 << BIRTH_BITS) - 1);

    pub fn next(self) -> CommitId {
        CommitId(self.0 + 1)
    }
}

const PAGE_BITS: u32 = 40;
const BIRTH_BITS: u32 = 48;
const COUNT_SHIFT: u32 = PAGE_BITS + BIRTH_BITS;
const COUNT_MASK: u64 = (1 << 39) - 1;

/// A reference to a page or a large value.
///
/// Birth 0 marks a link to a draft, whose index stands in place of the page number. Such a link never
/// reaches the file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Link([u8; 20]);

impl Link {
    pub const LEN: usize = 20;

    #[inline]
    pub fn stored(page: PageNo, birth: CommitId, count: u64, has_large: bool, checksum: u32) -> Link {
        let bits = u128::from(page.0)
            | u128::from(birth.0) << PAGE_BITS
            | u128::from(count & COUNT_MASK) << COUNT_SHIFT
            | u128::from(has_large) << 127;
        let mut bytes = [0; Link::LEN];
        bytes[..16].copy_from_slice(&bits.to_le_bytes());
        bytes[16..].copy_from_slice(&checksum.to_le_bytes());
        Link(bytes)
    }

    /// Until it is flushed, a draft is taken to have large values below it.
    #[inline]
    pub fn draft(index: usize, count: u64) -> Link {
        Link::stored(PageNo(index as u64), CommitId(0), count, true, 0)
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; Link::LEN]) -> Link {
        Link(bytes)
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8; Link::LEN] {
        &self.0
    }

    #[inline]
    fn word(&self, at: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|i| self.0[at + i]))
    }

    #[inline]
    pub fn page(&self) -> PageNo {
        PageNo(self.word(0) & (PageNo::LIMIT.0 - 1))
    }

    #[inline]
    pub fn birth(&self) -> CommitId {
        CommitId(self.word(5) & CommitId::MAX.0)
    }

    #[inline]
    pub fn draft_index(&self) -> Option<usize> {
        (self.birth().0 == 0).then_some(self.page().0 as usize)
    }

    /// The entries below a page, or the bytes of a large value.
    #[inline]
    pub fn count(&self) -> u64 {
        self.word(8) >> 24 & COUNT_MASK
    }

    #[inline]
    pub fn has_large(&self) -> bool {
        self.0[15] & 0x80 != 0
    }

    #[inline]
    pub fn checksum(&self) -> u32 {
        (self.word(12) >> 32) as u32
    }

    #[inline]
    pub fn add_count(&mut self, change: i64) {
        let count = self.count().wrapping_add_signed(change) & COUNT_MASK;
        let word = self.word(8) & !(COUNT_MASK << 24) | count << 24;
        self.0[8..16].copy_from_slice(&word.to_le_bytes());
    }

    /// Views stored bytes as a link to change it in place.
    #[inline]
    pub(super) fn update(bytes: &mut [u8; Link::LEN], change: impl FnOnce(&mut Link)) {
        let mut link = Link(*bytes);
        change(&mut link);
        *bytes = link.0;
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Link(page {}, birth {}, count {})", self.page().0, self.birth().0, self.count())
    }
}

/// The checksum in a link: the low half of XXH3-64. A CRC would not do, because it is linear: it misses
/// the replacement of one value that ends in its own CRC by another.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    // A fuzzer cannot guess checksums, and has to reach the decoders behind them.
    if cfg!(fuzzing) { 0 } else { twox_hash::XxHash3_64::oneshot(bytes) as u32 }
}
