//! Writing to a caller's descriptor without being killed if its reader has gone.

use std::ptr;

/// While it lives, such a write on this thread fails with `EPIPE`, and the `SIGPIPE` that comes with it is dropped.
pub struct SigpipeHeld {
    mask: libc::sigset_t,
    /// The signal was the caller's own, and is left for it.
    was_pending: bool,
}

impl SigpipeHeld {
    pub fn new() -> SigpipeHeld {
        let mut mask = only_sigpipe();
        // SAFETY: both sets are live.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &only_sigpipe(), &mut mask) };
        SigpipeHeld { mask, was_pending: is_pending() }
    }
}

impl Drop for SigpipeHeld {
    fn drop(&mut self) {
        // SAFETY: all that they point at is live. The wait ends at once, since the signal is pending.
        unsafe {
            if !self.was_pending && is_pending() {
                libc::sigwait(&only_sigpipe(), &mut 0);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

fn only_sigpipe() -> libc::sigset_t {
    // SAFETY: a set is plain bits.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGPIPE);
        set
    }
}

fn is_pending() -> bool {
    let mut pending = only_sigpipe();
    // SAFETY: the set is live.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, libc::SIGPIPE) == 1 }
}
