//! Releasing a connection's kernel locks while its thread stands still, which to the others is its death.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Some of this process's descriptors of a lock file. There are none where the system does not list them.
#[derive(Default)]
pub struct KernelLocks(BTreeSet<i32>);

impl KernelLocks {
    /// Returns the descriptors of a lock file that `open` leaves behind, and its result.
    pub fn opened_by<T>(lock_file: &Path, open: impl FnOnce() -> T) -> (KernelLocks, T) {
        let list = || -> BTreeSet<i32> {
            let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
            entries
                .filter(|entry| fs::read_link(entry.path()).is_ok_and(|target| target == lock_file))
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                .collect()
        };
        let (before, opened) = (list(), open());
        (KernelLocks(&list() - &before), opened)
    }

    pub fn can_release(&self) -> bool {
        cfg!(target_os = "linux") && !self.0.is_empty()
    }

    /// The connection must still be open.
    #[allow(unsafe_code)]
    pub fn release(&self) {
        #[cfg(target_os = "linux")]
        for &descriptor in &self.0 {
            // SAFETY: `flock` is plain integers, and the call takes a pointer to one.
            unsafe {
                let mut all = libc::flock { l_type: libc::F_UNLCK as _, ..std::mem::zeroed() };
                assert_eq!(libc::fcntl(descriptor, libc::F_OFD_SETLK, &raw mut all), 0);
            }
        }
    }
}
