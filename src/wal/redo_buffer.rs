//! What a transaction has done to one table, kept for the commit's WAL record.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::Change;
use crate::error::Result;
use crate::tree::{Hit, Orders, Path, Point, Tree, TreeMut};

/// The bytes that a redo buffer keeps room for between transactions.
const KEPT_ROOM: usize = 64 << 10;

/// Which records are worth writing. Sizes are in bytes.
#[derive(Clone, Copy)]
pub struct Worth {
    /// One of up to this size is, however few pages it spares.
    pub always: u64,
    /// A longer one never is.
    pub most: u64,
    /// One in between must spare the commit this many times as many bytes of pages. So a sorted load soon stops keeping its changes.
    pub gain: u64,
}

impl Worth {
    pub const NONE: Worth = Worth { always: 0, most: 0, gain: 1 };

    #[inline]
    pub fn at_most(self, most: u64) -> Worth {
        Worth { always: self.always.min(most), most: self.most.min(most), ..self }
    }
}

/// What the redo buffers of one transaction may take. An abort does not give any back.
pub struct Room {
    taken: AtomicU64,
    worth: Worth,
    is_left: AtomicBool,
}

impl Room {
    #[inline]
    pub fn new(worth: Worth) -> Room {
        Room { taken: AtomicU64::new(0), worth, is_left: AtomicBool::new(worth.most > 0) }
    }

    /// Whether changes are being kept. If not, the commit has no WAL record.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_left(&self) -> bool {
        self.is_left.load(Relaxed)
    }

    #[inline]
    fn take(&self, bytes: usize, tree: &TreeMut) -> bool {
        let taken = self.taken.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        let Worth { always, most, gain } = self.worth;
        if taken > always && taken > most.min(tree.resources().budget.dirty_bytes() / gain) {
            self.is_left.store(false, Relaxed);
        }
        self.is_left()
    }
}

#[derive(Default)]
pub struct RedoBuffer {
    changes: Vec<u8>,
    /// Keys whose values are filled in place, and so are read at the commit, with the orders that find them. Each has an
    /// empty value among the changes.
    filled: Vec<(Box<[u8]>, Orders)>,
    /// Something was done to the table that no record can say.
    has_gap: bool,
}

/// What the abort of a nested transaction cuts a redo buffer back to.
#[derive(Clone, Copy)]
pub struct Mark {
    len: usize,
    filled: usize,
    has_gap: bool,
}

impl RedoBuffer {
    #[inline(never)]
    pub fn note(&mut self, room: &Room, tree: &TreeMut, change: Change<'_>) {
        if !self.has_gap && room.take(change.size(), tree) {
            change.encode(&mut self.changes);
        }
    }

    pub fn note_filled(&mut self, room: &Room, tree: &TreeMut, key: &[u8]) {
        if self.filled.last().is_none_or(|(last, _)| **last != *key) && room.take(key.len(), tree) {
            self.filled.push((key.into(), tree.view().orders()));
        }
    }

    #[inline]
    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    /// Gives all the changes, unless there is a gap. They are complete only if `room` is left afterwards.
    #[inline]
    pub fn finish(&mut self, room: &Room, tree: &TreeMut, is_by_rank: bool) -> Result<Option<&[u8]>> {
        while let Some((key, orders)) = self.filled.pop().filter(|_| !self.has_gap && room.is_left()) {
            let view = tree.view().with_orders(orders);
            if !is_by_rank && !orders.keys.is_custom() {
                view.get(&key)?.inspect(|value| self.note(room, tree, Change::Put { key: &key, value }));
            } else if let Some((rank, value)) = find_exactly(view, &key)? {
                self.note(room, tree, Change::Remove { rank, count: 1 });
                self.note(room, tree, Change::Insert { rank, key: &key, value });
            } else {
                // The entry is gone, or the comparator contradicts itself.
                self.note_gap();
            }
        }
        Ok((!self.has_gap).then_some(&self.changes))
    }

    pub fn mark(&self) -> Mark {
        Mark { len: self.changes.len(), filled: self.filled.len(), has_gap: self.has_gap }
    }

    pub fn cut_back(&mut self, mark: Mark) {
        self.changes.truncate(mark.len);
        self.filled.truncate(mark.filled);
        self.has_gap = mark.has_gap;
    }

    #[inline]
    pub fn clear(&mut self) {
        self.cut_back(Mark { len: 0, filled: 0, has_gap: false });
        self.changes.shrink_to(KEPT_ROOM);
        if self.filled.capacity() > 0 {
            self.filled = Vec::new();
        }
    }
}

/// The rank and the value of the entry whose key has these very bytes.
fn find_exactly<'t>(tree: Tree<'t>, key: &[u8]) -> Result<Option<(u64, &'t [u8])>> {
    let mut path = Path::default();
    let is_found = tree.seek(&mut path, Point::before(key))? == Hit::Entry
        && tree.entry_near(&path)?.is_some_and(|(stored, _)| stored == key);
    is_found.then(|| Ok((tree.rank(&path)?, tree.value_to_update(&path)?))).transpose()
}
