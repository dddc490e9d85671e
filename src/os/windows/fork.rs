//! Windows has no `fork`, so nothing is ever inherited.

use std::ops::DerefMut;

use crate::os::Mutex;

#[derive(Clone, Copy, Debug)]
pub struct Generation;

impl Generation {
    pub const ANY: Generation = Generation;

    #[inline]
    pub fn current() -> Generation {
        Generation::ANY
    }

    pub fn watch() -> Generation {
        Generation::ANY
    }

    #[inline]
    pub fn is_inherited(self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct ProcessLock(Mutex<()>);

impl ProcessLock {
    pub fn with<T>(&self, work: impl FnOnce() -> T) -> T {
        let _held = self.0.lock();
        work()
    }
}

#[inline]
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// An ordinary mutex here.
#[derive(Debug, Default)]
pub struct ForkSafeMutex<T>(Mutex<T>);

impl<T> ForkSafeMutex<T> {
    /// One that is not held.
    pub const fn new(value: T) -> ForkSafeMutex<T> {
        ForkSafeMutex(Mutex::new(value))
    }

    /// Waits for it.
    #[inline]
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        self.0.lock()
    }
}
