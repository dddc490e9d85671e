//! What the store costs in space, memory, reads and writes where its kin are known to do badly.
//!
//! Nothing here measures time. The tests count calls through the `Disk` seam, pages and heap bytes.

#![cfg(target_os = "linux")]

mod heap;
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
    let on_disk = env!("CARGO_TARGET_TMPDIR");
    tempfile::tempdir_in(sized("/dev/shm", on_disk)).or_else(|_| tempfile::tempdir_in(on_disk)).unwrap()
}
