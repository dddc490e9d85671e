//! LMDB 0.9's C interface on mdbx-store. `include/lmdb.h` is its reference.
//!
//! # Layout
//!
//! A module imports only those that are listed before it.
//!
//! 1. Basics: `abi` (the header's constants and structures), `code` (return codes), `variant` (builds of LMDB),
//!    `threads`, `broken_pipe` and `pool_slot`.
//! 2. Tables: `handles` (`MDB_dbi`), `comparator`, `table` (flags and statistics) and `listing` (entries that
//!    only LMDB stores).
//! 3. LMDB's cursor on top of the engine's: `merged`, `cursor_flags`, `lmdb_cursor`, `bookmark` and `read_cursors`.
//! 4. The environment's settings: `map_size` and `env`.
//! 5. The state of a transaction: `write`, then `read`.
//! 6. Process-wide registries: `cursor_handle`, `orphans` and `reader_registry`.
//! 7. The objects behind C's pointers: `txn` (`MDB_env` and `MDB_txn`), `schema` and `cursor` (`MDB_cursor`).
//! 8. `calls`, the exported functions, which check pointers and stop panics.
//!
//! Layers 2 to 4 are safe Rust, except where `comparator` calls C and `read_cursors` follows pointers to cursors.
//! Layer 5 caches borrows, and keeps a generation number to tell when they have ended.
//!
//! # Safety
//!
//! Every function has LMDB's contract: a pointer is null or points at a live object of its type, a
//! transaction and its cursors are used by one thread at a time, and the environment outlives both.

// Elsewhere the crate is empty, so that the workspace builds.
#![cfg(unix)]
#![allow(clippy::missing_safety_doc, reason = "the contract is the same for all, and stated above")]

pub mod abi;
mod bookmark;
mod broken_pipe;
mod calls;
mod code;
mod comparator;
mod cursor;
mod cursor_flags;
mod cursor_handle;
mod env;
mod handles;
mod listing;
mod lmdb_cursor;
mod map_size;
mod merged;
mod orphans;
mod pool_slot;
mod read;
mod read_cursors;
mod reader_registry;
mod schema;
mod table;
mod threads;
mod txn;
mod variant;
mod write;

pub use calls::*;
pub use cursor::Cursor;
pub use env::EnvState;
pub use txn::{Environment, Txn};
pub use variant::LmdbVariant;
