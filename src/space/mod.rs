//! Free pages: which there are, when they may be reused, and where new pages go.
//!
//! A page born in commit B and retired in commit D is visible to pins in `B..D` and no others. Commit D files
//! it in a [`Group`] under its floor, the greatest pin below B. No pin can appear between the floor and B, so
//! the group is free as soon as no pin lies strictly between the floor and D.
//!
//! | A retired page is | Where | Until |
//! |---|---|---|
//! | held | in a group | its last pin goes |
//! | due | still in a group | a transaction releases it |
//! | usable | in the pool, or in the index of the freelist tree | a transaction allocates it |
//!
//! Invariants 14 to 16 of `docs/design.md` bound the file: `supply` keeps the first, and `placement` the others.

mod allocated;
mod allocator;
mod closing;
mod extent;
mod freelist;
mod group;
mod inline;
mod packing;
mod placement;
mod plan;
mod pool;
mod supply;
mod watch;

pub use allocator::{Host, Space};
pub use extent::Extent;
pub use freelist::Record;
pub use group::Group;
pub use inline::Inline;
pub use watch::Lookout;
