//! The page size, and the limits that follow from it.

use super::{Link, META_PAGES_LEN, PageNo};
use crate::error::{Error, Result};

/// A power of two from 4 to 64 KiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageSize {
    shift: u8,
}

impl PageSize {
    pub const DEFAULT: PageSize = PageSize { shift: 12 };
    /// The longest value: what a link's count can hold, and a slice.
    pub const MAX_VALUE: usize =
        if usize::BITS < 64 { isize::MAX as usize } else { Link::MAX_COUNT as usize };

    pub fn new(bytes: usize) -> Result<PageSize> {
        if !bytes.is_power_of_two() || !(4096..=65536).contains(&bytes) {
            return Err(Error::invalid(format!(
                "the page size {bytes} is not a power of two from 4096 to 65536"
            )));
        }
        Ok(PageSize { shift: bytes.trailing_zeros() as u8 })
    }

    #[inline]
    pub fn bytes(self) -> usize {
        1 << self.shift
    }

    /// The bytes in `pages` pages.
    #[inline]
    pub fn span(self, pages: u64) -> u64 {
        pages << self.shift
    }

    #[inline]
    pub fn offset(self, page: PageNo) -> u64 {
        self.span(page.0)
    }

    /// The pages that `bytes` bytes take.
    #[inline]
    pub fn pages_for(self, bytes: u64) -> u64 {
        bytes.div_ceil(1 << self.shift)
    }

    /// The whole pages in `bytes` bytes.
    #[inline]
    pub fn pages_in(self, bytes: u64) -> u64 {
        bytes >> self.shift
    }

    /// The first page after the meta pages.
    pub fn first_page(self) -> PageNo {
        PageNo(self.pages_for(META_PAGES_LEN as u64))
    }

    /// The longest key, and the longest key and duplicate together. A branch holds two such separators.
    #[inline]
    pub fn max_key(self) -> usize {
        self.bytes() / 2 - 66
    }

    /// Whether a value of a table without duplicates is stored in pages of its own.
    #[inline]
    pub fn is_overflow(self, key_len: usize, value_len: usize) -> bool {
        key_len + value_len > self.bytes() / 2 - 12
    }
}
