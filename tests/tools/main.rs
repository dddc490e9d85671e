//! The command-line tools, run as processes.
//!
//! The ignored tests need LMDB's own tools or sample files; `.ci/lmdb-tools.sh` runs them.

mod activity;
mod against_lmdb;
mod ambiguous_input;
mod backup;
#[cfg(unix)]
mod backup_safety;
mod chk;
mod command_line;
mod compact;
mod copy;
mod drop;
mod dump;
mod inspection;
// It sends signals.
#[cfg(unix)]
mod interrupt;
mod load;
mod load_dialects;
// Only Linux enforces these limits.
#[cfg(target_os = "linux")]
mod memory_limits;
#[cfg(unix)]
mod outputs;
mod quota;
mod salvage;
mod scan;
mod shell;
#[path = "../platform/skipping.rs"]
mod skipping;
mod snapshots;
mod stat;
#[cfg(windows)]
#[path = "../platform/windows_shell.rs"]
mod windows_shell;
