//! Where tests that need no real disk keep their databases.

use std::path::PathBuf;

/// Returns `/dev/shm` if it has room for the tests. In a container it often has only 64 MiB.
pub fn memory_dir() -> Option<PathBuf> {
    let dir = PathBuf::from("/dev/shm");
    let is_usable = cfg_select! {
        unix => rustix::fs::statvfs(&dir).is_ok_and(|state| state.f_blocks * state.f_frsize >= 1 << 30),
        // Wine shows the host's.
        _ => dir.is_dir(),
    };
    is_usable.then_some(dir)
}
