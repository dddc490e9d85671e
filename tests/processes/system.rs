//! The system calls that the standard library lacks, on Linux.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process::{self, ExitStatus, Stdio};
use std::time::Duration;
use std::{fs, io};

pub const NOBODY: u32 = 65534;

fn checked(result: libc::c_int) -> libc::c_int {
    assert_ne!(result, -1, "{}", io::Error::last_os_error());
    result
}

pub type Socket = std::os::unix::net::UnixStream;

/// This end, and the standard input of a child.
pub fn socket_pair(timeout: Duration) -> (Socket, Stdio) {
    let (ours, theirs) = Socket::pair().unwrap();
    ours.set_read_timeout(Some(timeout)).unwrap();
    (ours, OwnedFd::from(theirs).into())
}

pub fn standard_input() -> fs::File {
    io::stdin().as_fd().try_clone_to_owned().unwrap().into()
}

/// It may have ended already.
pub fn kill_child(child: &mut process::Child) {
    child.kill().unwrap();
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGKILL)
}

pub fn kill(pid: u32) {
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::kill(pid as libc::pid_t, libc::SIGKILL) });
}

/// Stops a process as Ctrl-Z does, and waits until all its threads have stopped. It must be a child.
pub fn stop(pid: u32) {
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::kill(pid as libc::pid_t, libc::SIGSTOP) });
    await_stop(pid);
}

pub fn await_stop(pid: u32) {
    let mut status = 0;
    // SAFETY: the call fills one integer.
    checked(unsafe { libc::waitpid(pid as libc::pid_t, &mut status, libc::WUNTRACED) });
    assert!(libc::WIFSTOPPED(status), "the child has ended");
}

pub fn stop_this_process() {
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::raise(libc::SIGSTOP) });
}

pub fn resume(pid: u32) {
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::kill(pid as libc::pid_t, libc::SIGCONT) });
}

/// Makes file permissions apply, which they do not to root.
pub fn drop_privileges() {
    // SAFETY: the calls take no pointers.
    unsafe {
        if libc::geteuid() == 0 {
            checked(libc::setgid(NOBODY));
            checked(libc::setuid(NOBODY));
        }
    }
}

pub fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

pub fn preallocate(path: &Path, len: u64, keeps_length: bool) {
    let file = fs::File::options().write(true).open(path).unwrap();
    let mode = if keeps_length { libc::FALLOC_FL_KEEP_SIZE } else { 0 };
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::fallocate(file.as_raw_fd(), mode, 0, len as libc::off_t) });
}

/// Locks them exclusively until the result is closed. A length of 0 stands for all that follow.
pub fn lock_bytes(path: &Path, start: libc::off_t, len: libc::off_t) -> fs::File {
    let file = fs::File::options().write(true).open(path).unwrap();
    // SAFETY: `flock` is plain integers, and the call only reads it.
    unsafe {
        let mut range: libc::flock = std::mem::zeroed();
        (range.l_type, range.l_start, range.l_len) = (libc::F_WRLCK as libc::c_short, start, len);
        checked(libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &raw const range));
    }
    file
}

/// Tells whether the filesystem took it.
pub fn set_attribute(path: &Path, name: &CStr, value: &[u8]) -> bool {
    let file = fs::File::open(path).unwrap();
    // SAFETY: the name is NUL-terminated, and the length is the value's.
    unsafe { libc::fsetxattr(file.as_raw_fd(), name.as_ptr(), value.as_ptr().cast(), value.len(), 0) == 0 }
}

pub fn attribute(path: &Path, name: &CStr) -> Option<Vec<u8>> {
    let (file, mut value) = (fs::File::open(path).unwrap(), [0; 256]);
    // SAFETY: the name is NUL-terminated, and the length is the buffer's.
    let len =
        unsafe { libc::fgetxattr(file.as_raw_fd(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) };
    Some(value[..usize::try_from(len).ok()?].to_vec())
}

/// A system call, one of its arguments, bits of which that argument must have one, and the error to give then.
type Refusal = (libc::c_long, usize, libc::c_int, libc::c_int);

/// From now on this thread and those that it starts get no hard link, no file without a name, and no rename with flags. Tells
/// whether the system can do that.
pub fn act_like_exfat() -> bool {
    refuse_calls(&[
        (libc::SYS_linkat, 0, !0, libc::EPERM),
        (libc::SYS_openat, 2, libc::O_TMPFILE & !libc::O_DIRECTORY, libc::ENOTSUP),
        (libc::SYS_renameat2, 4, !0, libc::EINVAL),
    ])
}

/// The same for a sandbox that allows a file without a name, but no way to name it.
pub fn deny_links() -> bool {
    refuse_calls(&[(libc::SYS_linkat, 0, !0, libc::EACCES), (libc::SYS_renameat2, 4, !0, libc::EPERM)])
}

/// Runs `work` while descriptors 0, 1 and 2 are closed, and returns those of them that are open after it.
pub fn without_standard_descriptors(work: impl FnOnce()) -> Vec<libc::c_int> {
    // SAFETY: the calls take no pointers, and the test is alone in its process.
    unsafe {
        let saved = [0, 1, 2].map(|descriptor| libc::fcntl(descriptor, libc::F_DUPFD, 3));
        (0..3).for_each(|descriptor| _ = checked(libc::close(descriptor)));
        work();
        let taken = (0..3).filter(|&descriptor| libc::fcntl(descriptor, libc::F_GETFD) != -1).collect();
        (0..3).zip(saved).for_each(|(descriptor, saved)| _ = libc::dup2(saved, descriptor));
        taken
    }
}

fn refuse_calls(refusals: &[Refusal]) -> bool {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
    let step = |code: u32, k: u32, skip: u8| sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let refuse = |&(call, argument, bits, code): &Refusal| {
        [
            load(offset_of!(seccomp_data, nr)),
            step(BPF_JMP | BPF_JEQ, call as u32, 3),
            load(offset_of!(seccomp_data, args) + 8 * argument),
            step(BPF_JMP | BPF_JSET, bits as u32, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | code as u32, 0),
        ]
    };
    let mut steps = Vec::from_iter(refusals.iter().flat_map(refuse));
    steps.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the only pointer is to the program, which the kernel copies.
    unsafe {
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64));
        libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const program) == 0
    }
}

pub fn limit_descriptors(most: u64) {
    // SAFETY: the call reads one `rlimit`.
    checked(unsafe {
        libc::setrlimit(
            libc::RLIMIT_NOFILE,
            &libc::rlimit { rlim_cur: most as libc::rlim_t, rlim_max: most as libc::rlim_t },
        )
    });
}

/// Writing past this length then raises `SIGXFSZ`, which ends the process.
pub fn limit_file_size(most: u64) {
    let limit = libc::rlimit { rlim_cur: most as libc::rlim_t, rlim_max: most as libc::rlim_t };
    // SAFETY: the call reads one `rlimit`.
    checked(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) });
}

fn memory_in_status(label: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB")).unwrap();
    size.trim().parse::<u64>().unwrap() << 10
}

/// The bytes that the process has mapped.
pub fn address_space() -> u64 {
    memory_in_status("VmSize:")
}

/// Lets the process map only this many more bytes, or any number.
pub fn limit_address_space(more: Option<u64>) {
    set_soft_limit(libc::RLIMIT_AS as _, more.map(|more| address_space() + more));
}

/// Lets the process have this many more bytes of private memory that it may write.
pub fn limit_data(more: u64) {
    set_soft_limit(libc::RLIMIT_DATA as _, Some(memory_in_status("VmData:") + more));
}

fn set_soft_limit(resource: u8, most: Option<u64>) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to one `rlimit`.
    unsafe {
        checked(libc::getrlimit(resource.into(), &mut limit));
        limit.rlim_cur = most.map_or(limit.rlim_max, |most| most as libc::rlim_t);
        checked(libc::setrlimit(resource.into(), &limit));
    }
}

/// Ends the process when this thread next tries to wake those who sleep on a word that processes share.
/// Gives `false` if the system cannot filter calls.
pub fn die_before_waking() -> bool {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
    let step = |code: u32, k: u32, skip: u8| sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let mut steps = [
        load(offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, libc::SYS_futex as u32, 3),
        load(offset_of!(seccomp_data, args) + 8),
        step(BPF_JMP | BPF_JEQ, libc::FUTEX_WAKE as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the only pointer is to the program, which the kernel copies.
    unsafe {
        // It leaves no core file.
        checked(libc::prctl(libc::PR_SET_DUMPABLE, 0u64));
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64));
        libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const program) == 0
    }
}

#[must_use]
pub struct Forked(libc::pid_t);

/// Runs `work` on the child's copy of `state`, and gives the parent's back.
///
/// No other test may be running in the process, since the child would inherit the mutexes that it holds.
pub fn fork<T>(state: T, work: impl FnOnce(T)) -> (T, Forked) {
    // SAFETY: the child never returns into the test harness, whose threads it lacks, on Linux.
    unsafe {
        match checked(libc::fork()) {
            0 => libc::_exit(panic::catch_unwind(AssertUnwindSafe(|| work(state))).is_err().into()),
            pid => (state, Forked(pid)),
        }
    }
}

impl Forked {
    /// Kills the child, which must still be running, and waits for it.
    pub fn kill(self) {
        let mut status = 0;
        // SAFETY: the process is this one's child, and the second call fills one integer.
        unsafe {
            checked(libc::kill(self.0, libc::SIGKILL));
            checked(libc::waitpid(self.0, &mut status, 0));
        }
        assert_eq!(status, libc::SIGKILL, "the forked child had ended");
    }

    /// Waits for the child, which must have succeeded.
    pub fn join(self) {
        let mut status = 0;
        // SAFETY: the call fills one integer.
        checked(unsafe { libc::waitpid(self.0, &mut status, 0) });
        assert_eq!(status, 0, "the forked child failed");
    }
}
