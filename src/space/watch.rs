//! The pins, and which groups of the freelist tree their going may have freed.
//!
//! A group comes free only when the gap between two pins widens over it. So the search for free groups covers
//! the floors in such gaps, and its cost does not follow the number of groups that are held.

use std::ops::Range;

use super::{Group, Host};
use crate::page::CommitId;

const ALL_FLOORS: Range<u64> = 0..CommitId::MAX.0 + 1;

/// Reading this many pins costs a small part of what writing a page does.
const PINS_A_PAGE: u64 = 16;

pub struct Watch {
    /// Ascending: those that were last read, and every head since. Any later pin is on one of those.
    pins: Vec<u64>,
    /// Room for the pins that are replaced.
    earlier: Vec<u64>,
    /// The head that the transaction began at.
    head: Option<CommitId>,
    is_stale: bool,
    /// The pages that may still be allocated before stale pins are read again.
    allowance: u64,
    /// Every group under any other floor is held by one of the pins. Descending, with no overlaps.
    unsearched: Vec<Range<u64>>,
}

impl Watch {
    /// Knows nothing yet.
    pub fn new() -> Watch {
        let (pins, earlier) = Default::default();
        Watch { pins, earlier, head: None, is_stale: false, allowance: 0, unsearched: vec![ALL_FLOORS] }
    }

    pub fn pins(&self) -> &[u64] {
        &self.pins
    }

    /// Whether the pins were read before this transaction.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Starts a transaction. Where there are many pins, several small ones share a reading of them, so that its
    /// cost follows the pages that they allocate. Every head in between is taken to be pinned.
    pub fn begin(&mut self, head: CommitId, host: &dyn Host) {
        let committed = self.head.replace(head).map(CommitId::next);
        self.is_stale = committed == Some(head) && self.allowance > 0 && self.pins.last() < Some(&head.0);
        if self.is_stale {
            self.allowance -= 1;
            return self.pins.push(head.0);
        }
        self.read(host);
        if let Some(own) = committed.filter(|&own| own != head) {
            // What other openers have retired since, and no pin holds, has no pin between its floor and them.
            self.unsearched.push(Group::floor_below(own.next(), &self.pins).0..ALL_FLOORS.end);
            self.tidy();
        }
    }

    /// Counts pages that are about to be allocated. Tells whether that made it read the pins again.
    #[inline]
    pub fn expect(&mut self, pages: u64, host: &dyn Host) -> bool {
        let must_read = self.is_stale && pages > self.allowance;
        if must_read {
            self.read(host);
        }
        self.allowance = self.allowance.saturating_sub(pages);
        must_read
    }

    /// Takes the pins, and notes the gaps that have lost one.
    fn read(&mut self, host: &dyn Host) {
        std::mem::swap(&mut self.pins, &mut self.earlier);
        host.read_pins(&mut self.pins);
        (self.is_stale, self.allowance) = (false, self.pins.len() as u64 / PINS_A_PAGE);
        debug_assert!(!self.pins.is_empty() && self.pins.is_sorted());
        let (mut above, mut noted) = (0, None);
        for &old in &self.earlier {
            while self.pins.get(above).is_some_and(|&pin| pin < old) {
                above += 1;
            }
            let next = self.pins.get(above).copied();
            if next != Some(old) && noted.replace(above) != Some(above) {
                let start = above.checked_sub(1).map_or(0, |below| self.pins[below]);
                self.unsearched.push(start..next.unwrap_or(ALL_FLOORS.end));
            }
        }
        self.tidy();
    }

    fn tidy(&mut self) {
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
        while self.unsearched.pop_if(|floors| floors.end <= floor).is_some() {}
        if let Some(floors) = self.unsearched.last_mut() {
            floors.start = floors.start.max(floor);
        }
    }
}
