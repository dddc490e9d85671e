//! Reading databases that LMDB wrote, to inspect, dump or import them. The engine uses nothing here.
//!
//! - [`lmdb_file`] is the public [`LmdbFile`].
//! - [`format`](mod@format) decodes LMDB's data file and lock file.
//! - [`dump_lmdb`] feeds LMDB's entries to the dumper of [`crate::dump`].
//! - [`entries`] hands them to a caller.
//! - [`import`] packs them into a new data file. [`named_orders`] holds the comparators that the user has named.
//! - `parsers` has the fuzzers' entry points to this folder and to the parser of dumps.

mod dump_lmdb;
mod entries;
mod format;
mod import;
mod lmdb_file;
mod named_orders;
#[cfg(feature = "unstable")]
pub mod parsers;

pub use lmdb_file::{LmdbFile, LmdbReader, LmdbSize, LmdbTable};
