//! How much memory the process may use: the machine's, within its control groups and its resource limits.

use std::fs;
use std::path::Path;
use std::time::Instant;

use super::control_group::{self, MemoryLimit};
use super::{ForkSafeMutex, address_limit, data_limit};

/// Returns the bytes of memory that the page cache could use: the machine's, or less under a control group. Finding
/// out takes longer than opening a database, so the answer stands for a second.
pub fn available_memory() -> u64 {
    static KNOWN: ForkSafeMutex<Option<(Instant, u64)>> = ForkSafeMutex::new(None);
    let find = || group_limits().iter().map(|limit| limit.bytes).fold(physical_memory(), u64::min);
    let known = KNOWN.lock().filter(|(since, _)| since.elapsed().as_secs() == 0);
    let known = known.unwrap_or_else(|| (Instant::now(), find()));
    *KNOWN.lock() = Some(known);
    known.1
}

/// Returns the bytes that the process could still allocate without swapping, being refused or being killed. It reads
/// several files of `/proc`. Without those, as on macOS, it takes no memory to be in use.
pub fn spare_memory() -> u64 {
    let physical = physical_memory();
    let machine = kibibytes(&read("/proc/meminfo".as_ref()), "MemAvailable:").unwrap_or(physical);
    let groups = group_limits().into_iter().filter(|limit| limit.bytes < physical);
    let status = read("/proc/self/status".as_ref());
    let resources = [(data_limit(), "VmData:"), (address_limit(), "VmSize:")]
        .map(|(limit, used)| limit.saturating_sub(kibibytes(&status, used).unwrap_or(0)));
    groups.map(|limit| limit.spare(read)).chain(resources).fold(machine, u64::min)
}

fn physical_memory() -> u64 {
    // SAFETY: the calls have no preconditions.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(i128::from(pages) * i128::from(size)).unwrap_or(u64::MAX)
}

fn group_limits() -> Vec<MemoryLimit> {
    control_group::memory_limits(read)
}

/// Returns the text of a file, which is empty if the file cannot be read.
fn read(path: &Path) -> String {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default()
}

/// Returns the bytes that a line such as `VmData:  1024 kB` states.
fn kibibytes(text: &str, label: &str) -> Option<u64> {
    control_group::number_after(text, label).map(|count| count.saturating_mul(1024))
}
