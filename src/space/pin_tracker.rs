//! Tracking the pins, to know which groups of the freelist tree may have become reclaimable.
//!
//! A group becomes reclaimable only when a pin goes, and the gap between its neighbours widens over that group. So only the
//! floors in such gaps are searched, and the cost does not follow the number of groups that are still pinned.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Group, Host, SnapshotPins};
use crate::collections::sort_ranges;
use crate::page::CommitId;

const ALL_FLOORS: Range<u64> = 0..CommitId::MAX.0 + 1;

/// The pins that may be read for each page allocated. Reading so many costs a small part of what writing a page does.
const PINS_A_PAGE: u64 = 16;

/// Keeps a connection's pin tracker while no [`Space`](super::Space) has it. Only the writer touches it.
#[derive(Clone, Default)]
pub struct TrackerCache(Arc<Mutex<Option<PinTracker>>>);

impl TrackerCache {
    pub(super) fn take(&self) -> PinTracker {
        self.0.try_lock().and_then(|mut kept| kept.take()).unwrap_or_default()
    }

    pub(super) fn keep(&self, tracker: PinTracker) {
        if let Some(mut kept) = self.0.try_lock() {
            *kept = Some(tracker);
        }
    }
}

/// What one connection knows of the pins. It stays valid across transactions, whether they commit or not, and across the
/// commits of other connections.
pub struct PinTracker {
    /// The pins that were last read, and every head since, ascending. A pin that was taken later is on one of those heads.
    pins: Vec<u64>,
    /// Those of them that the host gave at the last reading, and those that named snapshots added.
    others: Vec<u64>,
    named: Vec<u64>,
    snapshots: SnapshotPins,
    has_new_snapshots: bool,
    /// The pins of the reading before. The buffer is kept to save an allocation.
    earlier: Vec<u64>,
    is_stale: bool,
    /// The pages that may still be allocated before stale pins are read again.
    allowance: u64,
    /// The floors that may have reclaimable groups, descending and with no overlaps. All other groups are pinned.
    unsearched: Vec<Range<u64>>,
    /// What the open transaction has taken out of `unsearched`. An abort puts it back.
    searched: Vec<Range<u64>>,
    /// The pages that were reclaimed, less those allocated since. It runs out only if few are reclaimable (invariant 14).
    pub credit: u64,
    committed_credit: u64,
}

impl Default for PinTracker {
    fn default() -> PinTracker {
        let (pins, others, named, snapshots, earlier, searched, credit, committed_credit) =
            Default::default();
        let unsearched = vec![ALL_FLOORS];
        PinTracker {
            pins,
            others,
            named,
            snapshots,
            has_new_snapshots: false,
            earlier,
            is_stale: false,
            allowance: 0,
            unsearched,
            searched,
            credit,
            committed_credit,
        }
    }
}

impl PinTracker {
    pub fn pins(&self) -> &[u64] {
        &self.pins
    }

    /// It takes effect at the next reading. Until then a new snapshot is among the heads that count as pinned.
    pub fn set_snapshots(&mut self, snapshots: SnapshotPins) {
        self.has_new_snapshots |= snapshots != self.snapshots;
        self.snapshots = snapshots;
    }

    /// Whether the pins were read before this transaction.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Starts a transaction. If there are many pins, several small transactions share one reading of them, so that its cost
    /// stays in proportion to the pages that they allocate. Every head in between counts as pinned.
    ///
    /// No group in the freelist tree was retired after `filed_through`.
    pub fn begin(&mut self, head: CommitId, filed_through: CommitId, host: &dyn Host) {
        // If the last transaction did not commit, what it reclaimed is back in its groups.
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

    /// Counts pages that are about to be allocated. Returns whether the pins were read again because of them.
    #[inline]
    pub fn expect(&mut self, pages: u64, filed_through: CommitId, host: &dyn Host) -> bool {
        let must_read = self.is_stale && pages > self.allowance;
        if must_read {
            self.read_again(filed_through, host);
        }
        self.allowance = self.allowance.saturating_sub(pages);
        must_read
    }

    /// Reads the pins again in the middle of a transaction.
    pub fn read_again(&mut self, filed_through: CommitId, host: &dyn Host) {
        self.read(filed_through, host);
        self.tidy();
    }

    /// Reads the pins. Where one has gone that may have pinned a group of the tree, the gap around it becomes unsearched.
    fn read(&mut self, filed_through: CommitId, host: &dyn Host) {
        let (mut above, mut noted) = (self.replace_pins(host), None);
        (self.is_stale, self.allowance) = (false, self.others.len() as u64 / PINS_A_PAGE);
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

    /// Replaces the pins from the first that may have changed on, so that any number of named snapshots costs a commit nothing.
    /// Returns how many have stayed, and leaves the old ones after those in `earlier`.
    #[inline]
    fn replace_pins(&mut self, host: &dyn Host) -> usize {
        std::mem::swap(&mut self.others, &mut self.earlier);
        host.read_pins(&mut self.others);
        let first_change = self.earlier.iter().zip(&self.others).find(|(old, new)| old != new);
        let after_shorter = || self.earlier.last().min(self.others.last()).map_or(0, |last| last + 1);
        let mut from = first_change.map_or_else(after_shorter, |(&old, &new)| old.min(new));
        if std::mem::take(&mut self.has_new_snapshots) || from < self.snapshots.last_deletion() {
            (self.named, from) = (self.snapshots.pinned(&self.others), 0);
        }
        let below = |pins: &[u64]| pins.partition_point(|&pin| pin < from);
        let stayed = below(&self.pins);
        self.earlier.clear();
        self.earlier.extend_from_slice(&self.pins[stayed..]);
        self.pins.truncate(stayed);
        let mut named = self.named[below(&self.named)..].iter().copied().peekable();
        for &other in &self.others[below(&self.others)..] {
            while let Some(pin) = named.next_if(|&pin| pin <= other) {
                self.pins.extend((pin < other).then_some(pin));
            }
            self.pins.push(other);
        }
        debug_assert!(named.next().is_none(), "no snapshot is newer than the head");
        debug_assert!(!self.pins.is_empty() && self.pins.is_sorted());
        stayed
    }

    #[inline]
    fn tidy(&mut self) {
        if self.unsearched.len() < 2 {
            return;
        }
        sort_ranges(&mut self.unsearched);
        self.unsearched.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        self.unsearched.reverse();
    }

    /// The lowest floor from this one on that may have a reclaimable group.
    pub fn next_unsearched(&self, from: u64) -> Option<u64> {
        let above = &self.unsearched[..self.unsearched.partition_point(|floors| floors.end > from)];
        above.last().map(|floors| floors.start.max(from))
    }

    #[inline]
    pub fn has_searched_all(&self) -> bool {
        self.unsearched.is_empty()
    }

    /// Notes that no group is reclaimable under the floors from `from` up to `to`. `None` stands for all further floors.
    pub fn searched(&mut self, CommitId(from): CommitId, to: Option<CommitId>) {
        let to = to.map_or(ALL_FLOORS.end, |floor| floor.0);
        let first = self.unsearched.partition_point(|floors| floors.start >= to);
        let last = self.unsearched.partition_point(|floors| floors.end > from);
        if from >= to || first >= last {
            return;
        }
        let (above, below) = (to..self.unsearched[first].end, self.unsearched[last - 1].start..from);
        let rest = [above, below].into_iter().filter(|floors| !floors.is_empty());
        let met = self.unsearched.splice(first..last, rest);
        self.searched.extend(met.map(|floors| floors.start.max(from)..floors.end.min(to)));
    }
}
