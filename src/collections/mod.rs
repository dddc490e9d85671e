//! Sorts and a map that are quick to compile.
//!
//! Each call of a sort from `std` with a new type or closure, and each new type of `BTreeMap`, compiles to several
//! kilobytes of code. Collecting a `BTreeMap` or a `BTreeSet` compiles a sort too. Code off the hot paths uses these instead.

mod sorting;
mod vec_map;

pub use sorting::{sort_by, sort_by_key, sort_by_number, sort_ranges};
pub use vec_map::VecMap;
