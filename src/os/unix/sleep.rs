//! Waiting for a change to a word of shared memory. The system looks at its low 32 bits, and keeps nothing of
//! a sleeper that has died.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// The system finds sleepers by their memory, so their words need no name.
pub struct SleepName;

impl SleepName {
    pub fn new(_: &[AtomicU64], _: Option<&File>) -> io::Result<SleepName> {
        Ok(SleepName)
    }
}

/// Sleeps until [`wake_all`], unless `word` no longer holds `value`. It may return early for no reason.
pub fn sleep_on(word: &AtomicU64, value: u64, timeout: Duration) -> io::Result<()> {
    debug_assert!(!timeout.is_zero());
    // No system's clock overflows within this.
    let timeout = timeout.min(Duration::from_secs(1 << 30));
    if system::wait(low_half(word), value as u32, timeout) {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EINTR | libc::ETIMEDOUT) => Ok(()),
        // When it is short of memory, macOS asks to be called again.
        Some(libc::EFAULT | libc::ENOMEM) if cfg!(target_vendor = "apple") => Ok(()),
        _ => Err(error),
    }
}

/// Wakes all who sleep on `word`, in any process and through any map of its file. The word has just been raised by one.
#[cold]
pub fn wake_all(word: &AtomicU64) {
    system::wake(low_half(word), true);
}

/// Like [`wake_all`], for at least one of the sleepers.
#[cold]
pub fn wake_one(word: &AtomicU64) {
    system::wake(low_half(word), false);
}

fn low_half(word: &AtomicU64) -> *mut u32 {
    word.as_ptr().cast::<u32>().wrapping_add(cfg!(target_endian = "big").into())
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod system {
    use std::time::Duration;

    pub fn wait(word: *mut u32, value: u32, timeout: Duration) -> bool {
        // The call takes two words, whatever size the C library gives its times.
        let timeout = [timeout.as_secs() as libc::c_long, timeout.subsec_nanos() as libc::c_long];
        // SAFETY: the kernel checks the word's address and only reads there. The timeout outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, value, &raw const timeout) >= 0 }
    }

    pub fn wake(word: *mut u32, all: bool) {
        // SAFETY: the kernel uses the address only as a name.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, if all { i32::MAX } else { 1 }) };
    }
}

/// These calls came with macOS 14.4.
#[cfg(target_vendor = "apple")]
mod system {
    use std::time::Duration;

    pub fn wait(word: *mut u32, value: u32, timeout: Duration) -> bool {
        let (flags, clock) = (libc::OS_SYNC_WAIT_ON_ADDRESS_SHARED, libc::OS_CLOCK_MACH_ABSOLUTE_TIME);
        let (size, nanos) = (size_of::<u32>(), timeout.as_nanos() as u64);
        // SAFETY: the kernel checks the word's address and only reads there.
        unsafe {
            libc::os_sync_wait_on_address_with_timeout(word.cast(), value.into(), size, flags, clock, nanos)
                >= 0
        }
    }

    pub fn wake(word: *mut u32, all: bool) {
        let flags = libc::OS_SYNC_WAKE_BY_ADDRESS_SHARED;
        let wake = if all { libc::os_sync_wake_by_address_all } else { libc::os_sync_wake_by_address_any };
        // SAFETY: the kernel uses the address only as a name.
        unsafe { wake(word.cast(), size_of::<u32>(), flags) };
    }
}
