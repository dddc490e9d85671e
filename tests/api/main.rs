//! The public API, one file to a topic. What must not compile is in `src/api/borrowing.rs`.

#[path = "../platform/mod.rs"]
mod platform;

mod activity;
mod alignment;
mod batch;
mod changes;
mod codec_errors;
mod codec_names;
mod codecs;
mod compaction;
mod compaction_beside_writers;
mod compression;
mod cursors;
mod deadlocks;
mod everyday;
mod fill;
mod fixture;
mod formats;
mod futures;
mod growth;
mod limits;
mod loader;
mod many_keys;
mod misuse;
mod nesting;
mod options;
mod orders;
mod quota;
mod read_back;
mod refusals;
mod scalars;
mod snapshots;
mod stable_keys;
mod tables;
mod temporary;
mod threads;
mod write_stats;
