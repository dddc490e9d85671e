//! The standard mutex, without poisoning.
//!
//! Use it for any lock that may block. `parking_lot` keeps its waiters in one table for the whole process, and a
//! forked child inherits that table with the entries of threads that it lacks. So `parking_lot`'s locks serve only
//! where they are merely tried.

use std::sync::{self, MutexGuard, PoisonError};

/// A panic leaves it usable. What it guards must be whole at every step, or have a poison of its own.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    #[inline]
    pub const fn new(value: T) -> Mutex<T> {
        Mutex(sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
