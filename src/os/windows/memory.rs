//! How much memory the process may use.

use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// Returns the bytes of memory that the cache could use.
pub fn available_memory() -> u64 {
    status().map_or(u64::MAX, |status| status.ullTotalPhys)
}

/// Returns the bytes that the process could still allocate without paging or being refused.
pub fn spare_memory() -> u64 {
    status().map_or(u64::MAX, |status| status.ullAvailPhys.min(status.ullAvailPageFile))
}

fn status() -> Option<MEMORYSTATUSEX> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the call fills one such structure, which states its length.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status)
}
