//! The items of `lmdb-master-sys` 0.2, on mdbx-store. One line moves a heed program to that engine:
//!
//! ```toml
//! [patch.crates-io]
//! lmdb-master-sys = { path = "mdbx-store/tools/lmdb-master-sys" }
//! ```
//!
//! The files are not LMDB's, so convert them first; `docs/migrating.md` tells how. `tools/capi/include/lmdb.h`
//! is the reference. No C symbol is defined, so LMDB itself can be linked into the same program.
//!
//! # Safety
//!
//! Every function has LMDB's contract: a pointer is null or points at a live object of its type, a
//! transaction and its cursors are used by one thread at a time, and the environment outlives both.

// Elsewhere the crate is empty, so that the workspace builds.
#![cfg(unix)]
#![allow(clippy::missing_safety_doc, reason = "the contract is the same for all, and stated above")]

mod functions;
mod types;

pub use functions::*;
pub use types::*;
