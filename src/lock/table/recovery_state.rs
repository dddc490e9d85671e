//! What the first connection's recovery found, kept for those who join it, and for the next recovery if no repair follows.

use super::Word;

/// The result of recovery. Commits are given by their ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The commit that was taken from a meta page, or `None` if the file was closed cleanly.
    pub base: Option<u64>,
    /// The commit that the WAL leads to from there. While the head is older, a replay is pending.
    pub last: u64,
    /// The newest commit of which any trace was found.
    pub newest: u64,
    /// The number of meta pages that were torn or damaged.
    pub damaged_metas: u64,
    /// A damaged page that an acknowledged commit needs. Nobody may write if there is one.
    pub damage: Option<u64>,
    /// A commit that was published in this boot, and that recovery has had to pass over.
    pub lost: Option<u64>,
    /// No commit is whole, and a rescue has made the newest the head all the same. Only rescues may join.
    pub is_rescued: bool,
    /// Later commits may get ids that others have had, or the head may get other pages. The repair renews the lineage.
    pub ids_may_repeat: bool,
    /// The last connections were poisoned, so the cache may hold what the disk lacks.
    pub has_failed: bool,
}

#[derive(Clone, Copy)]
pub struct RecoveryState<'t> {
    is_repaired: Word<'t>,
    is_path_synced: Word<'t>,
    /// A digest of the meta pages that recovery chose from. It is 0 once a repair has begun to change them.
    digest: Word<'t>,
    outcome: [Word<'t>; 9],
    epoch: Word<'t>,
}

impl<'t> RecoveryState<'t> {
    #[inline]
    pub(super) fn new([is_repaired, is_path_synced, digest, outcome @ .., epoch]: [Word<'t>; 13]) -> Self {
        RecoveryState { is_repaired, is_path_synced, digest, outcome, epoch }
    }

    /// A random number that each first connection renews. While it stays the same, the database has been open throughout.
    pub fn epoch(self) -> u64 {
        self.epoch.get()
    }

    pub fn start_epoch(self, random: u64) {
        self.epoch.set(random);
    }

    pub fn record(self, outcome: Outcome, digest: u64, is_repaired: bool) {
        let [base, last, newest, damaged_metas, damage, lost, is_rescued, ids_may_repeat, has_failed] =
            self.outcome;
        has_failed.set_flag(outcome.has_failed);
        base.set_optional(outcome.base);
        last.set(outcome.last);
        newest.set(outcome.newest);
        damaged_metas.set(outcome.damaged_metas);
        damage.set_optional(outcome.damage);
        lost.set_optional(outcome.lost);
        is_rescued.set_flag(outcome.is_rescued);
        ids_may_repeat.set_flag(outcome.ids_may_repeat);
        self.digest.set(digest);
        self.is_repaired.set_flag(is_repaired);
    }

    pub fn outcome(self) -> Outcome {
        let [base, last, newest, damaged_metas, damage, lost, is_rescued, ids_may_repeat, has_failed] =
            self.outcome;
        Outcome {
            base: base.get_optional(),
            last: last.get(),
            newest: newest.get(),
            damaged_metas: damaged_metas.get(),
            damage: damage.get_optional(),
            lost: lost.get_optional(),
            is_rescued: is_rescued.is_set(),
            ids_may_repeat: ids_may_repeat.is_set(),
            has_failed: has_failed.is_set(),
        }
    }

    /// Whether the meta pages agree with the head. Until they do, nothing but a repair may write.
    #[inline]
    pub fn is_repaired(self) -> bool {
        self.is_repaired.is_set()
    }

    /// Whether meta pages with this digest can be those that recovery found, or the work of a repair.
    pub fn explains(self, digest: u64) -> bool {
        [0, digest].contains(&self.digest.get())
    }

    pub fn begin_repair(self) {
        self.digest.set(0);
    }

    /// Forgets a failed sync, whose pages the repair has written again. Returns whether there was one.
    pub fn forget_failure(self) -> bool {
        let [.., has_failed] = self.outcome;
        has_failed.take() != 0
    }

    pub fn finish_repair(self) {
        self.is_repaired.set_flag(true);
    }

    /// Whether the names that lead to the data file have been synced in this boot.
    pub fn is_path_synced(self) -> bool {
        self.is_path_synced.is_set()
    }

    pub fn set_path_synced(self, is_synced: bool) {
        self.is_path_synced.set_flag(is_synced);
    }
}
