//! Locks on single bytes of a file, owned by one open file description.
//!
//! The kernel releases them when the process dies. They hold between two opens in one process and across
//! PID namespaces.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;

// The plain structure and call of a 32-bit glibc have offsets of 32 bits.
#[cfg(not(all(target_env = "gnu", target_pointer_width = "32")))]
use libc::flock;
#[cfg(all(target_env = "gnu", target_pointer_width = "32"))]
use libc::flock64 as flock;

use super::fork::{Generation, Unshared};
use crate::os::LockMode;
use crate::os::data_file::retry;

impl LockMode {
    fn code(self) -> libc::c_short {
        (match self {
            LockMode::Shared => libc::F_RDLCK,
            LockMode::Exclusive => libc::F_WRLCK,
        }) as libc::c_short
    }
}

const UNLOCKED: libc::c_short = libc::F_UNLCK as libc::c_short;

/// A descriptor that is used for locks alone. Mapping it would carry the locks into a forked child.
pub struct RangeLocks {
    file: Arc<Unshared>,
    generation: Generation,
}

impl RangeLocks {
    /// Exclusive locks need the file to be open for writing.
    pub fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<RangeLocks> {
        Ok(RangeLocks { file: Arc::new(Unshared::open(open)?), generation: Generation::current() })
    }

    /// Gives a forked child the description that it got in place of its parent's, if it got one. It holds no lock. The child
    /// may have only one of the results at a time.
    pub fn inherit(&self) -> Option<RangeLocks> {
        debug_assert!(self.generation.is_inherited());
        self.file.is_open().then(|| RangeLocks { file: self.file.clone(), generation: Generation::current() })
    }

    /// It must not be mapped.
    pub fn file(&self) -> &File {
        debug_assert!(!self.generation.is_inherited());
        self.file.file()
    }

    /// Waits for the lock.
    pub fn lock(&self, byte: u64, mode: LockMode) -> io::Result<()> {
        retry(|| self.control(libc::F_OFD_SETLKW, mode.code(), byte, 1)).map(drop)
    }

    pub fn try_lock(&self, byte: u64, mode: LockMode) -> io::Result<bool> {
        was_granted(retry(|| self.control(libc::F_OFD_SETLK, mode.code(), byte, 1)))
    }

    /// The lock on byte 0 that every connection holds does that.
    pub fn ward_off_lmdb(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn unlock(&self, byte: u64) {
        // This fails only in a forked child, which holds nothing.
        let _ = self.control(libc::F_OFD_SETLK, UNLOCKED, byte, 1);
    }

    /// Whether another description holds any lock on the byte.
    pub fn is_held_elsewhere(&self, byte: u64) -> io::Result<bool> {
        Ok(self.find_held(byte..byte + 1)?.is_some())
    }

    /// Returns the part of a range that some one lock of another description covers.
    pub fn find_held(&self, range: Range<u64>) -> io::Result<Option<Range<u64>>> {
        let found = self.control(
            libc::F_OFD_GETLK,
            LockMode::Exclusive.code(),
            range.start,
            range.end - range.start,
        )?;
        let (start, len) = (found.l_start as u64, found.l_len as u64);
        let end = if len == 0 { range.end } else { range.end.min(start + len) };
        Ok((found.l_type != UNLOCKED).then(|| start.max(range.start)..end))
    }

    fn control(&self, command: libc::c_int, kind: libc::c_short, start: u64, len: u64) -> io::Result<flock> {
        if self.generation.is_inherited() {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        control(self.file(), command, kind, start, len)
    }
}

fn control(
    file: &File,
    command: libc::c_int,
    kind: libc::c_short,
    start: u64,
    len: u64,
) -> io::Result<flock> {
    // SAFETY: `flock` is plain integers, for which zero is valid.
    let mut request: flock = unsafe { std::mem::zeroed() };
    request.l_type = kind;
    request.l_whence = libc::SEEK_SET as libc::c_short;
    request.l_start = start as i64;
    request.l_len = len as i64;
    // SAFETY: the commands on record locks take a pointer to one `flock`.
    let has_failed = unsafe {
        cfg_select! {
            all(target_env = "gnu", target_pointer_width = "32") => {
                libc::syscall(libc::SYS_fcntl64, file.as_raw_fd(), command, &raw mut request) == -1
            }
            _ => { libc::fcntl(file.as_raw_fd(), command, &raw mut request) == -1 }
        }
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(request) }
}

fn was_granted(result: io::Result<flock>) -> io::Result<bool> {
    match result {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// A shared lock on the description through which a file is read and mapped. It takes no descriptor of its own, and lasts
/// for as long as this process or a forked child has that file open or mapped.
pub struct LastingLock;

impl LastingLock {
    /// Returns `None` if someone has the byte locked exclusively.
    pub fn take(file: &File, byte: u64) -> io::Result<Option<LastingLock>> {
        let result = retry(|| control(file, libc::F_OFD_SETLK, LockMode::Shared.code(), byte, 1));
        Ok(was_granted(result)?.then_some(LastingLock))
    }
}

/// Whether another description of the file holds any lock on a byte. Asking takes no lock and no descriptor.
pub fn is_locked_elsewhere(file: &File, byte: u64) -> io::Result<bool> {
    Ok(control(file, libc::F_OFD_GETLK, LockMode::Exclusive.code(), byte, 1)?.l_type != UNLOCKED)
}

impl Drop for RangeLocks {
    fn drop(&mut self) {
        // A child that is between `vfork` and `exec` shares the description, so closing alone may not release.
        let _ = self.control(libc::F_OFD_SETLK, UNLOCKED, 0, 0);
    }
}
