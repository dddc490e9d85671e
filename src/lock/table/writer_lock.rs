//! The writer lock, the queue of connections that wait for it, and what a holder that dies leaves to the next.
//!
//! The lock is one word that names its holder. The queue decides only who tries next. So anyone may take a waiter out of
//! the queue who seems dead or stopped, and if that was wrong, the waiter comes back with the ticket that it had.
//!
//! A waiter takes a place, raises `is_contended`, tries for the lock if it is the first, and sleeps unless its place has
//! changed. A holder releases the lock and then looks at `is_contended`. So either the first waiter finds the lock free,
//! or the holder finds that waiter and changes its place.

use super::Word;
use super::atomic::AtomicU64;
use super::atomic::Ordering::{Relaxed, SeqCst};

const CALLED: u64 = 1;
const OWNER_SHIFT: u32 = 1;
const TICKET_SHIFT: u32 = 17;

/// A ticket above its connection's number, so that earlier waiters compare less. A place of the queue holds a waiter and
/// perhaps [`CALLED`], or else 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiter(u64);

impl Waiter {
    pub fn owner(self) -> u16 {
        (self.0 >> OWNER_SHIFT) as u16
    }
}

#[derive(Clone, Copy)]
pub struct WriterLock<'t> {
    /// The number of the connection that holds the lock, or 0.
    holder: Word<'t>,
    is_contended: Word<'t>,
    /// No place from this one on has ever been taken.
    places_used: Word<'t>,
    next_ticket: Word<'t>,
    is_committing: Word<'t>,
    places: &'t [AtomicU64],
}

impl<'t> WriterLock<'t> {
    #[inline]
    pub(super) fn new(words: [Word<'t>; 5], places: &'t [AtomicU64]) -> Self {
        let [holder, is_contended, places_used, next_ticket, is_committing] = words;
        WriterLock { holder, is_contended, places_used, next_ticket, is_committing, places }
    }

    /// Returns whether the lock was free, and is now this connection's.
    #[inline]
    pub fn try_lock(self, owner: u16) -> bool {
        self.holder.0.compare_exchange(0, owner.into(), SeqCst, SeqCst).is_ok()
    }

    /// Releases the lock if this connection holds it.
    #[inline]
    pub fn unlock(self, owner: u16) {
        let _ = self.holder.0.compare_exchange(owner.into(), 0, SeqCst, Relaxed);
    }

    pub fn holder(self) -> Option<u16> {
        Some(self.holder.get() as u16).filter(|&owner| owner != 0)
    }

    /// Whether any connection is in the queue.
    #[inline]
    pub fn is_contended(self) -> bool {
        self.is_contended.get() != 0
    }

    /// Comes before a paged commit writes its meta page. If the holder dies from here on, the next one must look at the meta
    /// pages (invariant 6).
    #[inline]
    pub fn begin_commit(self) {
        self.is_committing.set_flag(true);
    }

    /// Comes once the commit is published, or is known to have left nothing.
    #[inline]
    pub fn end_commit(self) {
        self.is_committing.set_flag(false);
    }

    #[inline]
    pub fn is_committing(self) -> bool {
        self.is_committing.is_set()
    }

    pub fn take_ticket(self, owner: u16) -> Waiter {
        Waiter(self.next_ticket.add(1) << TICKET_SHIFT | u64::from(owner) << OWNER_SHIFT)
    }

    fn waiters(self) -> impl Iterator<Item = (Waiter, &'t AtomicU64)> {
        let places = self.places.iter().take(self.places_used.get() as usize);
        places.map(|place| (Waiter(place.load(SeqCst) & !CALLED), place)).filter(|(waiter, _)| waiter.0 != 0)
    }

    pub fn first_waiter(self) -> Option<Waiter> {
        self.waiters().map(|(waiter, _)| waiter).min()
    }

    /// Makes sure that the waiter has a place, and returns that place with the value to sleep on. In a full queue it takes
    /// the place of the last waiter, unless it would be the last itself.
    pub fn enqueue(self, waiter: Waiter) -> Option<(&'t AtomicU64, u64)> {
        let replace = |place: &AtomicU64, old: u64| {
            let seen = place.load(SeqCst);
            seen & !CALLED == old && place.compare_exchange(seen, waiter.0, SeqCst, Relaxed).is_ok()
        };
        let own = || self.waiters().find(|&(other, place)| other == waiter && replace(place, waiter.0));
        let free = || {
            self.places.iter().enumerate().find(|&(index, place)| {
                self.places_used.raise_to(index as u64 + 1);
                replace(place, 0)
            })
        };
        let last = || {
            let last = self.waiters().max_by_key(|&(other, _)| other);
            last.filter(|&(other, place)| other > waiter && replace(place, other.0))
        };
        let place = own().map(|own| own.1).or_else(|| Some(free()?.1)).or_else(|| Some(last()?.1));
        self.is_contended.set(1);
        place.map(|place| (place, waiter.0))
    }

    /// Takes a waiter out of the queue. Unless the caller holds the lock, it must then [call](Self::call_first) the next.
    pub fn dequeue(self, waiter: Waiter) {
        for (_, place) in self.waiters().filter(|&(other, _)| other == waiter) {
            // In this order, since only the waiter itself takes a call back.
            for old in [waiter.0, waiter.0 | CALLED] {
                let _ = place.compare_exchange(old, 0, SeqCst, Relaxed);
            }
        }
        if self.first_waiter().is_none() {
            self.is_contended.set(0);
            if self.first_waiter().is_some() {
                self.is_contended.set(1);
            }
        }
    }

    /// Comes after the lock is released. `wake` wakes whoever sleeps on a place.
    pub fn call_first(self, wake: impl FnOnce(&AtomicU64)) {
        // If the exchange fails, the first waiter has been called already, or has left and passes the call on.
        if let Some((first, place)) = self.waiters().min_by_key(|&(waiter, _)| waiter)
            && place.compare_exchange(first.0, first.0 | CALLED, SeqCst, Relaxed).is_ok()
        {
            wake(place);
        }
    }

    /// Frees the lock and empties the queue, for a first connection. A table that `is_intact` tells how far it must look.
    pub fn reset(self, is_intact: bool) {
        let used = if is_intact { self.places_used.get() as usize } else { usize::MAX };
        let taken = self.places.iter().take(used).filter(|place| place.load(Relaxed) != 0);
        taken.for_each(|place| place.store(0, Relaxed));
        let WriterLock { holder, is_contended, places_used, next_ticket, is_committing, .. } = self;
        [holder, is_contended, places_used, next_ticket, is_committing]
            .into_iter()
            .for_each(|word| word.set(0));
    }
}
