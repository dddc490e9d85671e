//! The lock file's protocols under loom, which tries their interleavings and the stale reads that memory
//! orderings allow. The code under test is the library's own file, compiled against other atomics.

#![cfg(test)]

mod atomic;
#[path = "../../src/lock/board.rs"]
#[allow(dead_code, reason = "the library uses the rest")]
mod board;
mod machine;

mod pins;
mod seats;
mod writer;
