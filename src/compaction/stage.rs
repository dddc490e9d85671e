//! The stages of a compaction in place, and the sizes that they aim for. Nothing here touches the database.

use std::ops::Range;

use super::sweep::Sweep;
use crate::page::{CommitId, Meta, PageNo};
use crate::space::Extent;

/// The fewest pages that a step is cut down to.
pub const MIN_STEP_PAGES: u64 = 4;
/// The reclaimable extents that a step releases, as a rule.
pub const RELEASES: u64 = 2048;

#[derive(Clone)]
pub enum Stage {
    /// Makes reclaimable pages free, and lowers the end past a free tail. Holds the steps that it has taken.
    Release(u64),
    /// Packs sparse pages. Holds the number of earlier repackings.
    Repack(Sweep, u32),
    /// Replaces the separators that may be deleted keys.
    RenewSeparators(Sweep),
    /// Looks for the separators that this sweep has missed.
    VerifySeparators(Sweep),
    /// Chooses a region to empty for the overflow values that found no hole.
    PlanEviction,
    /// Empties a region of the file, which no step may write to meanwhile.
    Evict(Sweep, Extent),
    /// Moves overflow values out of the tail. The sweep is made when the stage begins, since the tail changes until then.
    LowerValues(Option<Sweep>),
    /// Moves leaves and branches out of the tail. Its sweep too is made when it begins.
    LowerPages(Option<Sweep>),
    /// Waits for the readers that are older than a commit: the head when it begins.
    AwaitReaders(Option<CommitId>),
    /// Cuts the file, which had this length before the last slice was cut.
    Cut(u64),
    /// Decides whether another round follows.
    EndRound,
    /// Zeroes the free pages of a range: all of the file when it begins.
    Erase(Option<Range<PageNo>>),
}

pub const RELEASE: Stage = Stage::Release(0);
pub const CUT: Stage = Stage::Cut(u64::MAX);

/// The end that the file is to be brought down to. It leaves room for a few commits.
pub fn goal(head: &Meta) -> PageNo {
    PageNo(head.used_pages() + head.wal_pages() + slack(head))
}

/// The spare pages that the goal allows for.
pub fn slack(head: &Meta) -> u64 {
    head.used_pages() / 64 + 2 * MIN_STEP_PAGES
}

/// The pages beyond the goal, unless they are too few to trouble about.
pub fn excess(head: &Meta) -> u64 {
    Some(head.end.0.saturating_sub(goal(head).0)).filter(|&excess| excess > slack(head)).unwrap_or(0)
}

/// The stages that shorten the file once.
pub fn round() -> [Stage; 6] {
    [
        Stage::LowerValues(None),
        Stage::LowerPages(None),
        Stage::AwaitReaders(None),
        RELEASE,
        CUT,
        Stage::EndRound,
    ]
}

/// The reclaimable extents that step number `step` of [`Stage::Release`] may release. Once it has had the steps for all the free pages,
/// what is left was freed by other writers meanwhile, so it doubles its pace until it has overtaken them.
pub fn releases(step: u64, head: &Meta) -> u64 {
    RELEASES << step.saturating_sub(head.free_pages / RELEASES).min(32)
}
