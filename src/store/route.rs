//! Which way a commit takes to the disk, and when the WAL is made, moved or dropped.

use std::sync::atomic::Ordering::Relaxed;

use super::{Durability, Turn};
use crate::error::Result;
use crate::lock::Word;
use crate::page::{MAX_WAL, Meta, Wal};

/// A longer record is written only if it spares the commit waiting for three times as many bytes of pages.
const ALWAYS_WORTH_IT: u64 = 256 << 10;
/// The most bytes of pages for the last checkpoint alone to hold. A replay takes about as much memory.
const MAX_HELD: u64 = 1 << 30;

/// The sizes and counts that govern the WAL. Tests lower them.
#[derive(Clone, Copy, Debug)]
pub struct WalPolicy {
    /// A connection makes no WAL before this many commits that it could have logged.
    pub after_commits: u64,
    /// The bytes of a new WAL, at least.
    pub first_size: u64,
    /// It also has room for so many records like that of the commit which makes it.
    pub first_records: u64,
    /// The bytes that a WAL may have however small the database is.
    pub allowance: u64,
    /// The bytes of pages that the last checkpoint alone may hold, however small the database is.
    pub held_allowance: u64,
    /// Whether a thread makes checkpoints ahead of need, and syncs receipts.
    pub in_background: bool,
}

impl Default for WalPolicy {
    fn default() -> WalPolicy {
        WalPolicy {
            after_commits: 32,
            first_size: 256 << 10,
            first_records: 16,
            allowance: 256 << 10,
            held_allowance: 128 << 20,
            in_background: true,
        }
    }
}

impl WalPolicy {
    /// The bytes that a WAL may grow to, beside this many in use.
    pub(super) fn limit(&self, used: u64) -> u64 {
        (used / 4).clamp(self.allowance, MAX_WAL)
    }

    /// The bytes of pages that the last checkpoint alone may hold, beside this many in use.
    pub(super) fn held_limit(&self, used: u64) -> u64 {
        (used / 4).min(MAX_HELD).max(self.held_allowance)
    }
}

/// What the choice needs to know of a transaction.
pub struct Outline {
    pub durability: Durability,
    /// The bytes of its WAL record, if one can say all that it did.
    pub record_len: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// An unsynced meta page.
    Deferred,
    /// A WAL record, which is synced, and then an unsynced meta page.
    Logged,
    /// A synced meta page, and a sync of the whole file.
    Direct,
}

/// What a commit is to do about the WAL's pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    Keep,
    Drop,
    /// Make a WAL of this many pages, in place of any other.
    Make(u64),
}

impl Turn {
    /// The bytes of changes that a transaction should keep for a WAL record. It is 0 if none could be written.
    #[inline]
    pub fn room_for_changes(&self, head: &Meta) -> u64 {
        // A replay cannot pass a commit that is neither logged nor a checkpoint (invariant 18).
        match self.config.commit_log && self.durable_id() == head.id && self.file.disk().syncs_ranges() {
            true => self.config.wal_policy.limit(self.page_size().span(head.used_pages())) / 4,
            false => 0,
        }
    }

    /// Comes before a commit writes its pages. It may wait for a checkpoint.
    #[inline]
    pub fn choose_route(&self, head: &Meta, outline: Outline) -> Result<(Route, Upkeep)> {
        self.check_writable()?;
        let is_deferred = outline.durability == Durability::Deferred
            // A transaction that has outlived its environment has no timer to sync it.
            && (self.config.sync_interval.is_none() || self.timer.start(self.store())?);
        if head.wal.is_none() && is_deferred {
            return Ok((Route::Deferred, Upkeep::Keep));
        }
        self.weigh_log(head, outline, is_deferred)
    }

    fn weigh_log(&self, head: &Meta, outline: Outline, is_deferred: bool) -> Result<(Route, Upkeep)> {
        let unlogged = if is_deferred { Route::Deferred } else { Route::Direct };
        let (size, policy) = (self.page_size(), &self.config.wal_policy);
        let (used, wal_len) = (size.span(self.ledger.used_pages()), size.span(head.wal_pages()));
        // Pages that a logged commit frees stay pinned until the next checkpoint.
        let frees_much = size.span(head.used_pages()).saturating_sub(used) > (used / 16).max(1 << 20);
        let is_cramped = self.must_drop_log.load(Relaxed) && self.must_drop_log.swap(false, Relaxed);
        if wal_len > (used / 3).max(policy.allowance)
            || wal_len > 0 && (is_cramped || self.may_shrink_much(head))
        {
            self.put_off_wal();
            return Ok((unlogged, Upkeep::Drop));
        }
        let is_worth_it = |&len: &u64| len <= ALWAYS_WORTH_IT.max(self.ledger.dirty_bytes() / 3);
        let len = outline.record_len.map(Wal::room_for).filter(is_worth_it);
        let Some(len) = len.filter(|_| !is_deferred && !frees_much) else {
            return Ok((unlogged, Upkeep::Keep));
        };
        let may_make =
            self.commits_before_log.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
                && !self.packs_low();
        if !(may_make || head.wal.is_some()) || !self.join_log()? {
            return Ok((Route::Direct, Upkeep::Keep));
        }

        let wanted =
            (2 * wal_len).max(policy.first_records * len).max(policy.first_size).min(policy.limit(used));
        // Moving takes a direct commit, which has least to sync just after a checkpoint.
        let is_well_used = |wal: Wal| {
            wal.position >= wal_len / 2 && self.board().log_in_use(wal.position) < wal_len / 2
                || wal.position >= wal_len
                || len > wal_len / 4
        };
        if may_make
            && wanted >= (wal_len + wal_len / 2).max(size.span(1))
            && head.wal.is_none_or(is_well_used)
        {
            if !self.has_room_to_log(used) {
                self.put_off_wal();
                return Ok((Route::Direct, Upkeep::Drop));
            }
            return Ok((Route::Direct, Upkeep::Make(wanted / size.span(1))));
        }
        if len > wal_len / 2 || self.file.check_reach(size.offset(head.end)).is_err() {
            return Ok((Route::Direct, Upkeep::Keep));
        }
        self.make_room(head, len)?;
        Ok((Route::Logged, Upkeep::Keep))
    }

    /// Whether the file is mostly free, and no reader is to blame. The WAL or the checkpoint may then be holding its
    /// tail. That is tried only once until the length changes or the end is lowered, since live data may be holding it too.
    fn may_shrink_much(&self, head: &Meta) -> bool {
        let len = self.board().get(Word::FileLen);
        let (needed, state) = (
            self.page_size().span(head.used_pages().max(self.ledger.used_pages()) + head.wal_pages()),
            len + head.lowered_at.0,
        );
        len > (4 * needed).max(2 << 20)
            && self.tried_shrinking.load(Relaxed) != state
            && self.pins(&mut Vec::new()).0 >= self.board().get(Word::Fallback)
            && self.tried_shrinking.swap(state, Relaxed) != state
    }
}
