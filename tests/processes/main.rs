//! Real processes sharing one database: killed, forked, in other namespaces, and without the right to write.

#![cfg(any(target_os = "linux", windows))]
#![cfg_attr(windows, allow(dead_code, reason = "part of the harness is for what only Linux has"))]

#[path = "../platform/memory_dir.rs"]
mod memory_dir;
#[path = "../platform/mod.rs"]
mod platform;
#[path = "../platform/skipping.rs"]
mod skipping;

mod child;
mod history;
mod puppet;
#[cfg_attr(windows, path = "system_windows.rs")]
mod system;
mod worker;

mod group_commit;
mod kills;
mod openers;
mod readers;
mod writer_lock;

#[cfg(windows)]
mod windows;

// These need `fork`, `/proc`, namespaces, limits, modes, or programs that were built for Linux.
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod fork;
#[cfg(unix)]
mod full_disk;
#[cfg(unix)]
mod growth;
#[cfg(unix)]
mod lmdb_tools;
#[cfg(unix)]
mod namespaces;
#[cfg(unix)]
mod power_cut;
#[cfg(unix)]
mod read_only;
#[cfg(unix)]
mod snapshots;
#[cfg(unix)]
mod stops;
#[cfg(unix)]
mod temporary;
#[cfg(unix)]
mod unlocked;
#[cfg(unix)]
mod unprotected;
#[cfg(unix)]
mod upkeep;
#[cfg(unix)]
mod waiting;
#[cfg(unix)]
mod write_cache;
