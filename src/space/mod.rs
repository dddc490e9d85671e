//! Free pages: which there are, when they may be reused, and where new pages go.
//!
//! A page born in commit B and retired in commit D is visible to pins in `B..D` and no others. Commit D files
//! it in a [`Group`] under its floor, the greatest pin below B. No pin can appear between the floor and B, so
//! the group is free as soon as no pin lies strictly between the floor and D.

mod allocator;
mod extent;
mod freelist;
mod inline;
mod pool;

pub use allocator::Space;
pub use extent::Extent;
pub use freelist::Record;
pub use inline::{Group, Inline};
