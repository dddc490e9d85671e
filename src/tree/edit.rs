//! [`TreeMut`], a tree that a write transaction is changing: the copying of stored pages into dirty pages, the lists
//! of pages that it has retired, and the savepoints of nested transactions.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::dirty_pages::{DirtyPages, KEPT_ROOM};
use super::flush::Pending;
use super::path::Step;
use super::{Orders, Pages, Path, Tree, WriteResources};
use crate::error::{Error, Result};
use crate::page::{
    Branch, BranchMut, CommitId, Leaf, LeafMut, Link, MAX_DEPTH, PageNo, PageSize, Shape, Spot, TreeRecord,
    checksum,
};

/// Stored pages that the tree no longer links to.
#[derive(Clone, Copy, Debug)]
pub struct Retired {
    pub page: PageNo,
    pub pages: u64,
    pub birth: CommitId,
}

/// What a nested transaction must restore if it aborts.
struct Savepoint {
    record: TreeRecord,
    shape: Shape,
    retired: usize,
    discarded: usize,
    offered: usize,
}

/// After a change has failed, it is fit only to be dropped or rolled back. So no change refuses anything or calls
/// a comparator: the caller searches and [checks](Self::check_quota) first.
pub struct TreeMut {
    pub(super) pages: Pages,
    pub(super) dirty_pages: DirtyPages,
    pub(super) record: TreeRecord,
    pub(super) shape: Shape,
    pub(super) orders: Orders,
    /// The commit being built.
    pub(super) birth: CommitId,
    /// The path to the last leaf, kept from one [`try_push`](Self::try_push) to the next. Any other change drops it.
    pub(super) tail: Option<Path>,
    /// By level, the position in the page that was copied last. It is only a hint.
    pub(super) last_copied: [u16; MAX_DEPTH],
    /// Empty but during a flush. It is kept for its room.
    pub(super) pending: Vec<Pending>,
    /// Pages of earlier commits.
    retired: Vec<Retired>,
    /// Pages that this transaction flushed early and has replaced since.
    discarded: Vec<Retired>,
    /// So many of those are not for the running transaction to reuse.
    offered: usize,
    savepoints: Vec<Savepoint>,
}

/// What a link leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Overflow,
    /// A page at this level; leaves are at 0.
    Page(usize),
}

impl TreeMut {
    pub fn new(
        pages: Pages,
        resources: Arc<WriteResources>,
        record: TreeRecord,
        shape: Shape,
        birth: CommitId,
    ) -> TreeMut {
        let (retired, discarded, savepoints) = Default::default();
        TreeMut {
            pages,
            dirty_pages: DirtyPages::new(resources),
            record,
            shape,
            orders: Orders::BYTES,
            birth,
            tail: None,
            last_copied: [0; MAX_DEPTH],
            pending: Vec::new(),
            retired,
            discarded,
            offered: 0,
            savepoints,
        }
    }

    /// Makes a tree that has been committed ready for the commit after that one.
    #[inline]
    pub fn reset_after_commit(&mut self) {
        (self.birth, self.orders) = (self.birth.next(), Orders::BYTES);
        debug_assert!(self.retired.is_empty() && self.discarded.is_empty() && self.savepoints.is_empty());
        self.dirty_pages.reset();
        self.retired.shrink_to(KEPT_ROOM);
        self.discarded.shrink_to(KEPT_ROOM);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn view(&self) -> Tree<'_> {
        Tree {
            dirty_pages: self.dirty_pages.as_slice(),
            ..Tree::stored(&self.pages, &self.record, self.shape, self.orders)
        }
    }

    #[inline]
    pub fn record(&self) -> &TreeRecord {
        &self.record
    }

    /// The commit being built.
    pub fn birth(&self) -> CommitId {
        self.birth
    }

    #[inline]
    pub fn resources(&self) -> &WriteResources {
        self.dirty_pages.resources()
    }

    #[inline]
    pub fn page_size(&self) -> PageSize {
        self.pages.size()
    }

    #[inline]
    pub fn dirty_bytes(&self) -> u64 {
        self.dirty_pages.bytes()
    }

    #[inline]
    pub fn set_orders(&mut self, orders: Orders) {
        self.orders = orders;
    }

    /// The pages that the tree has must read the same in the new shape.
    pub fn set_shape(&mut self, shape: Shape) {
        self.shape = shape;
    }

    /// Lets the tree reach pages that were written since it was opened.
    pub fn set_pages(&mut self, pages: Pages) {
        self.pages = pages;
    }

    /// Like [`set_pages`](Self::set_pages), at no cost if the tree has those.
    #[inline]
    pub fn update_pages(&mut self, pages: &Pages) {
        if !self.pages.has_window_of(pages) {
            self.pages = pages.clone();
        }
    }

    /// Fills an empty tree with what a [`Builder`](super::Builder) made.
    pub fn adopt(&mut self, record: TreeRecord) {
        debug_assert_eq!(self.record.depth, 0);
        self.resources().quota.charge(record.pages() as i64);
        self.record = record;
    }

    #[inline]
    pub fn has_retired(&self) -> bool {
        !(self.retired.is_empty() && self.discarded.is_empty())
    }

    /// Gives all pages retired so far to `take`. No nested transaction may be open.
    #[inline]
    pub fn drain_retired(&mut self, mut take: impl FnMut(&[Retired]) -> Result<()>) -> Result<()> {
        debug_assert!(self.savepoints.is_empty());
        self.offered = 0;
        for list in [&mut self.retired, &mut self.discarded] {
            if !list.is_empty() {
                take(list)?;
                list.clear();
            }
        }
        Ok(())
    }

    /// Takes over the pages that `other` has retired, as if this tree had retired them just now.
    pub fn inherit_retired(&mut self, other: &mut TreeMut) {
        self.retired.append(&mut other.retired);
        self.discarded.append(&mut other.discarded);
    }

    /// Offers the pages that this transaction both wrote and replaced, and forgets those that are taken.
    pub fn offer_discarded(&mut self, mut take: impl FnMut(&Retired) -> bool) {
        self.discarded.extract_if(self.offered.., |retired| take(retired)).for_each(drop);
        self.offered = self.discarded.len();
    }

    pub fn begin_nested(&mut self) {
        self.tail = None;
        let (retired, discarded) = (self.retired.len(), self.discarded.len());
        let offered = std::mem::replace(&mut self.offered, discarded);
        self.savepoints.push(Savepoint {
            record: self.record,
            shape: self.shape,
            retired,
            discarded,
            offered,
        });
        self.dirty_pages.begin_nested();
    }

    pub fn commit_nested(&mut self) {
        self.offered = self.savepoints.pop().expect("a nested transaction is open").offered;
        self.dirty_pages.commit_nested();
    }

    pub fn abort_nested(&mut self) {
        let savepoint = self.savepoints.pop().expect("a nested transaction is open");
        self.offered = savepoint.offered;
        (self.record, self.shape, self.tail) = (savepoint.record, savepoint.shape, None);
        self.retired.truncate(savepoint.retired);
        self.discarded.truncate(savepoint.discarded);
        self.dirty_pages.abort_nested();
    }

    /// Gives up what a link leads to, without changing the page counts.
    #[inline]
    fn retire(&mut self, link: &Link, pages: u64) {
        let retired = Retired { page: link.page(), pages, birth: link.birth() };
        match link.dirty_index() {
            Some(index) => self.dirty_pages.release(index),
            None if link.birth() == self.birth => self.discarded.push(retired),
            None => self.retired.push(retired),
        }
    }

    fn pages_of(&mut self, link: &Link, target: Target) -> (u64, &mut u64) {
        match target {
            Target::Overflow => (self.pages.size().pages_for(link.count()), &mut self.record.overflow_pages),
            Target::Page(0) => (1, &mut self.record.leaf_pages),
            Target::Page(_) => (1, &mut self.record.branch_pages),
        }
    }

    /// Counts what a new link leads to as part of the tree.
    pub(super) fn gain(&mut self, link: &Link, target: Target) {
        let (pages, count) = self.pages_of(link, target);
        *count += pages;
        self.resources().quota.charge(pages as i64);
        if target == Target::Overflow {
            self.resources().new_overflow_pages.fetch_add(pages, Relaxed);
        }
    }

    /// Takes what a link leads to out of the tree.
    pub(super) fn lose(&mut self, link: &Link, target: Target) -> Result<()> {
        let (first, end) = (self.pages.size().first_page(), self.pages.end());
        let (pages, count) = self.pages_of(link, target);
        let inside = link.dirty_index().is_some() || first <= link.page() && link.page().plus(pages) <= end;
        let left = count.checked_sub(pages).filter(|_| inside && pages > 0);
        *count =
            left.ok_or_else(|| Error::damaged(link.page().0, "its table's record does not account for it"))?;
        self.resources().quota.charge(-(pages as i64));
        self.retire(link, pages);
        Ok(())
    }

    /// A page whose content may be carried into a dirty page.
    pub(super) fn page_to_edit(&self, link: &Link, level: usize) -> Result<&[u8]> {
        match link.dirty_index() {
            Some(index) => self.view().dirty_page(index),
            None => self.pages.page_to_edit(link, |page| self.is_well_formed(page, level)),
        }
    }

    /// Fills a buffer with a stored page, or with a dirty page of an enclosing transaction.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copy_page(&self, link: &Link, level: usize, to: &mut [u8]) -> Result<()> {
        match link.dirty_index() {
            Some(index) => self.view().dirty_page(index).map(|dirty_page| to.copy_from_slice(dirty_page)),
            None => self.pages.copy_page(link, to, |page| self.is_well_formed(page, level)),
        }
    }

    fn is_well_formed(&self, page: &[u8], level: usize) -> bool {
        let size = self.pages.size();
        match level {
            0 => Leaf::new(page, self.shape).is_some_and(|leaf| leaf.validate(size)),
            _ => Branch::new(page, level, self.shape).is_some_and(|branch| branch.validate(size)),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn is_own(&self, step: Step) -> bool {
        step.dirty_index().is_some_and(|index| self.dirty_pages.is_own(index))
    }

    /// Makes the pages on `path`, from the root down to `lowest`, dirty pages of the running transaction.
    #[inline]
    pub(super) fn make_path_dirty(&mut self, path: &mut Path, lowest: usize) -> Result<()> {
        self.tail = None;
        let steps = path.steps.get(lowest..self.record.depth.into()).unwrap_or_default();
        let copies = steps.iter().take_while(|step| !self.is_own(**step)).count();
        debug_assert!(
            steps[copies..].iter().all(|step| self.is_own(*step)),
            "only a dirty page links to a dirty page"
        );
        if copies == 0 { Ok(()) } else { self.copy_pages(path, lowest..lowest + copies) }
    }

    /// Copies the path's pages at these levels. Those above are dirty pages.
    pub(super) fn copy_pages(&mut self, path: &mut Path, levels: Range<usize>) -> Result<()> {
        let mut reused = 0;
        let result = self.copy_each(path, levels, &mut reused);
        if reused > 0 {
            self.resources().budget.count_dirty(reused);
        }
        result
    }

    /// Adds the bytes of the kept buffers that become dirty pages to `reused`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn copy_each(&mut self, path: &mut Path, levels: Range<usize>, reused: &mut i64) -> Result<()> {
        let (mut old, mut parent) = (self.view().link_at(path, levels.end - 1)?, None);
        for level in levels.clone().rev() {
            let kept = self.dirty_pages.take_kept(level, &old);
            *reused += kept.as_ref().map_or(0, |(buffer, _)| buffer.len() as i64);
            let (mut copy, is_filled) = match kept {
                Some(kept) => kept,
                None => (self.resources().buffer(1)?, false),
            };
            debug_assert!(!is_filled || checksum(&copy) == old.checksum());
            let index = path.index(level);
            // The search went by the bytes in the file, so a kept buffer can stand in only if it equals them.
            let is_filled = is_filled && self.pages.peek(old.page()) == Some(&copy);
            let filled = if is_filled { Ok(()) } else { self.copy_page(&old, level, &mut copy) };
            let below = filled.and_then(|()| match level > levels.start {
                true => Branch::new(&copy, level, self.shape)
                    .and_then(|branch| branch.link_and_spot(index))
                    .ok_or_else(|| path.steps[level].malformed()),
                false => Ok((old, Spot::default())),
            });
            let (below, spot) = match below {
                Ok(below) => below,
                Err(error) => {
                    // The budget counts the buffer, so it goes with the other dirty pages when the transaction aborts.
                    self.dirty_pages.add(copy);
                    return Err(error);
                }
            };
            let dirty_page = self.dirty_pages.add(copy);
            let new = Link::dirty_page(dirty_page, old.count());
            self.retire(&old, 1);
            path.steps[level] = Step::new(&new, index);
            self.last_copied[level] = index as u16;
            match parent.replace((dirty_page, spot)) {
                Some((parent, spot)) => Spot::set(spot, self.dirty_pages.get_mut(parent), new),
                None => self.update_link(path, level, |link| *link = new),
            }
            old = below;
        }
        Ok(())
    }

    /// Changes the link that leads to the path's page at `level`. The pages above are dirty pages.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn update_link(&mut self, path: &Path, level: usize, change: impl FnOnce(&mut Link)) {
        if level + 1 == usize::from(self.record.depth) {
            change(&mut self.record.root);
        } else {
            self.branch_mut(path, level + 1).update_link(path.index(level + 1), change);
        }
    }

    /// Adds to the counts in the links that lead to the path's pages from `lowest` up.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn add_count(&mut self, path: &Path, lowest: usize, change: i64) {
        for level in lowest..self.record.depth.into() {
            self.update_link(path, level, |link| link.add_count(change));
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn branch_mut(&mut self, path: &Path, level: usize) -> BranchMut<'_> {
        BranchMut::new(self.dirty_pages.get_mut(path.steps[level].page().0 as usize), self.shape)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn leaf_mut(&mut self, path: &Path) -> LeafMut<'_> {
        LeafMut::new(self.dirty_pages.get_mut(path.steps[0].page().0 as usize), self.shape)
    }

    /// Runs a change that may move entries between pages, and then finds the path's place again if it follows.
    pub(super) fn following(
        &mut self,
        path: &mut Path,
        change: impl FnOnce(&mut Self, &Path) -> Result<()>,
    ) -> Result<()> {
        let rank = path.follows.then(|| self.view().rank(path)).transpose()?;
        change(self, path)?;
        rank.map_or(Ok(()), |rank| self.view().seek_rank(path, rank))
    }
}
