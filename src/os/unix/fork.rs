//! Keeps a forked child from holding or releasing its parent's locks, and from inheriting half-made changes.
//!
//! A lock belongs to an open file description, which a child shares. So each descriptor that carries locks is listed
//! here, and the child gets a new description of the same file in its place, before it can lose the right to open that.
//! Objects made before the fork can tell that they were inherited.

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

#[cfg(target_os = "android")]
use bionic::{PTHREAD_ONCE_INIT, pthread_once, pthread_once_t};
#[cfg(not(target_os = "android"))]
use libc::{PTHREAD_ONCE_INIT, pthread_once, pthread_once_t};

use super::FileId;
use crate::collections::VecMap;
use crate::os::Mutex;

static GENERATION: AtomicU64 = AtomicU64::new(1);

/// Tells whether the process has been forked off since an object was made.
#[derive(Clone, Copy, Debug)]
pub struct Generation(u64);

impl Generation {
    /// Counts as inherited in no process.
    pub const ANY: Generation = Generation(u64::MAX);

    #[inline]
    pub fn current() -> Generation {
        Generation(GENERATION.load(Relaxed))
    }

    /// Like [`current`](Self::current), and makes sure that forks are noticed from now on.
    pub fn watch() -> Generation {
        register_handlers();
        Generation::current()
    }

    /// Whether this is a child of the process that made the value.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.0 < GENERATION.load(Relaxed)
    }
}

/// A lock for rare work, which a forked child finds free whoever held it.
#[derive(Default)]
pub struct ProcessLock(AtomicU64);

impl ProcessLock {
    pub fn with<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Held<'l>(&'l AtomicU64);
        impl Drop for Held<'_> {
            fn drop(&mut self) {
                self.0.store(0, Release);
            }
        }
        let own = Generation::current().0;
        while self.0.swap(own, Acquire) == own {
            std::thread::sleep(Duration::from_micros(100));
        }
        let _held = Held(&self.0);
        work()
    }
}

/// The threads that have a [`NoFork`], or [`FORKING`].
static BUSY: AtomicU32 = AtomicU32::new(0);
const FORKING: u32 = u32::MAX;

/// While it lives, which must not be long, a `fork` on another thread waits.
struct NoFork;

impl NoFork {
    #[inline]
    fn new() -> NoFork {
        register_handlers();
        while BUSY.fetch_update(Acquire, Relaxed, |busy| busy.checked_add(1)).is_err() {
            std::thread::yield_now();
        }
        NoFork
    }
}

impl Drop for NoFork {
    #[inline]
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Release);
    }
}

/// Runs brief work that no child finds half done.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    let _no_fork = NoFork::new();
    work()
}

/// A mutex for brief work on what a forked child goes on using. No child finds it held.
#[derive(Debug, Default)]
pub struct ForkSafeMutex<T>(Mutex<T>);

struct Guard<'m, T>(MutexGuard<'m, T>, NoFork);

impl<T> ForkSafeMutex<T> {
    /// One that is not held.
    pub const fn new(value: T) -> ForkSafeMutex<T> {
        ForkSafeMutex(Mutex::new(value))
    }

    /// Waits for it.
    #[inline]
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        let no_fork = NoFork::new();
        Guard(self.0.lock(), no_fork)
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

#[inline]
fn register_handlers() {
    /// Unlike the standard library's, it starts again in a child that was forked in the middle of it.
    struct Once(UnsafeCell<pthread_once_t>);
    // SAFETY: only `pthread_once` touches it.
    unsafe impl Sync for Once {}
    static ONCE: Once = Once(UnsafeCell::new(PTHREAD_ONCE_INIT));
    extern "C" fn register() {
        if !IS_REGISTERED.load(Acquire) {
            // SAFETY: the child's handler allocates nothing, and takes only a mutex that nobody held at the fork.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
            IS_REGISTERED.store(true, Release);
        }
    }
    if !IS_REGISTERED.load(Acquire) {
        #[cfg(target_vendor = "apple")]
        let register = Some(register as unsafe extern "C" fn());
        // SAFETY: the control is static and was initialised for this.
        unsafe { pthread_once(ONCE.0.get(), register) };
    }
}

/// Android's C library has these, but the `libc` crate does not declare them.
#[cfg(target_os = "android")]
mod bionic {
    pub use libc::c_int as pthread_once_t;

    pub const PTHREAD_ONCE_INIT: pthread_once_t = 0;

    unsafe extern "C" {
        pub fn pthread_once(control: *mut pthread_once_t, routine: extern "C" fn()) -> libc::c_int;
    }
}

extern "C" fn before_fork() {
    IS_REGISTERED.store(true, Release);
    while BUSY.compare_exchange(0, FORKING, Acquire, Relaxed).is_err() {
        std::thread::yield_now();
    }
}

extern "C" fn in_parent() {
    BUSY.store(0, Release);
}

extern "C" fn in_child() {
    LISTED.lock().values_mut().for_each(|listed| *listed = listed.and_then(Listed::renew));
    GENERATION.fetch_add(1, Relaxed);
    BUSY.store(0, Release);
}

/// By serial number. `None` is one that could not be renewed, and is closed.
static LISTED: Mutex<VecMap<u64, Option<Listed>>> = Mutex::new(VecMap::new());

#[derive(Clone, Copy)]
struct Listed {
    descriptor: RawFd,
    /// Known from the first fork on. A child may close all descriptors, and use their numbers for other files.
    file: Option<FileId>,
}

impl Listed {
    fn identify(self) -> Option<FileId> {
        // SAFETY: the descriptor is only asked about, and not closed.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.descriptor) });
        FileId::of_open(&file).ok().filter(|&found| self.file.is_none_or(|known| known == found))
    }

    fn renew(self) -> Option<Listed> {
        let file = Some(self.identify()?);
        if replace_description(self.descriptor) {
            return Some(Listed { file, ..self });
        }
        // SAFETY: it is taken off the list, so its owner does not use it again.
        unsafe { libc::close(self.descriptor) };
        None
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn replace_description(descriptor: RawFd) -> bool {
    use std::io::Write;
    let mut path = [0u8; 32];
    let _ = write!(&mut path[..], "/proc/self/fd/{descriptor}");
    // SAFETY: the path ends in a NUL, and the descriptor is a listed one, which nothing uses during a fork.
    unsafe {
        let access = libc::fcntl(descriptor, libc::F_GETFL) & libc::O_ACCMODE;
        let fresh = libc::open(path.as_ptr().cast(), access | libc::O_CLOEXEC);
        if fresh == -1 {
            return false;
        }
        let is_replaced = libc::syscall(libc::SYS_dup3, fresh, descriptor, libc::O_CLOEXEC) != -1;
        libc::close(fresh);
        is_replaced
    }
}

/// There is no way to open a file again but by its name.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn replace_description(_: RawFd) -> bool {
    false
}

/// An open file whose description no other process shares for longer than it takes to fork.
pub(super) struct Unshared {
    serial: u64,
    file: ManuallyDrop<File>,
}

impl Unshared {
    pub fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<Unshared> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        without_fork(|| {
            let (file, serial) = (open()?, SERIALS.fetch_add(1, Relaxed));
            LISTED.lock().insert(serial, Some(Listed { descriptor: file.as_raw_fd(), file: None }));
            Ok(Unshared { serial, file: ManuallyDrop::new(file) })
        })
    }

    /// In a forked child, it may be used only if [`is_open`](Self::is_open).
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_open(&self) -> bool {
        without_fork(|| LISTED.lock().get(&self.serial).copied().flatten())
            .is_some_and(|listed| listed.identify().is_some())
    }
}

impl Drop for Unshared {
    fn drop(&mut self) {
        without_fork(|| {
            let listed = LISTED.lock().remove(&self.serial).flatten();
            if listed.is_some_and(|listed| listed.file.is_none() || listed.identify().is_some()) {
                // SAFETY: it is still open, and is not used again.
                unsafe { ManuallyDrop::drop(&mut self.file) };
            }
        });
    }
}
