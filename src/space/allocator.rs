//! Hands out pages during a write transaction, and takes back those that it retires.

use super::allocated::Allocated;
use super::extent;
use super::inline::Encoder;
use super::packing::Packing;
use super::plan::Plan;
use super::pool::State;
use super::supply::Supply;
use super::{Extent, Group, Lookout};
use crate::error::{Error, Result};
use crate::page::{CommitId, Meta, PageNo};
use crate::tree::{Pages, Retired, TreeMut};

/// A free tail is given back once it has this many bytes.
const MIN_TAIL: u64 = 1 << 20;

/// What the allocator needs of the open database.
pub trait Host {
    /// Makes the file reach a page. The allocator asks before it moves its end, so a refusal changes nothing.
    fn grow(&self, end: PageNo) -> Result<()>;
    /// Removes what pins it can, after the file could not grow for want of room.
    fn make_room(&self) -> Result<()> {
        Ok(())
    }
    /// Gives every commit that anyone may still read, ascending. Any pin that is taken later is on the head.
    fn read_pins(&self, pins: &mut Vec<u64>);
    /// Whether a compaction is under way.
    fn packs_low(&self) -> bool {
        false
    }
    /// Returns the free pages below `end` that cannot be written because the disk is full, if there are any.
    fn holes_to_avoid(&self, _end: PageNo) -> Option<Vec<Extent>> {
        None
    }
    /// Fails if the disk has no room for pages that the file's length already covers.
    fn reserve(&self, _pages: Extent) -> Result<()> {
        Ok(())
    }
}

pub struct Space {
    /// The commit being built.
    pub(super) id: CommitId,
    pub(super) end: PageNo,
    pub(super) min_tail: u64,
    pub(super) lowered: bool,
    /// In the supply and the plan.
    pub(super) free_pages: u64,
    pub(super) supply: Supply,
    pub(super) plan: Plan,
    pub(super) packing: Packing,
    pub(super) encoder: Encoder,
    /// The last commit that retired pages, and the pool that has none of them.
    pub(super) last_retired: Option<(CommitId, State)>,
    /// One for each open nested transaction.
    nested: Vec<Allocated>,
    broken: bool,
}

impl Space {
    /// `tree` is the freelist tree of `head`. Nothing is allocated before [`begin`](Self::begin).
    pub fn open(head: &Meta, tree: TreeMut, lookout: Lookout) -> Result<Space> {
        Ok(Space {
            id: head.id.next(),
            end: head.end,
            min_tail: head.identity.page_size.pages_for(MIN_TAIL),
            lowered: false,
            free_pages: head.free_pages,
            supply: Supply::open(head, tree, lookout)?,
            plan: Plan::default(),
            packing: Packing::default(),
            encoder: Encoder::default(),
            last_retired: None,
            nested: Vec::new(),
            broken: false,
        })
    }

    /// Comes once the commit has become the head. The space is then as if it had been opened from that.
    #[inline]
    pub fn go_on(&mut self) {
        self.supply.watch.committed();
        self.id = self.id.next();
    }

    /// Starts a transaction.
    #[inline]
    pub fn begin(&mut self, pages: &Pages, host: &dyn Host) {
        self.supply.freelist.tree.update_pages(pages);
        self.packing.begin(host.packs_low(), host.holes_to_avoid(self.end));
        self.supply.begin(CommitId(self.id.0 - 1), host);
    }

    pub fn end(&self) -> PageNo {
        self.end
    }

    /// The single pages that are expected next.
    #[inline]
    pub fn planned(&self) -> u64 {
        self.plan.pages()
    }

    /// Whether this page is the next that is planned.
    #[inline]
    pub fn plans_next(&self, page: PageNo) -> bool {
        self.plan.goes_on_at(page)
    }

    /// Whether a call failed half way, so that the free pages are no longer known.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// Runs a change to the supply, which is broken unless that comes to its end.
    #[inline]
    pub(super) fn guarded<T>(&mut self, change: impl FnOnce(&mut Space) -> Result<T>) -> Result<T> {
        let was_broken = std::mem::replace(&mut self.broken, true);
        change(self).inspect(|_| self.broken = was_broken)
    }

    /// The pages of the freelist tree.
    pub fn own_pages(&self) -> u64 {
        self.supply.freelist.tree.record().pages()
    }

    pub(super) fn set_end(&mut self, end: PageNo) {
        (self.end, self.supply.freelist.pages.end) = (end, end);
    }

    /// Moves the end. If that `is_optional`, it fails now rather than when the pages are written, while the caller can still
    /// turn to free pages.
    pub(super) fn extend(&mut self, len: u64, is_optional: bool, host: &dyn Host) -> Result<Extent> {
        let extent = Extent { start: self.end, len };
        if extent.end() > PageNo::LIMIT {
            return Err(Error::from(std::io::Error::from(std::io::ErrorKind::FileTooLarge)));
        }
        host.grow(extent.end())?;
        if is_optional {
            host.reserve(extent)?;
        }
        self.set_end(extent.end());
        self.free_pages += len;
        Ok(extent)
    }

    /// Returns the pages that were planned and not used.
    #[inline]
    pub fn drop_plan(&mut self) -> Result<()> {
        if self.plan.pages() == 0 {
            return Ok(());
        }
        self.guarded(|space| space.supply.give_back(space.plan.take_all()).map(drop))
    }

    /// Gives this many adjacent pages.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn allocate(&mut self, pages: u64, host: &dyn Host) -> Result<PageNo> {
        debug_assert!(pages > 0 && !self.broken);
        let start = if pages == 1 {
            self.plan(1, 1, host)?;
            self.plan.next()
        } else {
            self.find_extent(pages, host)?.start
        };
        self.count_as_used(pages)?;
        if let Some(allocated) = self.nested.last_mut() {
            allocated.add(Extent { start, len: pages });
        }
        Ok(start)
    }

    #[inline]
    pub(super) fn count_as_used(&mut self, pages: u64) -> Result<()> {
        let left = self.free_pages.checked_sub(pages);
        self.broken |= left.is_none();
        self.free_pages =
            left.ok_or_else(|| Error::damaged(0, "the meta record has a wrong count of free pages"))?;
        Ok(())
    }

    /// Whether pages that this transaction wrote and replaced may be reused now: an abort must not need them.
    pub fn may_reuse(&mut self, retired: &Retired) -> bool {
        debug_assert_eq!(retired.birth, self.id);
        self.nested
            .last_mut()
            .is_none_or(|allocated| allocated.remove(Extent { start: retired.page, len: retired.pages }))
    }

    /// Takes back pages that no snapshot has ever linked to.
    pub fn give_back(&mut self, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
        self.free_pages += self.guarded(|space| space.supply.give_back(extents))?;
        Ok(())
    }

    pub fn begin_nested(&mut self) {
        self.nested.push(Allocated::new(self.end));
    }

    pub fn commit_nested(&mut self) {
        let allocated = self.nested.pop().expect("a nested transaction is open");
        if let Some(parent) = self.nested.last_mut() {
            parent.absorb(allocated);
        }
    }

    /// If this fails, the space [is broken](Self::is_broken).
    pub fn abort_nested(&mut self) {
        let allocated = self.nested.pop().expect("a nested transaction is open");
        let old_end = allocated.old_end;
        if self.give_back(allocated.into_extents()).and_then(|()| self.drop_plan()).is_err() {
            return;
        }
        // The child may have failed because the file had grown too long to map.
        if let Some(tail) = self.supply.pool.ending_at(self.end).filter(|_| self.end > old_end) {
            let end = tail.start.max(old_end);
            self.supply.pool.cut_at(end);
            self.free_pages -= self.end.0 - end.0;
            self.set_end(end);
        }
    }

    /// Files what the commit retires under its floors, before [`close`](Self::close). No nested transaction may be open.
    pub fn retire(&mut self, retired: &[Retired]) -> Result<()> {
        debug_assert!(self.nested.is_empty());
        self.guarded(|space| space.supply.catch_up())?;
        let (id, mut has_unseen, Supply { pool, groups, watch, .. }) = (self.id, false, &mut self.supply);
        let extent = |retired: &Retired| Extent { start: retired.page, len: retired.pages };
        if self.last_retired.is_none_or(|(last, _)| last != id) {
            self.last_retired = Some((id, pool.state()));
        }
        let mut rest = retired;
        while let [first, others @ ..] = rest {
            if first.birth >= id {
                (has_unseen, rest) = (true, others);
                continue;
            }
            let (floor, last_birth) = Group::births_like(first.birth, watch.pins());
            let is_alike =
                |next: &&Retired| floor < next.birth && next.birth <= last_birth && next.birth < id;
            let alike;
            (alike, rest) = rest.split_at(1 + others.iter().take_while(is_alike).count());
            let list = groups.list(floor, id);
            for retired in alike {
                pool.place_of(extent(retired))?;
                extent::append(list, extent(retired));
                self.free_pages += retired.pages;
            }
        }
        let unseen = retired.iter().filter(|retired| retired.birth >= id);
        if has_unseen { self.give_back(unseen.map(extent)) } else { Ok(()) }
    }
}
