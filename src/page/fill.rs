//! The fill factor: how full leaves are made when they are packed from sorted entries.

use crate::error::{Error, Result};

/// The percentage of a leaf that packing fills. The rest is left for later inserts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill(u8);

impl Fill {
    pub const FULL: Fill = Fill(100);
    /// For leaves that take inserts anywhere. Packed full, nearly each would split at its next insert.
    pub const ROOMY: Fill = Fill(90);

    /// Below a half, a leaf could refuse its first entry, and deletes would merge the leaves again.
    pub fn new(percent: u8) -> Result<Fill> {
        match percent {
            50..=100 => Ok(Fill(percent)),
            _ => Err(Error::invalid(format!("the fill must be from 50 to 100 percent, and not {percent}"))),
        }
    }

    /// The bytes of a page that are to be used.
    #[inline]
    pub fn of(self, page_len: usize) -> usize {
        page_len * usize::from(self.0) / 100
    }

    /// Returns whether a leaf takes an entry of `entry_len` bytes, with which it would use `used`. The fill is rounded to
    /// the nearest entry, since a leaf of two long entries would otherwise be left half empty.
    #[inline]
    pub fn admits(self, used: usize, entry_len: usize, page_len: usize) -> bool {
        used <= page_len && (self == Fill::FULL || used <= self.of(page_len) + entry_len / 2)
    }
}
