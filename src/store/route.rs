//! Which way a commit takes to the disk, and when the WAL is made, moved, dropped or checkpointed.

use super::syncer::Syncer;
use super::{Connection, Durability, WriteGuard};
use crate::error::Result;
use crate::lock::{Mode, Wait};
use crate::page::{Meta, Wal};

/// A longer record is written only if it spares the commit waiting for three times as many bytes of pages.
const ALWAYS_WORTH_IT: u64 = 256 << 10;

/// The eighths of a limit at which a checkpoint begins, at which it hurries, and at which commits wait for it.
const DUE: u64 = 4;
const URGENT: u64 = 6;
const FULL: u64 = 8;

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

impl WriteGuard {
    /// The bytes of changes that a transaction should keep for a WAL record. It is 0 if none could be written.
    #[inline]
    pub fn room_for_changes(&self, head: &Meta) -> u64 {
        // A replay reuses pages while the database opens, which a caller's own lock need not cover.
        let may_log = self.config.commit_log && self.mode != Mode::CallerLockedWriter;
        // A replay cannot pass a commit that is neither logged nor a checkpoint (invariant 18).
        match may_log && self.durable_id() == head.id && self.file().disk().syncs_ranges() {
            true => self.wal.policy().limit(self.page_size().span(head.used_pages())) / 4,
            false => 0,
        }
    }

    /// Comes before a commit writes its pages. It may wait for a checkpoint.
    #[inline]
    pub fn choose_route(&self, head: &Meta, outline: Outline) -> Result<(Route, Upkeep)> {
        self.check_writable()?;
        if self.writing.holes.include_meta_pages() {
            // The other routes write an unsynced meta page, and would poison the database by failing to.
            return Ok((Route::Direct, Upkeep::Keep));
        }
        // Without a thread to sync it later, as in a transaction that has outlived its environment, a commit is synced now.
        let is_deferred =
            outline.durability == Durability::Deferred && self.background.sync_later(self.connection());
        if head.wal.is_none() && is_deferred {
            return Ok((Route::Deferred, Upkeep::Keep));
        }
        self.weigh_wal(head, outline, is_deferred)
    }

    fn weigh_wal(&self, head: &Meta, outline: Outline, is_deferred: bool) -> Result<(Route, Upkeep)> {
        let unlogged = if is_deferred { Route::Deferred } else { Route::Direct };
        let (size, policy) = (self.page_size(), self.wal.policy());
        let (used, wal_len) = (size.span(self.resources().quota.used_pages()), size.span(head.wal_pages()));
        // Pages that a logged commit frees stay pinned until the next checkpoint.
        let frees_much = size.span(head.used_pages()).saturating_sub(used) > (used / 16).max(1 << 20);
        let is_cramped = self.wal.take_request_to_drop();
        if wal_len > (used / 3).max(policy.allowance)
            || wal_len > 0 && (is_cramped || self.may_shrink_much(head))
        {
            self.wal.put_off();
            return Ok((unlogged, Upkeep::Drop));
        }
        let is_worth_it = |&len: &u64| len <= ALWAYS_WORTH_IT.max(self.resources().budget.dirty_bytes() / 3);
        let len = outline.record_len.map(Wal::room_for).filter(is_worth_it);
        let Some(len) = len.filter(|_| !is_deferred && !frees_much) else {
            return Ok((unlogged, Upkeep::Keep));
        };
        let may_make = self.wal.count_loggable_commit() && !self.resizer().packs_low();
        if !(may_make || head.wal.is_some()) || !self.start_logging()? {
            return Ok((Route::Direct, Upkeep::Keep));
        }

        let wanted =
            (2 * wal_len).max(policy.first_records * len).max(policy.first_size).min(policy.limit(used));
        // Moving the WAL takes a direct commit, which has least to sync just after a checkpoint.
        let is_well_used = |wal: Wal| {
            wal.position >= wal_len / 2 && self.table().sync_state().wal_in_use(wal.position) < wal_len / 2
                || wal.position >= wal_len
                || len > wal_len / 4
        };
        if may_make
            && wanted >= (wal_len + wal_len / 2).max(size.span(1))
            && head.wal.is_none_or(is_well_used)
        {
            if !self.has_room_to_log(self.resources().quota.used_pages()) {
                self.wal.put_off();
                return Ok((Route::Direct, Upkeep::Drop));
            }
            return Ok((Route::Direct, Upkeep::Make(wanted / size.span(1))));
        }
        if len > wal_len / 2 || self.file().check_reach(size.offset(head.end)).is_err() {
            return Ok((Route::Direct, Upkeep::Keep));
        }
        self.make_room_for_record(head, len)?;
        Ok((Route::Logged, Upkeep::Keep))
    }

    /// Returns whether this connection can write WAL records. If so, others leave the WAL in place when they close.
    fn start_logging(&self) -> Result<bool> {
        let can_write = self.wal.open(&self.file.real_path, self.file());
        if can_write && !self.wal.is_logging() {
            self.locks.start_logging()?;
            self.wal.set_logging(true);
        }
        Ok(can_write)
    }

    /// Whether the disk could take all that logging may add to this many pages of data.
    pub(super) fn has_room_to_log(&self, used_pages: u64) -> bool {
        let (policy, used) = (self.wal.policy(), self.page_size().span(used_pages));
        self.file().can_grow(
            self.table().file_length().at_least(),
            policy.limit(used) + policy.held_limit(used).min(used),
        )
    }

    /// Makes sure that a record of `len` bytes may follow the head's.
    fn make_room_for_record(&self, head: &Meta, len: u64) -> Result<()> {
        let state = self.table().sync_state();
        // Records must not depend on one synced meta page alone, which is all that a direct commit has synced.
        let follows_direct = || state.logged() < head.id.0 && state.fallback() < head.id.0;
        let cannot_wait = || follows_direct() || is_past_share(self, FULL, head, len);
        if cannot_wait() {
            // A checkpoint that is under way may be enough, so this asks again under the sync lock.
            Syncer::lock_for_writer(self, Wait::Forever)?.checkpoint_if(|_| cannot_wait())?;
        }
        let preparation = self.table().wal_preparation();
        match head.wal.and_then(|wal| Some(wal.position + len <= preparation.mark(wal.salt)?)) {
            None => {}
            Some(true) => self.background.prepare_wal_soon(self.connection()),
            // The records have caught up with the zeros, and do without them from here on.
            Some(false) => {
                Syncer::lock_for_writer(self, Wait::Forever).map(|_syncer| preparation.finish())?
            }
        }
        if is_checkpoint_due(self, head) {
            self.background.checkpoint_soon(self.connection());
        }
        Ok(())
    }

    /// Whether the file is mostly free, and no reader is to blame. The WAL or the checkpoint may then be holding its tail.
    /// Live data may be holding it too, so this is `true` only once until the length changes or the end is lowered.
    fn may_shrink_much(&self, head: &Meta) -> bool {
        let len = self.table().file_length().at_least();
        let needed = self
            .page_size()
            .span(head.used_pages().max(self.resources().quota.used_pages()) + head.wal_pages());
        let is_unpinned =
            || self.reader_table().pins(&mut Vec::new()).0 >= self.table().sync_state().fallback();
        len > (4 * needed).max(2 << 20) && self.wal.try_shrinking_once(len + head.lowered_at.0, is_unpinned)
    }
}

/// Whether a checkpoint should begin in the background, so that no commit will have to wait for one.
pub(super) fn is_checkpoint_due(connection: &Connection, head: &Meta) -> bool {
    is_past_share(connection, DUE, head, 0)
}

/// Whether commits will soon have to wait for a checkpoint.
pub(super) fn is_checkpoint_urgent(connection: &Connection, head: &Meta) -> bool {
    is_past_share(connection, URGENT, head, 0)
}

/// Whether the WAL, with `more` bytes added, or the pages that the checkpoint alone pins, are past so many eighths of their limit.
fn is_past_share(connection: &Connection, eighths: u64, head: &Meta, more: u64) -> bool {
    let (state, size) = (connection.table().sync_state(), connection.page_size());
    let Some(wal) = head.wal else { return false };
    let (pinned, used) = (size.span(state.checkpoint_pages()), size.span(head.used_pages()));
    let replaced = (pinned + state.bytes_since_checkpoint()).saturating_sub(used);
    let allowed = connection.wal.policy().held_limit(used);
    state.wal_in_use(wal.position) + more > size.span(wal.pages) / 8 * eighths
        || pinned > allowed && replaced > allowed / 8 * eighths
}
