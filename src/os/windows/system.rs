//! Facts about the machine and the process.

use std::fs::File;
use std::io;
use std::thread::JoinHandle;
use std::time::SystemTime;

use windows_sys::Win32::System::Threading::GetCurrentThreadId;

/// LMDB keeps no mutex in its lock file here.
pub const MUTEX_SIZE: usize = 0;

/// Starts a thread. Windows has no signals to keep from it.
pub fn spawn_unnoticed(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    crate::os::spawn(name, Box::new(run))
}

#[inline]
pub fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// A count of seconds that may wrap or jump, and is cheap enough to read for every search.
#[inline]
pub fn coarse_seconds() -> u32 {
    // SAFETY: the call has no preconditions.
    (unsafe { windows_sys::Win32::System::SystemInformation::GetTickCount64() } / 1000) as u32
}

/// The calling thread's id, for display.
#[inline]
pub fn thread_tag() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { GetCurrentThreadId() }.into()
}

/// No documented call tells one boot from another.
pub fn boot_id() -> u64 {
    0
}

pub fn file_size_limit() -> u64 {
    u64::MAX
}

pub fn check_file_size(_len: u64) -> io::Result<()> {
    Ok(())
}

pub fn address_limit() -> u64 {
    u64::MAX
}

/// A process may have millions of handles.
pub fn are_descriptors_scarce(_newest: &File) -> bool {
    false
}

/// Windows caches no file in huge pages.
pub fn writes_units_in_part() -> bool {
    false
}
