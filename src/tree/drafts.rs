//! The arena that holds a tree's changed pages until they are flushed.

use std::sync::Arc;

use super::Ledger;
use crate::os::Buffer;
use crate::page::Link;

/// The items that a list keeps room for between transactions.
pub const KEPT_ROOM: usize = 256;

/// Few trees have more levels.
pub const SHALLOW: usize = 6;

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

/// A page that a commit has stored, and the buffer that it was written from, if that has not become a draft again.
#[derive(Default)]
pub struct Kept(Link, Buffer);

impl Kept {
    /// Takes the buffer of a draft that has been stored.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fill(&mut self, stored: Link, bytes: &mut Buffer) {
        *self = Kept(stored, std::mem::take(bytes));
    }
}

pub struct Drafts {
    all: Vec<Draft>,
    unused: Vec<usize>,
    ledger: Arc<Ledger>,
    bytes: u64,
    epoch: u64,
    levels: Vec<Level>,
    /// By the level in the tree. These do not count as drafts.
    kept: [Kept; SHALLOW],
}

impl Drafts {
    pub fn new(ledger: Arc<Ledger>) -> Drafts {
        let kept = Default::default();
        Drafts { all: Vec::new(), unused: Vec::new(), ledger, bytes: 0, epoch: 0, levels: Vec::new(), kept }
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

    /// Removes drafts of the running transaction's own.
    pub fn recycle(&mut self, indexes: impl IntoIterator<Item = usize>) {
        let first_own = self.levels.last().map_or(0, |level| level.first_epoch);
        self.ledger.recycle(indexes.into_iter().map(|index| {
            let draft = &mut self.all[index];
            debug_assert!(draft.epoch >= first_own && !draft.bytes.is_empty(), "draft {index} is lost");
            self.bytes -= draft.bytes.len() as u64;
            self.unused.push(index);
            std::mem::take(&mut draft.bytes)
        }));
    }

    /// Gives the first `depth` drafts, last first, each with the place to keep it in. Once all have been kept,
    /// [`finish_keeping`](Self::finish_keeping) follows.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn keep_path(&mut self, depth: usize) -> impl Iterator<Item = (&mut Buffer, &mut Kept)> {
        self.all[..depth].iter_mut().rev().map(|draft| &mut draft.bytes).zip(&mut self.kept[..depth])
    }

    /// Empties an arena whose drafts have all been kept.
    #[inline]
    pub fn finish_keeping(&mut self) {
        debug_assert!(self.all.iter().all(|draft| draft.bytes.is_empty()) && !self.is_nested());
        self.all.clear();
        self.unused.clear();
        self.ledger.count_drafts(-(std::mem::take(&mut self.bytes) as i64));
    }

    /// Gives the buffer that was kept for a level of the tree, and whether it holds the page that `link` leads to.
    /// The caller has the ledger [count](Ledger::count_drafts) it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take_kept(&mut self, level: usize, link: &Link) -> Option<(Buffer, bool)> {
        let Kept(stored, bytes) = self.kept.get_mut(level).filter(|Kept(_, bytes)| !bytes.is_empty())?;
        Some((std::mem::take(bytes), stored == link))
    }

    /// Gives up a draft that the tree no longer links to.
    pub fn release(&mut self, index: usize) {
        if self.is_own(index) {
            self.recycle([index]);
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
                self.recycle([index]);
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
        if self.kept.iter().any(|Kept(_, bytes)| !bytes.is_empty()) {
            self.ledger.add_spare(self.kept.iter_mut().map(|Kept(_, bytes)| std::mem::take(bytes)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::{CommitId, PageNo, PageSize};

    #[test]
    fn a_kept_buffer_does_not_pass_for_a_later_use_of_its_page() {
        let link = |birth| Link::stored(PageNo(9), CommitId(birth), 1, false, 7);
        let mut drafts = Drafts::new(Arc::new(Ledger::new(PageSize::DEFAULT, None)));
        for (birth, is_filled) in [(1, true), (3, false)] {
            drafts.add(drafts.ledger().buffer(1).unwrap());
            drafts.keep_path(1).for_each(|(bytes, kept)| kept.fill(link(1), bytes));
            drafts.finish_keeping();
            assert_eq!(drafts.take_kept(0, &link(birth)).map(|(_, is_filled)| is_filled), Some(is_filled));
            assert!(drafts.take_kept(0, &link(birth)).is_none());
        }
    }
}
