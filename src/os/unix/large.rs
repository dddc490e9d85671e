//! Calls that take offsets or sizes of files, in their 64-bit forms. The plain names of a 32-bit glibc have 32 bits.

#[cfg(not(all(target_env = "gnu", target_pointer_width = "32")))]
pub use libc::*;
#[cfg(all(target_env = "gnu", target_pointer_width = "32"))]
pub use libc::{
    RLIM64_INFINITY as RLIM_INFINITY, fallocate64 as fallocate, flock64 as flock, fstatfs64 as fstatfs,
    fstatvfs64 as fstatvfs, getrlimit64 as getrlimit, lseek64 as lseek, pwritev64 as pwritev,
    rlimit64 as rlimit, statfs64 as statfs, statvfs64 as statvfs,
};

/// # Safety
///
/// The command is one on record locks.
pub unsafe fn control_lock(descriptor: libc::c_int, command: libc::c_int, request: &mut flock) -> bool {
    let request = std::ptr::from_mut(request);
    // SAFETY: such commands take a pointer to one `flock`.
    unsafe {
        #[cfg(all(target_env = "gnu", target_pointer_width = "32"))]
        return libc::syscall(libc::SYS_fcntl64, descriptor, command, request) != -1;
        #[cfg(not(all(target_env = "gnu", target_pointer_width = "32")))]
        return libc::fcntl(descriptor, command, request) != -1;
    }
}
