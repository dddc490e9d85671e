//! Compaction: giving a database's free space back to the filesystem. The engine uses nothing here.
//!
//! [`offline`] replaces a database that nobody has open with a packed copy. All else here compacts in place, in a series
//! of ordinary commits that change no entry, while others read and write:
//!
//! 1. Sparse pages are repacked.
//! 2. Each *round* moves overflow values and then pages out of the file's tail, waits for the readers that still see
//!    them there, and cuts the file.
//! 3. If a round leaves values that fit no hole, the next one first empties a region, so that its holes become one.
//!
//! A *scrub* also erases deleted data. It first renews the separators in branches, which may be deleted keys. At the end
//! it zeroes the free pages, and only then cuts the file.
//!
//! | Module | Job |
//! |---|---|
//! | [`online`] | the public [`Compaction`] |
//! | [`stage`] | the stages, and the file length that they aim for |
//! | [`compactor`] | runs the stages, a step at a time; a step makes at most one commit |
//! | [`sweep`], [`sweep_limit`] | one pass over all trees, and the bound on its work |
//! | [`eviction`] | chooses the region to empty |
//! | [`reader_wait`] | waits for old readers, up to a timeout |
//! | [`scrub`] | finds the separators that a sweep missed, and zeroes free pages |
//!
//! The engine supplies three primitives: [`Relocator`](crate::txn::Relocator) is a step's write transaction,
//! `tree/rewrite.rs` rewrites the pages of one tree, and `space/packing.rs` places new pages low in the file.
//!
//! Every stage ends whatever other writers do. A sweep has a limit, an erasure stops at the length that the file had,
//! releasing speeds up until it overtakes the writers, and cutting goes on only while the file gets shorter.

mod compactor;
mod eviction;
mod offline;
mod online;
mod reader_wait;
mod scrub;
mod stage;
mod sweep;
mod sweep_limit;

use std::time::Duration;

pub use online::Compaction;

/// A step starts no more work after this long, which bounds it where pages come from a slow disk.
const STEP_TIME: Duration = Duration::from_millis(15);
