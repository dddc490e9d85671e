//! Which way a commit takes to the disk, and when the WAL is made, moved or dropped. The choice is a pure function.

use super::Durability;
use crate::wal::WalPolicy;

/// A WAL that fills quickly grows by this factor, since each move takes a paged commit.
const GROWTH: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Its pages go to the write cache, and it writes a WAL record.
    Logged,
    /// Its pages go to the file, and it writes a meta page.
    Paged,
}

/// What a commit is to do about the WAL's pages. Only a paged commit can change them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    Keep,
    Drop,
    /// Make a WAL of this many bytes, in place of any other.
    Make(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub route: Route,
    pub durability: Durability,
    pub upkeep: Upkeep,
    /// Its pages go to the write cache where there are frames for them. Only those of a logged commit do.
    pub wants_frames: bool,
}

impl Plan {
    pub fn paged(durability: Durability, upkeep: Upkeep) -> Plan {
        Plan { route: Route::Paged, durability, upkeep, wants_frames: false }
    }
}

/// All that the choice depends on. Sizes are in bytes.
#[derive(Clone, Copy)]
pub struct Situation {
    pub durability: Durability,
    /// The length of the commit's record, if one can say all that it did.
    pub record: Option<u64>,
    /// The pages that hold data, before the commit and after it.
    pub used_before: u64,
    pub used: u64,
    /// The WAL's length, or 0.
    pub wal: u64,
    /// Half of the WAL has been filled within a few seconds, and not mostly with padding.
    pub is_busy: bool,
    /// The WAL stands in the way: the disk is short of room, or the file could shrink.
    pub must_drop: bool,
    /// The longest WAL that the connection may make. It is 0 until a WAL would pay, and while a compaction runs.
    pub may_make: u64,
    /// The last paged commit is on disk, so that a replay would lead from there to this one.
    pub is_anchored: bool,
}

#[inline]
pub fn choose(situation: Situation, policy: &WalPolicy) -> (Route, Upkeep) {
    let Situation { used, wal, .. } = situation;
    let limit = policy.limit(used);
    if wal > limit + limit / 3 || wal > 0 && situation.must_drop {
        return (Route::Paged, Upkeep::Drop);
    }
    // Pages that a logged commit frees stay pinned until the next checkpoint.
    let frees_much = situation.used_before.saturating_sub(used) > (used / 16).max(1 << 20);
    let Some(record) = situation.record.filter(|_| !frees_much) else { return (Route::Paged, Upkeep::Keep) };
    if situation.may_make > 0 && (situation.is_busy || record > wal / 4) {
        let limit = limit.min(situation.may_make);
        let wanted = (GROWTH * wal).max(policy.first_records * record).max(policy.first_size);
        // One that is nearly as long as it may be would soon be moved again.
        let wanted = if wanted > limit / 2 && wal > 0 { limit } else { wanted.min(limit) };
        if wanted >= wal + wal / 2 {
            return (Route::Paged, Upkeep::Make(wanted));
        }
    }
    let can_be_durable = situation.durability == Durability::Deferred || situation.is_anchored;
    (if record <= wal / 4 && can_be_durable { Route::Logged } else { Route::Paged }, Upkeep::Keep)
}

#[cfg(test)]
mod tests {
    use super::Route::{Logged, Paged};
    use super::Upkeep::{Drop, Keep, Make};
    use super::*;

    const MIB: u64 = 1 << 20;
    const USUAL: Situation = Situation {
        durability: Durability::Synced,
        record: Some(500),
        used_before: 100 * MIB,
        used: 100 * MIB,
        wal: 4 * MIB,
        is_busy: false,
        must_drop: false,
        may_make: u64::MAX,
        is_anchored: true,
    };

    fn route(situation: Situation) -> (Route, Upkeep) {
        choose(situation, &WalPolicy::default())
    }

    #[test]
    fn a_small_commit_is_logged_if_a_replay_could_reach_it() {
        assert_eq!(route(USUAL), (Logged, Keep));
        assert_eq!(route(Situation { record: None, ..USUAL }), (Paged, Keep));
        assert_eq!(route(Situation { is_anchored: false, ..USUAL }), (Paged, Keep));
        assert_eq!(
            route(Situation { is_anchored: false, durability: Durability::Deferred, ..USUAL }),
            (Logged, Keep)
        );
        assert_eq!(route(Situation { used: 90 * MIB, ..USUAL }), (Paged, Keep));
        assert_eq!(route(Situation { record: Some(2 * MIB), may_make: 0, ..USUAL }), (Paged, Keep));
    }

    #[test]
    fn the_wal_grows_with_use_up_to_the_size_of_the_data() {
        assert_eq!(route(Situation { wal: 0, may_make: 0, ..USUAL }), (Paged, Keep));
        assert_eq!(route(Situation { wal: 0, ..USUAL }), (Paged, Make(MIB / 4)));
        let busy = Situation { is_busy: true, ..USUAL };
        assert_eq!(route(Situation { wal: MIB / 4, ..busy }), (Paged, Make(4 * MIB)));
        assert_eq!(route(busy), (Paged, Make(100 * MIB)));
        assert_eq!(route(Situation { may_make: 10 * MIB, ..busy }), (Paged, Make(10 * MIB)));
        assert_eq!(route(Situation { may_make: 10 * MIB, wal: 10 * MIB, ..busy }), (Logged, Keep));
        assert_eq!(route(Situation { wal: 80 * MIB, ..busy }), (Logged, Keep));
        assert_eq!(route(Situation { used: 1 << 40, wal: 80 * MIB, ..busy }), (Paged, Make(128 * MIB)));
        assert_eq!(route(Situation { used_before: 0, used: 0, ..busy }), (Logged, Keep));
        assert_eq!(route(Situation { record: Some(2 * MIB), ..USUAL }), (Paged, Make(100 * MIB)));
    }

    #[test]
    fn the_wal_goes_if_the_data_has_shrunk_or_it_is_in_the_way() {
        assert_eq!(route(Situation { wal: 128 * MIB, used: 95 * MIB, ..USUAL }), (Paged, Drop));
        assert_eq!(route(Situation { must_drop: true, ..USUAL }), (Paged, Drop));
    }
}
