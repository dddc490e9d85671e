//! The arena that holds a tree's changed pages until they are flushed.

use std::sync::Arc;

use super::Ledger;
use crate::os::Buffer;

/// The items that a list keeps room for between transactions.
pub const KEPT_ROOM: usize = 256;

pub struct Draft {
    /// Empty while the index is unused.
    pub bytes: Buffer,
    /// Tells which nested transaction made it: later ones have higher numbers.
    epoch: u64,
}

/// A nested transaction changes only drafts that it or its finished children made.
struct Level {
    first_epoch: u64,
    made: Vec<usize>,
    /// Drafts of enclosing levels that this one no longer links to.
    superseded: Vec<usize>,
}

pub struct Drafts {
    all: Vec<Draft>,
    unused: Vec<usize>,
    ledger: Arc<Ledger>,
    bytes: u64,
    epoch: u64,
    levels: Vec<Level>,
}

impl Drafts {
    pub fn new(ledger: Arc<Ledger>) -> Drafts {
        Drafts { all: Vec::new(), unused: Vec::new(), ledger, bytes: 0, epoch: 0, levels: Vec::new() }
    }

    #[inline]
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    #[inline]
    pub fn as_slice(&self) -> &[Draft] {
        &self.all
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.all.len() - self.unused.len()
    }

    /// Empties an arena whose drafts have all been flushed, and keeps room for a small transaction.
    #[inline]
    pub fn reset(&mut self) {
        debug_assert_eq!((self.len(), self.levels.len()), (0, 0));
        self.all.clear();
        self.unused.clear();
        self.all.shrink_to(KEPT_ROOM);
        self.unused.shrink_to(KEPT_ROOM);
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut [u8] {
        debug_assert!(self.is_own(index) && !self.all[index].bytes.is_empty(), "draft {index} is lost");
        &mut self.all[index].bytes
    }

    #[inline]
    pub fn is_nested(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Whether the running transaction may change the draft in place.
    #[inline]
    pub fn is_own(&self, index: usize) -> bool {
        self.levels
            .last()
            .is_none_or(|level| self.all.get(index).is_some_and(|draft| draft.epoch >= level.first_epoch))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn add(&mut self, bytes: Buffer) -> usize {
        self.bytes += bytes.len() as u64;
        let draft = Draft { bytes, epoch: self.epoch };
        let index = self.unused.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(place) => *place = draft,
            None => self.all.push(draft),
        }
        if let Some(level) = self.levels.last_mut() {
            level.made.push(index);
        }
        index
    }

    /// Removes a draft of the running transaction's own.
    #[inline]
    pub fn take(&mut self, index: usize) -> Buffer {
        debug_assert!(self.is_own(index) && !self.all[index].bytes.is_empty(), "draft {index} is lost");
        let bytes = std::mem::replace(&mut self.all[index].bytes, Buffer::EMPTY);
        self.bytes -= bytes.len() as u64;
        self.unused.push(index);
        bytes
    }

    /// Gives up a draft that the tree no longer links to.
    pub fn release(&mut self, index: usize) {
        if self.is_own(index) {
            let bytes = self.take(index);
            self.ledger.recycle([bytes]);
        } else if let Some(level) = self.levels.last_mut() {
            level.superseded.push(index);
        }
    }

    pub fn begin_nested(&mut self) {
        self.epoch += 1;
        self.levels.push(Level { first_epoch: self.epoch, made: Vec::new(), superseded: Vec::new() });
    }

    pub fn commit_nested(&mut self) {
        let mut level = self.levels.pop().expect("a nested transaction is open");
        level.superseded.into_iter().for_each(|index| self.release(index));
        if let Some(parent) = self.levels.last_mut() {
            if parent.made.len() < level.made.len() {
                std::mem::swap(&mut parent.made, &mut level.made);
            }
            parent.made.append(&mut level.made);
        }
    }

    pub fn abort_nested(&mut self) {
        let level = self.levels.last_mut().expect("a nested transaction is open");
        // Some were flushed or given up already, and an index that was reused is listed again.
        for index in std::mem::take(&mut level.made) {
            if !self.all[index].bytes.is_empty() {
                let bytes = self.take(index);
                self.ledger.recycle([bytes]);
            }
        }
        self.levels.pop();
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.ledger.recycle(self.all.drain(..).map(|draft| draft.bytes));
        }
    }
}
