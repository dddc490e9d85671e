//! Facts about the machine and the process.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

use rustix::process::{Resource, getrlimit};

/// The bytes of a `pthread_mutex_t`.
pub const MUTEX_SIZE: usize = size_of::<libc::pthread_mutex_t>();

/// Starts a thread that takes no signal, so that a program's handlers run only on threads that it knows of.
pub fn spawn_unnoticed(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // SAFETY: the calls only fill and read the two sets, for which zero is valid. A new thread inherits the mask.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = crate::os::spawn(name, Box::new(run));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}

/// Whether the process ignores a signal, as it does `SIGHUP` under `nohup`.
#[cfg(feature = "tools")]
pub fn is_signal_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zero is a valid `sigaction`, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The time of day in whole seconds, which takes a few instructions and no system call.
#[inline]
pub fn unix_seconds() -> u64 {
    if size_of::<libc::c_long>() < 8 {
        // There the call's result ends in 2038.
        return std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    }
    // SAFETY: the call accepts a null pointer.
    unsafe { libc::time(std::ptr::null_mut()) as u64 }
}

/// A count of seconds that may wrap or jump, and is cheap enough to read for every search.
#[inline]
pub fn coarse_seconds() -> u32 {
    // SAFETY: the call accepts a null pointer.
    unsafe { libc::time(std::ptr::null_mut()) as u32 }
}

/// The calling thread's handle, for display.
#[inline]
pub fn thread_tag() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() as u64 }
}

/// No process outlives its boot, so one reading serves.
pub fn boot_id() -> u64 {
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    if KNOWN.load(Relaxed) == 0 {
        KNOWN.store(read_boot_id(), Relaxed);
    }
    KNOWN.load(Relaxed)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn read_boot_id() -> u64 {
    fs::read("/proc/sys/kernel/random/boot_id").map_or(0, |id| twox_hash::XxHash3_64::oneshot(&id))
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn read_boot_id() -> u64 {
    let mut id = [0u8; 64];
    let mut len = id.len();
    // SAFETY: the name is NUL-terminated, and `len` is the size of `id`.
    let status = unsafe {
        libc::sysctlbyname(
            c"kern.bootsessionuuid".as_ptr(),
            id.as_mut_ptr().cast(),
            &mut len,
            std::ptr::null_mut(),
            0,
        )
    };
    if status == 0 && id[0] != 0 { twox_hash::XxHash3_64::oneshot(&id) } else { 0 }
}

/// Returns the soft limit on a resource, or `u64::MAX` if there is none.
fn limit(resource: Resource) -> u64 {
    getrlimit(resource).current.unwrap_or(u64::MAX)
}

pub fn file_size_limit() -> u64 {
    limit(Resource::Fsize)
}

/// Returns the bytes of heap and other private, writable memory that the process may have.
pub(super) fn data_limit() -> u64 {
    limit(Resource::Data)
}

/// The bytes that the process may map in all.
pub fn address_limit() -> u64 {
    limit(Resource::As).min(usize::MAX as u64)
}

/// Whether a quarter of the process's descriptors were in use when this file was opened. It got the lowest that was free.
pub fn are_descriptors_scarce(newest: &fs::File) -> bool {
    newest.as_raw_fd() as u64 >= limit(Resource::Nofile) / 4
}

/// Fails if the process may not make a file this long. Asking first turns the fatal SIGXFSZ into an error.
pub fn check_file_size(len: u64) -> io::Result<()> {
    if len > file_size_limit() { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

/// Whether the system can cache a file in huge pages, and writes only the changed blocks of one to the disk. Before
/// Linux 6.6, XFS writes all of it.
pub fn writes_units_in_part() -> bool {
    /// 0 until it is known, and then one more than the answer.
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    if KNOWN.load(Relaxed) == 0 {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        KNOWN.store(1 + u64::from(cfg!(target_os = "linux") && is_at_least(&release, [6, 6])), Relaxed);
    }
    KNOWN.load(Relaxed) == 2
}

fn is_at_least(release: &str, version: [u32; 2]) -> bool {
    release.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse::<u32>().ok()).ge(version)
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_are_compared_by_their_numbers() {
        let releases = ["5.15.0-91-generic", "6.1.0-18-amd64", "6.5", "6.6-rc1", "6.12.9\n", "7.0.1", ""];
        let expected = [false, false, false, true, true, true, false];
        assert_eq!(releases.map(|release| super::is_at_least(release, [6, 6])), expected);
    }
}
