//! How much to run, and where.

use std::ops::Range;

use tempfile::TempDir;

pub fn is_long() -> bool {
    std::env::var_os("MDBX_STORE_LONG").is_some_and(|value| value == "1")
}

pub fn seeds(quick: u64, long: u64) -> Range<u64> {
    0..if is_long() { long } else { quick }
}

/// In memory where the machine allows, since nothing here needs a real disk.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(crate::memory_dir::memory_dir().unwrap_or_else(std::env::temp_dir)).unwrap()
}
