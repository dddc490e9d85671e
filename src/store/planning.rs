//! What a commit does before it writes its pages: finding the facts that its [route](super::route) depends on, and making
//! room for its WAL record.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::pressure::{self, Pressure};
use super::route::{self, Situation};
use super::syncer::Syncer;
use super::{Durability, Plan, Route, Upkeep, WriteGuard};
use crate::error::Result;
use crate::lock::{Mode, Wait};
use crate::page::{CommitId, Meta, Wal};
use crate::space::Logging;
use crate::wal::{Room, Worth};

/// A synced record also spares a wait for scattered writes.
const SYNCED: Worth = Worth { always: 256 << 10, most: u64::MAX, gain: 3 };
/// A paged commit would have to write back first.
const DEFERRED: Worth = Worth { always: 32 << 10, most: u64::MAX, gain: 3 };
/// A WAL that is half full sooner than this after its last checkpoint is too short.
const BUSY: Duration = Duration::from_secs(10);
/// A shorter pause would mostly be the timer's slack.
const LEAST_PAUSE: Duration = Duration::from_micros(200);

/// What the choice needs to know of a transaction.
pub struct Outline {
    pub durability: Durability,
    /// The bytes of its WAL record, if one can say all that it did.
    pub record_len: Option<u64>,
    /// It creates a named snapshot, which is of its base.
    pub names_base: bool,
}

impl WriteGuard {
    /// What a transaction may keep of its changes, for a WAL record.
    #[inline]
    pub fn room_for_changes(&self, base: &Meta) -> Room {
        // A replay reuses pages while the database opens, which a caller's own lock need not cover.
        let may_log = self.config.commit_log && self.mode != Mode::CallerLockedWriter;
        let most =
            if may_log { self.wal.policy().limit(self.page_size().span(base.used_pages())) / 4 } else { 0 };
        let is_written_back = || self.table().write_back().written_back().id >= base.id.0;
        let worth = match self.config.durability {
            Durability::Synced => SYNCED,
            // Logged commits keep to the disk's pace, and their checkpoints pin pages. Deferred paged ones do neither, so
            // they are as quick unless they are small.
            Durability::Deferred if is_written_back() => {
                Worth { always: self.wal.policy().small_record, most: DEFERRED.always, gain: 8 }
            }
            Durability::Deferred => DEFERRED,
        };
        Room::new(worth.at_most(most))
    }

    /// Comes before a commit writes its pages. It may wait for a checkpoint.
    #[inline]
    pub fn plan_commit(&self, base: &Meta, outline: Outline) -> Result<Plan> {
        self.check_writable()?;
        if self.writing.holes.include_meta_pages() {
            // All other commits lead to an unsynced meta page, and would poison the database by failing to write it.
            return Ok(Plan::paged(Durability::Synced, Upkeep::Keep));
        }
        // Without a thread to sync it later, as in a transaction that has outlived its environment, a commit is synced now.
        let is_deferred =
            outline.durability == Durability::Deferred && self.background.sync_later(self.connection());
        let durability = if is_deferred { Durability::Deferred } else { Durability::Synced };
        if outline.names_base {
            // The snapshot would keep the pages of a WAL that this commit dropped. That is left to a later commit.
            return Ok(Plan::paged(durability, Upkeep::Keep));
        }
        let situation = self.situation(base, Outline { durability, ..outline });
        let (route, mut upkeep) = route::choose(situation, self.wal.policy());
        if matches!(upkeep, Upkeep::Make(_)) && !self.has_room_to_log() {
            upkeep = Upkeep::Drop;
        }
        if upkeep == Upkeep::Drop {
            self.wal.put_off();
        } else if (route == Route::Logged || upkeep != Upkeep::Keep) && !self.wal.is_logging() {
            self.locks.start_logging()?;
            self.wal.set_logging(true);
        }
        if upkeep != Upkeep::Keep && base.wal.is_some() && base.has_snapshots() {
            // A snapshot of a commit from the fallback on would keep the old WAL's pages for as long as it lasts.
            self.publish_base(Wait::Forever)?;
            Syncer::lock_for_writer(self, Wait::Forever)?.checkpoint_if(|_| true)?;
        }
        if let (Route::Logged, Some(wal), Some(len)) = (route, &base.wal, situation.record) {
            self.make_room_for_record(base, wal, len, durability)?;
        }
        let wants_frames = route == Route::Logged && situation.wal >= self.wal.policy().cache_from;
        Ok(Plan { route, durability, upkeep, wants_frames })
    }

    #[inline]
    fn situation(&self, base: &Meta, Outline { durability, record_len, .. }: Outline) -> Situation {
        let (size, table) = (self.page_size(), self.table());
        let is_in_reach = || self.file().check_reach(size.offset(base.end)).is_ok();
        let record = record_len.filter(|_| is_in_reach());
        let may_make = record.is_some()
            && self.wal.count_loggable_commit()
            && !self.resizer().packs_low()
            && (durability == Durability::Synced || self.wal.pays_for_deferred(self.file()));
        Situation {
            durability,
            record,
            used_before: size.span(base.used_pages()),
            used: size.span(self.resources().quota.used_pages()),
            wal: size.span(base.wal_pages()),
            is_busy: record.is_some_and(|len| self.is_wal_busy(base, len)),
            must_drop: self.wal.take_request_to_drop() || base.wal.is_some() && self.may_shrink_much(base),
            may_make: if may_make { self.wal.longest_to_make() } else { 0 },
            is_anchored: table.write_back().last_paged() <= self.checkpoint_id().0,
        }
    }

    /// Whether a longer WAL would make checkpoints much rarer. A record that is synced alone takes a whole block. If most of the
    /// WAL is such padding, a checkpoint has few pages to write, and preparing more blocks would cost more than it saves.
    #[inline]
    fn is_wal_busy(&self, base: &Meta, record_len: u64) -> bool {
        let Some(wal) = &base.wal else { return false };
        let (len, in_use) = (self.page_size().span(wal.pages), wal.position - pressure::wal_tail(self, wal));
        let is_dense =
            || record_len.saturating_mul(base.id.0.saturating_sub(self.checkpoint_id().0)) >= in_use / 4;
        in_use >= len / 2
            && (len < self.wal.policy().allowance || is_dense())
            && pressure::since_upkeep(self) < BUSY
    }

    /// What placement needs to know of a commit whose pages go to the write cache.
    #[inline]
    pub fn logging(&self, plan: Plan, base: &Meta) -> Option<Logging> {
        let (size, state, cache) = (self.page_size(), self.table().write_back(), self.table().cache_size());
        (plan.wants_frames && cache.frames() > 0).then(|| {
            let used = size.span(self.resources().quota.used_pages());
            let mut replaced = size.pages_in(self.wal.policy().held_limit(used).min(used));
            if cache.frames() < cache.capacity() {
                // The cache has grown to hold what is replaced between checkpoints. Only long values bypass it, and the WAL holds those.
                replaced = replaced.min(cache.frames() as u64 + base.wal_pages());
            }
            // The checkpoint and a write-back each pin what they see, and a third share has just been freed. Named
            // snapshots may pin any number.
            Logging {
                cached_after: CommitId(state.counted_after().max(state.written_back().id)),
                slack: if base.has_snapshots() { u64::MAX } else { 3 * replaced },
            }
        })
    }

    /// Whether the disk could take all that logging may add to the running transaction's data.
    pub(super) fn has_room_to_log(&self) -> bool {
        self.file().can_grow(self.table().file_length().at_least(), self.room_to_log())
    }

    /// The bytes of the longest WAL, and of all that a checkpoint may pin.
    pub(super) fn room_to_log(&self) -> u64 {
        let (policy, used) = (self.wal.policy(), self.page_size().span(self.resources().quota.used_pages()));
        policy.limit(used) + policy.held_limit(used).min(used)
    }

    /// Makes sure that a record of `len` bytes may follow that of `base`.
    #[inline]
    fn make_room_for_record(&self, base: &Meta, wal: &Wal, len: u64, durability: Durability) -> Result<()> {
        let end = wal.position_after(len);
        // Synced records must not depend on one synced meta page alone, which is all that a paged commit has synced.
        let must_wait = |pressure: Pressure| {
            pressure.is_full() || durability == Durability::Synced && !self.is_wal_anchored()
        };
        let mut pressure = Pressure::of(self, base, end);
        if must_wait(pressure) {
            std::hint::cold_path();
            self.publish_base(Wait::Forever)?;
            // A checkpoint that is under way may be enough, so this asks again under the sync lock.
            self.recorder.checkpoint_wait(|| {
                Syncer::lock_for_writer(self, Wait::Forever)?
                    .checkpoint_if(|_| must_wait(Pressure::of(self, base, end)))
            })?;
            pressure = Pressure::of(self, base, end);
        }
        if let Some(mark) = self.table().wal_preparation().mark(wal.salt) {
            self.keep_clear_of_zeros(end <= mark, durability)?;
        }
        if pressure.is_due() {
            self.background.checkpoint_soon(self.connection());
            self.pause(pressure.pause_for(self, len));
        }
        Ok(())
    }

    /// The WAL is still being prepared. That pays only for records that are synced.
    #[cold]
    fn keep_clear_of_zeros(&self, is_before_mark: bool, durability: Durability) -> Result<()> {
        let preparation = self.table().wal_preparation();
        if is_before_mark && durability == Durability::Synced {
            self.background.prepare_wal_soon(self.connection());
        } else if !is_before_mark && !preparation.try_finish() {
            let _syncer = self.recorder.checkpoint_wait(|| Syncer::lock_for_writer(self, Wait::Forever))?;
            preparation.finish();
        }
        Ok(())
    }

    /// Adds to the time that this connection's commits are to wait, and waits once that is worth a sleep.
    fn pause(&self, pause: Duration) {
        let owed = Duration::from_nanos(self.writing.pause_owed.load(Relaxed)) + pause;
        let is_due = owed >= LEAST_PAUSE;
        self.writing.pause_owed.store(if is_due { 0 } else { owed.as_nanos() as u64 }, Relaxed);
        if is_due {
            self.recorder.checkpoint_wait(|| std::thread::sleep(owed));
        }
    }

    /// Whether the file is mostly free, and no reader is to blame. The WAL or the checkpoint may then be holding its tail.
    /// Live data may be holding it too, so this is `true` only once until the length changes or the end is lowered.
    #[inline]
    fn may_shrink_much(&self, base: &Meta) -> bool {
        let len = self.table().file_length().at_least();
        let used = base.used_pages().max(self.resources().quota.used_pages());
        let is_unpinned =
            || self.reader_table().pins(&mut Vec::new()).0 >= self.table().sync_state().fallback();
        len > self.page_size().span(5 * used + base.wal_pages() + base.wal_pages() / 4).max(2 << 20)
            && !base.has_snapshots()
            && self.wal.try_shrinking_once(len + base.lowered_at.0, is_unpinned)
    }
}
