//! How near the WAL, the write cache and the pages that the checkpoint pins are to their limits.
//!
//! A checkpoint relieves all three. It begins in the background at half of any limit, and paces itself to end at three
//! quarters. Past that, commits pause a little. At a limit they wait for it, except that a page simply does without a frame.
//! One also begins now and then while the file could shrink, since small commits may take days to reach a limit.

use std::time::{Duration, UNIX_EPOCH};

use super::Connection;
use crate::page::{Meta, WAL_BLOCK, Wal};

const DUE: f32 = 0.5;
pub const URGENT: f32 = 0.75;
/// The longest that a checkpoint is taken to need still.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Each share is of its limit.
#[derive(Clone, Copy, Default)]
pub struct Pressure {
    wal: f32,
    held: f32,
    frames: f32,
    /// The bytes of the WAL that are free. It is `None` if the record does not fit.
    wal_room: Option<u64>,
    /// An old checkpoint may be pinning the tail of a file that is much free, or keeps a free tail from being cut (invariant 2).
    may_hold_tail: bool,
}

impl Pressure {
    /// As of a commit whose WAL, if it has one, is in use up to the position `end`.
    #[inline]
    pub fn of(connection: &Connection, commit: &Meta, end: u64) -> Pressure {
        let (table, size) = (connection.table(), connection.page_size());
        let Some(wal) = &commit.wal else { return Pressure { wal_room: Some(0), ..Pressure::default() } };
        let (state, waiting) = (table.sync_state(), table.write_back().waiting_frames());
        let (pinned, used) = (size.span(state.checkpoint_pages()), size.span(commit.used_pages()));
        let replaced = (pinned + state.bytes_since_checkpoint() + size.span(waiting)).saturating_sub(used);
        let (allowed, in_use) =
            (connection.wal.policy().held_limit(used), end.saturating_sub(wal_tail(connection, wal)));
        let could_shrink = commit.free_pages > (commit.end.0 / 4).max(size.pages_in(1 << 20))
            || state.fallback() < commit.lowered_at.0;
        let share = |part: u64, whole: u64| part as i64 as f32 / whole.max(1) as i64 as f32;
        Pressure {
            wal: share(in_use, size.span(wal.pages)),
            held: if pinned > allowed { share(replaced, allowed) } else { 0.0 },
            frames: share(waiting, table.cache_size().capacity() as u64),
            wal_room: size.span(wal.pages).checked_sub(in_use),
            may_hold_tail: could_shrink && since_upkeep(connection) >= connection.wal.policy().shrink_every,
        }
    }

    /// As of the head.
    pub fn at(connection: &Connection, head: &Meta) -> Pressure {
        Pressure::of(connection, head, head.wal.map_or(0, |wal| wal.position_after(WAL_BLOCK)))
    }

    #[inline]
    pub fn highest(self) -> f32 {
        self.wal.max(self.held).max(self.frames)
    }

    /// Whether a checkpoint should begin in the background, so that no commit will have to wait for one.
    #[inline]
    pub fn is_due(self) -> bool {
        self.highest() > DUE || self.may_hold_tail
    }

    #[inline]
    pub fn is_full(self) -> bool {
        self.wal_room.is_none() || self.held > 1.0
    }

    /// How long a commit with a record of `len` bytes should pause. The running checkpoint is taken to need half as long again
    /// as it has had, and the WAL's room is to last for that time.
    pub fn pause_for(self, connection: &Connection, len: u64) -> Duration {
        match self.wal_room {
            Some(room) if self.wal > URGENT && connection.table().statistics().syncer().is_some() => {
                (since_upkeep(connection) / 2).min(LONGEST_WAIT).mul_f32(len as f32 / (room + len) as f32)
            }
            _ => Duration::ZERO,
        }
    }
}

/// The start of the first block of the newest WAL that a replay would need.
#[inline]
pub fn wal_tail(connection: &Connection, wal: &Wal) -> u64 {
    connection.table().sync_state().wal_tail(wal.salt) / WAL_BLOCK * WAL_BLOCK
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}

/// Notes that the WAL is being made, or a checkpoint is beginning.
pub fn note_upkeep(connection: &Connection) {
    connection.table().write_back().note_upkeep(now());
}

pub fn since_upkeep(connection: &Connection) -> Duration {
    Duration::from_micros(now().saturating_sub(connection.table().write_back().upkeep_time()))
}
