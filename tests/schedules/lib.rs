//! The protocols of the lock table and the write cache under loom, which tries their interleavings and the stale reads
//! that memory orderings allow. The code under test is in the library's own files, compiled against other atomics.

#![cfg(test)]

mod atomic;
#[path = "../../src/cache/index.rs"]
mod index;
mod machine;
#[path = "../../src/lock/table/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
mod table;

mod group_commit;
mod pins;
mod preparation;
mod slots;
mod sync_queue;
mod waiting;
mod wal;
mod write_cache;
mod writer;

/// No protocol uses the roster, and each word slows every run.
const ROSTER_WORDS: usize = 0;
/// The records here are short.
const RECORD_WORDS: usize = 4;
/// So that two slots are enough for the scan limit to be lowered.
const LEAST_SCAN: usize = 1;
