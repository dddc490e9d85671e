//! The sizes and counts that govern the WAL and the write cache.

use std::time::Duration;

use crate::page::MAX_WAL;

/// The most bytes of pages for the checkpoint alone to pin. A replay takes about as much memory.
const MAX_HELD: u64 = 1 << 30;

/// The sizes and counts that govern the WAL and the write cache. Tests lower them.
#[derive(Clone, Copy, Debug)]
pub struct WalPolicy {
    /// A connection makes no WAL before this many commits that it could have logged.
    pub after_commits: u64,
    /// The bytes of a new WAL, at least.
    pub first_size: u64,
    /// A new WAL also has room for this many records like that of the commit which makes it.
    pub first_records: u64,
    /// The bytes that a WAL may grow to however small the database is.
    pub allowance: u64,
    /// The bytes of pages that the checkpoint alone may pin, however small the database is.
    pub held_allowance: u64,
    /// While the file could shrink, a commit that comes this long after a checkpoint starts another.
    pub shrink_every: Duration,
    /// The bytes of a new WAL that its commit fills with zeros, and that the background then fills at a time.
    pub prepared_at_once: u64,
    /// A deferred commit whose record has up to this many bytes is logged even if a paged one would need no write-back.
    pub small_record: u64,
    /// The write cache is made once the WAL has this many bytes. A database that is seldom written does without.
    pub cache_from: u64,
    /// The most bytes of frames.
    pub cache_size: u64,
    /// Whether a thread prepares the WAL, writes back and makes checkpoints ahead of need, and syncs receipts.
    pub in_background: bool,
}

impl Default for WalPolicy {
    fn default() -> WalPolicy {
        WalPolicy {
            after_commits: 32,
            first_size: 256 << 10,
            first_records: 16,
            allowance: 4 << 20,
            held_allowance: 128 << 20,
            shrink_every: Duration::from_secs(10),
            prepared_at_once: 256 << 10,
            small_record: 2 << 10,
            cache_from: 1 << 20,
            cache_size: 256 << 20,
            in_background: true,
        }
    }
}

impl WalPolicy {
    /// The bytes that a WAL may grow to, beside `used` bytes of data.
    #[inline]
    pub(crate) fn limit(&self, used: u64) -> u64 {
        used.min(MAX_WAL).max(self.allowance)
    }

    /// The bytes of pages that the checkpoint alone may pin, beside `used` bytes of data.
    #[inline]
    pub(crate) fn held_limit(&self, used: u64) -> u64 {
        (used / 4).min(MAX_HELD).max(self.held_allowance)
    }
}
