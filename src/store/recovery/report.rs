//! What recovery tells the user.

use crate::lock::Outcome;
use crate::page::CommitId;

/// What opening found after the database was not closed cleanly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovery {
    /// The commit that a meta page held.
    base: u64,
    commit: u64,
    newest: u64,
    damaged_metas: usize,
}

impl Recovery {
    /// Returns `None` if the database was closed cleanly.
    pub(in crate::store) fn of(outcome: Outcome) -> Option<Recovery> {
        let Outcome { base, last, newest, damaged_metas, .. } = outcome;
        Some(Recovery { base: base?, commit: last, newest, damaged_metas: damaged_metas as usize })
    }

    /// For a rescue that could replay only up to this commit.
    pub(in crate::store) fn stop_at(&mut self, commit: CommitId) {
        self.commit = commit.0;
    }

    /// Whether recovery rejected a commit, or a meta page that may have held one.
    pub(in crate::store) fn has_rejected(&self) -> bool {
        self.newest > self.commit || self.damaged_metas > 0
    }

    /// The commit that the database was opened at.
    pub fn commit_id(&self) -> u64 {
        self.commit
    }

    /// The number of commits that were replayed from the WAL.
    pub fn replayed_commits(&self) -> u64 {
        self.commit - self.base
    }

    /// The newest commit that was found and passed over, because not all of it had reached the disk or it is damaged.
    pub fn rolled_back_from(&self) -> Option<u64> {
        (self.newest > self.commit).then_some(self.newest)
    }

    /// The number of meta pages that were torn or damaged. Such a page may have held a newer commit.
    pub fn damaged_slots(&self) -> usize {
        self.damaged_metas
    }
}
