//! The pins, and which groups of the freelist tree their going may have freed.
//!
//! A group comes free only when the gap between two pins widens over it. So the search for free groups covers
//! the floors in such gaps, and its cost does not follow the number of groups that are held.

use std::ops::Range;

use super::Group;
use crate::page::CommitId;

const ALL_FLOORS: Range<u64> = 0..CommitId::MAX.0 + 1;

pub struct Watch {
    /// Ascending, as they were when the transaction began. Any pin taken since is on the head, which is among them.
    pins: Vec<u64>,
    /// The pins of the transaction before.
    earlier: Vec<u64>,
    /// Every group under any other floor is held by one of the pins. Descending, with no overlaps.
    unsearched: Vec<Range<u64>>,
}

impl Watch {
    /// Knows nothing yet.
    pub fn new() -> Watch {
        Watch { pins: Vec::new(), earlier: Vec::new(), unsearched: vec![ALL_FLOORS] }
    }

    pub fn pins(&self) -> &[u64] {
        &self.pins
    }

    /// Takes the pins that `read_pins` gives, and notes the gaps that have lost one. `missed_after` is the commit
    /// of the last transaction that was watched, if other openers have made more since.
    pub fn renew(&mut self, read_pins: impl FnOnce(&mut Vec<u64>), missed_after: Option<CommitId>) {
        std::mem::swap(&mut self.pins, &mut self.earlier);
        read_pins(&mut self.pins);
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
        // What those retired and no pin holds has a floor at or past the last pin before them.
        let missed =
            missed_after.map(|commit| Group::floor_below(commit.next(), &self.pins).0..ALL_FLOORS.end);
        self.unsearched.extend(missed);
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

    /// The lowest floors that may have a free group.
    pub fn unsearched(&self) -> Option<Range<u64>> {
        self.unsearched.last().cloned()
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
