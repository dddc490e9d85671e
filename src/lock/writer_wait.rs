//! Waiting for the writer lock, which connections get in the order in which they asked for it.

use std::io;
use std::time::{Duration, Instant};

use super::table::{Waiter, WriterLock};
use super::{Locks, Wait};
use crate::os;

/// Nothing tells a waiter of a death, so it looks for one after a pause, which doubles between these.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);
/// The first waiter counts as stopped once it has left the lock free for so long.
const GRACE: Duration = Duration::from_millis(20);

/// What a waiter finds when it looks for those who hold it up.
enum Obstacle {
    Holder,
    /// The lock is free, and the first waiter has yet to take it.
    FirstWaiter,
    Gone,
}

/// One connection's stay in the wait queue.
pub struct WriterWait<'l> {
    locks: &'l Locks,
    lock: WriterLock<'l>,
    waiter: Waiter,
    /// The waiter ahead that was last seen to leave the lock free, and since when.
    idle: Option<(Waiter, Instant)>,
}

impl WriterWait<'_> {
    /// Returns whether it got the lock. It gives up only while someone holds the lock, and so may take a little longer
    /// than `wait`.
    #[cold]
    pub fn run(locks: &Locks, wait: Wait) -> io::Result<bool> {
        let lock = locks.table().writer_lock();
        let mut stay = WriterWait { locks, lock, waiter: lock.take_ticket(locks.owner()), idle: None };
        let is_locked = stay.sleep_until_locked(wait);
        lock.dequeue(stay.waiter);
        call_next(lock);
        is_locked
    }

    fn sleep_until_locked(&mut self, wait: Wait) -> io::Result<bool> {
        let (mut pause, mut next_look) = (FIRST_PAUSE, Instant::now() + FIRST_PAUSE);
        loop {
            let place = self.lock.enqueue(self.waiter);
            let ahead = self.lock.first_waiter().filter(|&first| first < self.waiter);
            if ahead.is_none() && self.lock.try_lock(self.locks.owner()) {
                return Ok(true);
            }
            let left = wait.left();
            if left.is_zero() || Instant::now() >= next_look {
                pause = match self.clear_the_way(ahead)? {
                    Obstacle::Holder if left.is_zero() => return Ok(false),
                    Obstacle::Holder => (pause * 2).min(LONGEST_PAUSE),
                    Obstacle::FirstWaiter => FIRST_PAUSE,
                    Obstacle::Gone => {
                        call_next(self.lock);
                        continue;
                    }
                };
                next_look = Instant::now() + pause;
            }
            let timeout = if left.is_zero() { FIRST_PAUSE / 8 } else { pause.min(left) };
            match place {
                Some((place, value)) => os::sleep_on(place, value, timeout)?,
                None => std::thread::sleep(timeout),
            }
        }
    }

    /// Takes the lock from a dead holder, or its place from a first waiter that is dead or stopped.
    fn clear_the_way(&mut self, ahead: Option<Waiter>) -> io::Result<Obstacle> {
        let seen = self.idle.take();
        if let Some(holder) = self.lock.holder() {
            let cleared = self.locks.if_dead(holder, || self.lock.unlock(holder))?;
            return Ok(cleared.map_or(Obstacle::Holder, |()| Obstacle::Gone));
        }
        let Some(first) = ahead else { return Ok(Obstacle::Gone) };
        let since = seen.filter(|seen| seen.0 == first).map_or_else(Instant::now, |seen| seen.1);
        if since.elapsed() >= GRACE || self.locks.if_dead(first.owner(), || ())?.is_some() {
            self.lock.dequeue(first);
            return Ok(Obstacle::Gone);
        }
        self.idle = Some((first, since));
        Ok(Obstacle::FirstWaiter)
    }
}

/// Wakes the first waiter, if the lock is free.
#[cold]
pub fn call_next(lock: WriterLock<'_>) {
    if lock.holder().is_none() {
        lock.call_first(os::wake_all);
    }
}
