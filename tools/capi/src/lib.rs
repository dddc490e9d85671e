//! LMDB 0.9's C interface on mdbx-store. `include/lmdb.h` is its reference.
//!
//! The functions in `calls` check pointers and stop panics. `txn` and `cursor` are the objects behind the
//! handles. What lies below them is safe Rust, but for the cached borrows in `read` and `write::open_tables`, the
//! transactions that `custody` and `tenancy` take from their owners, and the
//! calls to C in `comparator`, `broken_pipe`, `threads` and `dialect`.
//!
//! # Safety
//!
//! Every function has LMDB's contract: a pointer is null or points at a live object of its type, a
//! transaction and its cursors are used by one thread at a time, and the environment outlives both.

#![allow(clippy::missing_safety_doc, reason = "the contract is the same for all, and stated above")]

pub mod abi;
mod bookmark;
mod broken_pipe;
mod calls;
mod code;
mod comparator;
mod cursor;
mod custody;
mod dialect;
mod env;
mod handles;
mod listing;
mod map_size;
mod mark;
mod merged;
mod read;
mod roster;
mod schema;
mod spares;
mod table;
mod tenancy;
mod threads;
mod tickets;
mod txn;
mod walker;
mod write;

pub use calls::*;
pub use cursor::Cursor;
pub use dialect::Dialect;
pub use env::EnvState;
pub use txn::{Environment, Txn};
