//! The lock file's protocols under loom, which tries their interleavings and the stale reads that memory
//! orderings allow. The code under test is in the library's own files, compiled against other atomics.

#![cfg(test)]

mod atomic;
#[path = "../../src/lock/bell.rs"]
mod bell;
#[path = "../../src/lock/board.rs"]
#[allow(dead_code, reason = "the library uses the rest")]
mod board;
#[path = "../../src/lock/line.rs"]
mod line;
mod machine;

mod log;
mod pins;
mod seats;
mod waiting;
mod writer;

/// No protocol uses the roster, and each word slows every run.
const ROSTER_WORDS: usize = 0;
