//! The pins, and which groups of the freelist tree their going may have freed.
//!
//! A group comes free only when the gap between two pins widens over it. So the search for free groups covers
//! the floors in such gaps, and its cost does not follow the number of groups that are held.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Group, Host};
use crate::page::CommitId;

const ALL_FLOORS: Range<u64> = 0..CommitId::MAX.0 + 1;

/// Reading this many pins costs a small part of what writing a page does.
const PINS_A_PAGE: u64 = 16;

/// Keeps a connection's watch while no [`Space`](super::Space) has it. Only the writer touches it.
#[derive(Clone, Default)]
pub struct Lookout(Arc<Mutex<Option<Watch>>>);

impl Lookout {
    pub(super) fn take(&self) -> Watch {
        self.0.try_lock().and_then(|mut kept| kept.take()).unwrap_or_default()
    }

    pub(super) fn keep(&self, watch: Watch) {
        if let Some(mut kept) = self.0.try_lock() {
            *kept = Some(watch);
        }
    }
}

/// It outlasts transactions, whether they commit or not, and the commits of other connections.
pub struct Watch {
    /// Ascending: those that were last read, and every head since. Any later pin is on one of those.
    pins: Vec<u64>,
    /// Room for the pins that are replaced.
    earlier: Vec<u64>,
    is_stale: bool,
    /// The pages that may still be allocated before stale pins are read again.
    allowance: u64,
    /// Every group under any other floor is held by one of the pins. Descending, with no overlaps.
    unsearched: Vec<Range<u64>>,
    /// What the open transaction has taken from those.
    searched: Vec<Range<u64>>,
    /// Pages that were released, less those allocated since. It runs out only if few are due (invariant 14).
    pub credit: u64,
    committed_credit: u64,
}

impl Default for Watch {
    fn default() -> Watch {
        let (pins, earlier, searched, credit, committed_credit) = Default::default();
        let unsearched = vec![ALL_FLOORS];
        Watch { pins, earlier, is_stale: false, allowance: 0, unsearched, searched, credit, committed_credit }
    }
}

impl Watch {
    pub fn pins(&self) -> &[u64] {
        &self.pins
    }

    /// Whether the pins were read before this transaction.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Starts a transaction. Where there are many pins, several small ones share a reading of them, so that its
    /// cost follows the pages that they allocate. Every head in between is taken to be pinned.
    ///
    /// No group in the freelist tree was retired after `filed_through`.
    pub fn begin(&mut self, head: CommitId, filed_through: CommitId, host: &dyn Host) {
        // If the last one did not commit, what it released is in its groups again.
        if !self.searched.is_empty() {
            self.unsearched.append(&mut self.searched);
        }
        self.credit = self.committed_credit;
        let last = self.pins.last().copied();
        let missed = last.and_then(|last| head.0.checked_sub(last));
        if let Some(missed) = missed.filter(|&missed| missed < self.allowance) {
            (self.is_stale, self.allowance) = (true, self.allowance - missed.max(1));
            self.pins.extend(head.0 + 1 - missed..=head.0);
        } else {
            self.read(filed_through, host);
            // Other connections have retired pages under pins that were never seen here.
            let unseen = last.filter(|_| missed.is_none_or(|missed| missed > 1));
            let floor = |last: u64| Group::floor_below(CommitId(last.min(head.0) + 1), &self.pins);
            self.unsearched.extend(unseen.map(|last| floor(last).0..ALL_FLOORS.end));
        }
        self.tidy();
    }

    /// Ends a transaction that has become the head.
    pub fn committed(&mut self) {
        self.searched.clear();
        self.committed_credit = self.credit;
    }

    /// Counts pages that are about to be allocated. Tells whether that made it read the pins again.
    #[inline]
    pub fn expect(&mut self, pages: u64, filed_through: CommitId, host: &dyn Host) -> bool {
        let must_read = self.is_stale && pages > self.allowance;
        if must_read {
            self.read_again(filed_through, host);
        }
        self.allowance = self.allowance.saturating_sub(pages);
        must_read
    }

    /// Takes the pins in the middle of a transaction.
    pub fn read_again(&mut self, filed_through: CommitId, host: &dyn Host) {
        self.read(filed_through, host);
        self.tidy();
    }

    /// Takes the pins, and notes the gaps that have lost one which may have held a group of the tree.
    fn read(&mut self, filed_through: CommitId, host: &dyn Host) {
        std::mem::swap(&mut self.pins, &mut self.earlier);
        host.read_pins(&mut self.pins);
        (self.is_stale, self.allowance) = (false, self.pins.len() as u64 / PINS_A_PAGE);
        debug_assert!(!self.pins.is_empty() && self.pins.is_sorted());
        let (mut above, mut noted) = (0, None);
        for &old in self.earlier.iter().take_while(|&&old| old < filed_through.0) {
            while self.pins.get(above).is_some_and(|&pin| pin < old) {
                above += 1;
            }
            let next = self.pins.get(above).copied();
            if next != Some(old) && noted.replace(above) != Some(above) {
                let start = above.checked_sub(1).map_or(0, |below| self.pins[below]);
                self.unsearched.push(start..next.unwrap_or(ALL_FLOORS.end));
            }
        }
    }

    #[inline]
    fn tidy(&mut self) {
        if self.unsearched.len() < 2 {
            return;
        }
        self.unsearched.sort_unstable_by_key(|floors| floors.start);
        self.unsearched.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        self.unsearched.reverse();
    }

    /// The lowest floor from this one on that may have a free group.
    pub fn next_unsearched(&self, from: u64) -> Option<u64> {
        let above = &self.unsearched[..self.unsearched.partition_point(|floors| floors.end > from)];
        above.last().map(|floors| floors.start.max(from))
    }

    #[inline]
    pub fn has_searched_all(&self) -> bool {
        self.unsearched.is_empty()
    }

    /// Notes that no group under a lower floor is free. `None` is above all floors.
    pub fn searched_below(&mut self, floor: Option<CommitId>) {
        let floor = floor.map_or(ALL_FLOORS.end, |floor| floor.0);
        while let Some(floors) = self.unsearched.pop_if(|floors| floors.end <= floor) {
            self.searched.push(floors);
        }
        if let Some(floors) = self.unsearched.last_mut().filter(|floors| floors.start < floor) {
            self.searched.push(std::mem::replace(&mut floors.start, floor)..floor);
        }
    }
}
