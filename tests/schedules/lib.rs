//! The lock table's protocols under loom, which tries their interleavings and the stale reads that memory
//! orderings allow. The code under test is in the library's own files, compiled against other atomics.

#![cfg(test)]

mod atomic;
mod machine;
#[path = "../../src/lock/table/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
mod table;

mod pins;
mod slots;
mod waiting;
mod wal;
mod writer;

/// No protocol uses the roster, and each word slows every run.
const ROSTER_WORDS: usize = 0;
/// So that two slots are enough for the scan limit to be lowered.
const LEAST_SCAN: usize = 1;
