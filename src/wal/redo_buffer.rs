//! What a transaction has done to one table, kept for the commit's WAL record.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::Change;
use crate::error::Result;
use crate::tree::Tree;

/// The bytes that a redo buffer keeps room for between transactions.
const KEPT_ROOM: usize = 64 << 10;

/// The bytes that the redo buffers of one transaction may still take. An abort does not give any back.
pub struct Room(AtomicI64);

impl Room {
    pub fn new(bytes: u64) -> Room {
        Room(AtomicI64::new(bytes as i64))
    }

    /// Whether changes are being kept. If not, the commit has no WAL record.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_left(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    fn take(&self, bytes: usize) -> bool {
        let bytes = (bytes + Change::OVERHEAD) as i64;
        self.0.fetch_sub(bytes, Relaxed) > bytes
    }
}

#[derive(Default)]
pub struct RedoBuffer {
    changes: Vec<u8>,
    /// Keys whose values are filled in place, and so are read at the commit. Each has a put among the changes.
    filled: Vec<Box<[u8]>>,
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
    pub fn note(&mut self, room: &Room, change: Change<'_>) {
        let len = if let Change::Put { key, value } = change { key.len() + value.len() } else { 0 };
        if !self.has_gap && room.take(len) {
            change.encode(&mut self.changes);
        }
    }

    pub fn note_filled(&mut self, room: &Room, key: &[u8]) {
        if self.filled.last().is_none_or(|last| **last != *key) && room.take(key.len()) {
            self.filled.push(key.into());
        }
    }

    #[inline]
    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    /// Gives all the changes, unless there is a gap. They are complete only if `room` is left afterwards.
    pub fn finish(&mut self, room: &Room, tree: Tree<'_>) -> Result<Option<&[u8]>> {
        while let Some(key) = self.filled.pop().filter(|_| !self.has_gap && room.is_left()) {
            tree.get(&key)?.inspect(|value| self.note(room, Change::Put { key: &key, value }));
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
