//! What the store costs in space, memory, reads and writes where its kin are known to do badly.
//!
//! Nothing here measures time. The tests count calls through the `Disk` seam, pages and heap bytes.

#![cfg(target_os = "linux")]

mod heap;
#[path = "../platform/memory_dir.rs"]
mod memory_dir;
mod meter;
#[path = "../platform/skipping.rs"]
mod skipping;

mod commit_cost;
mod compaction;
mod file_size;
mod huge_pages;
mod idle_memory;
mod large_transaction;
mod many_tables;
mod placement;
mod readahead;
mod soak;
mod varied_duplicates;
mod write_cache;

/// Picks the quick or the long size of a test.
fn sized<T>(quick: T, long: T) -> T {
    if std::env::var("MDBX_STORE_LONG").as_deref() == Ok("1") { long } else { quick }
}

/// On the real disk for the long run, whose files are large.
fn scratch() -> tempfile::TempDir {
    let dir = sized(memory_dir::memory_dir(), None).unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    tempfile::tempdir_in(dir).unwrap()
}
