//! Links, the pointers from one page to another, and the page numbers and commit ids that they are made of.
//!
//! Besides the target's page number, a link holds its *birth* (the commit that wrote it), the number of entries below
//! it, and its checksum. So a page is verified by its parent, and an entry can be found by its rank.

use std::fmt;

use crate::os::{Caching, saturate};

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
/// Where the count lies in a link's second word.
const COUNT_SHIFT: u32 = PAGE_BITS + BIRTH_BITS - 64;
const COUNT_MASK: u64 = Link::MAX_COUNT << COUNT_SHIFT;

/// A reference to a page or an overflow value.
///
/// Birth 0 marks a link to a dirty page, whose index stands in place of the page number. Such a link never
/// reaches the file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Link {
    low: u64,
    high: u64,
    checksum: u32,
}

impl Link {
    pub const MAX_COUNT: u64 = (1 << 39) - 1;

    pub const LEN: usize = 20;

    #[inline]
    pub fn stored(page: PageNo, birth: CommitId, count: u64, has_overflow: bool, checksum: u32) -> Link {
        let high =
            birth.0 >> (64 - PAGE_BITS) | count << COUNT_SHIFT & COUNT_MASK | u64::from(has_overflow) << 63;
        Link { low: page.0 | birth.0 << PAGE_BITS, high, checksum }
    }

    /// Until it is flushed, a dirty page is taken to have overflow values below it.
    #[inline]
    pub fn dirty_page(index: usize, count: u64) -> Link {
        Link::stored(PageNo(index as u64), CommitId(0), count, true, 0)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn from_bytes(bytes: &[u8; Link::LEN]) -> Link {
        let (words, sum) = (bytes.as_chunks().0, bytes.as_chunks().0[4]);
        Link {
            low: u64::from_le_bytes(words[0]),
            high: u64::from_le_bytes(words[1]),
            checksum: u32::from_le_bytes(sum),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn to_bytes(self) -> [u8; Link::LEN] {
        let mut bytes = [0; Link::LEN];
        self.write(&mut bytes);
        bytes
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn write(self, bytes: &mut [u8; Link::LEN]) {
        bytes[..8].copy_from_slice(&self.low.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.high.to_le_bytes());
        bytes[16..].copy_from_slice(&self.checksum.to_le_bytes());
    }

    #[inline]
    pub fn page(&self) -> PageNo {
        PageNo(self.low & (PageNo::LIMIT.0 - 1))
    }

    #[inline]
    pub fn birth(&self) -> CommitId {
        CommitId((self.low >> PAGE_BITS | self.high << (64 - PAGE_BITS)) & CommitId::MAX.0)
    }

    #[inline]
    pub fn dirty_index(&self) -> Option<usize> {
        // The low bits of the birth nearly always settle it.
        if self.low >> PAGE_BITS != 0 {
            return None;
        }
        std::hint::cold_path();
        (self.birth().0 == 0).then_some(saturate(self.low))
    }

    /// Whether it leads to the dirty page with this index.
    #[inline]
    pub fn is_dirty(&self, index: usize) -> bool {
        self.low == index as u64 && self.high << (64 - COUNT_SHIFT) == 0
    }

    /// The entries below a page, or the bytes of an overflow value.
    #[inline]
    pub fn count(&self) -> u64 {
        (self.high & COUNT_MASK) >> COUNT_SHIFT
    }

    #[inline]
    pub fn has_overflow(&self) -> bool {
        self.high >> 63 != 0
    }

    /// Bits that tell this link from others to the same page, and are cheap to get.
    #[inline]
    pub fn fingerprint(&self) -> u32 {
        self.checksum ^ (self.low >> 32) as u32
    }

    #[inline]
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    #[inline]
    pub fn add_count(&mut self, change: i64) {
        self.high =
            self.high & !COUNT_MASK | self.high.wrapping_add_signed(change << COUNT_SHIFT) & COUNT_MASK;
    }

    /// Adds one to the count of a stored form.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn count_one_more(bytes: &mut [u8; Link::LEN]) {
        debug_assert!(Link::from_bytes(bytes).count() < Link::MAX_COUNT);
        let high = &mut bytes.as_chunks_mut().0[1];
        *high = u64::from_le_bytes(*high).wrapping_add(1 << COUNT_SHIFT).to_le_bytes();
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
    if cfg!(fuzzing) {
        return 0;
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(hash) = super::xxh3::of_blocks(bytes) {
        return hash as u32;
    }
    of_any_length(bytes)
}

/// Copies bytes to a place of their length and returns their [`checksum`], in one pass where it can.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn copy_and_checksum(from: &[u8], to: &mut [u8], caching: Caching) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if !cfg!(fuzzing)
        && let Some(hash) = super::xxh3::of_copied_blocks(from, to, caching)
    {
        return hash as u32;
    }
    caching.copy(from, to);
    checksum(from)
}

#[inline(never)]
fn of_any_length(bytes: &[u8]) -> u32 {
    twox_hash::XxHash3_64::oneshot(bytes) as u32
}
