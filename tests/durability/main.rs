//! Power loss, I/O errors and damage. `MDBX_STORE_LONG=1` selects the long run; see `docs/durability.md`.

#[path = "../platform/memory_dir.rs"]
mod memory_dir;
#[path = "../platform/mod.rs"]
mod platform;

// The harness.
mod acknowledged;
mod allocations;
mod content;
mod crash;
mod kernel_locks;
mod lock_table;
mod logged;
mod machine;
mod platter;
mod scale;
mod script;
mod specimen;
mod workload;

// The tests.
mod backup_directory;
mod backup_model;
mod backups;
mod compaction;
mod copies;
mod damage;
mod deferred_records;
mod fallback;
mod group_commit;
mod io_errors;
mod no_room;
mod power_loss;
mod recovery;
mod sabotage;
mod salvage;
mod snapshots;
mod unchanged;
mod verification;
mod wal_crashes;
mod wal_damage;
mod wal_life;
mod wal_replay;
mod write_cache;
