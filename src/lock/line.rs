//! The line of connections who wait for the writer lock. Like the lock table, this needs nothing but atomics.
//!
//! It decides only who tries next: the writer's word alone excludes. So anyone may take a waiter out of the line who
//! seems dead or stopped. If that was wrong, the waiter comes back with the ticket that it had.
//!
//! A waiter takes a place, raises `Contended`, tries for the lock if it is the first, and sleeps unless its place has
//! changed. A holder releases the lock and then looks at `Contended`. So either the first finds the lock free, or the
//! holder finds the first, and changes its place.

use std::ops::Deref;

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Relaxed, SeqCst};
use super::board::{Board, Word};

const CALLED: u64 = 1;
const OWNER_SHIFT: u32 = 1;
const TICKET_SHIFT: u32 = 17;

/// A ticket above its owner. Earlier ones are less. A place holds one, and perhaps [`CALLED`], or else 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiter(u64);

impl Waiter {
    pub fn owner(self) -> u16 {
        (self.0 >> OWNER_SHIFT) as u16
    }
}

impl<W: Deref<Target = [AtomicU64]>> Board<W> {
    pub fn take_ticket(&self, owner: u16) -> Waiter {
        Waiter(self.add(Word::NextTicket, 1) << TICKET_SHIFT | u64::from(owner) << OWNER_SHIFT)
    }

    fn line(&self) -> impl Iterator<Item = (Waiter, &AtomicU64)> {
        let places = self.places().iter().take(self.get(Word::PlacesUsed) as usize);
        places.map(|place| (Waiter(place.load(SeqCst) & !CALLED), place)).filter(|(waiter, _)| waiter.0 != 0)
    }

    pub fn first_in_line(&self) -> Option<Waiter> {
        self.line().map(|(waiter, _)| waiter).min()
    }

    /// Makes sure that the waiter has a place, and gives it with the value to sleep on. In a full line it takes that of
    /// the last, unless it would be the last itself.
    pub fn stand_in_line(&self, waiter: Waiter) -> Option<(&AtomicU64, u64)> {
        let replace = |place: &AtomicU64, old: u64| {
            let seen = place.load(SeqCst);
            seen & !CALLED == old && place.compare_exchange(seen, waiter.0, SeqCst, Relaxed).is_ok()
        };
        let own = || self.line().find(|&(other, place)| other == waiter && replace(place, waiter.0));
        let free = || {
            self.places().iter().enumerate().find(|&(index, place)| {
                if index as u64 >= self.get(Word::PlacesUsed) {
                    self.0[Word::PlacesUsed as usize].fetch_max(index as u64 + 1, SeqCst);
                }
                replace(place, 0)
            })
        };
        let last = || {
            let last = self.line().max_by_key(|&(other, _)| other);
            last.filter(|&(other, place)| other > waiter && replace(place, other.0))
        };
        let place = own().map(|own| own.1).or_else(|| Some(free()?.1)).or_else(|| Some(last()?.1));
        self.set(Word::Contended, 1);
        place.map(|place| (place, waiter.0))
    }

    /// Unless the caller holds the lock, it must [call](Self::call_first) the next.
    pub fn remove_from_line(&self, waiter: Waiter) {
        for (_, place) in self.line().filter(|&(other, _)| other == waiter) {
            // In this order, since only the waiter itself takes a call back.
            for old in [waiter.0, waiter.0 | CALLED] {
                let _ = place.compare_exchange(old, 0, SeqCst, Relaxed);
            }
        }
        if self.first_in_line().is_none() {
            self.set(Word::Contended, 0);
            if self.first_in_line().is_some() {
                self.set(Word::Contended, 1);
            }
        }
    }

    /// Comes after the lock is released. `wake` wakes whoever sleeps on a place.
    pub fn call_first(&self, wake: impl FnOnce(&AtomicU64)) {
        // If the exchange fails, the first has been called already, or has left and passes the call on.
        if let Some((first, place)) = self.line().min_by_key(|&(waiter, _)| waiter)
            && place.compare_exchange(first.0, first.0 | CALLED, SeqCst, Relaxed).is_ok()
        {
            wake(place);
        }
    }
}
