//! The arena that holds a tree's dirty pages until they are flushed. A link to a dirty page holds its index here.
//!
//! A nested transaction copies its parent's dirty pages before it changes them, so that an abort only drops the copies.
//!
//! The arena also keeps the buffers of the last path that was committed, for the fast path that `flush.rs` describes.

use std::sync::Arc;

use super::WriteResources;
use crate::collections::sort_by_number;
use crate::os::Buffer;
use crate::page::Link;

/// The items that a list keeps room for between transactions.
pub const KEPT_ROOM: usize = 256;

/// Few trees have more levels.
pub const SHALLOW: usize = 6;

pub struct DirtyPage {
    /// Empty while the index is unused.
    pub bytes: Buffer,
    /// Tells which nested transaction made it: later ones have higher numbers.
    epoch: u64,
}

/// A nested transaction changes only dirty pages that it or its finished children made.
struct Level {
    first_epoch: u64,
    /// Some of these were flushed or given up since, and an index that was reused may be listed again.
    made: Vec<usize>,
    /// Dirty pages of enclosing levels that this one no longer links to.
    superseded: Vec<usize>,
}

impl Level {
    /// Keeps `made` in proportion to the arena, however often its indexes are reused.
    fn drop_repeats(&mut self, arena_len: usize) {
        if self.made.len() > 2 * arena_len {
            sort_by_number(&mut self.made, |&index| index as u64);
            self.made.dedup();
        }
    }
}

/// A page that a commit has stored, and the buffer that it was written from, if that has not become a dirty page again.
#[derive(Default)]
pub struct Kept(Link, Buffer);

impl Kept {
    /// Takes the buffer of a dirty page that has been stored, unless it would keep a slab alive.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fill(&mut self, stored: Link, bytes: &mut Buffer) {
        let bytes = std::mem::take(bytes);
        *self = if bytes.is_from_slab() { Kept::default() } else { Kept(stored, bytes) };
    }
}

pub struct DirtyPages {
    all: Vec<DirtyPage>,
    unused: Vec<usize>,
    resources: Arc<WriteResources>,
    bytes: u64,
    epoch: u64,
    levels: Vec<Level>,
    /// By the level in the tree. These do not count as dirty pages.
    kept: [Kept; SHALLOW],
}

impl DirtyPages {
    pub fn new(resources: Arc<WriteResources>) -> DirtyPages {
        let kept = Default::default();
        DirtyPages {
            all: Vec::new(),
            unused: Vec::new(),
            resources,
            bytes: 0,
            epoch: 0,
            levels: Vec::new(),
            kept,
        }
    }

    #[inline]
    pub fn resources(&self) -> &WriteResources {
        &self.resources
    }

    #[inline]
    pub fn as_slice(&self) -> &[DirtyPage] {
        &self.all
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.all.len() - self.unused.len()
    }

    /// Empties an arena whose dirty pages have all been flushed, and keeps room for a small transaction.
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
        debug_assert!(self.is_own(index) && !self.all[index].bytes.is_empty(), "dirty page {index} is lost");
        &mut self.all[index].bytes
    }

    #[inline]
    pub fn is_nested(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Whether the running transaction may change the dirty page in place.
    #[inline]
    pub fn is_own(&self, index: usize) -> bool {
        self.levels.last().is_none_or(|level| {
            self.all.get(index).is_some_and(|dirty_page| dirty_page.epoch >= level.first_epoch)
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn add(&mut self, bytes: Buffer) -> usize {
        self.bytes += bytes.len() as u64;
        let dirty_page = DirtyPage { bytes, epoch: self.epoch };
        let index = self.unused.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(place) => *place = dirty_page,
            None => self.all.push(dirty_page),
        }
        if let Some(level) = self.levels.last_mut() {
            level.made.push(index);
            level.drop_repeats(self.all.len());
        }
        index
    }

    /// Removes dirty pages of the running transaction's own.
    pub fn recycle(&mut self, indexes: impl IntoIterator<Item = usize>) {
        let first_own = self.levels.last().map_or(0, |level| level.first_epoch);
        self.resources.recycle(indexes.into_iter().map(|index| {
            let dirty_page = &mut self.all[index];
            debug_assert!(
                dirty_page.epoch >= first_own && !dirty_page.bytes.is_empty(),
                "dirty page {index} is lost"
            );
            self.bytes -= dirty_page.bytes.len() as u64;
            self.unused.push(index);
            std::mem::take(&mut dirty_page.bytes)
        }));
    }

    /// Returns the first `depth` dirty pages, last first, each with the place to keep it in. Once all have been kept,
    /// [`finish_keeping`](Self::finish_keeping) follows.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn keep_path(&mut self, depth: usize) -> impl Iterator<Item = (&mut Buffer, &mut Kept)> {
        self.all[..depth]
            .iter_mut()
            .rev()
            .map(|dirty_page| &mut dirty_page.bytes)
            .zip(&mut self.kept[..depth])
    }

    /// Empties an arena whose dirty pages have all been kept.
    #[inline]
    pub fn finish_keeping(&mut self) {
        debug_assert!(self.all.iter().all(|dirty_page| dirty_page.bytes.is_empty()) && !self.is_nested());
        self.all.clear();
        self.unused.clear();
        self.resources.budget.count_dirty(-(std::mem::take(&mut self.bytes) as i64));
    }

    /// Returns the buffer that was kept for a level of the tree, and whether it holds the page that `link` leads to.
    /// The caller [counts](super::WriteBudget::count_dirty) it against the budget.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take_kept(&mut self, level: usize, link: &Link) -> Option<(Buffer, bool)> {
        let Kept(stored, bytes) = self.kept.get_mut(level).filter(|Kept(_, bytes)| !bytes.is_empty())?;
        Some((std::mem::take(bytes), stored == link))
    }

    /// Gives up a dirty page that the tree no longer links to.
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
            parent.drop_repeats(self.all.len());
        }
    }

    pub fn abort_nested(&mut self) {
        let level = self.levels.last_mut().expect("a nested transaction is open");
        for index in std::mem::take(&mut level.made) {
            if !self.all[index].bytes.is_empty() {
                self.recycle([index]);
            }
        }
        self.levels.pop();
    }
}

impl Drop for DirtyPages {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.resources.recycle(self.all.drain(..).map(|dirty_page| dirty_page.bytes));
        }
        if self.kept.iter().any(|Kept(_, bytes)| !bytes.is_empty()) {
            self.resources.add_spare(self.kept.iter_mut().map(|Kept(_, bytes)| std::mem::take(bytes)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::{CommitId, PageNo, PageSize};

    #[test]
    fn a_nested_transaction_that_keeps_flushing_lists_few_pages_and_still_drops_just_its_own() {
        let add = |pages: &mut DirtyPages| pages.add(pages.resources().buffer(1).unwrap());
        for is_in_children in [false, true] {
            let mut dirty_pages = DirtyPages::new(Arc::new(WriteResources::new(PageSize::DEFAULT, None)));
            let parents = add(&mut dirty_pages);
            dirty_pages.begin_nested();
            add(&mut dirty_pages);
            for _ in 0..100 {
                is_in_children.then(|| dirty_pages.begin_nested());
                let flushed = add(&mut dirty_pages);
                dirty_pages.recycle([flushed]);
                is_in_children.then(|| dirty_pages.commit_nested());
                assert!(dirty_pages.levels[0].made.len() <= 6);
            }
            add(&mut dirty_pages);
            dirty_pages.abort_nested();
            assert_eq!(dirty_pages.len(), 1);
            assert!(!dirty_pages.get_mut(parents).is_empty());
        }
    }

    #[test]
    fn a_kept_buffer_does_not_pass_for_a_later_use_of_its_page() {
        let link = |birth| Link::stored(PageNo(9), CommitId(birth), 1, false, 7);
        let mut dirty_pages = DirtyPages::new(Arc::new(WriteResources::new(PageSize::DEFAULT, None)));
        for (birth, is_filled) in [(1, true), (3, false)] {
            dirty_pages.add(dirty_pages.resources().buffer(1).unwrap());
            dirty_pages.keep_path(1).for_each(|(bytes, kept)| kept.fill(link(1), bytes));
            dirty_pages.finish_keeping();
            assert_eq!(
                dirty_pages.take_kept(0, &link(birth)).map(|(_, is_filled)| is_filled),
                Some(is_filled)
            );
            assert!(dirty_pages.take_kept(0, &link(birth)).is_none());
        }
    }
}
