//! Free pages: which there are, when they may be reused, and where new pages go.
//!
//! A commit *retires* the pages that it replaces. A page that was born in commit B and retired in commit D is visible to
//! pins in `B..D` and to no others. Commit D files it in a [`Group`] under its *floor*, the greatest pin below B. No pin
//! can appear between the floor and B, so the group can be reclaimed once no pin lies strictly between the floor and D.
//!
//! | A free page is | Where | Until |
//! |---|---|---|
//! | pinned | in a group | its last pin goes |
//! | reclaimable | still in a group | a transaction reclaims it |
//! | available | in the pool, or in the index of the freelist tree | a transaction allocates it |
//!
//! | File | Job |
//! |---|---|
//! | `allocator` | [`Space`], which a write transaction calls to allocate and retire pages |
//! | `placement` | choosing where new pages go. **A new placement rule goes here** |
//! | `packing` | the same during a compaction or on a full disk: the lowest pages that fit |
//! | `plan` | the pages that placement has set aside for the next allocations |
//! | `tail` | giving back free pages at the end of the file |
//! | `storing` | writing the freelist as part of a commit |
//! | `supply` | reclaiming groups, and moving extents between the pool and the index |
//! | `pin_tracker` | the pins, and which groups may have lost theirs |
//! | `snapshot_pins` | the pins of named snapshots, which are stored |
//! | `pool`, `group` | the available extents and the groups that are in memory |
//! | `inline`, `freelist` | the stored freelist: its part in the meta page, and its tree |
//! | `nested` | what a nested transaction has allocated |
//!
//! Invariants 14 to 16 of `docs/design.md` bound the file: `supply` keeps the first, and `placement` the others.

mod allocator;
mod extent;
mod freelist;
mod group;
mod inline;
mod nested;
mod packing;
mod pin_tracker;
mod placement;
mod plan;
mod pool;
mod snapshot_pins;
mod storing;
mod supply;
mod tail;

pub use allocator::{Host, Logging, Space};
pub use extent::Extent;
pub use freelist::Record;
pub use group::Group;
pub use inline::{Inline, MAX_SNAPSHOT_EXTENTS};
pub use pin_tracker::TrackerCache;
pub use snapshot_pins::SnapshotPins;
