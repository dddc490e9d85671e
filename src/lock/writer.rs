//! The writer lock, which connections get in the order in which they asked for it.

use std::io;
use std::time::{Duration, Instant};

use super::line::Waiter;
use super::{Locks, Wait, Word};
use crate::error::Result;
use crate::os::{self, RangeLocks};

/// Nothing tells a waiter of a death, so it looks for one after a pause, which doubles between these.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);
/// The first in line counts as stopped once it has left the lock free for so long.
const GRACE: Duration = Duration::from_millis(20);

/// What a waiter finds when it looks for those who hold it up.
enum Obstacle {
    Holder,
    /// The lock is free, and the first in line has yet to take it.
    First,
    Gone,
}

impl Locks {
    /// The lock is a word of the lock table, so a connection who need not wait makes no system call for it.
    #[inline]
    pub fn lock_writer(&self, wait: Wait) -> Result<bool> {
        let (file, board) = (self.file()?, self.board());
        if !self.writer.try_enter() && !self.timing_wait(|| self.writer.queue_up(wait)) {
            return Ok(false);
        }
        Ok(self.writer.stay_if(|| {
            if board.get(Word::Contended) == 0 && board.lock_writer(self.owner()).is_ok() {
                return Ok(true);
            }
            self.timing_wait(|| self.queue_for_writer(file, wait))
        })?)
    }

    /// Returns whether a thread of any process waits for the lock.
    #[cfg(feature = "unstable")]
    pub fn is_writer_wanted(&self) -> bool {
        self.writer.is_wanted() || self.board().get(Word::Contended) != 0
    }

    #[cold]
    fn timing_wait<T>(&self, wait: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = wait();
        self.board().add(Word::LockWaitNanos, start.elapsed().as_nanos() as u64);
        result
    }

    #[inline]
    pub fn unlock_writer(&self) {
        self.board().unlock_writer(self.owner());
        if self.board().get(Word::Contended) != 0 {
            self.call_next_writer();
        }
        self.writer.leave();
    }

    #[cold]
    fn call_next_writer(&self) {
        if self.board().get(Word::Writer) == 0 {
            self.board().call_first(os::wake_all);
        }
    }

    #[cold]
    fn queue_for_writer(&self, file: &RangeLocks, wait: Wait) -> io::Result<bool> {
        let waiter = self.board().take_ticket(self.owner());
        let locked = self.wait_in_line(file, waiter, wait);
        self.board().remove_from_line(waiter);
        self.call_next_writer();
        locked
    }

    /// It gives up only while someone holds the lock, and so may take a little longer than `wait`.
    fn wait_in_line(&self, file: &RangeLocks, waiter: Waiter, wait: Wait) -> io::Result<bool> {
        let (board, mut pause, mut idle) = (self.board(), FIRST_PAUSE, None);
        let mut next_look = Instant::now() + pause;
        loop {
            let place = board.stand_in_line(waiter);
            let ahead = board.first_in_line().filter(|&first| first < waiter);
            if ahead.is_none() && board.lock_writer(self.owner()).is_ok() {
                return Ok(true);
            }
            let left = wait.left();
            if left.is_zero() || Instant::now() >= next_look {
                pause = match self.clear_the_way(file, ahead, &mut idle)? {
                    Obstacle::Holder if left.is_zero() => return Ok(false),
                    Obstacle::Holder => (pause * 2).min(LONGEST_PAUSE),
                    Obstacle::First => FIRST_PAUSE,
                    Obstacle::Gone => {
                        self.call_next_writer();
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

    /// Takes the lock from a dead holder, or its place from a first in line who is dead or stopped. `idle` is the one who
    /// was last seen to leave the lock free, and since when.
    fn clear_the_way(
        &self,
        file: &RangeLocks,
        ahead: Option<Waiter>,
        idle: &mut Option<(Waiter, Instant)>,
    ) -> io::Result<Obstacle> {
        let (board, seen) = (self.board(), idle.take());
        let holder = board.get(Word::Writer) as u16;
        if holder != 0 {
            let cleared = self.if_dead(file, holder, || board.unlock_writer(holder))?;
            return Ok(cleared.map_or(Obstacle::Holder, |()| Obstacle::Gone));
        }
        let Some(first) = ahead else { return Ok(Obstacle::Gone) };
        let since = seen.filter(|seen| seen.0 == first).map_or_else(Instant::now, |seen| seen.1);
        if since.elapsed() >= GRACE || self.if_dead(file, first.owner(), || ())?.is_some() {
            board.remove_from_line(first);
            return Ok(Obstacle::Gone);
        }
        *idle = Some((first, since));
        Ok(Obstacle::First)
    }
}
