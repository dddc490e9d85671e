//! The write cache: the pages of logged commits, kept in the lock file until a write-back copies them to the data file.
//!
//! A page has its number and its checksum from its commit on, and only its bytes wait here, in a *frame*. Every process maps
//! the same frames. Recovery never looks at them, since the WAL has all that they hold.
//!
//! | File | Job |
//! |---|---|
//! | `index` | which frame holds a page, and when a frame may be used for another |
//! | `frames` | the cache's layout in the lock file, and one map of it |
//!
//! `store::write_cache` makes, grows and fills the cache, and `store::write_back` empties it.

mod frames;
mod index;

use std::sync::atomic;

pub use frames::{CacheLayout, CacheView, Frames};
pub use index::Frame;
